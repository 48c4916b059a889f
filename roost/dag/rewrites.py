"""DAGMan reads a node's files at its turn. The portal cannot, where they change on a share."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from roost.submit import paths
from roost.submit.findings import DescriptionError, shown
from roost.submit.review.remarks import Remarks
from roost.submit.views import FolderView

from .makers import after
from .mixing import CODE
from .nodes import Node, Place
from .planning import Planned, WorkflowPlan
from .scripts import is_on_the_machines

UNSEEN = "read-at-submit"
_PROGRAM_BYTES = 2**16
_JOBS_READ = 20  # of a step
_EFFECT = (
    "If it changes a description, a list of items or a .dag file there, that has no effect: they"
    " are read at submit."
)
_IN_PLACE = "Change the file before you submit, or let the nodes transfer files."


class _Call(NamedTuple):
    """A program that may run before another node's turn."""

    what: str
    place: Place
    program: str  # from the job folder
    arguments: list[str]


def check(plan: WorkflowPlan, files: FolderView, remarks: Remarks) -> None:
    """What a program writes cannot be known, so this also warns where none is suspect."""
    suspects = _Suspects(plan, files)
    found = [(CODE, *each) for planned in plan.nodes[1:] for each in suspects.of(planned)]
    for code, place, message in (*_of_exposed(plan.nodes), *found):
        remarks.line_of = {"should_transfer_files": (place.file, place.line)}.__getitem__
        remarks.add("warning", code, "should_transfer_files", f"{place} {message}", message)


def _of_exposed(nodes: list[Planned]) -> Iterator[tuple[str, Place, str]]:
    placed = {
        number
        for number, each in enumerate(nodes)
        if each.node.in_place and each.steps.keys() - ({"job"} if each.stands_in else set())
    }
    behind = after(nodes, placed) if placed else set()
    exposed = [
        node
        for number, node in enumerate(each.node for each in nodes)
        if node.reads and (number in behind or (node.in_place and node.pre))
    ]
    if exposed:
        first, more = exposed[0], len(exposed) - 1
        others = f" The same goes for {more:,} more node{'s' * (more > 1)}." * bool(more)
        message = (
            f"{shown(first.reads[0])} is read at submit. Unlike under DAGMan, a change that a"
            " script or an earlier node makes to it in place does not reach"
            f" {shown(first.name)}.{others}"
        )
        yield UNSEEN, first.place, message


class _Suspects:
    """Programs that reach the real folder, and mention the kind of file that submit has read."""

    def __init__(self, plan: WorkflowPlan, files: FolderView) -> None:
        self._nodes, self._files = plan.nodes, files
        self._job_folder = plan.source.answers.directory
        self._names = {paths.last_name(path) for each in plan.nodes[1:] for path in each.node.reads}
        self._marks = {name for name in self._names if not name.endswith(".sub")} | {".sub"}
        self._known: dict[tuple[str, bool], bool] = {}
        self._final_in = {each.node.scope for each in plan.nodes if each.node.final}

    def of(self, planned: Planned) -> Iterator[tuple[Place, str]]:
        in_place = planned.node.in_place
        for call in self._calls(planned) if self._names else ():
            is_named = in_place and any(self._is_mentioned(word) for word in call.arguments)
            if not (is_named or self._is_suspect(call.program, in_place)):
                continue
            if in_place:
                yield call.place, f"This {call.what} runs in place. {_EFFECT} {_IN_PLACE}"
            else:
                where = "This script runs in a copy of the job folder, but names the real one."
                yield call.place, f"{where} {_EFFECT} Use a relative path."

    def _calls(self, planned: Planned) -> Iterator[_Call]:
        node = planned.node
        is_followed = self._is_followed(node)
        for script in filter(None, (node.pre, node.post if is_followed else None)):
            program = paths.normalise(paths.forward(script.words[0]), node.directory)
            yield _Call("script", script.place, program, script.words[1:])
        if node.in_place and is_followed and not planned.stands_in:
            for step in planned.steps.get("job", ()):
                place = Place(step.record.file, step.record.line)
                with suppress(DescriptionError):  # its own check reports that
                    for job in islice(step.distinct(1, ["executable", "arguments"]), _JOBS_READ):
                        yield _Call("job", place, job.executable, list(job.arguments))

    def _is_followed(self, node: Node) -> bool:
        while node is not self._nodes[0].node:
            if node.children or (node.scope in self._final_in and not node.final):
                return True
            node = self._nodes[node.scope].node
        return False

    def _is_mentioned(self, text: str) -> bool:
        return any(mark in text for mark in self._marks)

    def _is_suspect(self, program: str, in_place: bool) -> bool:
        if (program, in_place) not in self._known:
            text = self._text_of(program)
            reaches = in_place or bool(self._job_folder and self._job_folder in text)
            self._known[program, in_place] = reaches and self._is_mentioned(text)
        return self._known[program, in_place]

    def _text_of(self, program: str) -> str:
        files = self._files
        if is_on_the_machines(program) or files.kind(program) != "file" or files.obstacle(program):
            return ""
        data = files.read(program, _PROGRAM_BYTES)
        return "" if b"\0" in data else data.decode(errors="replace")
