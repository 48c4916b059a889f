"""uvicorn, set up for any process of the portal."""

import asyncio
import gc
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn
from django.urls import get_resolver
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from roost import protocol

GRACE_SECONDS = 2.0  # for requests under way at a stop
OPEN_FILES = 65_536  # a machine keeps two connections, and the usual limit is 1,024
MAX_HEAD_BYTES = 256 * 2**10


class _BoundedHeads(HttpToolsProtocol):
    """httptools gathers an address and headers of any size."""

    _head_bytes: int | None = 0  # None within a body

    def data_received(self, data: bytes) -> None:
        if self._head_bytes is not None:
            room = MAX_HEAD_BYTES - self._head_bytes
            self._head_bytes += len(data)
            if len(data) > room and b"\r\n\r\n" not in data[:room]:
                most = f"{MAX_HEAD_BYTES // 2**10} KiB"
                self.send_400_response(f"An address and its headers may have at most {most}.")
                return
        super().data_received(data)

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()


class Server(uvicorn.Server):
    def __init__(self, application: Any, **options: Any) -> None:
        super().__init__(
            uvicorn.Config(
                application,
                http=_BoundedHeads,
                ws="websockets-sansio",
                log_config=None,
                access_log=False,
                server_header=False,
                backlog=4096,
                timeout_keep_alive=120,
                timeout_graceful_shutdown=10,
                ws_max_size=protocol.MAX_MESSAGE_BYTES,
                ws_per_message_deflate=False,
                ws_ping_timeout=60,
                **options,
            )
        )
        _allow_more_files()
        get_resolver().url_patterns  # noqa: B018 - imports the views before the first request
        gc.freeze()  # what is loaded by now stays, so no collection need look at it
        gc.set_threshold(10_000)  # above what a cycle or a request allocates, and frees by itself

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # A poll or a download would hold the stop up. Agents and clients ask again.
        self._hang_up(protocol.POLL_PATH)
        asyncio.get_running_loop().call_later(GRACE_SECONDS, self._hang_up, "/")
        self.force_exit = False  # it would skip the dispatcher's stop
        await super().shutdown(sockets)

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
