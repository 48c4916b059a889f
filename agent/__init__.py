"""The agent: takes claims from the portal and runs them on this machine."""
