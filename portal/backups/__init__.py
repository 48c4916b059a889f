"""Copies of a whole portal: taking, checking and restoring them, and the move to production."""
