"""A job's standard output and error: two files of the agent's, read as they grow."""

import contextlib
import os

from agent.files import open_carefully, within
from agent.results import Spool
from roost.protocol import MAX_LOG_CHUNK_BYTES, Content, Log, Stream

MAX_LAG_BYTES = 16 * MAX_LOG_CHUNK_BYTES


class LogFile:
    def __init__(self, folder: str, attempt: str, stream: Stream) -> None:
        self.path = f"{folder}/{attempt}.{stream}"
        self._attempt, self._stream = attempt, stream
        self._sent = 0
        self.saved_as = f"_condor_{stream}"  # its name among a checkpoint's files

    def size(self) -> int:
        try:
            return os.stat(self.path).st_size
        except OSError:
            return 0

    def news(self) -> Log | None:
        size = self.size()
        if size <= self._sent:
            return None
        offset = self._sent if size - self._sent <= MAX_LAG_BYTES else size - MAX_LOG_CHUNK_BYTES
        try:
            with open_carefully(self.path) as file:
                file.seek(offset)
                data = file.read(MAX_LOG_CHUNK_BYTES)
        except OSError:
            return None
        self._sent = offset + len(data)
        return Log(attempt=self._attempt, stream=self._stream, offset=offset, data=data)

    def whole(self, spool: Spool) -> Content | None:
        if not (size := self.size()):
            return None
        with open_carefully(self.path) as file:
            return spool.keep(file, self.path, size)

    def go_on_from(self, sandbox: str) -> None:
        """Takes over what a restored checkpoint holds of this stream."""
        with contextlib.suppress(OSError):
            os.replace(within(sandbox, self.saved_as), self.path)

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self.path)
