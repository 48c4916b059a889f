"""The version of HTCondor whose behaviour Roost follows. Tools compare it with what they need."""

from roost import __version__

NUMBER = "23.9.6"
VERSION = f"$CondorVersion: {NUMBER} 2024-08-08 BuildID: Roost-{__version__} $"
