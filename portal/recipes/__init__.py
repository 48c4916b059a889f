"""Templates: saved submissions with fields, which their owners share with groups."""
