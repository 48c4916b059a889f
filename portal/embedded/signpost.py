"""What answers at an address from which the portal has moved."""

import json
import socket
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any
from urllib.parse import parse_qs

from django.conf import settings

from portal.embedded.local_agent import LocalAgent
from portal.embedded.server import Certificate, PortalServer
from portal.refusals import Refusal
from portal.tls import authority
from roost.addresses import AUTHORITY_PATH

Message = MutableMapping[str, Any]


def server(
    moved_to: str,
    addresses: list[str],
    agent: LocalAgent | None,
    https: tuple[socket.socket, Certificate] | None,
) -> PortalServer:
    moved = f"The portal in {settings.ROOST_DATA} has moved to production, at {moved_to}."
    if moved_to in (settings.ROOST_URL, *addresses):
        raise Refusal(f"{moved} That was its own address, so nothing is left to do here.")
    print(moved, "This address sends everyone there.", "Press Ctrl+C to stop.", flush=True)
    return PortalServer(Signpost(moved_to), agent, https)


class Signpost:
    """An ASGI application. Agents and browsers follow it, and the CLI prints its words."""

    def __init__(self, url: str) -> None:
        self._url = url.encode()
        advice = f'Run "roost login {url} --same-token", or change ROOST_URL if you have set it.'
        refusal = Refusal(f"The portal has moved to {url}. {advice}", "moved")
        self._words = json.dumps(refusal.as_json()).encode()

    async def __call__(
        self,
        scope: Message,
        receive: Callable[[], Awaitable[Message]],
        send: Callable[[Message], Awaitable[None]],
    ) -> None:
        if scope["type"] == "lifespan":
            for _ in ("startup", "shutdown"):
                await send({"type": f"{(await receive())['type']}.complete"})
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            status, headers, body = self._answer(scope["raw_path"], scope["query_string"])
            await send({"type": "http.response.start", "status": status, "headers": headers})
            await send({"type": "http.response.body", "body": body})

    def _answer(self, path: bytes, query: bytes) -> tuple[int, list[tuple[bytes, bytes]], bytes]:
        if path == AUTHORITY_PATH.encode():  # without it, a client would not believe the rest
            pin = parse_qs(query.decode("latin-1")).get("pin", [""])[0]
            if certificate := authority.current().by_pin().get(pin):
                return 200, [], certificate.encode()
        location = self._url + b"/" + path.lstrip(b"/") + (b"?" + query if query else b"")
        # Not 308, which a browser would remember even if the move were undone.
        return 307, [(b"location", location), (b"content-type", b"application/json")], self._words
