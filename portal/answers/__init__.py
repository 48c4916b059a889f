"""What a batch found: its results table, charts, files and logs."""
