"""Windows, through ctypes. `paths`, `commands` and `environment` also load on other systems."""
