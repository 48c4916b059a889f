"""Where nodes write one name: which version replaces which, and when none does."""

from collections.abc import Iterator, Sequence

from portal.jobs import sql
from portal.jobs.models import PROC_MASK
from roost.feed_records import JobEvent
from roost.submit.findings import shown

from . import remarks
from .folder import Folder, NodeView
from .store import Nodes, Run

_NEAREST = 8  # of a path's earlier versions. A reader keeps a copy of one that lies further back


def warn_of_rivals(batch: int, view: NodeView) -> None:
    """For a job whose inputs have just been taken from this view."""
    for given, others in view.rivals(remarks.MOST):
        nodes = Nodes(batch)
        writers = [given.node, *(each.node for each in others)]
        names = sorted(shown(nodes[key & PROC_MASK].name) for key in [*dict.fromkeys(writers)][:2])
        remarks.add(
            batch,
            f"{shown(given.path)} was written differently by jobs that ran side by side,",
            f"such as those of {' and '.join(names)}. Node {shown(view.run.name)} got only the"
            f" version of job {batch}.{given.job & PROC_MASK}. Let each write a file of its own,"
            " or order them with PARENT.",
        )


def mark_overwritten(batch: int, events: Sequence[JobEvent]) -> None:
    """Says of each exit whose files it may replace: those of the jobs that it came after."""
    exits = [(each, each.run.results) for each in events if each.run and each.run.results]
    if not exits:
        return
    nodes, folder = Nodes(batch), Folder(batch)
    runs = nodes.of_jobs(range(event.proc, event.proc + 1) for event, _ in exits)
    run_of = {proc: run for run in runs for proc in run.procs}
    keys = [{folder.key(folder.place(each.destination or "")) for each in it} for _, it in exits]
    writers = _writers(list(set().union(*keys)))
    for (event, _), own in zip(exits, keys, strict=True):
        if run := run_of.get(event.proc):
            shared = (key for key in own & writers.keys() if writers[key] != {run.number})
            earlier = {number for key in shared for number in _before(folder, run, key)}
            spans = (
                procs for each in (run, *nodes.some(list(earlier))) for procs in each.jobs.values()
            )
            event.overwrites = [(each.start, each.stop) for each in spans if event.proc not in each]


def _writers(keys: list[int]) -> dict[int, set[int]]:
    """The first and the last node that has written each."""
    return {
        key: {first & PROC_MASK, last & PROC_MASK}
        for some in sql.chunks(keys)
        for key, first, last in sql.run(
            "SELECT key, MIN(node), MAX(node) FROM workflows_written"
            f" WHERE key IN ({sql.marks(some)}) GROUP BY key",
            some,
        )
    }


def _before(folder: Folder, run: Run, key: int) -> Iterator[int]:
    for row in folder.versions(key, run, _NEAREST):
        if folder.ancestry.precedes(number := row.node & PROC_MASK, run.number):
            yield number
