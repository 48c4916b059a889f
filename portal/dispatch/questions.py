"""What pages and the API ask the dispatcher, so that the answer comes from the code that places."""

import asyncio
import time
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import takewhile
from typing import Any, TypeVar

from django.conf import settings
from django.db import connection

from portal.jobs import sql
from portal.matchmaking.explain import Explainer
from portal.matchmaking.why import Why
from portal.pool.models import Machine
from portal.refusals import Refusal
from portal.workflows.explaining import Gates
from roost.reasons import Reason

from . import reasons, service
from .hearsay import Answers, Hearsay
from .state import State
from .steps import NO_PAST, pasts

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
ANSWER_SECONDS = 10
_MAX_WORK_SECONDS = 1
_JOBS_PER_QUESTION = 2000  # so that claims get in between
_UNANSWERED = Why(Reason.STARTING, "The portal has not looked at it yet.")
_NO_DISPATCHER = Why(
    Reason.NO_DISPATCHER,
    "The portal has no active dispatcher, so no job starts. If this lasts, tell an admin.",
)
KNOWN: dict[str, Callable[..., Any]] = {}
_threads = ThreadPoolExecutor(max_workers=4, thread_name_prefix="question")


def answerable(function: F) -> F:
    """Lets another process ask it. Its arguments and its answer travel by their type hints."""
    KNOWN[f"{function.__module__}.{function.__name__}"] = function
    return function


def parts_of(question: Callable[[State], Any]) -> tuple[str, dict[str, Any]]:
    """Its name in KNOWN, and its arguments."""
    bound = partial(question)
    name = f"{bound.func.__module__}.{bound.func.__name__}"
    assert name in KNOWN, f"{name} is not marked as answerable."
    assert not bound.args, "A question takes its arguments by name."
    return name, bound.keywords


def ask(question: Callable[[State], T]) -> T | None:
    """An `answerable` function, or a partial of one. None if no dispatcher answers."""
    name, arguments = parts_of(question)
    if settings.ROOST_REDIS_URL:
        from portal.production import asking

        found: T | None = asking.ask(name, arguments)
        return found
    if service.running is None:
        return None
    answer = service.running.ask(question)
    try:
        return answer.result(ANSWER_SECONDS)
    except (TimeoutError, Refusal):
        answer.cancel()
        return None


async def ask_from_loop(question: Callable[[State], T]) -> T:
    """Raises Refusal if no dispatcher answers."""

    def on_a_thread() -> T | None:
        connection.close_if_unusable_or_obsolete()
        return ask(question)

    if service.running:
        return await asyncio.wrap_future(service.running.ask(question))
    found = await asyncio.get_running_loop().run_in_executor(_threads, on_a_thread)
    if found is None:
        raise service.unavailable()
    return found


def for_a_while(items: Iterable[T]) -> Iterator[T]:
    """A question keeps the dispatcher from its machines, so a slow one is cut short."""
    deadline = time.thread_time() + _MAX_WORK_SECONDS
    return takewhile(lambda _: time.thread_time() < deadline, items)


def has_no_dispatcher() -> bool:
    """Only in production can the pages outlast it."""
    if not settings.ROOST_REDIS_URL:
        return False
    from portal.production import asking

    return not asking.active_address()


def why_jobs(batch_id: int, procs: Sequence[int]) -> dict[int, Why]:
    """Of idle jobs."""
    if procs and has_no_dispatcher():
        return dict.fromkeys(procs, _NO_DISPATCHER)
    answers = dict.fromkeys(procs, _UNANSWERED)
    for some in sql.chunks(sorted(procs), _JOBS_PER_QUESTION):
        answers |= ask(partial(explain_jobs, batch_id=batch_id, procs=some)) or {}
    return answers


def why_batches(batch_ids: Collection[int]) -> dict[int, Why]:
    """Of batches with idle jobs: the reason of most of them."""
    if batch_ids and has_no_dispatcher():
        return dict.fromkeys(batch_ids, _NO_DISPATCHER)
    return dict.fromkeys(batch_ids, _UNANSWERED) | (_hearsay.whys(batch_ids) if batch_ids else {})


@answerable
def explain_jobs(state: State, batch_id: int, procs: Sequence[int]) -> dict[int, Why]:
    """`procs` are in order. A step's jobs that are alike share one answer."""
    batch = state.backlog.batches.get(batch_id)
    if batch is None:
        return {}
    explainer, known = Explainer(state.pool, state.clock), pasts(batch_id, procs)
    answers: dict[int, Why] = {}
    gates = Gates(batch_id)
    for step in for_a_while(batch.steps):
        own = procs[bisect_left(procs, step.row.first) : bisect_left(procs, step.row.stop)]
        if own and step.row.gated and step.row.node is not None:
            answers |= dict.fromkeys(own, gates.why(step.row.node))
            for proc in own:
                known.pop(proc, None)
        elif own and step.terms.uniform and step.request.uniform and not batch.queued.trial_jobs:
            answers |= dict.fromkeys(own, explainer.why(*batch.describe(own[0])))
    for proc in for_a_while([proc for proc in procs if proc in known or proc not in answers]):
        answers[proc] = explainer.why(*batch.describe(proc, known.get(proc, NO_PAST)))
    return answers


@answerable
def explain_batches(state: State, batch_ids: list[int]) -> Answers:
    batches = list(filter(None, map(state.backlog.batches.get, batch_ids)))
    if state.reasons.are_kept:
        return Answers(state.reasons.of(batches, state.clock), may_be_kept=True)
    explainer = Explainer(state.pool, state.clock)
    whys = {batch.id: reasons.why_batch(explainer, batch) for batch in for_a_while(batches)}
    return Answers(whys, may_be_kept=False)


def is_large() -> bool:
    """In one process, the first answer tells soon enough."""
    if not settings.ROOST_REDIS_URL:
        return False
    return Machine.objects.filter(connected=True).count() >= reasons.LARGE_POOL


_hearsay = Hearsay(lambda ids: ask(partial(explain_batches, batch_ids=list(ids))), is_large)
