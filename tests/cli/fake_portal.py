"""A server on this machine that gives the answers that a test sets."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

HANG_UP = object()


class Asked(NamedTuple):
    route: str
    query: dict
    headers: dict
    body: bytes


class Raw(NamedTuple):
    status: int
    body: bytes = b""
    headers: dict = {}


def batch(**fields):
    counts = dict.fromkeys(("idle", "running", "held", "completed", "failed", "removed"), 0)
    about = {"batch": 7, "owner": "alice", "name": "run.sh", "named": False, "total": 1}
    times = {"created": "2020-01-01T00:00:00Z", "finished": None, "age_seconds": 0}
    return counts | about | times | fields


def page(rows):
    return {"results": rows, "next": None}


class FakePortal:
    """`routes` maps a route to JSON, a Raw, HANG_UP, or a function from the request to one."""

    def __init__(self):
        self.routes, self.asked, self.url = {}, [], ""

    def answer(self, asked):
        self.asked.append(asked)
        found = self.routes.get(asked.route, self.routes.get("*", Raw(404, b"<html>")))
        return found(asked) if callable(found) else found


def in_turn(*answers):
    remaining = iter(answers)
    return lambda _: next(remaining)


@contextmanager
def serving():
    portal = FakePortal()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            route = url.path.removeprefix("/api/v1/")
            answer = portal.answer(
                Asked(route, dict(parse_qsl(url.query)), dict(self.headers), body)
            )
            if answer is HANG_UP:
                return
            if not isinstance(answer, Raw):
                answer = Raw(200, json.dumps(answer).encode())
            self.send_response(answer.status)
            for name, value in {"Content-Length": len(answer.body), **answer.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer.body)

        do_POST = do_DELETE = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        portal.url = f"http://127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        try:
            yield portal
        finally:
            server.shutdown()
            thread.join()
