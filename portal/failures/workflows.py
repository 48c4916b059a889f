"""Fix and rerun for a workflow: the changes are for all its nodes, and what is left of it runs."""

from collections.abc import Mapping, Sequence

from portal.accounts.models import User
from portal.jobs import actions, definitions
from portal.jobs.models import Batch, State
from portal.workflows import correcting
from portal.workflows.ledger import Ledger
from roost.failure_records import Changes, Fixed
from roost.submit.findings import Finding, shown
from roost.submit.source import Answers

from .amending import amend


def fix(
    user: User, batch: Batch, procs: Sequence[int], edits: Mapping[str, str], changes: Changes
) -> Fixed:
    """`procs` have gone wrong, or were named. Only they get the `edits`."""
    completed = set(Ledger(batch.pk).having(State.COMPLETED))
    succeeded = [proc for proc in procs if proc in completed]

    def edit() -> None:
        if edits:
            actions.apply_edits(user, batch, procs, dict(edits), [State.RUNNING])

    fixed, ended = Fixed(rerun=0, released=0, findings=[]), procs
    if changes.settings or changes.files or changes.text is not None:
        amended = amend(user, batch, definitions.newest(batch), changes)
        fixed = correcting.resume(user, batch, amended.folder, amended.source, edit)
        stale = _about_commands(batch, amended.source.answers) if changes.files else []
        fixed.findings = [*amended.notes, *stale, *fixed.findings]
        ended = succeeded  # the others are running again already
    else:
        edit()
    fixed.rerun += actions.rerun(user, batch, ended) + actions.release(user, batch, procs)
    return fixed


def _about_commands(batch: Batch, answers: Answers) -> list[Finding]:
    """One may have made a queue statement's rows from a file that has now been replaced."""
    commands = [*answers.commands, *(it for at in answers.folders.values() for it in at.commands)]
    if not commands:
        return []
    message = (
        f"The command {shown(commands[0])} is not run again, so the new files do not change what it"
        f' printed at submit. "roost submit --resume {batch.pk}" with the .dag file runs it anew.'
    )
    return [Finding("warning", "recorded-command", None, message)]
