"""Decides which job goes where, and says why the others wait. No Django, no I/O, no clock."""
