"""One kept-alive HTTP connection. Thousands of these must leave the processor to the portal."""

import asyncio
from urllib.parse import urlsplit

import httptools


class Refused(OSError):
    pass


class Wire:
    def __init__(self, url: str, headers: dict[str, str]) -> None:
        self._address = urlsplit(url)
        every = {"Host": self._address.netloc, "Content-Type": "application/json", **headers}
        self._headers = "".join(f"{name}: {text}\r\n" for name, text in every.items())
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        self._pieces: list[bytes] = []
        self._is_complete = False

    def on_body(self, piece: bytes) -> None:
        self._pieces.append(piece)

    def on_message_complete(self) -> None:
        self._is_complete = True

    async def ask(self, method: str, path: str, body: bytes = b"") -> bytes:
        """Raises OSError unless the answer is a 200."""
        head = f"{method} {path} HTTP/1.1\r\n{self._headers}Content-Length: {len(body)}\r\n\r\n"
        parser = httptools.HttpResponseParser(self)
        self._pieces, self._is_complete = [], False
        try:
            where = self._address.hostname, self._address.port
            reader, writer = self._streams = self._streams or await asyncio.open_connection(*where)
            writer.write(head.encode() + body)
            while not self._is_complete:
                if not (received := await reader.read(2**18)):
                    raise ConnectionResetError(f"{path} was not answered.")
                parser.feed_data(received)
        finally:
            if not self._is_complete:
                self.close()
        answer = b"".join(self._pieces)
        if (status := parser.get_status_code()) != 200:
            fault = Refused if status < 500 else ConnectionError
            raise fault(f"{path} was answered with {status}: {answer[:200]!r}")
        return answer

    def close(self) -> None:
        if self._streams:
            self._streams[1].transport.abort()
        self._streams = None
