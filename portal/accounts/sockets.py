"""Lets only signed-in users, on the portal's own pages, open a browser's WebSockets."""

from typing import Any

from channels.auth import AuthMiddlewareStack
from django.conf import settings


def is_same_origin(scope: Any) -> bool:
    """Browsers send cookies with any site's WebSocket, so only the origin tells ours apart."""
    headers = dict(scope["headers"])
    origin = headers.get(b"origin", b"").decode("latin-1").lower()
    host = headers.get(b"host", b"").decode("latin-1").lower()
    if origin in settings.CSRF_TRUSTED_ORIGINS:
        return True
    # Anyone on the way can forge a page that came by plain HTTP. A proxy may hide the HTTPS.
    schemes = ("https",) if scope.get("scheme") == "wss" else ("http", "https")
    return bool(host) and any(origin == f"{scheme}://{host}" for scheme in schemes)


async def refuse(scope: Any, receive: Any, send: Any) -> None:
    await receive()
    await send({"type": "websocket.close"})


def for_signed_in_users(application: Any) -> Any:
    async def check_user(scope: Any, receive: Any, send: Any) -> None:
        await (application if scope["user"].is_authenticated else refuse)(scope, receive, send)

    with_user: Any = AuthMiddlewareStack(check_user)

    async def check_origin(scope: Any, receive: Any, send: Any) -> None:
        await (with_user if is_same_origin(scope) else refuse)(scope, receive, send)

    return check_origin
