"""Small loopback servers that stand between an agent and its portal, or in the portal's place."""

import base64
import select
import socket
import socketserver
import ssl
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

from portal.tls import certificates

PROXIED_HOST = "portal.test"  # only the proxy knows it, so nothing can go around the proxy


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def handle_error(self, request, client_address):
        """Clients hang up on purpose here."""


@contextmanager
def _serving(handler, context=None):
    with _Server(("127.0.0.1", 0), handler) as server:
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.requests, server.port = [], server.server_address[1]
        server.url = f"{'https' if context else 'http'}://127.0.0.1:{server.port}"
        thread = threading.Thread(target=server.serve_forever, args=[0.02])
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


def site(answer, context=None):
    """`answer(path)` gives a status, headers and a body. It notes each path and credential."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.requests.append((self.path, self.headers["Authorization"], self.command))
            status, headers, body = answer(self.path)
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    return _serving(Handler, context)


def proxy(portal_port, login=None, tunnels=True):
    """An HTTP proxy that reaches only that port of 127.0.0.1. It notes each request line."""
    wanted = login and b"Basic " + base64.b64encode(login.encode())

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            client, head = self.request, b""
            while not head.endswith(b"\r\n\r\n"):
                if not (byte := client.recv(1)):
                    return None
                head += byte
            method, target, rest = head.split(b" ", 2)
            if wanted and wanted not in head:
                return self.refuse(b"407 Proxy Authentication Required")
            if method == b"CONNECT" and not tunnels:
                return self.refuse(b"403 Forbidden")
            self.server.requests.append(f"{method.decode()} {target.decode()}")
            with suppress(OSError), socket.create_connection(("127.0.0.1", portal_port)) as portal:
                if method == b"CONNECT":
                    client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                else:  # one request for each connection, so that every one is rewritten
                    path = urlsplit(target)._replace(scheme=b"", netloc=b"").geturl()
                    rest = rest.replace(b"keep-alive", b"close")
                    portal.sendall(b" ".join([method, path, rest]))
                _relay(client, portal)
            return None

        def refuse(self, status):
            self.request.sendall(b"HTTP/1.1 %s\r\nContent-Length: 0\r\n\r\n" % status)

    return _serving(Handler)


def _relay(one, other):
    while True:
        for source in select.select([one, other], [], [])[0]:
            if not (data := source.recv(2**16)):
                return
            (other if source is one else one).sendall(data)


class Issuer:
    """A CA that is not the portal's: a site's, or a stranger's."""

    def __init__(self, folder, name="site"):
        self.key, self.certificate = certificates.new_authority()
        self.file, self.server_file = folder / f"{name}-ca.crt", folder / f"{name}.pem"
        self.file.write_text(self.certificate)

    def issue(self, host="127.0.0.1", now=None):
        text = certificates.for_server([host], self.key, self.certificate, now or datetime.now(UTC))
        self.server_file.write_text(text)
        return self.server_file

    def context(self, **options):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.issue(**options))
        return context
