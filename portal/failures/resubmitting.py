"""A new batch from an earlier one's description and folder, with no upload."""

import secrets

from msgspec.structs import replace

from portal.accounts.models import User
from portal.jobs import access, submission
from portal.jobs.models import Batch
from roost.failure_records import Resubmission
from roost.submit.submitter import CLOCK_MACROS

from .amending import amend


def resubmit(user: User, batch: Batch, asked: Resubmission, key: str = "") -> Batch:
    """It starts from the batch's newest version, and draws new random numbers."""
    batch = access.owned_batch(user, batch.pk)
    amended = amend(user, batch, None, asked)
    answers = amended.source.answers
    answers = replace(
        answers,
        macros={name: text for name, text in answers.macros.items() if name not in CLOCK_MACROS},
        matches={} if amended.added else answers.matches,
    )
    source = replace(amended.source, seed=secrets.randbits(53), answers=answers)
    if amended.added and (review := submission.check(user, amended.folder, source).review):
        findings = amended.about_files(review)
        if any(finding.level == "error" for finding in findings):
            raise submission.refusal(findings)
    renamed = "batch_name" in map(str.lower, asked.settings)
    name = asked.name.strip() or (batch.name if batch.named and not renamed else "")
    return submission.submit(user, amended.folder, source, name, key)
