"""Puts each job's results in the folder as it ends, under the rules of `roost fetch`.

One rule differs, for the sake of HTCondor's scripts. Where jobs share a name, the latest result
takes it, and the one that was there moves to its own job's "7.3/". The jobs may be of different
batches.
"""

import errno
import os
import shutil
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import msgspec

from roost.client import receipts
from roost.client.connection import transferring
from roost.client.fetching import install
from roost.client.placing import Placement, Placer, look
from roost.feed_records import JobEvent, News
from roost.long_paths import reachable
from roost.records import Result
from roost.transfer import Blobs

from . import ledgers
from .ledgers import Delivered, Writer, Writers
from .logbook import receipt_of, require_folder
from .shelf import Follow
from .syncing import sync

_BAD_NAME = (errno.ENAMETOOLONG, errno.EINVAL, errno.EILSEQ)
_WHY = {
    "shared": "another result has that name",
    "changed": "that file has changed since the submit",
    "outside": "that place is outside the folder",
    "blocked": "that place cannot be written",
}


class Delivery:
    """Only the follower delivers. A repeat after a kill finds its place in the ledger."""

    def __init__(self, follow: Follow, ledger: Path, writers: Writers) -> None:
        self._follow, self.ledger, self._batch = follow, ledger, follow.cursor.batch
        self.root = os.fsdecode(follow.directory)
        self._staging = Path(self.root, f".roost-follow-{self._batch}")
        self._receipt = receipt_of(follow)
        self._done: set[tuple[int, int]] = set()
        self._own: dict[bytes, Writer] = {}
        self._writers = writers
        self._remark = ""
        self._warned: set[str] = set()
        for delivered in ledgers.read(ledger):
            self._remember(delivered)

    def bring(self, blobs: Blobs, news: News) -> str:
        """Returns a remark, if a result is not where the description says, or nodes clash."""
        due = [
            (event, results)
            for event in news.events
            if event.run and (event.proc, event.run.number) not in self._done
            if (results := [each for each in event.run.results if each.destination is not None])
        ]
        self._remark, written = "", set()
        if due:
            uses = self._download(blobs, [result for _, results in due for result in results])
            real_directory = cache(os.path.realpath)
            with self.ledger.open("ab", buffering=0) as ledger:
                for event, results in due:
                    placer = Placer(self._batch, results, self.root, self._receipt, real_directory)
                    delivered = self._deliver(placer, event, uses)
                    ledger.write(b"\n" + msgspec.json.encode(delivered))
                    self._remember(delivered)
                    self._writers.add(delivered)
                    written |= {os.fsdecode(path) for path, _, _ in delivered.files}
            sync(written)
        shutil.rmtree(self._staging, ignore_errors=True)
        fresh = (
            [it for it in news.workflow.remarks if it not in self._warned] if news.workflow else []
        )
        self._warned.update(fresh)
        return " ".join(filter(None, [self._remark, *fresh]))

    def close(self) -> None:
        """Tells a later `roost fetch` which files are not the user's own work."""
        if self._done:
            receipts.save(Path(os.fsdecode(self._follow.receipt)), self._receipt)
        ledgers.close(self.ledger)

    def _remember(self, delivered: Delivered) -> None:
        self._done.add((delivered.proc, delivered.attempt))
        for path, result, stamp in delivered.files:
            self._receipt.fetched[path] = result.sha256, stamp
            self._own[path] = Writer(self._batch, delivered.ended, result, stamp)

    def _download(self, blobs: Blobs, results: Sequence[Result]) -> Counter[str]:
        require_folder(self._follow)
        if self._staging.is_symlink():
            self._staging.unlink()
        self._staging.mkdir(mode=0o700, exist_ok=True)
        files = [result for result in results if result.kind != "directory"]
        arrived = set(os.listdir(self._staging))
        wanted = [(each.sha256, each.size) for each in files if each.sha256 not in arrived]
        with transferring():
            blobs.download(wanted, self._staged)
        return Counter(result.sha256 for result in files)

    def _staged(self, sha256: str) -> Path:
        require_folder(self._follow)
        return Path(reachable(str(self._staging / sha256)))

    def _deliver(self, placer: Placer, event: JobEvent, uses: Counter[str]) -> Delivered:
        attempt = placer.results[0].attempt
        delivered = Delivered(event.proc, attempt, [], self._batch, event.at.timestamp())
        for result in placer.results:
            uses[result.sha256] -= 1
            try:
                placement = self._put(placer, result, event, is_last_use=not uses[result.sha256])
            except (OSError, ValueError) as error:
                if isinstance(error, OSError) and error.errno not in _BAD_NAME:
                    raise
                self._remark = f"{self._told(result)} has a name that this disk does not take."
                continue
            if placement.obstacle:
                aside = os.path.relpath(placement.path, self.root)
                self._remark = f'{self._told(result)} is in "{aside}": {_WHY[placement.obstacle]}.'
            if result.kind != "directory" and (found := look(placement.path)):
                delivered.files.append((os.fsencode(placement.path), result, receipts.stamp(found)))
        return delivered

    def _told(self, result: Result) -> str:
        return f'"{result.destination}" of job {self._batch}.{result.proc}'

    def _put(self, placer: Placer, result: Result, event: JobEvent, is_last_use: bool) -> Placement:
        try:
            path = placer.locate(result.destination or "")
            holder = self._holder(path) if path and result.kind != "directory" else None
            if holder and self._keeps_name(holder, result, event):
                placement = placer.set_aside(result, "shared")
            else:
                placement = placer.place(result)
            is_replaced = placement.path == path and placement.found and not placement.is_current
            if holder and is_replaced and self._is_worth_keeping(holder, event):
                self._make_room(placement, holder)
            self._install(placement, is_last_use)
        except PermissionError:  # on Windows, also while a program has the file open
            placement = placer.set_aside(result, "blocked")
            self._install(placement, is_last_use)
        return placement

    def _holder(self, path: str) -> Writer | None:
        """Whose result was last put there. The placer still checks that nobody has edited it."""
        key = os.fsencode(path)
        own = self._own.get(key)
        try:
            found = look(path)
        except NotADirectoryError:
            return None
        if not found or max(found.st_mtime, found.st_ctime) <= self._receipt.submitted:
            return own
        if own and own.stamp == receipts.stamp(found):
            return own
        if latest := self._writers.of(key):
            self._receipt.fetched[key] = latest.result.sha256, latest.stamp
        return latest or own

    def _keeps_name(self, holder: Writer, result: Result, event: JobEvent) -> bool:
        """Batches are served in turn, so a job that ended later may have been delivered first."""
        is_later = holder.batch != self._batch and holder.ended > event.at.timestamp()
        return is_later and holder.result.sha256 != result.sha256

    def _is_worth_keeping(self, holder: Writer, event: JobEvent) -> bool:
        if holder.batch != self._batch:
            return True
        proc = holder.result.proc
        return proc != event.proc and not any(proc in range(*span) for span in event.overwrites)

    def _install(self, placement: Placement, is_last_use: bool) -> None:
        source = self._staged(placement.result.sha256)
        if placement.result.kind == "directory":
            os.makedirs(reachable(placement.path), exist_ok=True)
        elif not placement.is_current:
            install(source, placement, is_last_use)

    def _make_room(self, placement: Placement, holder: Writer) -> None:
        placer = Placer(holder.batch, [holder.result], self.root, self._receipt)
        # A copy, since its event is in the log and the name must never be missing.
        install(Path(reachable(placement.path)), placer.set_aside(holder.result, "shared"), False)
