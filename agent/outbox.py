"""Reports on their way to the portal: uploaded, batched, and kept until acknowledged."""

import asyncio
import contextlib
import logging
import os
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from typing import Any, NamedTuple

import msgspec

from agent.journal import Journal
from agent.threads import in_thread
from agent.workspace import Workspace
from roost import protocol
from roost.protocol import Checkpoint, Content, Ended, Log, Outcome, Progress, Report
from roost.transfer import LocalFile, TransferError

log = logging.getLogger(__name__)
HOLD_SECONDS = 0.005
STOCKED_HOLD_SECONDS = 0.04  # a commit and a poll cost as much as a dozen short jobs
SYNC_SECONDS = 0.2
MESSAGE_BYTES = 2**20
MAX_UNACKNOWLEDGED = 16
LOST_HERE = ("cannot_read", "changed", "wrong_hash")

Upload = Callable[[list[LocalFile]], Awaitable[None]]
_encode = msgspec.json.Encoder().encode


class Letter(NamedTuple):
    key: Hashable  # a later letter with the same key makes this one needless
    encoded: bytes
    ends: str | None
    spool: str | None


def spool_name(report: Checkpoint | Ended) -> str:
    return report.attempt if isinstance(report, Ended) else f"{report.attempt}-{report.number}"


def spooled(report: Checkpoint | Ended) -> set[str]:
    files = report.outputs if isinstance(report, Ended) else report.files
    logs = [report.stdout, report.stderr] if isinstance(report, Ended) else []
    contents: list[Content | None] = [*logs, *(file.content for file in files)]
    return {content.sha256 for content in contents if content and content.sha256}


