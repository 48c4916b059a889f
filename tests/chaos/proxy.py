"""A loopback proxy that mistreats its connections. Whatever it is asked, it leads to one port."""

import socket
import struct
import threading
import time
from contextlib import contextmanager, suppress

_RESET = struct.pack("ii", 1, 0)


class Proxy:
    def __init__(self, port):
        self._target = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._pairs = set()
        self._flowing = threading.Event()
        self._flowing.set()
        self._refusing = self._refusing_tunnels = self._losing_answers = False
        self._delay = self.tunnels_refused = 0

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *error):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self._break_all()

    # Faults. Each lasts as long as its block.

    @contextmanager
    def cut(self):
        with self._setting("_refusing", True):
            self._break_all()
            yield

    @contextmanager
    def stalled(self):
        """Nothing moves, and afterwards everything arrives."""
        self._flowing.clear()
        try:
            yield
        finally:
            self._flowing.set()

    @contextmanager
    def black_hole(self):
        """What was sent meanwhile never arrives."""
        with self.stalled():
            yield
            self._break_all()

    @contextmanager
    def losing_answers(self):
        """Requests are carried out, and their senders never learn of it."""
        with self._setting("_losing_answers", True):
            yield
            self._break_all()

    @contextmanager
    def half_open(self):
        """Only the clients notice, as when a router forgets its connections."""
        pairs = list(self._pairs)
        for pair in pairs:
            pair.orphaned = True
            _abort(pair.client)
        yield
        for pair in pairs:
            pair.abort()

    @contextmanager
    def refusing_tunnels(self):
        """As a company's proxy may: it hangs up on CONNECT."""
        with self._setting("_refusing_tunnels", True):
            self._break_all()
            yield

    def delayed(self):
        return self._setting("_delay", 0.15)

    @contextmanager
    def _setting(self, name, value):
        usual = getattr(self, name)
        setattr(self, name, value)
        try:
            yield
        finally:
            setattr(self, name, usual)

    def _break_all(self):
        for pair in list(self._pairs):
            pair.abort()

    # Carrying

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        with client, socket.socket() as server, suppress(OSError):
            pair = _Pair(client, server)
            if self._refusing:
                pair.abort()
                return
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            server.connect(self._target)
            self._pairs.add(pair)
            answers = threading.Thread(target=self._carry, args=[pair, server, client], daemon=True)
            answers.start()
            self._carry(pair, client, server)
            answers.join()
            self._pairs.discard(pair)

    def _carry(self, pair, source, sink):
        asking = first = source is pair.client
        losing = False
        with suppress(OSError):
            while data := source.recv(2**18):
                if first and data.startswith(b"CONNECT "):
                    if self._refusing_tunnels:
                        self.tunnels_refused += 1
                        break
                    source.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                    continue
                first = False
                self._flowing.wait()
                time.sleep(self._delay)
                # TCP never skips bytes: after one loss, the rest is lost too.
                losing = losing or (self._losing_answers and not asking)
                if not (losing or pair.orphaned):
                    sink.sendall(data)
                elif losing and not self._losing_answers:
                    break
        self._flowing.wait()
        if not (pair.orphaned and asking):
            for end in (source, sink):
                with suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)


class _Pair:
    def __init__(self, client, server):
        self.client, self.server, self.orphaned = client, server, False

    def abort(self):
        _abort(self.client)
        _abort(self.server)


def _abort(end):
    with suppress(OSError):
        end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET)
        end.shutdown(socket.SHUT_RDWR)
