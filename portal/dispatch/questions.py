"""What pages and the API ask the dispatcher, so that the answer comes from the code that places."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import takewhile
from typing import TypeVar

from portal.jobs import sql
from portal.matchmaking.explain import STARTING, Explainer
from portal.matchmaking.why import Why
from roost.reasons import Reason

from . import service
from .state import State
from .steps import NO_PAST, pasts

T = TypeVar("T")
ANSWER_SECONDS = 10
_MAX_WORK_SECONDS = 1
_JOBS_PER_QUESTION = 2000  # so that claims get in between
_UNANSWERED = Why(Reason.STARTING, "The portal has not looked at it yet.")


def ask(question: Callable[[State], T]) -> T | None:
    """None if no dispatcher answers in this process."""
    if service.running is None:
        return None
    answer = service.running.ask(question)
    try:
        return answer.result(ANSWER_SECONDS)
    except TimeoutError:
        answer.cancel()
        return None


def for_a_while(items: Iterable[T]) -> Iterator[T]:
    """A question keeps the dispatcher from its machines, so a slow one is cut short."""
    deadline = time.thread_time() + _MAX_WORK_SECONDS
    return takewhile(lambda _: time.thread_time() < deadline, items)


def why_jobs(batch_id: int, procs: Sequence[int]) -> dict[int, Why]:
    """Of idle jobs."""
    answers = dict.fromkeys(procs, _UNANSWERED)
    for some in sql.chunks(procs, _JOBS_PER_QUESTION):
        answers |= ask(partial(explain_jobs, batch_id=batch_id, procs=some)) or {}
    return answers


def why_batches(batch_ids: Collection[int]) -> dict[int, Why]:
    """Of batches with idle jobs: the reason of most of them."""
    answers = ask(lambda state: explain_batches(state, batch_ids)) if batch_ids else None
    return dict.fromkeys(batch_ids, _UNANSWERED) | (answers or {})


def explain_jobs(state: State, batch_id: int, procs: Sequence[int]) -> dict[int, Why]:
    batch = state.backlog.batches.get(batch_id)
    if batch is None:
        return {}
    explainer, known = Explainer(state.pool, state.clock), pasts(batch_id, procs)
    return {
        proc: explainer.why(*batch.describe(proc, known.get(proc, NO_PAST)))
        for proc in for_a_while(procs)
    }


def explain_batches(state: State, batch_ids: Collection[int]) -> dict[int, Why]:
    explainer, answers = Explainer(state.pool, state.clock), {}
    for batch in filter(None, map(state.backlog.batches.get, for_a_while(batch_ids))):
        lane = max(batch.queued.lanes.values(), key=lambda lane: lane.count, default=None)
        answers[batch.id] = explainer.why(lane.waiter, lane.head.request) if lane else STARTING
    return answers
