"""Django's SQLite backend, with writers that queue in order of arrival."""
