"""uvicorn, set up for the portal."""

import asyncio
import gc
import signal
import socket
import ssl
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import uvicorn
from django.urls import get_resolver

from portal.asgi import application
from portal.embedded import timers
from portal.embedded.local_agent import LocalAgent
from portal.tls.listener import SecureListener
from roost import protocol

GRACE_SECONDS = 2.0  # for requests under way at a stop
OPEN_FILES = 65_536  # a machine keeps two connections, and the usual limit is 1,024


class Certificate(Protocol):
    context: ssl.SSLContext

    def refresh(self) -> None: ...


class PortalServer(uvicorn.Server):
    def __init__(
        self, agent: LocalAgent | None, secure: tuple[socket.socket, Certificate] | None
    ) -> None:
        """`secure` is the listener for HTTPS. Those given to `run` serve plain HTTP."""
        super().__init__(
            uvicorn.Config(
                application,
                http="httptools",
                ws="websockets-sansio",
                lifespan="on",
                log_config=None,
                access_log=False,
                server_header=False,
                backlog=4096,
                timeout_keep_alive=120,
                timeout_graceful_shutdown=10,
                ws_max_size=protocol.MAX_MESSAGE_BYTES,
                ws_per_message_deflate=False,
                ws_ping_timeout=60,
            )
        )
        self._agent, self._secure = agent, secure
        self._tasks: list[asyncio.Task[None]] = []
        _allow_more_files()
        get_resolver().url_patterns  # noqa: B018 - imports the views before the first request
        gc.freeze()  # what is loaded by now stays, so no collection need look at it

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        duties = [timers.dismiss_lent_machines()]
        if self._secure:
            listener, certificate = self._secure
            serving = SecureListener(listener, lambda: certificate.context, self._protocol).serve()
            duties += [serving, timers.renew(certificate.refresh)]
        self._tasks = [asyncio.create_task(duty) for duty in duties]
        if self._agent:
            self._agent.start()

    def _protocol(self) -> asyncio.Protocol:
        kind: Any = self.config.http_protocol_class
        made: asyncio.Protocol = kind(self.config, self.server_state, self.lifespan.state)
        return made

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        if self._agent:  # first, while it can still hand its jobs back
            await asyncio.to_thread(self._agent.stop, lambda: self.force_exit)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._secure:
            self._secure[0].close()
            self._hang_up_idle()
        # A poll or a download would hold the stop up. Agents and clients ask again.
        self._hang_up(protocol.POLL_PATH)
        asyncio.get_running_loop().call_later(GRACE_SECONDS, self._hang_up, "/")
        self.force_exit = False  # it would skip the dispatcher's stop
        await super().shutdown(sockets)

    def _hang_up_idle(self) -> None:
        """Closing TLS in good order would wait for a client that is not listening."""
        connection: Any
        for connection in list(self.server_state.connections):
            if getattr(getattr(connection, "cycle", None), "response_complete", False):
                connection.transport.abort()

    def _hang_up(self, path_prefix: str) -> None:
        connection: Any
        for connection in list(self.server_state.connections):
            if (getattr(connection, "scope", None) or {}).get("path", "/").startswith(path_prefix):
                connection.transport.abort()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Unlike uvicorn's, it does not die of the signal afterwards: a stop exits 0."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self.handle_exit)
        yield


def _allow_more_files() -> None:
    if sys.platform == "linux":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES)), hard))
