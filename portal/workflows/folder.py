"""The folder that a workflow's nodes seem to share: the upload, and what each has written."""

import hashlib
import heapq
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from operator import attrgetter
from typing import Any, NamedTuple

from portal.jobs import sql
from portal.jobs.models import PROC_MASK, job_id
from portal.storage import blobs
from roost.dag.ancestry import Ancestry, at_stage
from roost.dag.nodes import Stage
from roost.manifest import Entry
from roost.records import Result
from roost.submit import paths
from roost.submit.views import Kind, ManifestView

from .store import Nodes, Run, ancestry_of

_COLUMNS = (
    *("batch_id", "key", "path", "node", "rank", "job", "attempt"),
    *("sandbox_path", "sha256", "size", "executable"),
)
_SELECT = "SELECT id, node, rank, job, path, sha256, size, executable FROM workflows_written"
_AT_A_TIME = 500
_VERSIONS_COMPARED = 1000  # of one file, or a long chain that rewrites it would slow down


class _Row(NamedTuple):
    id: int
    node: int
    rank: str
    job: int
    path: str
    sha256: str
    size: int
    executable: bool


class Folder:
    """Of one workflow."""

    def __init__(self, batch: int) -> None:
        self.batch = batch
        ((self._shape, directory),) = sql.run(
            "SELECT shape, directory FROM workflows_workflow WHERE batch_id = %s", [batch]
        )
        self._root = directory and paths.child(paths.normalise(paths.forward(directory)), "")

    @property
    def ancestry(self) -> Ancestry:
        return ancestry_of(self.batch, self._shape)

    def place(self, path: str) -> str:
        """A file in the job folder is the same under its absolute path."""
        return path.removeprefix(self._root)

    def key(self, place: str) -> int:
        named = f"{self.batch} {place}".encode(errors="replace")
        return int.from_bytes(hashlib.blake2b(named, digest_size=8).digest(), signed=True)

    def rows(self, condition: str, values: Sequence[object]) -> list[_Row]:
        return list(map(_Row._make, sql.run(f"{_SELECT} WHERE {condition}", values)))

    def versions(self, key: int, run: Run, count: int, skipped: int = 0) -> list[_Row]:
        """Those that may be of the node's ancestors, the nearest first.

        The condition is a range of the index, so nodes that run beside it cost nothing.
        """
        return self.rows(
            "key = %s AND rank < %s ORDER BY rank DESC, id DESC LIMIT %s OFFSET %s",
            [key, _rank_above(run), count, skipped],
        )

    def record(self, run: Run, stage: Stage) -> None:
        """The stage has ended. What an earlier try wrote stays, unless this one replaced it."""
        node, rank = job_id(self.batch, run.number), at_stage(run.rank, stage)
        rows, directories = [], set[str]()
        for job, attempt, destination, *content in _results(self.batch, run.jobs[stage]):
            place = self.place(destination)
            rows.append((self.batch, self.key(place), place, node, rank, job, attempt, *content))
            while paths.last_name(place := paths.parent(place)) and place not in directories:
                directories.add(place)
                row = (self.batch, self.key(place), place, node, rank, job, attempt)
                rows.append((*row, "", "", 0, False))
        sql.run_many(
            "DELETE FROM workflows_written WHERE key = %s AND rank = %s AND node = %s",
            [(row[1], rank, node) for row in rows] if run.retries or stage != "job" else [],
        )
        sql.insert("workflows_written", _COLUMNS, rows)

    def forget(self, runs: Iterable[Run]) -> None:
        keys = [(job_id(self.batch, run.number),) for run in runs]
        sql.run_many("DELETE FROM workflows_written WHERE node = %s", keys)

    def give_way(self, files: Iterable[Entry]) -> list[str]:
        """To those of these that no node has written like this. Returns their paths."""
        by_key, edited = {self.key(each.path): each for each in files}, []
        for keys in sql.chunks(list(by_key)):
            versions: dict[str, set[str]] = {}
            for row in self.rows(f"key IN ({sql.marks(keys)}) AND sha256 <> ''", keys):
                versions.setdefault(row.path, set()).add(row.sha256)
            edited += [
                path
                for path, known in versions.items()
                if by_key[self.key(path)].sha256 not in known
            ]
        sql.run_many(
            "DELETE FROM workflows_written WHERE key = %s", [(self.key(path),) for path in edited]
        )
        return edited

    def rerank(self, runs: Iterable[Run]) -> None:
        sql.run_many(
            "UPDATE workflows_written SET rank = %s || SUBSTR(rank, LENGTH(rank)) WHERE node = %s",
            [(run.rank, job_id(self.batch, run.number)) for run in runs],
        )

    def laid_out(self, procs: range, results: Iterable[Result]) -> Iterator[Result]:
        """With what earlier tries left, and without what a later node has overwritten."""
        found = heapq.merge(results, self._of_earlier_tries(procs), key=attrgetter("proc"))
        while some := list(islice(found, _AT_A_TIME)):
            places = [self.place(each.destination or "") for each in some]
            lost = self._overwritten(set(places))
            pairs = zip(some, places, strict=True)
            yield from (each for each, place in pairs if (place, each.proc) not in lost)

    def _of_earlier_tries(self, procs: range) -> list[Result]:
        rows = sql.run(
            "SELECT job, attempt, sandbox_path, path, sha256, size, executable"
            " FROM workflows_written JOIN jobs_job ON jobs_job.id = job"
            " WHERE job >= %s AND job < %s AND attempt <> result AND sha256 <> ''"
            " AND state IN ('completed', 'failed') ORDER BY job",
            [job_id(self.batch, procs.start), job_id(self.batch, procs.stop)],
        )
        return [
            Result(job & PROC_MASK, attempt, "file", name, place, sha256, size, bool(executable))
            for job, attempt, name, place, sha256, size, executable in rows
        ]

    def _overwritten(self, places: set[str]) -> set[tuple[str, int]]:
        keys, by_path = list(map(self.key, places)), dict[str, list[_Row]]()
        for row in self.rows(f"key IN ({sql.marks(keys)}) AND sha256 <> ''", keys):
            by_path.setdefault(row.path, []).append(row)
        return {
            (path, row.job & PROC_MASK)
            for path, rows in by_path.items()
            if len(rows) > 1
            for row in self.overtaken(rows)
        }

    def overtaken(self, rows: list[_Row]) -> Iterator[_Row]:
        """Nodes that may run at the same time overtake no one, so the files of both are kept."""
        ancestry = self.ancestry
        newest = {row.node & PROC_MASK: row for row in sorted(rows)}
        earlier = ancestry.overtaken(newest)
        for number, row in newest.items():
            for outer in filter(newest.__contains__, ancestry.enclosing(number)[:-1]):
                earlier.add(outer if newest[outer].id < row.id else number)
        for row in rows:
            if (number := row.node & PROC_MASK) in earlier or row.rank != newest[number].rank:
                yield row


