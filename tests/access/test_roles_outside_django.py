"""Tries roles.txt on sockets, file content and the agents' routes."""

import json

import pytest

from portal.dispatch import endpoints
from portal.dispatch.returns import machine_holder
from portal.live.consumers import PAGE_IS_GONE
from portal.live.routing import websocket_urlpatterns
from portal.storage import blobs, transfer, uploads
from roost import blob_protocol, protocol
from tests.access.connections import Connection, bearer, cookie, with_dispatcher
from tests.access.table import ROLES, ROWS
from tests.access.world import MARKUP, SECRET
from tests.storage.clients import offer, pack_body

OTHERS = [row for row in ROWS if not row.is_djangos]


class Samples(dict):
    def __missing__(self, name):
        return "0" * 64 if "blob" in name else "0" * 32 if "upload" in name else "1"


def test_every_socket_and_route_is_in_the_table():
    samples = Samples(job="1.0", failed_job="1.0")
    listed = [(row.method, row.path.format_map(samples)) for row in OTHERS]
    sockets = [path[1:] for method, path in listed if method == "SOCKET"]
    missing = [each for each in websocket_urlpatterns if not any(map(each.resolve, sockets))]
    missing += set(endpoints._ROUTES) - set(listed)
    for prefix in (transfer.USERS_PREFIX, protocol.BLOBS_PATH):
        below = [f"{verb} {path[len(prefix) :]}" for verb, path in listed if prefix in path]
        missing += [each for each, _ in transfer._ROUTES if not any(map(each.fullmatch, below))]
    named = {path for name, path in vars(protocol).items() if name.endswith("_PATH")}
    missing += named - {path for _, path in listed} - {protocol.BLOBS_PATH}
    assert not missing, "Add these to tests/access/roles.txt."


def upload_of(holder):
    return uploads.start(holder, blob_protocol.Offer(**offer("file", b"xy"))).id


async def ask(world, row, role):
    """The cell that describes the answer, and its text."""
    path, query, body = row.filled(world.names)
    is_page = path.startswith("/live/") and role in world.sessions
    headers = cookie(world.sessions[role]) if is_page else bearer(world.tokens.get(role))
    headers |= {"content-length": len(body), "upload-offset": 0}
    async with Connection(row.method, path, headers, query) as connection:
        if row.method == "SOCKET":
            first = await connection.greet(body)
            if "text" in first:
                return "yes", first["text"]
            # A page's socket does not say why, and leaves that to the page.
            cells = {None: "-", protocol.CLOSE_REVOKED: "-", PAGE_IS_GONE: "40x"}
            return cells[first.get("code")], ""
        await connection.request(body.encode("latin-1"))
        status, text = (await connection.next())["status"], (await connection.next())["body"]
        return "-" if status == 401 else "yes" if status < 400 else str(status), text.decode()


@pytest.mark.django_db(transaction=True)
def test_each_role_may_do_what_the_table_says_and_sees_no_secret_or_markup(world):
    world.names |= {
        "offer": json.dumps(offer("file", b"another")),
        "pack": pack_body([offer("file", b"z")], [b"z"]).decode("latin-1"),
        "upload": upload_of(blobs.user_holder(world.owner.pk)),
        "spare_upload": upload_of(blobs.user_holder(world.users["other"].pk)),
        "machines_upload": upload_of(machine_holder(world.names["machine"])),
    }
    faults = []

    async def try_all():
        for row in OTHERS:
            # Whoever may goes last, since it may use something up.
            for role in sorted(ROLES, key=lambda role: row.cells[role] == "yes"):
                (cell, text), wanted = await ask(world, row, role), row.cells[role]
                if cell != wanted and not (cell == "40x" and wanted in ("403", "404")):
                    faults.append(f"{row} as {role}: {cell}, not {wanted}: {text[:200]}")
                if SECRET in text and role not in ("owner", "machine"):
                    faults.append(f"{row} shows {role} the owner's secret")
                if row.path.startswith("/live/") and MARKUP in str(_html(text)):
                    faults.append(f"{row} takes a user's text for markup")

    with_dispatcher(try_all)
    assert not faults, "\n".join(faults)


def _html(message):
    return json.loads(message or "{}").get("html")
