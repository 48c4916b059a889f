"""`Client.as_completed`: a batch's jobs as they end, with their files at hand."""

import json
import math
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from roost.feed_records import Cursor, Feed, FeedRequest, JobEvent
from roost.records import BatchDetail

from .errors import RoostError, Unreachable, WaitTimeout

if TYPE_CHECKING:
    from .connection import Connection

_QUICKEST_SECONDS, _SLOWEST_SECONDS, _ANSWER_SECONDS = 0.05, 2.0, 60.0
_SHOWN_FILES = 5


class FinishedJob:
    """A job that has completed or failed. A file is downloaded each time that it is read."""

    def __init__(self, portal: "Connection", batch: int, event: JobEvent) -> None:
        assert event.run
        self._portal, self._attempt = portal, event.run.number
        self.job = f"{batch}.{event.proc}"
        self.proc = event.proc
        self.state: str = event.kind
        self.exit_code = event.run.exit_code
        self.signal = event.run.signal
        self.machine = event.run.machine
        self.run_seconds = event.run.run_seconds
        self.variables = {name.removeprefix("row."): text for name, text in event.variables.items()}
        self.files = list({each.path: 0 for each in event.run.results if each.kind == "file"})

    @property
    def ok(self) -> bool:
        return self.state == "completed"

    @property
    def stdout(self) -> str:
        return self._stream("stdout")

    @property
    def stderr(self) -> str:
        return self._stream("stderr")

    def read_bytes(self, path: str) -> bytes:
        """One of `files`."""
        return read(self._portal, f"jobs/{self.job}/", path, self._attempt)

    def read_text(self, path: str, encoding: str = "utf-8-sig") -> str:
        return self.read_bytes(path).decode(encoding).replace("\r\n", "\n")

    def read_json(self, path: str) -> Any:
        return json.loads(self.read_bytes(path))

    def _stream(self, stream: str) -> str:
        data = self._portal.content(f"jobs/{self.job}/{stream}/file/", attempt=self._attempt)
        return data.decode(errors="replace").replace("\r\n", "\n")

    def __repr__(self) -> str:
        how = f"signal {self.signal}" if self.signal else f"exit code {self.exit_code}"
        values = " ".join(f"{name}={text!r}" for name, text in self.variables.items())
        files = [*map(repr, self.files[:_SHOWN_FILES]), *["..."] * (len(self.files) > _SHOWN_FILES)]
        state = self.state if self.ok else f"{self.state} with {how}"
        parts = (f"Job {self.job} {state}", values, files and f"files {', '.join(files)}")
        return f"<{'; '.join(part for part in parts if part)}>"


def read(portal: "Connection", job_route: str, path: str, attempt: int | None) -> bytes:
    return portal.content(f"{job_route}files/{quote(path, safe='')}", attempt=attempt)


def as_completed(
    portal: "Connection", detail: BatchDetail, timeout: float | None, notice: Callable[[str], None]
) -> Iterator[FinishedJob]:
    from .connection import persist

    batch, news_at = detail.batch, time.monotonic()
    deadline = math.inf if timeout is None else news_at + timeout
    cursor = Cursor(batch, detail.created)
    while True:
        ask = partial(
            portal.query, "feed/", FeedRequest([cursor], "results"), Feed, _ANSWER_SECONDS
        )
        try:
            feed = persist(ask, deadline - time.monotonic(), notice)
        except Unreachable as error:
            raise WaitTimeout(f"Batch {batch} was not seen to end. {error}", detail) from error
        if feed.gone:
            raise RoostError(f"You have no batch {batch}.", "no_such_batch")
        (news,) = feed.news
        yield from (FinishedJob(portal, batch, event) for event in news.events)
        cursor, now = news.cursor, time.monotonic()
        news_at = now if news.events else news_at
        if news.more:
            continue
        if not news.active:
            return
        if now >= deadline:
            detail = portal.get(f"batches/{batch}/", BatchDetail)
            raise WaitTimeout(f"Batch {batch} has not ended: {news.active:,} to go.", detail)
        pause = min(_SLOWEST_SECONDS, max(_QUICKEST_SECONDS, (now - news_at) / 10))
        time.sleep(min(pause, deadline - now))
