"""Puts each job's results in the folder as it ends, under the rules of `roost fetch`.

One rule differs, for the sake of HTCondor's scripts. Where jobs share a name, the latest result
takes it, and the one that was there moves to its own job's "7.3/". The jobs may be of different
batches.
"""

import errno
import os
import shutil
from collections import Counter
from collections.abc import Container, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from roost.client import receipts
from roost.client.connection import transferring
from roost.client.fetching import install
from roost.client.placing import Placement, Placer, look
from roost.feed_records import News
from roost.long_paths import reachable
from roost.records import Result
from roost.transfer import Blobs

from . import ledgers
from .ledgers import Delivered, Writer, Writers
from .logbook import Brought, receipt_of, require_folder
from .shelf import Follow, Undelivered
from .syncing import sync
from .undelivered import Key, key_of, name_of

_BAD_NAME = (errno.ENAMETOOLONG, errno.EINVAL, errno.EILSEQ)
_WHY = {
    "shared": "another result has that name",
    "changed": "that file has changed since the submit",
    "outside": "that place is outside the folder",
    "blocked": "that place cannot be written",
}
_DAMAGED = "the portal's copy is damaged or missing"
_UNNAMEABLE = "this disk does not take its name"


class _Due(NamedTuple):
    """Results of one attempt."""

    results: list[Result]
    ended: float  # by the portal's clock
    overwrites: Sequence[tuple[int, int]] = ()
    is_retry: bool = False


