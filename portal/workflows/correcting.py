"""Lets a workflow go on with corrected files. The nodes that are done stay done."""

from collections.abc import Callable

from msgspec.structs import replace

from portal.accounts.models import User
from portal.jobs import access, actions, definitions, submission
from portal.jobs.models import Batch
from portal.space import quotas
from portal.storage.models import Folder
from roost.dag.planning import WorkflowPlan
from roost.failure_records import Fixed
from roost.submit.findings import DescriptionError
from roost.submit.source import Source, WorkflowOptions

from .actions import correct
from .queries import require


def resume(
    user: User,
    batch: Batch,
    folder: Folder,
    source: Source,
    first: Callable[[], None] | None = None,
) -> Fixed:
    """Nothing changes unless the files pass all that submit would check. Then `first` is called."""
    batch = require(access.owned_batch(user, batch.pk))
    quotas.check_submit(user.pk)
    earlier, _ = definitions.written(batch, definitions.newest(batch))
    options = source.workflow or earlier.workflow or WorkflowOptions()
    checked = submission.check(user, folder, replace(source, seed=earlier.seed, workflow=options))
    if checked.errors or not isinstance(checked.plan, WorkflowPlan):
        raise submission.refusal(checked.findings)
    try:
        with actions.ordering(batch):
            if first:
                first()
            rerun = correct(batch, folder.pk, checked.plan, user.username)
    except DescriptionError as error:
        raise submission.refusal(error.findings) from None
    return Fixed(rerun=rerun, released=0, findings=checked.findings)