def _rank_above(run: Run) -> str:
    """A subdag's POST script comes after the nodes that it holds."""
    return at_stage(run.rank, "post") if run.is_subdag else run.rank


def _results(batch: int, procs: range) -> Iterator[tuple[Any, ...]]:
    rows = sql.run(
        "SELECT j.id, a.number, stdout_destination, stdout_sha256, stdout_size,"
        " stderr_destination, stderr_sha256, stderr_size,"
        " o.destination, o.path, o.sha256, o.size, o.executable"
        " FROM jobs_job j JOIN jobs_attempt a ON a.job_id = j.id AND a.number = j.result"
        " LEFT JOIN jobs_output o ON o.attempt_id = a.id AND o.kind <> 'checkpoint'"
        " WHERE j.id >= %s AND j.id < %s",
        [job_id(batch, procs.start), job_id(batch, procs.stop)],
    )
    for own in {row[0]: row for row in rows}.values():
        for stream, (destination, sha256, size) in (("stdout", own[2:5]), ("stderr", own[5:8])):
            if destination:
                yield *own[:2], destination, f"{stream}.txt", sha256 or blobs.EMPTY, size, False
    yield from ((*row[:2], *row[8:12], bool(row[12])) for row in rows if row[8])


class NodeView(ManifestView):
    """As one node finds it: its own files lie over its ancestors', and those over the upload.

    With `before`, its own are only those of earlier stages.
    """

    absence = (
        "was not uploaded, and no earlier node has brought it back. Look at its parents' outputs."
        ' Then correct the files, and go on with "roost submit --resume" or Fix and rerun.'
    )
    remedy_if_outside = (
        "Submit could not know that a file which is read later would name it. Copy it into the"
        ' job folder, name it there, and go on with "roost submit --resume".'
    )

    def __init__(
        self, upload: ManifestView, folder: Folder, run: Run, before: Stage | None = None
    ) -> None:
        self._upload, self._folder, self.run = upload, folder, run
        self._key = job_id(folder.batch, run.number)
        self._own_below = at_stage(run.rank, before) if before else f"{run.rank}9"
        self._below = _rank_above(run)
        self._given: dict[str, _Row] = {}
        self._found: dict[str, _Row | None] = {}
        self._knows_all = False

    def is_written(self, path: str) -> bool:
        return self._written(path) is not None

    def _written(self, path: str) -> _Row | None:
        place = self._folder.place(path)
        if place not in self._found and not self._knows_all:
            self._found[place] = self._look_up(place)
        return self._found.get(place)

    def _look_up(self, place: str) -> _Row | None:
        inherited = self._inherited(place)
        return max(filter(None, (inherited, self._own.get(place))), default=None)

    @cached_property
    def _own(self) -> dict[str, _Row]:
        own = self._folder.rows("node = %s AND rank < %s", [self._key, self._own_below])
        return {row.path: row for row in sorted(own)}

    def _inherited(self, place: str) -> _Row | None:
        folder, key = self._folder, self._folder.key(place)
        skipped, count = 0, 4
        while rows := folder.versions(key, self.run, count, skipped):
            numbers = [row.node & PROC_MASK for row in rows]
            visible = folder.ancestry.among(numbers, self.run.number)
            for number, row in zip(numbers, rows, strict=True):
                if number in visible and number != self.run.number and row.path == place:
                    return row
            if len(rows) < count:
                break
            skipped, count = skipped + count, count * 4
        return None

    @cached_property
    def _listings(self) -> dict[str, set[str]]:
        folder = self._folder
        keys = [job_id(folder.batch, each) for each in folder.ancestry.related(self.run.number)]
        rows = [
            row
            for some in sql.chunks(keys)
            for row in folder.rows(f"node IN ({sql.marks(some)})", some)
        ]
        others = (row for row in rows if row.node != self._key and row.rank < self._below)
        found = {row.path: row for row in sorted(others, key=attrgetter("rank", "id"))}
        found |= {path: max(row, found.get(path, row)) for path, row in self._own.items()}
        self._found, self._knows_all = {**found}, True
        listings: dict[str, set[str]] = {}
        for path in self._found:
            listings.setdefault(paths.parent(path), set()).add(paths.last_name(path))
        return listings

    def kind(self, path: str) -> Kind | None:
        if path and (row := self._written(path)):
            return "file" if row.sha256 else "directory"
        return self._upload.kind(self._uploaded_as(path))

    def _uploaded_as(self, path: str) -> str:
        """Only an absolute path that was known at submit has an entry of its own."""
        place = self._folder.place(path)
        return place if place != path and self._upload.kind(place) else path

    def entry(self, path: str) -> Entry:
        if (row := self._written(path)) and row.sha256:
            self._given[row.path] = row
            return Entry(path, row.sha256, row.size, bool(row.executable))
        return self._upload.entry(self._uploaded_as(path))

    def rivals(self, most: int) -> list[tuple[_Row, list[_Row]]]:
        """Each inherited file that was taken from here, with other versions that are as new."""
        folder, found = self._folder, []
        given = {
            folder.key(path): row for path, row in self._given.items() if row.node != self._key
        }
        for key in self._contested(list(given)):
            rows = folder.versions(key, self.run, _VERSIONS_COMPARED)
            visible = folder.ancestry.among((row.node & PROC_MASK for row in rows), self.run.number)
            rows = [row for row in rows if row.sha256 and row.node & PROC_MASK in visible]
            newest = sorted(set(rows).difference(folder.overtaken(rows)))
            if others := [row for row in newest if row.sha256 != given[key].sha256]:
                found.append((given[key], others))
            if len(found) == most:
                break
        return found

    def _contested(self, keys: list[int]) -> Iterator[int]:
        for some in sql.chunks(keys):
            rows = sql.run(
                f"SELECT key FROM workflows_written WHERE key IN ({sql.marks(some)}) AND rank < %s"
                " GROUP BY key HAVING MIN(sha256) <> MAX(sha256)",
                [*some, self._below],
            )
            yield from (key for (key,) in rows)

    def names(self, directory: str) -> list[str]:
        spellings = {directory, self._uploaded_as(directory)}
        uploaded = sorted({name for each in spellings for name in self._upload.names(each)})
        if paths.last_name(directory) and not self._written(directory):
            return uploaded
        return sorted({*uploaded, *self._listings.get(self._folder.place(directory), ())} - {""})

    def read(self, path: str, limit: int) -> bytes:
        return blobs.read(self.entry(path).sha256, limit)


def seen_by(upload: ManifestView, batch: int, node: int, started: int | None = None) -> NodeView:
    """With the proc of a job that has `started`, as it was then."""
    run = Nodes(batch)[node]
    before = next(
        (stage for stage, procs in run.jobs.items() if started is not None and started in procs),
        None,
    )
    return NodeView(upload, Folder(batch), run, before)