class Delivery:
    """Only the follower delivers. A repeat after a kill finds its place in the ledger."""

    def __init__(self, follow: Follow, ledger: Path, writers: Writers) -> None:
        self._follow, self.ledger, self._batch = follow, ledger, follow.cursor.batch
        self.root = os.fsdecode(follow.directory)
        self._staging = Path(self.root, f".roost-follow-{self._batch}")
        self._receipt = receipt_of(follow)
        self._done: dict[tuple[int, int], list[Undelivered]] = {}  # by proc and attempt
        self._own: dict[bytes, Writer] = {}
        self._writers = writers
        self._remark = ""
        self._warned: set[str] = set()
        for delivered in ledgers.read(ledger):
            self._remember(delivered)

    def bring(self, blobs: Blobs, news: News, owed: Sequence[Undelivered]) -> Brought:
        """What is `owed` from earlier news gets another try with the batch's last."""
        ends = {
            (event.proc, event.run.number): _Due(results, event.at.timestamp(), event.overwrites)
            for event in news.events
            if event.run
            if (results := [each for each in event.run.results if each.destination is not None])
        }
        self._remark = ""
        self._bring(blobs, [due for attempt, due in ends.items() if attempt not in self._done])
        missed = [each for attempt in ends for each in self._done[attempt]]
        newest = dict(ends.keys())
        settled, left = set[Key](), list[_Due]()
        for each in owed:
            if newest.get(each.result.proc, 0) > each.result.attempt:
                settled.add(key_of(each))
            elif news.finished:
                left.append(_Due([each.result], each.ended, is_retry=True))
                settled.add(key_of(each))
        settled -= set(map(key_of, self._bring(blobs, left)))
        shutil.rmtree(self._staging, ignore_errors=True)
        fresh = (
            [it for it in news.workflow.remarks if it not in self._warned] if news.workflow else []
        )
        self._warned.update(fresh)
        return Brought(" ".join(filter(None, [self._remark, *fresh])), missed, settled)

    def _bring(self, blobs: Blobs, dues: Sequence[_Due]) -> list[Undelivered]:
        if not dues:
            return []
        files = [each for due in dues for each in due.results if each.kind != "directory"]
        damaged, uses = self._download(blobs, files), Counter(each.sha256 for each in files)
        real_directory, written, missed = cache(os.path.realpath), set[str](), list[Undelivered]()
        with self.ledger.open("ab", buffering=0) as ledger:
            for due in dues:
                placer = Placer(self._batch, due.results, self.root, self._receipt, real_directory)
                delivered = self._deliver(placer, due, uses, damaged)
                ledger.write(b"\n" + msgspec.json.encode(delivered))
                self._remember(delivered)
                self._writers.add(delivered)
                written |= {os.fsdecode(path) for path, _, _ in delivered.files}
                missed += delivered.missed
        sync(written)
        return missed

    def close(self) -> None:
        """Tells a later `roost fetch` which files are not the user's own work."""
        if self._done:
            receipts.save(Path(os.fsdecode(self._follow.receipt)), self._receipt)
        ledgers.close(self.ledger)

    def _remember(self, delivered: Delivered) -> None:
        self._done[delivered.proc, delivered.attempt] = delivered.missed
        for path, result, stamp in delivered.files:
            self._receipt.fetched[path] = result.sha256, stamp
            self._own[path] = Writer(self._batch, delivered.ended, result, stamp)

    def _download(self, blobs: Blobs, files: Sequence[Result]) -> Container[str]:
        """Returns the hashes of those that the portal cannot give."""
        require_folder(self._follow)
        if self._staging.is_symlink():
            self._staging.unlink()
        self._staging.mkdir(mode=0o700, exist_ok=True)
        arrived = set(os.listdir(self._staging))
        wanted = [(each.sha256, each.size) for each in files if each.sha256 not in arrived]
        with transferring():
            return blobs.download_sound(wanted, self._staged)

    def _staged(self, sha256: str) -> Path:
        require_folder(self._follow)
        return Path(reachable(str(self._staging / sha256)))

    def _deliver(
        self, placer: Placer, due: _Due, uses: Counter[str], damaged: Container[str]
    ) -> Delivered:
        first = due.results[0]
        delivered = Delivered(first.proc, first.attempt, [], self._batch, due.ended)
        for result in placer.results:
            if result.kind != "directory" and result.sha256 in damaged:
                delivered.missed.append(Undelivered(result, due.ended, _DAMAGED))
                continue
            uses[result.sha256] -= 1
            try:
                placement = self._put(placer, result, due, is_last_use=not uses[result.sha256])
            except (OSError, ValueError) as error:
                if isinstance(error, OSError) and error.errno not in _BAD_NAME:
                    raise
                self._remark = f"{self._told(result)} has a name that this disk does not take."
                delivered.missed.append(Undelivered(result, due.ended, _UNNAMEABLE))
                continue
            if placement.obstacle:
                aside = os.path.relpath(placement.path, self.root)
                self._remark = f'{self._told(result)} is in "{aside}": {_WHY[placement.obstacle]}.'
            if result.kind != "directory" and (found := look(placement.path)):
                delivered.files.append((os.fsencode(placement.path), result, receipts.stamp(found)))
        return delivered

    def _told(self, result: Result) -> str:
        return name_of(self._batch, result)

    def _put(self, placer: Placer, result: Result, due: _Due, is_last_use: bool) -> Placement:
        try:
            path = placer.locate(result.destination or "")
            holder = self._holder(path) if path and result.kind != "directory" else None
            is_taken = due.is_retry and path and self._holds_another(path, result)
            if is_taken or (holder and self._keeps_name(holder, result, due)):
                placement = placer.set_aside(result, "shared")
            else:
                placement = placer.place(result)
            is_replaced = placement.path == path and placement.found and not placement.is_current
            if holder and is_replaced and self._is_worth_keeping(holder, due):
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

    def _holds_another(self, path: str, result: Result) -> bool:
        """A result that comes out of turn must not replace that of a later job."""
        known = self._receipt.fetched.get(os.fsencode(path))
        return known is not None and known[0] != result.sha256 and os.path.lexists(reachable(path))

    def _keeps_name(self, holder: Writer, result: Result, due: _Due) -> bool:
        """Batches are served in turn, so a job that ended later may have been delivered first."""
        is_later = holder.batch != self._batch and holder.ended > due.ended
        return is_later and holder.result.sha256 != result.sha256

    def _is_worth_keeping(self, holder: Writer, due: _Due) -> bool:
        if holder.batch != self._batch:
            return True
        proc = holder.result.proc
        return proc != due.results[0].proc and not any(proc in range(*at) for at in due.overwrites)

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
