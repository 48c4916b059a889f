"""The check before submit, for nodes whose inputs may come from earlier nodes."""

from functools import cached_property
from itertools import islice

from roost.submit import paths
from roost.submit.destinations import OUTPUT_COMMANDS, Destinations, log_destination
from roost.submit.findings import DescriptionError, shown
from roost.submit.inputs import Input, walk
from roost.submit.job import Job
from roost.submit.review import Review
from roost.submit.review.outputs import OutputCheck
from roost.submit.review.remarks import Level, Remarks
from roost.submit.review.steps import Checks
from roost.submit.review.uploads import Parcel, Uploads
from roost.submit.step import Step
from roost.submit.views import DiskView, FolderView

from . import limits, scripts
from .ancestry import Ancestry, Link, rank_of
from .nodes import ROOT, Stage
from .planning import Planned, WorkflowPlan

_JOBS_READ = 2000  # of a step, for the names of its outputs


def review(plan: WorkflowPlan, files: FolderView) -> Review:
    """It also gives each of the plan's nodes its steps with their facts."""
    uploads = _NodeUploads(files, plan)
    checks = Checks(plan, uploads)
    if isinstance(files, DiskView):
        uploads.add_whole_folders()
    for number, planned in enumerate(plan.nodes):
        for stage, steps in planned.steps.items():
            uploads.node, uploads.stage = number, stage
            if stage != "job" or not planned.stands_in:
                checks.outputs = OutputCheck(files, checks.remarks)  # a later node may overwrite
                steps[:] = [_with_facts(checks, step, stage) for step in steps]
    steps = [step for planned in plan.nodes for some in planned.steps.values() for step in some]
    return checks.summary(sorted(steps, key=lambda step: step.first))


def _with_facts(checks: Checks, step: Step, stage: Stage) -> Step:
    if stage == "job":
        return step.with_facts(checks.facts_of(step))
    # The check of arguments would take it that the files which they name are left behind.
    bare = step.with_macros({scripts.FOLDER: "", scripts.ARGUMENTS: ""})
    return step.with_facts(checks.facts_of(bare))


class _Makers:
    """Which nodes are known to write which files, and after which anything may be there."""

    def __init__(self, nodes: list[Planned]) -> None:
        self._ancestry = Ancestry({at: Link.of(each.node) for at, each in enumerate(nodes)})
        self._at: dict[str, dict[int, None]] = {}
        self._below: dict[str, dict[int, None]] = {}
        self.after_anything: set[int] = set()
        self._spread(nodes, {at for at, each in enumerate(nodes) if not self._declare(at, each)})

    def _declare(self, number: int, planned: Planned) -> bool:
        """Whether that was all that it can write."""
        node = planned.node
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
        for place in places:
            self._at.setdefault(place, {})[number] = None
            while paths.last_name(place) and (place := paths.parent(place)):
                self._below.setdefault(place, {})[number] = None
        listed = job.transfer_output_files
        is_plain = not any(each.endswith(("/", "\\")) or "$" in each for each in listed or ())
        return listed is not None and is_plain

    def _spread(self, nodes: list[Planned], open_ended: set[int]) -> None:
        ranks, holding = {ROOT: ""}, set[int]()
        for number, planned in islice(enumerate(nodes), 1, None):
            ranks[number] = rank_of(planned.node, ranks[planned.node.scope])
        for number in sorted(ranks, key=ranks.__getitem__):
            node = nodes[number].node
            if (
                node.scope in self.after_anything
                or nodes[node.scope].node.pre
                or (node.final and node.scope in holding)
                or any(each in open_ended or each in holding for each in node.parents)
            ):
                self.after_anything.add(number)
                open_ended.add(number)
            inner = number if number in open_ended else ROOT
            while inner != ROOT:
                holding.add(inner := nodes[inner].node.scope)

    def of(self, path: str) -> list[int]:
        """Those that write it, something in it, or a folder that holds it."""
        found = [*self._below.get(path, ())]
        while paths.last_name(path):
            found += self._at.get(path, ())
            path = paths.parent(path)
        return found

    def precede(self, makers: list[int], number: int) -> bool:
        return any(each != number and self._ancestry.precedes(each, number) for each in makers)


