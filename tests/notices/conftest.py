import queue
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.dispatch.simulation import Simulation


@pytest.fixture
def sim(alice):
    return Simulation(alice)


@pytest.fixture
def receiver(monkeypatch):
    """A webhook's far end. It answers with its `statuses` in turn, and then with 204."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.posts.put((self.path, dict(self.headers), body))
            self.send_response(server.statuses.pop(0) if server.statuses else 204)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.statuses = queue.Queue(), []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
