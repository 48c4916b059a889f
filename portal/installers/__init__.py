"""The agent's installers: building them, offering them, and upgrading machines with them."""
