"""What answers at an address from which the portal has moved."""

import json
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from portal.refusals import Refusal

Message = MutableMapping[str, Any]


class Signpost:
    """An ASGI application. Agents and browsers follow it, and the CLI prints its words."""

    def __init__(self, url: str) -> None:
        self._url = url.encode()
        advice = f'Put that in ROOST_URL, or run "roost login {url}". Your token still works.'
        refusal = Refusal(f"The portal has moved to {url}. {advice}", "moved")
        self._body = json.dumps(refusal.as_json()).encode()

    async def __call__(
        self, scope: Message, receive: object, send: Callable[[Message], Awaitable[None]]
    ) -> None:
        if scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        elif scope["type"] == "http":
            path, query = scope["raw_path"], scope["query_string"]
            location = self._url + b"/" + path.lstrip(b"/") + (b"?" + query if query else b"")
            # Not 308, which a browser would remember even if the move were undone.
            headers = [(b"location", location), (b"content-type", b"application/json")]
            await send({"type": "http.response.start", "status": 307, "headers": headers})
            await send({"type": "http.response.body", "body": self._body})
