"""Checks pools' invariants from a process that stays, since loading Django takes a second."""

import atexit
import json
import os
import subprocess
import sys
import tempfile
import traceback
from functools import cache
from pathlib import Path


def violations(environment):
    """Of the portal that has these variables."""
    asked = [environment["ROOST_DATABASE_URL"], environment["ROOST_DATA"]]
    print(json.dumps(asked), file=_inspector().stdin, flush=True)
    return json.loads(_inspector().stdout.readline())


@cache
def _inspector():
    own = {name: text for name, text in os.environ.items() if not name.startswith("ROOST_")}
    process = subprocess.Popen(
        [sys.executable, "-m", __name__],
        cwd=Path(__file__).parents[2],
        env=own | {"DJANGO_SETTINGS_MODULE": "portal.settings"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    atexit.register(process.communicate)
    return process


def _serve():
    import django
    from django.conf import settings
    from django.db import ConnectionHandler, connections

    django.setup()
    from portal import environment
    from portal.data_folder import DataFolder
    from portal.jobs import invariants

    for url, data in map(json.loads, sys.stdin):
        if os.fork():  # so that nothing cached from one database meets the next
            assert os.wait()[1] == 0
            continue
        try:
            sqlite = settings.DATABASES["default"] | {"NAME": DataFolder(Path(data)).database}
            database = environment.postgresql(url) if url else sqlite
            connections["default"] = ConnectionHandler({"default": database})["default"]
            found = invariants.check()
            connections["default"].close()
        except Exception:
            found = [traceback.format_exc()]
        print(json.dumps(found), flush=True)
        os._exit(0)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["ROOST_DATA"]:
        _serve()
