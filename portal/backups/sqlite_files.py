"""SQLite files other than the portal's own database, as Django connections."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from django.db import DatabaseError, connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.sqlite3.base import DatabaseWrapper

from portal.refusals import Refusal

# "immutable" needs no lock and no right to write, so it suits a share or a read-only disk.
_MODES = {"backup": "immutable=1", "live": "mode=ro", "new": "mode=rwc"}


@contextmanager
def opened(path: Path, kind: Literal["backup", "live", "new"]) -> Iterator[BaseDatabaseWrapper]:
    alias = f"file_{secrets.token_hex(4)}"
    given = {"ENGINE": "django.db.backends.sqlite3", "NAME": f"{path.as_uri()}?{_MODES[kind]}"}
    database = DatabaseWrapper(connections.configure_settings({"default": given})["default"], alias)
    connections[alias] = database
    try:
        yield database
    except DatabaseError as error:
        if not database.errors_occurred:
            raise
        raise Refusal(f"Cannot use the database {path}: {error}.") from None
    finally:
        database.close()
        del connections[alias]
