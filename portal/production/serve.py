"""`roost serve`: checks the settings, and runs one process of a production portal."""

import ipaddress
import logging
import os
import socket
from importlib import import_module
from importlib.util import find_spec

import django
from django.conf import settings
from django.db import connection

from portal.embedded.door import Door
from portal.refusals import Refusal

log = logging.getLogger(__name__)
_NEEDED = ("ROOST_DATABASE_URL", "ROOST_REDIS_URL", "ROOST_PUBLIC_URL")
_OLDEST_POSTGRESQL = 14  # for idle_session_timeout
_READ_ONLY = "default_transaction_read_only=on"  # see office.py
# A process that froze or vanished with a batch locked would hold up the dispatcher.
_NO_LINGERING = "idle_in_transaction_session_timeout=30s"
_NOTICING_A_DEAD_CLIENT = (
    "tcp_keepalives_idle=5",
    "tcp_keepalives_interval=2",
    "tcp_keepalives_count=5",
)


def run(role: str, host: str, port: int) -> None:
    """Returns once a signal has stopped it. Raises Refusal if it cannot start."""
    _set_up(role)
    if role in ("worker", "beat"):
        from . import chores

        log.info("The %s is ready.", role)
        (chores.run_worker if role == "worker" else chores.run_beat)()
        return
    from . import dispatcher, web

    with Door(host, port).open() as listener:
        address = _address(listener)
        server = web.server() if role == "web" else dispatcher.DispatcherServer(address)
        log.info("The %s process is ready at %s.", role, address)
        server.run([listener])


def _set_up(role: str) -> None:
    if missing := [name for name in _NEEDED if not os.environ.get(name, "").strip()]:
        raise Refusal(
            f"A production portal needs {' and '.join(missing)}. "
            'For a portal in one process, run "roost up".'
        )
    if not (find_spec("celery") and find_spec("channels_redis")):
        raise Refusal('A production portal needs more packages: pip install "roost[production]".')
    os.environ["DJANGO_SETTINGS_MODULE"] = "portal.settings"
    os.umask(0o077)
    read = import_module("portal.settings")
    options = read.DATABASES["default"]["OPTIONS"]
    own = [_READ_ONLY if role == "dispatcher" else _NO_LINGERING, *_NOTICING_A_DEAD_CLIENT]
    options["options"] = " ".join([*(f"-c {each}" for each in own), options["options"]])
    django.setup()
    from portal import schema

    schema.require_current()
    if not read.SECRET_KEY:
        raise Refusal(
            f"There is no secret key in {settings.ROOST_DATA}. Set ROOST_DATA to the folder that "
            'all the portal\'s processes share, and run "roost manage migrate" once.'
        )
    if connection.get_database_version() < (_OLDEST_POSTGRESQL,):
        raise Refusal(f"A production portal needs PostgreSQL {_OLDEST_POSTGRESQL} or newer.")
    connection.close()


def _address(listener: socket.socket) -> str:
    """By number, since nginx looks up no names while it runs."""
    host, port = listener.getsockname()[:2]
    if ipaddress.ip_address(host).is_unspecified:
        host = socket.getaddrinfo(socket.gethostname(), port, listener.family)[0][4][0]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
