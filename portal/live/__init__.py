"""Keeps open pages up to date over WebSockets."""
