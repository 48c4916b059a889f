"""The Django site and the dispatcher. Internal: only its routes and settings are public."""
