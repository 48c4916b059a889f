"""What today's pool has to say to a batch before it is submitted."""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal, NamedTuple

from django.utils import timezone

from portal.accounts.models import User
from portal.dispatch import questions
from portal.dispatch.roster import Roster
from portal.dispatch.state import State
from portal.jobs import ads
from portal.matchmaking.advice import plural
from portal.matchmaking.explain import Explainer
from portal.matchmaking.pool import Clock, Pool
from portal.matchmaking.shapes import Terms, terms_of
from portal.matchmaking.sharing import Account
from portal.matchmaking.sizes import DEFAULT_REQUESTS, request_of
from portal.matchmaking.survey import machines_of
from roost.classad import Ad
from roost.submit.findings import Finding
from roost.submit.samples import Sample

from .models import UserGroup


class Fit(NamedTuple):
    fit: int  # the machines that fit the job that has the fewest
    total: int
    findings: list[Finding]


def fit(owner: User, samples: Sequence[Sample]) -> Fit:
    answer = questions.ask(partial(_fit_today, owner=owner.pk, samples=samples))
    if answer is None:
        roster, clock = Roster(Pool()), Clock(time.monotonic(), time.time())
        roster.read_machines(clock)
        roster.read_limits()
        answer = _fit(roster, clock, owner.pk, samples)
    return answer


@questions.answerable
def _fit_today(state: State, owner: int, samples: Sequence[Sample]) -> Fit:
    return _fit(state.roster, state.clock, owner, samples)


def _fit(roster: Roster, clock: Clock, owner: int, samples: Sequence[Sample]) -> Fit:
    pool, account = roster.pool, roster.user(owner, clock)
    identity = ads.identity(account.name, [each.name for each in account.groups], timezone.now())
    explainer = Explainer(pool, clock)
    fewest = total = sum(bool(machine.slots) for machine in pool.machines.values())
    findings: dict[tuple[str, int | None], Finding] = {}
    for sample in questions.for_a_while(samples):
        ad = Ad.from_text(ads.overlaid(DEFAULT_REQUESTS, sample.ad, ads.NEVER_RAN, identity))
        terms, request = terms_of(ad, pool.machines_read), request_of(ad)
        fewest = min(fewest, len(machines_of(explainer.fitting(terms.shape, request))))
        found = list(_rights(roster, clock, owner, terms, sample))
        found += _over_caps(account, terms, request.cpus, sample)
        if why := explainer.hopeless(terms.shape, request):
            worst = max(why.clauses, key=lambda clause: clause.removes, default=None)
            which = f"Job {sample.proc}: " if len(samples) > 1 and total else ""
            command = worst.command if worst and worst.removes else ""
            found.append(_finding("warning", why.code.value, which + why.message, sample, command))
        for finding in found:
            findings.setdefault((finding.code, finding.line), finding)
    return Fit(fewest, total, list(findings.values()))


def _rights(
    roster: Roster, clock: Clock, owner: int, terms: Terms, sample: Sample
) -> Iterator[Finding]:
    account = roster.user(owner, clock)
    if terms.shape.local and not account.may_run_local_jobs:
        message = (
            "Local and scheduler jobs run on a machine that an admin names, and you are not"
            " allowed to. Ask an admin, or remove this line to run on any machine."
        )
        yield _finding("error", "local_not_allowed", message, sample, "universe")
    if terms.group:
        names = {terms.group, terms.group.removeprefix("group_")}
        known = {name.lower() for name in UserGroup.objects.values_list("name", flat=True)}
        if names & known and names.isdisjoint(group.name.lower() for group in account.groups):
            message = f'You are not in the group "{terms.group}". Ask an admin to add you.'
            yield _finding("error", "not_in_group", message, sample, "accounting_group")
    for name, needed in terms.limits:
        limit = roster.pool.limits.get(name)
        if limit is None or (limit.max_running is None and limit.max_starts_per_second is None):
            message = (
                f'The pool has no limit "{name}", so it holds no job back. An admin can add it.'
            )
            yield _finding("warning", "unknown_limit", message, sample, "concurrency_limits")
        elif limit.max_running is not None and needed > limit.max_running:
            message = (
                f'A job needs {needed:g} of the limit "{name}", which allows {limit.max_running:g},'
                " so it waits until an admin raises that."
            )
            yield _finding("warning", "over_limit", message, sample, "concurrency_limits")


def _over_caps(owner: Account, terms: Terms, cores: int, sample: Sample) -> Iterator[Finding]:
    for account in filter(None, (owner, owner.group_for(terms.group))):
        if account.max_cores is not None and cores > account.max_cores:
            message = (
                f"A job needs {plural(cores, 'core')}, and {account.name} is capped at"
                f" {account.max_cores}, so it waits until an admin raises that."
            )
            yield _finding("warning", "over_cap", message, sample, "request_cpus")


def _finding(
    level: Literal["error", "warning"], code: str, message: str, sample: Sample, command: str
) -> Finding:
    file, line = sample.places.get(command, ("", None))
    return Finding(level, code, line, message, file)
