"""The server of `roost up`, with its HTTPS and its local agent."""

import asyncio
import socket
import ssl
from collections.abc import Callable, Coroutine
from typing import Any, Protocol

from portal.embedded import timers
from portal.embedded.local_agent import LocalAgent
from portal.server import Server
from portal.tls.listener import SecureListener


class Certificate(Protocol):
    context: ssl.SSLContext

    def refresh(self) -> None: ...


class PortalServer(Server):
    def __init__(
        self,
        application: Any,
        agent: LocalAgent | None,
        secure: tuple[socket.socket, Certificate] | None,
    ) -> None:
        """`secure` is the listener for HTTPS. Those given to `run` serve plain HTTP."""
        super().__init__(application, lifespan="on")
        self._agent, self._secure = agent, secure
        self.duties: list[Callable[[], Coroutine[Any, Any, None]]] = []  # run while it serves
        self._tasks: list[asyncio.Task[None]] = []

    def stop(self) -> None:
        self.should_exit = True

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        duties = [duty() for duty in self.duties]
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
        await super().shutdown(sockets)

    def _hang_up_idle(self) -> None:
        """Closing TLS in good order would wait for a client that is not listening."""
        connection: Any
        for connection in list(self.server_state.connections):
            if getattr(getattr(connection, "cycle", None), "response_complete", False):
                connection.transport.abort()
