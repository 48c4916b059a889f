"""Sends each connection to the cheapest code that can serve it."""

# ruff: noqa: E402 - Django must be set up before the portal's modules are imported.

import os
from typing import Any

from django.core.wsgi import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
_django: Any = get_wsgi_application()

from channels.routing import URLRouter
from django.urls import re_path

from portal import admission, housekeeping, outages
from portal.accounts import sockets
from portal.accounts.revocation import until_revoked
from portal.bridge import bridged
from portal.dispatch import endpoints, service
from portal.jobs.api.waiting import delayed
from portal.live.routing import websocket_urlpatterns
from portal.storage import transfer
from portal.storage.streaming import streamed

_site = delayed(streamed(bridged(_django)))
_socket_routes: list[Any] = [*websocket_urlpatterns, re_path("", sockets.refuse)]  # type: ignore[arg-type]
_browsers = sockets.for_signed_in_users(URLRouter(_socket_routes))


@outages.answered
@admission.admitted
@until_revoked
async def application(scope: Any, receive: Any, send: Any) -> None:
    if scope["type"] == "lifespan":
        await _lifespan(receive, send)
    elif scope["path"].startswith("/agent/"):
        await endpoints.application(scope, receive, send)
    elif scope["type"] == "websocket":
        await _browsers(scope, receive, send)
    elif scope["path"].startswith("/api/v1/blobs"):
        await transfer.for_users(scope, receive, send)
    else:
        await _site(scope, receive, send)


async def _lifespan(receive: Any, send: Any) -> None:
    await receive()
    await service.start()
    housekeeping.start()
    await send({"type": "lifespan.startup.complete"})
    await receive()
    housekeeping.stop()
    await service.stop()
    await send({"type": "lifespan.shutdown.complete"})