class _NodeUploads(Uploads):
    """An input that is not there is a mistake only if no earlier node can write it."""

    def __init__(self, files: FolderView, plan: WorkflowPlan) -> None:
        super().__init__(files, Remarks(), plan.files_read)
        self._nodes, self.node = plan.nodes, ROOT
        self.stage: Stage = "job"
        self._expected: set[Input] = set()

    @cached_property
    def _makers(self) -> _Makers:
        return _Makers(self._nodes)

    def parcel(self, named: Input) -> Parcel | None:
        if named in self._expected:  # of another node, which proves nothing for this one
            del self._parcels[named]
            self._expected.remove(named)
        return super().parcel(named)

    def initialdir(self, typed: str) -> str | None:
        named = Input("initialdir", typed, "", False)
        if not paths.candidates(self.files, typed) and self._may_come(named):
            return named.as_typed
        return super().initialdir(typed)

    def report_missing(self, named: Input) -> None:
        if self._may_come(named):
            self._expected.update([named] if named.command != "initialdir" else [])
            return
        super().report_missing(named)
        name = self._nodes[self.node].node.name
        if others := [each for each in self._makers.of(named.as_typed)[:2] if each != self.node]:
            maker = self._nodes[others[0]].node.name
            message = (
                f"{shown(maker)} writes {shown(named.typed)}, but {shown(name)} does not wait for"
                f' it. Add "PARENT {maker} CHILD {name}".'
            )
            self.remarks.add("error", "missing-parent", named.command, named.as_typed, message)

    def _may_come(self, named: Input) -> bool:
        node = self._nodes[self.node].node
        if not node.inherits:
            return False
        makers = self._makers
        if makers.precede(makers.of(named.as_typed), self.node):
            return True
        if self.node not in makers.after_anything and not (node.pre and self.stage != "pre"):
            return False
        message = (
            f"{shown(named.typed)} is not there yet, so an earlier node or script must write it."
        )
        level: Level = "warning" if named.command == "executable" else "note"
        self.remarks.add(level, "expected-input", named.command, named.as_typed, message)
        return True

    def add_whole_folders(self) -> None:
        """No description says what a script reads, or what a file that is yet to come names."""
        asking: dict[str, Planned] = {}
        for planned in self._nodes:
            node = planned.node
            if node.late or planned.steps.keys() - {"job"}:
                asking.setdefault(node.directory, planned)
            for script in filter(None, (node.pre, node.post)):
                named = (paths.normalise(word, node.directory) for word in script.words[1:])
                inside = (path for path in named if not paths.is_outside(path))
                self._files_needed.update(filter(self._is_sendable, inside))
        for directory, planned in asking.items():
            if self.files.kind(directory) == "directory" and not self._add_whole(directory):
                self._tell_too_large(directory, planned)

    def _is_sendable(self, path: str) -> bool:
        return self.files.kind(path) == "file" and not self.files.obstacle(path)

    def _add_whole(self, directory: str) -> bool:
        def enters(path: str) -> bool:
            is_hidden = path != directory and paths.last_name(path).startswith(".")
            return not is_hidden and not self.files.obstacle(path)

        entries = walk(self.files, directory, "", enters)
        found = {path for path, _ in islice(entries, limits.FOLDER_FILES + 2)}
        files = {path for path in found if self.files.kind(path) == "file"}
        size = sum(map(self.files.size, files))
        if len(found) > limits.FOLDER_FILES + 1 or size > limits.FOLDER_BYTES:
            return False
        self._files_needed |= files
        self._directories_needed |= found - files
        return True

    def _tell_too_large(self, directory: str, planned: Planned) -> None:
        place = planned.node.place
        self.remarks.line_of = lambda command: (place.file, place.line)
        message = (
            f"{shown(directory) if directory else 'The job folder'} holds over"
            f" {limits.FOLDER_FILES:,} files or {limits.FOLDER_BYTES // 2**20} MB, so it is not"
            f" uploaded whole. Scripts such as those of {shown(planned.node.name)} find only what"
            " their arguments or a description name, and what earlier nodes wrote."
        )
        self.remarks.add("warning", "large-folder", "DIR", directory, message)
