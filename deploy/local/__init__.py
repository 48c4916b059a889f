"""Runs the files of deploy/ on one machine, with no systemd and no installation."""
