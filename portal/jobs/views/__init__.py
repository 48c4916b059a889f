"""The pages of batches and jobs."""
