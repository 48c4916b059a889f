"""Where things are on a Windows machine."""

import os
from pathlib import Path

SERVICE_NAME = "RoostAgent"
_DATA = Path(os.environ.get("PROGRAMDATA", r"C:\ProgramData"))
WINDOWS = Path(os.environ.get("SYSTEMROOT", r"C:\Windows"))
SYSTEM = WINDOWS / "System32"

# The service's own, which only administrators can open.
HOME = _DATA / "Roost"
STATE, CONFIG, LOG = HOME / "state", HOME / "agent.conf", HOME / "agent.log"
DIAGNOSIS = HOME / "diagnosis.json"

# What jobs and the people at the machine must reach.
JOBS = _DATA / "RoostJobs"
DESK = JOBS / "desk"

# The same two, for an agent without an administrator's rights.
USERS_JOBS = Path(os.environ.get("LOCALAPPDATA", _DATA), "RoostJobs")
USERS_DESK = USERS_JOBS / "desk"
