"""Pages of job ads. Only what a query reads is worked out, and once for jobs that agree on it."""

import time
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from portal.accounts.models import User
from portal.jobs import definitions
from portal.jobs.ads import overlaid
from portal.jobs.models import State, Step
from portal.leavers.models import is_inherited
from portal.matchmaking.sizes import DEFAULT_REQUESTS
from roost.ad_records import JobAds
from roost.classad import Ad, Expr, literal, parse
from roost.protocol import AdText
from roost.submit import condor_ads
from roost.submit.findings import DescriptionError

from . import facts
from .projecting import Wanted
from .walking import ENDED, Stretch

PAGE_SECONDS = 1.0  # of work. A page may so be empty, and still have a next one
PAGE_CHARACTERS = 2**21
_MOST_READERS = 1000
_STAYS = parse("LeaveJobInQueue")
_NEW_JOB = Ad.from_text(condor_ads.NEW_JOB | DEFAULT_REQUESTS)
_OF_JOB = facts.OF_ROW | facts.OF_ATTEMPTS
_SECRET = ("env", "environment")


class Query(NamedTuple):
    user: User
    wanted: Wanted
    in_history: bool
    host: str


class _Reader:
    """Makes the ads of one step's jobs, in one version of its description."""

    def __init__(self, query: Query, step: Step, version: int | None) -> None:
        self._query, self._step, self._version = query, step, version
        self._is_owner = step.batch.owner_id == query.user.pk
        self._of_batch = facts.of_batch(step.batch, int(time.time()))
        self._by_state: dict[str, AdText | None] = {}
        tests = [each for each in (query.wanted.constraint, step.batch.lingers and _STAYS) if each]
        self._base, varying = self._layered({}), frozenset[str]()
        reads = self._reads(tests)
        if reads is None or not reads <= facts.OF_BATCH | facts.OF_ROW:
            self._base = self._defined(step.first)
            reads, varying = self._reads(tests), condor_ads.varying(definitions.of(step, version))
        self.reads_attempts = reads is None or not reads.isdisjoint(facts.OF_ATTEMPTS)
        self._reads_own = reads is None or not reads.isdisjoint(varying - {"procid"})
        tested = self._base.closure(name for each in tests for name in each.references.all)
        # Whether jobs in one state get one answer: those without rows, and those with rows too.
        self.rests_agree = not (
            self._reads_own or "procid" in tested or "globaljobid" in (reads or ())
        )
        self._rows_agree = self.rests_agree and _OF_JOB.isdisjoint(reads or ())

    def _reads(self, tests: list[Expr]) -> frozenset[str] | None:
        """None for everything."""
        names = self._query.wanted.attributes
        if names is None or any(each.references.opaque for each in tests):
            return None
        return self._base.closure([*names, *(name for e in tests for name in e.references.all)])

    def answer(self, stretch: Stretch, proc: int, career: AdText) -> AdText | None:
        """What is shown of the job; None if it is not."""
        row = stretch.row
        if not (row and not row.edits and self._rows_agree):
            return self._answer(stretch, proc, career)
        if row.state not in self._by_state:
            self._by_state[row.state] = self._answer(stretch, proc, career)
        return self._by_state[row.state]

    def _answer(self, stretch: Stretch, proc: int, career: AdText) -> AdText | None:
        query, edits = self._query, stretch.row.edits if stretch.row else None
        ad = self._defined(proc, edits) if edits or self._reads_own else self._base
        state = facts.of_state(stretch, proc, self._is_owner, query.host)
        held = {"NumHolds": "1"} if stretch.state == State.HELD else {}
        ad = Ad.from_text({**held, **career, **state, "ProcId": str(proc)}, ad)
        if stretch.state in ENDED:
            stays = self._step.batch.lingers and _STAYS.holds(ad)
            if stays == query.in_history:
                return None
        shown = query.wanted.of(ad)
        if shown:
            shown.pop("ProcId", None)
        return shown

    def _defined(self, proc: int, edits: AdText | None = None) -> Ad:
        step = self._step
        try:
            texts = condor_ads.of(definitions.of(step, self._version), step.batch_id, proc)
        except DescriptionError:  # of this job alone, which is held when its turn comes
            texts = {}
        return self._layered(texts, edits)

    def _layered(self, defined: AdText, edits: AdText | None = None) -> Ad:
        batch, changes = self._step.batch, overlaid(self._step.edits, edits or {})
        if batch.named:
            defined["JobBatchName"] = literal(batch.name)
        elif batch.workflow:
            defined["JobBatchName"] = literal(f"{batch.name}+{batch.pk}")
        words = changes.get("Arguments")
        if words and defined.pop("Args", None) and "'" not in words:  # its syntax has no quotes
            defined["Args"] = words
        texts = overlaid(defined, changes, self._of_batch)
        if "AcctGroup" in texts:
            group = Ad.from_text(texts).evaluate("AcctGroup")
            texts.setdefault("AcctGroupUser", texts["Owner"])
            texts.setdefault("AccountingGroup", literal(f"{group}.{batch.owner.username}"))
        secrets = [name for name in texts if name.lower() in _SECRET]
        for name in secrets if secrets and not self._is_submitter else ():
            del texts[name]
        return Ad.from_text(texts, _NEW_JOB)

    @cached_property
    def _is_submitter(self) -> bool:
        return self._is_owner and not is_inherited(self._step.batch)


def page(
    query: Query, chunks: Iterable[list[Stretch]], limit: int
) -> tuple[list[JobAds], int | None]:
    """With the place after which the next page starts, if one may follow."""
    found: list[JobAds] = []
    deadline, size = time.thread_time() + PAGE_SECONDS, 0
    for stretch, procs, ad in _answers(query, chunks):
        batch, last = stretch.step.batch_id, found[-1] if found else None
        if last and (last.batch, last.procs.stop, last.ad) == (batch, procs.start, ad):
            last.count += len(procs)
        elif ad is not None:
            found.append(JobAds(batch, procs.start, len(procs), ad))
            size += sum(map(len, ad)) + sum(map(len, ad.values()))
        if len(found) >= limit or size > PAGE_CHARACTERS or time.thread_time() > deadline:
            return found, stretch.place(procs[-1], query.in_history)
    return found, None


def _answers(
    query: Query, chunks: Iterable[list[Stretch]]
) -> Iterator[tuple[Stretch, range, AdText | None]]:
    readers: dict[tuple[int, int | None], _Reader] = {}
    for chunk in chunks:
        if len(readers) > _MOST_READERS:
            readers.clear()
        careers: dict[int, AdText] | None = None
        for stretch in chunk:
            row = stretch.row
            key = stretch.step.pk, row.version if row else None
            if key not in readers:
                readers[key] = _Reader(query, stretch.step, key[1])
            reader, career = readers[key], {}
            if row and row.attempts and (reader.reads_attempts or row.edits):
                if careers is None:
                    careers = facts.of_attempts([each.row for each in chunk if each.row])
                career = careers.get(row.pk, {})
            size = len(stretch.procs) if reader.rests_agree else 1
            for proc in stretch.procs[::size]:
                yield stretch, range(proc, proc + size), reader.answer(stretch, proc, career)
