"""What can be known before submit of the files that nodes will write."""

from itertools import islice

from roost.submit import paths
from roost.submit.destinations import OUTPUT_COMMANDS, Destinations, log_destination
from roost.submit.findings import DescriptionError
from roost.submit.job import Job

from .ancestry import Ancestry, Link, rank_of
from .nodes import ROOT
from .planning import Planned
from .scripts import is_on_the_machines

_JOBS_READ = 2000  # of a step, for the names of its outputs


class Makers:
    """Which nodes are known to write which files, and after which anything may be there.

    It counts those in place, or those in sandboxes, since neither see the other's files.
    """

    def __init__(self, nodes: list[Planned], job_folder: str, in_place: bool) -> None:
        self._in_place = in_place
        self._is_mixed = any(each.node.in_place for each in nodes)
        self._root = job_folder and paths.normalise(paths.forward(job_folder))
        self._homes = {each.node.directory for each in nodes}  # where unlisted outputs land
        self._has_unread = any(each.node.late or each.node.done for each in nodes)
        self._ancestry = Ancestry({at: Link.of(each.node) for at, each in enumerate(nodes)})
        self._at: dict[str, dict[int, None]] = {}
        self._below: dict[str, dict[int, None]] = {}
        open_ended = {at for at, each in enumerate(nodes) if not self._declare(at, each)}
        self.after_anything = after(nodes, open_ended)

    def _declare(self, number: int, planned: Planned) -> bool:
        """Whether that was all that it can write."""
        node = planned.node
        if node.in_place != self._in_place:
            may_be_either = node.done or (node.late and planned.stands_in)
            return not (may_be_either and self._is_mixed)
        is_all = not (node.pre or node.post or node.late or node.done)
        for step in () if node.skipped or node.late else planned.steps.get("job", ()):
            try:
                jobs = list(islice(step.distinct(1, OUTPUT_COMMANDS), _JOBS_READ))
            except DescriptionError:  # its own check reports that
                return False
            is_all &= len(jobs) < _JOBS_READ
            for job in jobs:
                is_all &= self._declare_job(number, job)
        return is_all

    def _declare_job(self, number: int, job: Job) -> bool:
        logs = (log_destination(job, "stdout"), log_destination(job, "stderr"))
        places = [*filter(None, logs), *Destinations(job).named_places()]
        self._homes.add(job.initialdir)
        for place in map(self._place, places):
            self._at.setdefault(place, {})[number] = None
            while paths.last_name(place) and (place := paths.parent(place)):
                self._below.setdefault(place, {})[number] = None
        listed = job.transfer_output_files
        is_plain = not any(each.endswith(("/", "\\")) or "$" in each for each in listed or ())
        return listed is not None and is_plain

    def _place(self, path: str) -> str:
        """A file in the job folder is the same under its absolute path."""
        inside = paths.within(path, self._root) if self._root else None
        return path if inside is None else inside

    def is_in_reach(self, path: str) -> bool:
        """Whether a file can come back to this place though no description names it."""
        if self._in_place or not paths.is_outside(self._place(path)):
            return True
        if any(home and paths.within(path, home) is not None for home in self._homes):
            return True
        return self._has_unread and not is_on_the_machines(path)

    def of(self, path: str) -> list[int]:
        """Those that write it, something in it, or a folder that holds it."""
        path = self._place(path)
        found = [*self._below.get(path, ())]
        while paths.last_name(path):
            found += self._at.get(path, ())
            path = paths.parent(path)
        return found

    def precede(self, makers: list[int], number: int) -> bool:
        return any(each != number and self._ancestry.precedes(each, number) for each in makers)


def after(nodes: list[Planned], writers: set[int]) -> set[int]:
    """The nodes that start after one of these has run a job or a script."""
    ranks, holding, found = {ROOT: ""}, set[int](), set[int]()
    for number, planned in islice(enumerate(nodes), 1, None):
        ranks[number] = rank_of(planned.node, ranks[planned.node.scope])
    for number in sorted(ranks, key=ranks.__getitem__):
        node = nodes[number].node
        if (
            node.scope in found
            or (node.scope in writers and nodes[node.scope].node.pre)
            or (node.final and node.scope in holding)
            or any(each in writers or each in found or each in holding for each in node.parents)
        ):
            found.add(number)
        inner = number if number in writers or number in found else ROOT
        while inner != ROOT:
            holding.add(inner := nodes[inner].node.scope)
    return found
