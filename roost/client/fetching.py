"""Brings results onto this disk. Each file appears whole or not at all."""

import errno
import os
import shutil
import stat
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from roost.follower import undelivered
from roost.long_paths import reachable
from roost.records import BatchDetail, Fetched, Result, SetAside
from roost.transfer import Blobs

from . import receipts
from .connection import Connection, transferring
from .errors import RoostError
from .placing import Placement, Placer, look

_DAMAGED_NAMED = 20


def fetch(
    connection: Connection,
    batch: int,
    proc: int | None,
    to: str | os.PathLike[str],
    logs: bool,
    progress: Callable[[str, int, int], None],
) -> Fetched:
    detail = connection.get(f"batches/{batch}/", BatchDetail)
    submitted = time.time() - detail.age_seconds
    if proc is not None:
        connection.get(f"jobs/{batch}.{proc}/why/", dict)  # refuses a job that does not exist
    listed = connection.rows(f"batches/{batch}/results/", Result)
    results = [result for result in listed if logs or result.destination is not None]
    record = receipts.place(connection.url, batch, detail.created)
    receipt = receipts.load(record) or receipts.Receipt(submitted)
    root = os.path.realpath(to)
    known = dict(receipt.fetched)
    try:
        os.makedirs(root, exist_ok=True)
        run = _Run(batch, root, receipt, Placer(batch, results, root, receipt))
        run.bring(Blobs(connection.session, f"{connection.url}/api/v1/blobs"), proc, progress)
    except OSError as error:
        cause = "It is a file" if isinstance(error, FileExistsError) else error.strerror
        raise RoostError(f'Cannot write to the folder "{to}": {cause}.', "cannot_write") from error
    finally:
        if receipt.fetched != known:
            with suppress(OSError):  # without it, the next fetch is only more careful
                receipts.save(record, receipt)
    fetched = run.report(detail)
    undelivered.forget(batch, detail.created, proc)
    return fetched


