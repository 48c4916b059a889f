"""The portal's side of the agent protocol, small and in memory."""

import asyncio
import hashlib
import socket
import threading
import time
import uuid
from collections import Counter

import msgspec
import uvicorn

from roost import blob_protocol as wire
from roost import protocol as p

TOKEN = "join-token"


class FakePortal:
    def __init__(self):
        self.blobs, self.downloads = {}, Counter()
        self.credentials = {}  # name -> credential
        self.messages, self.reports = [], []
        self.ended = {}
        self.acknowledging = self.serving_blobs = True
        self.refusing_uploads = False
        self.session = None
        self.about = p.About(protocols=[p.VERSION], version="fake", time=time.time(), pins=[])
        self._claims, self._uploads = [], {}
        self._send = self._loop = self._server = None
        self.port = 0
        self.start()

    def start(self):
        listener = socket.create_server(("127.0.0.1", self.port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        options = {"lifespan": "off", "log_level": "error", "ws": "websockets-sansio"}
        self._server = uvicorn.Server(uvicorn.Config(self._app, interface="asgi3", **options))
        self._loop, self._change = asyncio.new_event_loop(), asyncio.Event()
        serve = self._server.serve([listener])
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=[serve])
        self._thread.start()

    def stop(self):
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._end_session)
            self._server.should_exit = True
            self._thread.join()
            self._loop.close()

    def _end_session(self):
        self.session = None
        self._change.set()

    # For tests

    def store(self, data):
        sha256 = hashlib.sha256(data).hexdigest()
        self.blobs[sha256] = data
        return sha256

    def read(self, content):
        return b"" if content is None else self.blobs.get(content.sha256) or content.data or b""

    def offer(self, *claims):
        def add():
            self._claims += claims
            self._change.set()

        self._loop.call_soon_threadsafe(add)

    def tell(self, message):
        self._do({"type": "websocket.send", "text": msgspec.json.encode(message).decode()})

    def hang_up(self, code=1001):
        self._do({"type": "websocket.close", "code": code})

    def _do(self, event):
        asyncio.run_coroutine_threadsafe(self._send(event), self._loop).result()

    def heard(self, kind):
        return [each for each in self.messages + self.reports if isinstance(each, kind)]

    # For the agent

    async def _app(self, scope, receive, send):
        credential = dict(scope["headers"]).get(b"authorization", b"").decode().partition(" ")[2]
        known = credential in self.credentials.values()
        if scope["type"] == "websocket":
            await self._socket(known, receive, send)
            return
        body, more = b"", True
        while more:
            event = await receive()
            body, more = body + event.get("body", b""), event.get("more_body")
        path = scope["path"]
        if path == p.ABOUT_PATH:
            status, answer = 200, self.about
        elif path == p.ENROL_PATH:
            status, answer = self._enrol(msgspec.json.decode(body, type=p.Enrol))
        elif path == p.POLL_PATH and known:
            status, answer = await self._poll(msgspec.json.decode(body, type=p.Poll))
        elif path.startswith(p.BLOBS_PATH) and known:
            status, answer = self._blob(path.removeprefix(f"{p.BLOBS_PATH}/"), body)
        else:
            status, answer = 404, b"Nothing here."
        data = answer if isinstance(answer, bytes) else msgspec.json.encode(answer)
        headers = [(b"content-length", b"%d" % len(data))]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": data})

    def _enrol(self, asked):
        if asked.token != TOKEN:
            return 403, {"detail": "This join token is not known."}
        if self.credentials.setdefault(asked.name, asked.credential) != asked.credential:
            return 409, {"detail": f"The name {asked.name} is taken."}
        return 200, p.Enrolled(name=asked.name)

    async def _poll(self, poll):
        while poll.session == self.session and len(self._claims) <= poll.seen:
            self._change.clear()
            await self._change.wait()
        if poll.session != self.session:
            return 409, {"detail": "This session is over."}
        return 200, p.Claims(last=len(self._claims), claims=self._claims[poll.seen :])

    def _blob(self, route, body):
        if not self.serving_blobs:
            return 503, {"detail": "Not now."}
        if route == "missing":
            if self.refusing_uploads:
                return 403, {"detail": "The quota is used up."}
            asked = msgspec.json.decode(body, type=wire.Hashes).sha256s
            return 200, wire.Hashes([each for each in asked if each not in self.blobs])
        if route == "pack":
            start = wire.PACK_PREFIX_BYTES
            end = start + int.from_bytes(body[:start])
            for offer in msgspec.json.decode(body[start:end], type=list[wire.Offer]):
                self.store(body[end : (end := end + offer.size)])
            return 200, wire.Hashes([])
        if route == "uploads":
            return 200, wire.UploadState(received=0, id="one")
        if route == "uploads/one":
            return 200, wire.UploadState(received=len(body), sha256=self.store(body))
        asked = msgspec.json.decode(body, type=wire.Hashes).sha256s if body else [route]
        if not self.blobs.keys() >= set(asked):
            return 404, {"detail": "No such content."}
        self.downloads.update(asked)
        return 200, b"".join(self.blobs[each] for each in asked)

    async def _socket(self, known, receive, send):
        async def answer(message):
            await send({"type": "websocket.send", "text": msgspec.json.encode(message).decode()})

        await receive()
        await send({"type": "websocket.accept"})
        if not known:
            await send({"type": "websocket.close", "code": p.CLOSE_REVOKED})
            return
        while (event := await receive())["type"] == "websocket.receive":
            message = msgspec.json.decode(event["text"], type=p.FromAgent)
            if isinstance(message, p.Hello):
                self._send, self._claims, self.session = send, [], uuid.uuid4().hex
                self._change.set()
                await answer(p.Welcome(session=self.session, heartbeat_seconds=0.3))
            self.messages.append(message)
            if isinstance(message, p.Reports):
                self.reports += message.reports
                self.ended |= {r.attempt: r for r in message.reports if isinstance(r, p.Ended)}
                if self.acknowledging and self.session:
                    await answer(p.Ack(number=message.number))
        if self._send is send:
            self._end_session()
