"""Tells an agent from a copy of its state folder, also where the two are never on together.

A folder's starts form a chain. On other hardware, a chain that goes on is a machine that was
moved or renamed, and one that branches is a copy. On the same hardware a branch proves nothing:
the disk may have been rolled back.
"""

import msgspec

from portal.pool.models import Machine
from portal.refusals import Refusal
from roost.protocol import Lineage

CODE = "clone"


def last_lineage(machine_id: int) -> Lineage | None:
    text = Machine.objects.values_list("lineage", flat=True).get(pk=machine_id)
    return msgspec.json.decode(text, type=Lineage) if text else None


def is_original(new: Lineage, last: Lineage) -> bool:
    """The agent that connected last descends from a start that is still running: this one."""
    return new.hardware != last.hardware and new.starts[-1] in last.starts[:-1]


def has_forked(new: Lineage, last: Lineage) -> bool:
    in_memory = last.count > new.count - len(new.starts)  # or the database is an old backup
    return new.hardware != last.hardware and in_memory and last.starts[-1] not in new.starts


def refusal(name: str, *, copy: Lineage, keeper: Lineage) -> Refusal:
    return Refusal(
        f'Two agents had the identity of "{name}", as after cloning a disk image. The one on '
        f"{keeper.host[:100]} keeps it. The one on {copy.host[:100]} was refused and has dropped "
        "it: start that one with a join token and a name of its own. Before you make an image, "
        "stop the agent and delete identity.json from its state folder.",
        code=CODE,
    )
