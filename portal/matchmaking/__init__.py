"""Decides which job goes where, and says why the others wait. No Django and no I/O."""
