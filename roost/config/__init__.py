"""Configuration files, in HTCondor's syntax. The agent applies them; the portal checks layers."""
