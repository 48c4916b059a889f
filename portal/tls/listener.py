"""Accepts HTTPS, and sends a plain request on the same port to its https address."""

import asyncio
import logging
import re
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress

log = logging.getLogger(__name__)
GREETING_SECONDS = 30
_TLS_HANDSHAKE = b"\x16"
_TARGET = re.compile(rb"[A-Z]+ (/[!-~]*) HTTP/")
_HOST = re.compile(rb"\r\nhost: *([\w.:\[\]-]+) *\r\n", re.IGNORECASE)
_WORDS = b"This portal serves HTTPS. Begin its address with https://\n"


class SecureListener:
    def __init__(
        self,
        listener: socket.socket,
        context: Callable[[], ssl.SSLContext],
        protocol: Callable[[], asyncio.Protocol],
    ) -> None:
        self._listener, self._context, self._protocol = listener, context, protocol
        self._loop = asyncio.get_running_loop()
        self._greetings: set[asyncio.Task[None]] = set()
        listener.setblocking(False)

    async def serve(self) -> None:
        try:
            while True:
                try:
                    connection, _ = await self._loop.sock_accept(self._listener)
                except OSError as error:  # such as too many open files
                    log.warning("Cannot accept a connection: %s", error)
                    await asyncio.sleep(1)
                    continue
                task = asyncio.create_task(self._greet(connection))
                self._greetings.add(task)
                task.add_done_callback(self._greetings.discard)
        finally:
            for task in self._greetings:
                task.cancel()

    async def _greet(self, connection: socket.socket) -> None:
        with connection, suppress(OSError):  # a client that distrusts the certificate hangs up
            async with asyncio.timeout(GREETING_SECONDS):
                if await self._first_byte(connection) == _TLS_HANDSHAKE:
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    await self._loop.connect_accepted_socket(
                        self._protocol, connection.dup(), ssl=self._context()
                    )
                else:
                    await self._redirect(connection)

    async def _first_byte(self, connection: socket.socket) -> bytes:
        readable = asyncio.Event()
        self._loop.add_reader(connection.fileno(), readable.set)
        try:
            await readable.wait()
        finally:
            self._loop.remove_reader(connection.fileno())
        return connection.recv(1, socket.MSG_PEEK)

    async def _redirect(self, connection: socket.socket) -> None:
        head = b""
        while b"\r\n\r\n" not in head and len(head) < 2**14:
            if not (more := await self._loop.sock_recv(connection, 2**14)):
                return
            head += more
        target, host = _TARGET.match(head), _HOST.search(head)
        status = b"400 Bad Request"
        if target and host:  # not a permanent one, which browsers would keep
            status = b"307 Temporary Redirect\r\nLocation: https://" + host[1] + target[1]
        answer = b"HTTP/1.1 %s\r\nContent-Length: %d\r\nConnection: close\r\n\r\n"
        await self._loop.sock_sendall(connection, answer % (status, len(_WORDS)) + _WORDS)
        connection.shutdown(socket.SHUT_WR)
        while await self._loop.sock_recv(connection, 2**16):  # unread bytes would reset it
            pass
