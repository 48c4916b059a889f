"""Takes the data folder and the port, and only then loads Django, which reads both."""

import errno
import ipaddress
import os
import socket
import sys
import tempfile
from contextlib import AbstractContextManager
from pathlib import Path

import django
import filelock
from django.conf import settings

from portal.data_folder import DataFolder
from portal.refusals import Refusal

_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}
_PLAIN_HTTP = (
    "Passwords, tokens and files cross the network unencrypted. "
    "Unless you trust it, put the portal behind a proxy that serves HTTPS."
)


def run(data: Path | None, host: str, port: int, *, with_agent: bool) -> None:
    """Returns once a signal has stopped the portal. Raises Refusal if it cannot start."""
    if data is not None:
        os.environ["ROOST_DATA"] = str(data)
    os.environ["DJANGO_SETTINGS_MODULE"] = "portal.settings"
    accounts_umask = os.umask(0o077)
    folder = DataFolder.from_environment()
    folder.create()
    with _lock(folder), _listen(host, port) as listener:
        port = listener.getsockname()[1]
        local_url = _url(_ANY_ADDRESS.get(host, host), port)
        folder.store("address", _url(socket.gethostname() if host in _ANY_ADDRESS else host, port))
        django.setup()
        from portal import schema
        from portal.embedded import local_agent, server, welcome

        _require_writable_blobs()
        schema.migrate()
        agent = local_agent.LocalAgent(folder, local_url, accounts_umask) if with_agent else None
        portal = server.PortalServer(agent)
        if not ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
            print(_PLAIN_HTTP, file=sys.stderr)
        welcome.greet(folder, local_url)
        portal.run([listener])


def _url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _lock(folder: DataFolder) -> AbstractContextManager[object]:
    with folder.explaining_errors():
        try:
            return filelock.FileLock(folder.path / "portal.lock", mode=0o600).acquire(timeout=0)
        except filelock.Timeout:
            raise Refusal(
                f"A portal is already running on the data folder {folder.path}, at "
                f"{folder.recall('address')}. Use that one, or name another folder with --data."
            ) from None


def _require_writable_blobs() -> None:
    blobs = settings.ROOST_BLOBS
    try:
        blobs.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=blobs).close()
    except OSError as error:
        raise Refusal(
            f"Cannot keep files in {blobs}: {error.strerror}. "
            "Set ROOST_BLOBS to a folder that this account may write to."
        ) from None


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=4096)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            message = f"Port {port} on {host} is already in use. Choose another with --port."
        elif error.errno == errno.EACCES:
            message = f"This account may not use port {port}. Choose one above 1023 with --port."
        else:
            message = f"Cannot listen on {host}. Give --host an address of this machine."
        raise Refusal(message) from None
