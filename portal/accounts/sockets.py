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
    return bool(host) and origin in (f"http://{host}", f"https://{host}")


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
