"""Takes the data folder and the port, and only then loads Django, which reads both."""

import os
import socket
import sys
import tempfile
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import django
import filelock
from django.conf import settings
from django.db import DatabaseError, connection

from portal.data_folder import DataFolder
from portal.embedded import handover
from portal.embedded.door import Door, host_of, is_local, url
from portal.refusals import Refusal

if TYPE_CHECKING:
    from portal.embedded.local_agent import LocalAgent
    from portal.embedded.server import Certificate, PortalServer
    from portal.tls.contexts import OwnCertificate, SiteCertificate

_PLAIN_HTTP = (
    "Passwords, tokens and files cross the network unencrypted. "
    "Let only a proxy that serves HTTPS reach this port, and set ROOST_PUBLIC_URL to its address."
)


def run(data: Path | None, door: Door, *, with_agent: bool) -> None:
    """Returns once a signal has stopped the portal. Raises Refusal if it cannot start."""
    if os.environ.get("ROOST_REDIS_URL", "").strip():
        raise Refusal(
            'ROOST_REDIS_URL is set, so this is a production portal, which "roost serve" runs. '
            "For a portal in one process, unset it."
        )
    if data is not None:
        os.environ["ROOST_DATA"] = str(data)
    os.environ["DJANGO_SETTINGS_MODULE"] = "portal.settings"
    accounts_umask = os.umask(0o077)
    folder = DataFolder.from_environment()
    folder.create()
    watch = handover.Watch(folder)
    with _lock(folder), door.open() as listener:
        port = listener.getsockname()[1]
        _serve(folder, door, listener, watch, accounts_umask if with_agent else None)
    if watch.has_fired:
        os.umask(accounts_umask)
        watch.start_again(port)


def _serve(
    folder: DataFolder,
    door: Door,
    listener: socket.socket,
    watch: handover.Watch,
    agents_umask: int | None,
) -> None:
    """With no umask, it runs no agent."""
    secure, site = door.is_secure(listener), _site_certificate(door)
    hosts = (site.hosts() if site else []) or door.hosts(listener)
    addresses = [url(secure, host, listener) for host in hosts]
    folder.store("address", addresses[0])
    django.setup()
    from portal.embedded import local_agent, signpost, welcome

    if not (moved_to := folder.recall(handover.MOVED_TO)):
        _prepare_data()
    _record(folder, addresses, secure=secure, own_ca=secure and not site)
    certificate = site or (_own_certificate(folder, door, listener) if secure else None)
    local_url = settings.ROOST_URL if site else url(secure, door.local_host(listener), listener)
    with ExitStack() as stack:
        plain = [] if secure else [listener]
        agent: LocalAgent | None = None
        if agents_umask is not None and moved_to:
            agent = local_agent.MovedAgent(folder, moved_to, agents_umask)
        elif agents_umask is not None:
            if secure:  # the local agent has a port of its own: it need not know the site's CA
                plain = [stack.enter_context(Door("127.0.0.1", 0).open())]
            agent_url = url(False, "127.0.0.1", plain[0]) if secure else local_url
            agent = local_agent.LocalAgent(folder, agent_url, agents_umask)
        if not (secure or is_local(listener)):
            print(_PLAIN_HTTP, file=sys.stderr)
        https = (listener, certificate) if certificate else None
        if moved_to:
            portal = signpost.server(moved_to, addresses, agent, https)
        else:
            portal = _portal(agent, https, watch)
            welcome.greet(folder, local_url)
        portal.run(plain)


def _prepare_data() -> None:
    from portal.backups.taking import take_before_upgrade
    from portal.schema import Schema

    _require_writable_blobs()
    _refuse_a_production_database()
    if not (schema := Schema()).is_current:
        take_before_upgrade(schema)
    schema.migrate()


def _portal(
    agent: "LocalAgent | None",
    https: "tuple[socket.socket, Certificate] | None",
    watch: handover.Watch,
) -> "PortalServer":
    from portal.asgi import application
    from portal.db import in_thread
    from portal.embedded.server import PortalServer
    from portal.pool.departures import dismiss_lent_machines

    portal = PortalServer(application, agent, https)
    portal.duties = [lambda: dismiss_lent_machines(in_thread), lambda: watch.then(portal.stop)]
    return portal


def _site_certificate(door: Door) -> "SiteCertificate | None":
    if door.certificate is None:
        return None
    from portal.tls.contexts import SiteCertificate

    return SiteCertificate(door.certificate, door.key)


def _own_certificate(folder: DataFolder, door: Door, listener: socket.socket) -> "OwnCertificate":
    from portal.pool import whereabouts
    from portal.tls.contexts import OwnCertificate

    own = [*door.hosts(listener), door.local_host(listener), "localhost"]

    def hosts() -> list[str]:
        return list(dict.fromkeys([*map(host_of, whereabouts.addresses()), *own]))

    certificate = OwnCertificate(folder, hosts)
    certificate.refresh()
    return certificate


def _record(folder: DataFolder, addresses: list[str], *, secure: bool, own_ca: bool) -> None:
    """For agents and for `roost manage`. No agent is told a way around a proxy's HTTPS."""
    from portal.pool.whereabouts import LISTENING
    from portal.tls.authority import IN_USE

    behind_proxy = not secure and addresses[0] != settings.ROOST_URL
    folder.store(LISTENING, "" if behind_proxy else "\n".join(addresses))
    folder.store(IN_USE, "yes" if own_ca else "")


def _lock(folder: DataFolder) -> AbstractContextManager[object]:
    with folder.explaining_errors():
        try:
            return filelock.FileLock(folder.path / "portal.lock", mode=0o600).acquire(timeout=0)
        except filelock.Timeout:
            raise Refusal(
                f"A portal is already running on the data folder {folder.path}, at "
                f"{folder.recall('address')}. Use that one, or name another folder with --data."
            ) from None


def _refuse_a_production_database() -> None:
    """The lock on the data folder does not show a dispatcher of `roost serve`."""
    if connection.vendor != "postgresql":
        return
    from portal.production import office

    with suppress(DatabaseError):  # the migration says what is wrong
        if address := office.active_address():
            raise Refusal(
                f"A production portal runs on this database, with its dispatcher at {address}. "
                "Use that one, or unset ROOST_DATABASE_URL."
            )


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
