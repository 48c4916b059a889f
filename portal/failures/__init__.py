"""Failures by cause, and the ways to run again: fix, resubmit and reproduce."""
