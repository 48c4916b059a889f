"""Speaks to the portal's ASGI application, with its dispatcher, inside this process."""

import asyncio
from urllib.parse import unquote

from asgiref.testing import ApplicationCommunicator
from django.conf import settings

from portal.asgi import application
from portal.dispatch import service

PATIENCE = 60


def with_dispatcher(scenario):
    async def run():
        await service.start()
        try:
            return await scenario()
        finally:
            await service.stop()

    return asyncio.run(run())


def bearer(token):
    return {"authorization": f"Bearer {token}"} if token else {}


def cookie(session):
    return {"cookie": f"{settings.SESSION_COOKIE_NAME}={session}"} if session else {}


class Connection(ApplicationCommunicator):
    """The method of a WebSocket is SOCKET."""

    def __init__(self, method, path, headers, query="", **scope):
        headers = {"host": "testserver", "origin": "http://testserver", **headers}
        self.is_socket = method == "SOCKET"
        kind = {"type": "websocket", "scheme": "ws"}
        if not self.is_socket:
            kind = {"type": "http", "scheme": "http", "method": method, "http_version": "1.1"}
        request = {
            "server": ("testserver", 80),
            "root_path": "",
            "path": unquote(path),
            "query_string": query.encode(),
            "headers": [(name.encode(), str(text).encode()) for name, text in headers.items()],
        }
        super().__init__(application, kind | request | scope)

    async def next(self):
        return await self.receive_output(PATIENCE)

    async def request(self, body=b"", more=False):
        await self.send_input({"type": "http.request", "body": body, "more_body": more})

    async def greet(self, text=""):
        """A socket's first message, or its close."""
        await self.send_input({"type": "websocket.connect"})
        if (answer := await self.next())["type"] != "websocket.accept":
            return answer
        if text:
            await self.send_input({"type": "websocket.receive", "text": text})
        return await self.next()

    async def close_code(self):
        async with asyncio.timeout(PATIENCE):
            while (message := await self.next())["type"] != "websocket.close":
                pass
        return message["code"]

    async def __aenter__(self):
        return self

    async def __aexit__(self, *error):
        kind = "websocket" if self.is_socket else "http"
        await self.input_queue.put({"type": f"{kind}.disconnect", "code": 1000})
        await self.wait(PATIENCE)