class _Run:
    def __init__(self, batch: int, root: str, receipt: receipts.Receipt, placer: Placer) -> None:
        self._batch, self._root, self._receipt, self._placer = batch, root, receipt, placer
        self._done: list[Placement] = []
        self._failures: list[str] = []
        self._damaged: list[tuple[Result, str]] = []

    def bring(
        self, blobs: Blobs, proc: int | None, progress: Callable[[str, int, int], None]
    ) -> None:
        due = self._decide(proc)
        files = [each.result for each in due if each.result.kind != "directory"]
        uses = Counter(result.sha256 for result in files)
        if not due:
            return
        with _staging(self._root, self._batch) as staging:
            arrived = set(os.listdir(staging))
            wanted = [(each.sha256, each.size) for each in files if each.sha256 not in arrived]
            with transferring():
                damaged = blobs.download_sound(
                    wanted, partial(_staged, staging), partial(progress, "Downloading")
                )
            for placement in due:
                sha256 = placement.result.sha256
                if sha256 in damaged:
                    self._damaged.append((placement.result, damaged[sha256]))
                    continue
                uses[sha256] -= 1
                with self._noting_failure(placement.result):
                    self._put(placement, staging, is_last_use=not uses[sha256])

    def _decide(self, proc: int | None) -> list[Placement]:
        due = []
        for result in self._placer.results:
            if proc in (None, result.proc):
                with self._noting_failure(result):
                    placement = self._placer.place(result)
                    if placement.is_current:
                        self._finish(placement, placement.found)
                    else:
                        due.append(placement)
        return due

    def _put(self, placement: Placement, staging: Path, is_last_use: bool) -> None:
        result = placement.result
        if result.kind == "directory":
            os.makedirs(reachable(placement.path), exist_ok=True)
            self._finish(placement, None)
            return
        now, before = look(placement.path), placement.found
        if now and (not before or receipts.stamp(now) != receipts.stamp(before)):
            placement = self._placer.place(result)  # it was written to during the download
        if not placement.is_current:
            install(_staged(staging, result.sha256), placement, is_last_use)
        self._finish(placement, os.lstat(reachable(placement.path)))

    def _finish(self, placement: Placement, found: os.stat_result | None) -> None:
        self._done.append(placement)
        if found and placement.result.kind != "directory":
            entry = placement.result.sha256, receipts.stamp(found)
            self._receipt.fetched[os.fsencode(placement.path)] = entry

    @contextmanager
    def _noting_failure(self, result: Result) -> Iterator[None]:
        """One file that cannot be written keeps no other from arriving."""
        try:
            yield
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            self._failures.append(f"Cannot write {self._named(result)}: {cause}.")

    def _named(self, result: Result) -> str:
        return f'"{result.destination or result.path}" of job {self._batch}.{result.proc}'

    def _faults(self) -> Iterator[str]:
        if self._damaged:
            (first, words), *others = self._damaged
            yield words.replace(first.sha256, self._named(first))
            if names := [self._named(result) for result, _ in others[:_DAMAGED_NAMED]]:
                unnamed = len(others) - len(names)
                yield f"Also damaged: {', '.join(names)}{f' and {unnamed:,} more' * bool(unnamed)}."
        if self._failures:
            more = len(self._failures) - 1
            yield self._failures[0] + f" Nor {more:,} more." * bool(more)

    def report(self, detail: BatchDetail) -> Fetched:
        if faults := " ".join(self._faults()):
            code = "damaged" if self._damaged else "cannot_write"
            raise RoostError(f"{faults} All else was fetched.", code)
        files = [each for each in self._done if each.result.kind != "directory"]
        inside = os.path.join(self._root, "")
        return Fetched(
            directory=self._root,
            files=len(files),
            written=sum(not each.is_current for each in files),
            bytes=sum(each.result.size for each in files),
            unfinished=detail.idle + detail.running,
            set_aside=[
                SetAside(
                    job=f"{self._batch}.{each.result.proc}",
                    name=each.result.destination or ".",
                    path=each.path.removeprefix(inside),
                    why=each.obstacle,
                )
                for each in self._done
                if each.obstacle and each.obstacle != "unnamed"
            ],
        )


def _staged(staging: Path, sha256: str) -> Path:
    return Path(reachable(str(staging / sha256)))


@contextmanager
def _staging(root: str, batch: int) -> Iterator[Path]:
    """A directory for this fetch alone. An interrupted one hands its downloads to the next."""
    shelf = Path(root, f".roost-fetch-{batch}")
    own = Path(tempfile.mkdtemp(prefix=f"{shelf.name}-", dir=root))
    blobs = own / "blobs"
    try:
        if shelf.is_dir() and not shelf.is_symlink():
            with suppress(OSError):
                shelf.rename(blobs)
        blobs.mkdir(exist_ok=True)
        for left in blobs.iterdir():
            if left.is_symlink():
                left.unlink()
        yield blobs
    except BaseException:
        with suppress(OSError):
            if any(blobs.iterdir()):
                blobs.rename(shelf)
        raise
    finally:
        shutil.rmtree(own, ignore_errors=True)


def install(source: Path, placement: Placement, may_move: bool) -> None:
    target = reachable(placement.path)
    directory = os.path.dirname(target)
    os.makedirs(directory, exist_ok=True)
    mode = stat.S_IMODE((placement.found or source.stat()).st_mode) & 0o666
    if placement.result.executable:
        mode |= mode >> 2 & 0o111
    if may_move:
        try:
            _move(source, target, mode)
            return
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
    draft = Path(directory, f".roost-{os.urandom(8).hex()}")
    try:
        shutil.copyfile(source, draft)
        _move(draft, target, mode)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def _move(source: Path, target: str, mode: int) -> None:
    with suppress(PermissionError):  # some shares have no modes
        source.chmod(mode)
    os.replace(source, target)
