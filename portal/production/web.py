"""A web process: pages, the API and all files. Any of them can serve any request."""

from django.conf import settings
from django.db import Error

from portal import asgi
from portal.db import in_thread
from portal.server import Server
from portal.storage.exchange import Exchange, Receive, Scope, Send

from . import asking, relay

SIGNPOST_PATH = "/internal/dispatcher"  # nginx asks it, and lets nobody else


async def application(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] == "http" and scope["path"] == SIGNPOST_PATH:
        exchange = Exchange(scope, receive, send)
        try:
            await exchange.start(204, {"Roost-Dispatcher": await in_thread(asking.active_address)})
        except Error:
            await exchange.start(404, {})  # nginx asks the next process, and blames none
        await exchange.finish()
    else:
        await asgi.application(scope, receive, send)


def server() -> Server:
    relay.start(listening=True)
    return Server(application, lifespan="off", forwarded_allow_ips=settings.ROOST_PROXIES)
