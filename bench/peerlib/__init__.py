"""Installs, starts and measures the peer batch systems, for peers.py."""
