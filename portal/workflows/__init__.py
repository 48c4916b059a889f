"""Runs a batch whose jobs wait for each other, and shows its graph."""
