"""The load generator behind scale.py."""
