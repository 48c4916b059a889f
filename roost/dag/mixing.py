"""The portal sees no file on a share, so nodes in place and nodes in sandboxes share none."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from roost.submit import paths
from roost.submit.findings import shown
from roost.submit.review.remarks import Level, Remarks
from roost.submit.views import FolderView

from .makers import after
from .nodes import Node, Place
from .planning import Planned
from .scripts import is_on_the_machines

CODE = "mixed-folders"
REMEDY = 'Give "should_transfer_files = NO" to all nodes, or to none.'
_SCRIPT_BYTES = 2**16


class _Mix(NamedTuple):
    level: Level
    place: Place
    message: str


def check(nodes: list[Planned], files: FolderView, remarks: Remarks) -> None:
    if not any(each.node.in_place for each in nodes):
        return
    for level, place, message in (*_of_order(nodes), *_of_rewriting(nodes, files)):
        remarks.line_of = {"should_transfer_files": (place.file, place.line)}.__getitem__
        remarks.add(level, CODE, "should_transfer_files", message, message)


def _runs_something(planned: Planned) -> bool:
    return any(stage != "job" or not planned.stands_in for stage in planned.steps)


def _of_order(nodes: list[Planned]) -> Iterator[_Mix]:
    active = {at for at, each in enumerate(nodes) if _runs_something(each)}
    placed = {at for at in active if nodes[at].node.in_place}
    unknown = {at for at, each in enumerate(nodes) if each.node.done or each.node.late} - placed
    after_placed, after_sent = after(nodes, placed), after(nodes, active - placed)
    after_any_sent = after(nodes, (active - placed) | unknown)
    holding = {nodes[at].node.scope for at in placed}
    for number, planned in enumerate(nodes):
        node, name = planned.node, shown(planned.node.name)
        is_behind = number in after_placed or bool(node.in_place and node.pre)
        if node.late and is_behind:
            is_lost = planned.stands_in and not node.pre and number not in after_any_sent
            message = (
                f"The portal reads the files that define {name}, and does not see what nodes"
                " write in place. Write them before you submit, or transfer files."
            )
            yield _Mix("error" if is_lost else "warning", node.place, message)
        if number in placed and number in after_sent:
            message = f"{name} runs in place, and may not find what earlier nodes send back."
            yield _Mix("warning", node.place, f"{message} {REMEDY}")
        elif number in active - placed and (is_behind or (node.post and number in holding)):
            message = f"{name} gets the files as submitted, without what nodes write in place."
            yield _Mix("warning", node.place, f"{message} {REMEDY}")


def _of_rewriting(nodes: list[Planned], files: FolderView) -> Iterator[_Mix]:
    """Scripts in place that mention the kind of file that submit has read for good."""
    names = {paths.last_name(path) for each in nodes[1:] for path in each.node.reads}
    marks = {name for name in names if not name.endswith(".sub")} | {".sub"}

    @cache
    def mentions(program: str) -> bool:
        if is_on_the_machines(program) or files.kind(program) != "file" or files.obstacle(program):
            return False
        text = files.read(program, _SCRIPT_BYTES).decode(errors="replace")
        return any(mark in text for mark in marks)

    for node in (each.node for each in nodes if each.node.in_place):
        for script in filter(None, (node.pre, node.post if node.children else None)):
            program = paths.normalise(paths.forward(script.words[0]), node.directory)
            if mentions(program) or not names.isdisjoint(map(paths.last_name, script.words[1:])):
                message = (
                    "This script runs in place. If it changes a description, a list of items or a"
                    " .dag file, that has no effect: they are read at submit."
                )
                yield _Mix("warning", script.place, message)


def came_late(before: Node, nodes: list[Planned]) -> bool:
    """Whether a file that was read late runs in place, where its node was not known to."""
    return not before.in_place and any(each.node.in_place for each in nodes)
