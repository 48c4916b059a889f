"""Stores what attempts send back: logs, outputs and checkpoints. The machine is not trusted."""

import hashlib
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.utils import timezone

from portal.jobs import causes, sql
from portal.jobs.models import OutputKind
from portal.refusals import Refusal
from portal.storage import blobs
from roost.manifest import BadPath, check_path
from roost.protocol import Checkpoint, Content, Ended, Log, OutputFile, Progress, Stream, Usage
from roost.submit.destinations import Destinations, log_destination
from roost.submit.inputs import runs_in_place
from roost.submit.job import Job

TAIL_BYTES = 2**20
_QUOTED_BYTES = 8192  # room for a stack between the error and the end
_NO_USAGE = Usage()
_OUTPUT_COLUMNS = ("attempt_id", "kind", "path", "destination", "sha256", "size", "executable")
_USAGE = "run_seconds = %s, cpu_seconds = %s, peak_memory_kb = %s, used_disk_kb = %s"


def machine_holder(machine_id: int) -> str:
    return f"machine:{machine_id}"


def storable(text: str) -> str:
    """PostgreSQL's text cannot hold a NUL."""
    return text.replace("\0", "\N{REPLACEMENT CHARACTER}")


class Returns:
    """Gathers one cycle's rows, and writes them with a few statements."""

    def __init__(self) -> None:
        self._now = timezone.now()
        self._moment = sql.moment(self._now)
        self._contents: dict[str, bytes] = {}
        self._grants: dict[int, set[str]] = {}
        self._outputs: list[tuple[Any, ...]] = []
        self._progress: list[tuple[Any, ...]] = []
        self._endings: list[tuple[Any, ...]] = []
        self._logged: list[tuple[str]] = []

    def progress(self, report: Progress, usage: Usage | None) -> None:
        usage = usage or _NO_USAGE
        started = None if report.state == "staging" else self._start(usage)
        self._progress.append((report.state, started, *_figures(usage), report.attempt))

    def _start(self, usage: Usage) -> Any:
        return sql.moment(self._now - timedelta(seconds=min(usage.run_seconds, 1e9)))

    def ended(self, owner: int, machine: int, job: Job, ended: Ended, logged: bool) -> list[str]:
        """Returns what had to be left out."""
        streams: dict[Stream, Content | None] = {"stdout": ended.stdout, "stderr": ended.stderr}
        contents = [*filter(None, streams.values()), *(file.content for file in ended.outputs)]
        receiver = _Receiver(self._contents, machine, contents)
        logs: list[Any] = []
        for stream, content in streams.items():
            sha256, size = (content and receiver.take(stream, content)) or ("", 0)
            place = "" if runs_in_place(job) else log_destination(job, stream) or ""
            logs += [sha256 if size else "", size, "" if logs and logs[2] == place else place]
        if ended.outputs or ended.directories:
            self._place(ended, Destinations(job), receiver)
        self._grants.setdefault(owner, set()).update(receiver.taken)
        usage = ended.usage or _NO_USAGE
        notices = json.dumps([storable(each) for each in ended.notices]) if ended.notices else None
        self._endings.append(
            (
                *(self._moment, self._start(usage) if ended.usage else None),
                *(ended.outcome.value, storable(ended.message), ended.exit_code, ended.signal),
                *(notices, *_figures(usage), *logs, ended.attempt),
            )
        )
        if logged:
            self._logged.append((ended.attempt,))
        return receiver.refused

    def _place(self, ended: Ended, destinations: Destinations, receiver: "_Receiver") -> None:
        # A machine that could name any path could plant files all over its user's job folder.
        asked = destinations.is_asked_for
        files = receiver.files(ended.outputs, asked)
        found = {path: (OutputKind.FILE.value, *rest) for path, *rest in files}
        empty = [
            path for path in ended.directories if path not in found and receiver.allows(path, asked)
        ]
        for path, place in destinations.of_all(found, empty):
            kind, *content = found.get(path, (OutputKind.DIRECTORY.value, "", 0, False))
            self._outputs.append((ended.attempt, kind, path, storable(place), *content))

    def checkpoint(self, owner: int, machine: int, report: Checkpoint) -> None:
        """It replaces the attempt's earlier one, unless a part of it is missing."""
        receiver = _Receiver(self._contents, machine, [file.content for file in report.files])
        files = receiver.files(report.files)
        if receiver.refused:
            return
        kind = OutputKind.CHECKPOINT.value
        self._grants.setdefault(owner, set()).update(receiver.taken)
        sql.run(
            "DELETE FROM jobs_output WHERE attempt_id = %s AND kind = %s", [report.attempt, kind]
        )
        rows = [(report.attempt, kind, path, path, *rest) for path, *rest in files]
        sql.insert("jobs_output", _OUTPUT_COLUMNS, rows)
        sql.run(
            "UPDATE jobs_job SET checkpoint = attempts"
            " WHERE (id, attempts) IN (SELECT job_id, number FROM jobs_attempt WHERE id = %s)",
            [report.attempt],
        )

    def write(self) -> None:
        if self._contents:
            blobs.record(self._contents, {})
        for owner, sha256s in self._grants.items():
            if sha256s:
                blobs.grant_results(blobs.user_holder(owner), sha256s)
        sql.insert("jobs_output", _OUTPUT_COLUMNS, self._outputs)
        sql.run_many(
            f"UPDATE jobs_attempt SET state = %s, started = COALESCE(started, %s), {_USAGE}"
            " WHERE id = %s AND ended IS NULL",
            self._progress,
        )
        # An attempt that the portal ended first keeps the portal's word on why.
        sql.run_many(
            "UPDATE jobs_attempt SET state = 'ended', reported = TRUE,"
            " ended = COALESCE(ended, %s), started = COALESCE(started, %s),"
            " outcome = CASE WHEN ended IS NULL THEN %s ELSE outcome END,"
            " message = CASE WHEN ended IS NULL THEN %s ELSE message END,"
            f" exit_code = %s, signal = %s, notices = %s, {_USAGE},"
            " stdout_sha256 = %s, stdout_size = %s, stdout_destination = %s,"
            " stderr_sha256 = %s, stderr_size = %s, stderr_destination = %s WHERE id = %s",
            self._endings,
        )
        sql.run_many("DELETE FROM jobs_logchunk WHERE attempt_id = %s", self._logged)


