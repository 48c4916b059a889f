"""Sends each connection to the cheapest code that can serve it."""

import importlib
import os
from importlib.util import find_spec
from typing import Any

from a2wsgi import WSGIMiddleware
from django.core.wsgi import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
_django = get_wsgi_application()  # sets Django up, which the imports below need

from channels.routing import URLRouter  # noqa: E402
from django.urls import re_path  # noqa: E402

from portal.accounts import sockets  # noqa: E402
from portal.storage import transfer  # noqa: E402
from portal.storage.streaming import streamed  # noqa: E402


def _part(module: str, name: str) -> Any:
    try:
        return getattr(importlib.import_module(module), name) if find_spec(module) else None
    except ModuleNotFoundError as error:
        if not module.startswith(error.name or "?"):
            raise
        return None


# Django's WSGI handler on threads costs half as much as its ASGI handler.
_threads: Any = WSGIMiddleware(_django, workers=16)  # type: ignore[arg-type]
_site = streamed(_threads)
_agents = _part("portal.dispatch.endpoints", "application") or _site
_live = _part("portal.live.routing", "websocket_urlpatterns") or []
_unknown: Any = re_path("", sockets.refuse)  # type: ignore[arg-type]
_browsers = sockets.for_signed_in_users(URLRouter([*_live, _unknown]))


async def application(scope: Any, receive: Any, send: Any) -> None:
    if scope["type"] == "lifespan":
        await _lifespan(receive, send)
    elif scope["path"].startswith("/agent/"):
        await _agents(scope, receive, send)
    elif scope["type"] == "websocket":
        await _browsers(scope, receive, send)
    elif scope["path"].startswith("/api/v1/blobs"):
        await transfer.for_users(scope, receive, send)
    else:
        await _site(scope, receive, send)


async def _lifespan(receive: Any, send: Any) -> None:
    await receive()
    if start := _part("portal.dispatch.service", "start"):
        await start()
    await send({"type": "lifespan.startup.complete"})
    await receive()
    if stop := _part("portal.dispatch.service", "stop"):
        await stop()
    await send({"type": "lifespan.shutdown.complete"})
