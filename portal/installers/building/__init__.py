"""Makes the installers of both systems, on Linux. It needs no database."""
