"""Storage over years: quotas, retention, deleting batches, and collecting what nothing needs."""