class Outbox:
    def __init__(
        self,
        journal: Journal,
        workspace: Workspace,
        upload: Upload,
        spawn: Callable[[Coroutine[Any, Any, None]], object],
        is_stocked: Callable[[], bool],
    ) -> None:
        """`is_stocked` tells whether enough claims wait here to keep the machine busy."""
        self._is_stocked = is_stocked
        self.journal, self._workspace, self._upload, self._spawn = journal, workspace, upload, spawn
        self._pending: dict[Hashable, Letter] = {}
        self._sent: deque[tuple[int, list[Letter]]] = deque()
        self._uploading: dict[str, deque[Checkpoint | Ended]] = {}
        self._number = 0
        self._online = self._syncing = False
        self._mail = asyncio.Event()

    def post(self, report: Progress | Log) -> None:
        part = (report.stream, report.offset) if isinstance(report, Log) else "progress"
        self._queue(Letter((report.attempt, part), _encode(report), None, None))

    def deliver(self, report: Checkpoint | Ended) -> None:
        """Send a report with files, after those files and the attempt's earlier reports."""
        encoded = _encode(report)
        if isinstance(report, Ended):
            self.journal.add(report.attempt, encoded)
            if not self._syncing:
                self._syncing = True
                self._spawn(self._sync())
        if line := self._uploading.get(report.attempt):
            if isinstance(report, Checkpoint) and len(line) > 1:
                self._discard(spool_name(line.pop()))
            line.append(report)
        elif spooled(report):
            self._uploading[report.attempt] = deque([report])
            self._spawn(self._upload_line(report.attempt))
        else:
            self._queue_files(report, encoded, None)

    def _queue_files(self, report: Checkpoint | Ended, encoded: bytes, spool: str | None) -> None:
        ends = report.attempt if isinstance(report, Ended) else None
        self._queue(Letter((report.attempt, type(report)), encoded, ends, spool))

    def _queue(self, letter: Letter) -> None:
        if needless := self._pending.get(letter.key):
            self._discard(needless.spool)
        self._pending[letter.key] = letter
        self._mail.set()

    def _discard(self, spool: str | None) -> None:
        if spool:
            self._spawn(in_thread(self._workspace.remove, self._workspace.results / spool))

    async def _sync(self) -> None:
        """Most reports are acknowledged before this looks, and so cost no sync at all."""
        await asyncio.sleep(SYNC_SECONDS)
        while self.journal.needs_sync():
            await in_thread(self.journal.sync)
            await asyncio.sleep(SYNC_SECONDS)
        self._syncing = False

    async def _upload_line(self, attempt: str) -> None:
        line = self._uploading[attempt]
        while line:
            report, spool = line[0], spool_name(line[0])
            try:
                await self._upload_files(report)
            except (TransferError, OSError) as error:
                log.warning("The files of attempt %s could not be sent: %s", attempt, error)
                if isinstance(report, Ended):
                    self._queue_files(report, _encode(_without_files(report, error)), spool)
                else:
                    self._discard(spool)
            else:
                self._queue_files(report, _encode(report), spool)
            line.popleft()
        del self._uploading[attempt]

    async def _upload_files(self, report: Checkpoint | Ended) -> None:
        paths = [self._workspace.results / spool_name(report) / name for name in spooled(report)]
        files = await in_thread(lambda: [LocalFile(p, p.name, p.stat().st_size) for p in paths])
        # Files that the portal takes at once need never reach this machine's disk.
        syncing = asyncio.create_task(_sync_later(files))
        try:
            await self._upload(files)
        finally:
            syncing.cancel()

    def has_room(self) -> bool:
        """Whether reports that can wait, such as logs, should be posted now."""
        return self._online and len(self._sent) < MAX_UNACKNOWLEDGED

    def begin_session(self) -> None:
        unacknowledged = [letter for _, letters in self._sent for letter in letters]
        waiting, self._pending = list(self._pending.values()), {}
        for letter in unacknowledged + waiting:
            self._queue(letter)
        self._sent.clear()
        self._number, self._online = 0, True

    def end_session(self) -> None:
        self._online = False

    async def next_message(self) -> bytes:
        """At once if the portal has answered all before it; else after more could gather."""
        while not self._pending:
            self._mail.clear()
            await self._mail.wait()
        if self._is_stocked():
            await asyncio.sleep(STOCKED_HOLD_SECONDS)
        elif self._sent:
            await asyncio.sleep(HOLD_SECONDS)
        letters, size = list[Letter](), 0
        for letter in self._pending.values():
            size += len(letter.encoded)
            if letters and size > MESSAGE_BYTES:
                break
            letters.append(letter)
        for letter in letters:
            del self._pending[letter.key]
        self._number += 1
        self._sent.append((self._number, letters))
        reports: list[Any] = [msgspec.Raw(letter.encoded) for letter in letters]
        return _encode(protocol.Reports(number=self._number, reports=reports))

    def acknowledge(self, number: int) -> None:
        while self._sent and self._sent[0][0] <= number:
            letters = self._sent.popleft()[1]
            self.journal.forget([letter.ends for letter in letters if letter.ends])
            for letter in letters:
                self._discard(letter.spool)


async def _sync_later(files: list[LocalFile]) -> None:
    def sync() -> None:
        for file in files:
            with contextlib.suppress(OSError), file.path.open("r+b") as opened:
                os.fsync(opened.fileno())

    await asyncio.sleep(2)
    await in_thread(sync)


def _without_files(report: Ended, error: Exception) -> Report:
    """What can still be said, with the files that fit inside the report."""
    if report.outcome is Outcome.EXITED:
        lost = not isinstance(error, TransferError) or error.code in LOST_HERE
        report.outcome = Outcome.EVICTED if lost else Outcome.OUTPUT_FAILED
        what = "were lost on the machine" if lost else "were refused by the portal"
        report.message = f"The job's results {what}: {error}"[:4000]
    report.outputs = [file for file in report.outputs if not file.content.sha256]
    if report.stdout and report.stdout.sha256:
        report.stdout = None
    if report.stderr and report.stderr.sha256:
        report.stderr = None
    return report
