"""Roost: a batch system for a lab's Windows and Linux machines."""

__version__ = "0.1.0"
