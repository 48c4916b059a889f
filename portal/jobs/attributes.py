"""Setting attributes by name, as condor_qedit does: in any state, and with the command line."""

from collections.abc import Mapping

from portal.accounts.models import User
from portal.refusals import Refusal
from roost.submit.edits import COMMAND_LINE_ATTRIBUTES, command_line_edit
from roost.submit.findings import Mistake, shown

from . import actions
from .actions import Procs
from .ads import PORTAL_ATTRIBUTES
from .models import Batch


def set_attributes(user: User, batch: Batch, procs: Procs, attributes: Mapping[str, str]) -> int:
    """A running job's policy follows at once, and the rest with its next attempt."""
    edits: dict[str, str] = {}
    for name, text in attributes.items():
        if not (name.isidentifier() and name.isascii()):
            raise Refusal(f"{shown(name)} is not the name of an attribute.", code="bad_edit")
        if name.lower() in PORTAL_ATTRIBUTES:
            raise Refusal(f'Update of immutable attribute "{name}" is not allowed.', "bad_edit")
        if name.lower() in COMMAND_LINE_ATTRIBUTES:
            edits |= _command_line(user, batch, name, text)
        else:
            edits |= actions.checked_edits({f"+{name}": text})
    if not edits:
        raise Refusal('Name an attribute, as in {"JobPrio": "5"}.', code="bad_edit")
    return actions.apply_edits(user, batch, procs, edits, spared=())


def _command_line(user: User, batch: Batch, name: str, text: str) -> dict[str, str]:
    if batch.owner_id != user.pk:  # whoever chooses the arguments can read the job's files
        raise Refusal(f"Only {batch.owner.username} may change {name}.", "not_yours", status=403)
    try:
        return command_line_edit(name, text)
    except Mistake as mistake:
        raise Refusal(f"{name}: {mistake}", code="bad_edit") from None