def _figures(usage: Usage) -> tuple[float, float, int, int]:
    return usage.run_seconds, usage.cpu_seconds, usage.peak_memory_kb, usage.disk_kb


class _Receiver:
    """Takes only content that came along or that this machine uploaded, under a path inside."""

    def __init__(self, rows: dict[str, bytes], machine: int, contents: Iterable[Content]) -> None:
        self._rows = rows
        named = [content.sha256 for content in contents if content.sha256]
        self._uploaded = blobs.held_sizes(machine_holder(machine), named) if named else {}
        self.taken: set[str] = set()
        self.refused: list[str] = []

    def take(self, name: str, content: Content) -> tuple[str, int] | None:
        if content.sha256 is None or content.sha256 == blobs.EMPTY or content.data is not None:
            data = content.data or b""
            sha256 = hashlib.sha256(data).hexdigest()
            self._rows[sha256], size = data, len(data)
        elif content.sha256 in self._uploaded:
            sha256, size = content.sha256, self._uploaded[content.sha256]
        else:
            self.refused.append(name)
            return None
        self.taken.add(sha256)
        return sha256, size

    def allows(self, path: str, is_asked_for: Callable[[str], bool]) -> bool:
        with suppress(BadPath):
            check_path(path)
            if is_asked_for(path):
                return True
        self.refused.append(storable(path))
        return False

    def files(
        self, files: Iterable[OutputFile], is_asked_for: Callable[[str], bool] = bool
    ) -> list[tuple[str, str, int, bool]]:
        return [
            (path, *content, file.executable)
            for path, file in {file.path: file for file in files}.items()
            if self.allows(path, is_asked_for) and (content := self.take(path, file.content))
        ]


def append_log(report: Log, ends: dict[str, int]) -> None:
    """Drops what is known already, and keeps only the stream's tail."""
    key = [report.attempt, report.stream]
    where = "FROM jobs_logchunk WHERE attempt_id = %s AND stream = %s"
    if report.stream not in ends:
        ((known,),) = sql.run(f'SELECT MAX("offset" + LENGTH(data)) {where}', key)
        ends[report.stream] = known or 0
    start = max(report.offset, ends[report.stream])
    if data := report.data[start - report.offset :]:
        sql.insert(
            "jobs_logchunk", ("attempt_id", "stream", "offset", "data"), [(*key, start, data)]
        )
        ends[report.stream] = end = start + len(data)
        if end > TAIL_BYTES:
            sql.run(f'DELETE {where} AND "offset" < %s', [*key, end - TAIL_BYTES])


def stderr_end(machine: int, job: Job, ended: Ended) -> str:
    """The last lines of its errors, to follow a reason. Others are shown only a first line."""
    merged = job.output is not None and job.output == job.error
    content = (ended.stdout if merged else ended.stderr) or Content()
    data = content.data or b""
    if content.sha256 and not data:
        for sha256, size in blobs.held_sizes(machine_holder(machine), [content.sha256]).items():
            with suppress(Refusal):  # a fault of the store must not stop the dispatcher
                data = blobs.read(sha256, offset=max(0, size - _QUOTED_BYTES))
    lines = causes.quote(data[-_QUOTED_BYTES:].decode(errors="replace"))
    return storable("".join(f"\n{line}" for line in lines))
