"""The portal sees no file on a share, so nodes in place and nodes in sandboxes share none."""

from collections.abc import Iterator
from typing import NamedTuple

from roost.submit.findings import shown
from roost.submit.review.remarks import Level, Remarks

from .makers import after
from .nodes import Node, Place
from .planning import Planned

CODE = "mixed-folders"
REMEDY = 'Give "should_transfer_files = NO" to all nodes, or to none.'


class _Mix(NamedTuple):
    level: Level
    place: Place
    message: str


def check(nodes: list[Planned], remarks: Remarks) -> None:
    if not any(each.node.in_place for each in nodes):
        return
    for level, place, message in _of_order(nodes):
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


def came_late(before: Node, nodes: list[Planned]) -> bool:
    """Whether a file that was read late runs in place, where its node was not known to."""
    return not before.in_place and any(each.node.in_place for each in nodes)
