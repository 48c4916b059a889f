"""Whether any waiting job of a batch fits no machine. The batch's reason tells only of most."""

from collections.abc import Collection, Iterator
from functools import partial

from portal.dispatch import questions
from portal.dispatch.hearsay import Answers, Hearsay
from portal.dispatch.state import State
from portal.matchmaking.explain import Explainer
from portal.matchmaking.filters import objection
from portal.matchmaking.lanes import Lane
from portal.matchmaking.sizes import Request
from portal.matchmaking.why import Why
from roost.reasons import Reason


def has_misfits(batch_id: int) -> bool:
    """False, too, if no dispatcher answers."""
    return batch_id in _hearsay.whys([batch_id])


@questions.answerable
def find_misfits(state: State, batch_ids: list[int]) -> Answers:
    explainer, found = Explainer(state.pool, state.clock), dict[int, Why]()
    for batch in questions.for_a_while(filter(None, map(state.backlog.batches.get, batch_ids))):
        for lane, request in questions.for_a_while(_requests(state, batch.queued.lanes.values())):
            why = request and explainer.hopeless(lane.waiter.terms.shape, request)
            if why and why.code is not Reason.THROTTLED:
                found[batch.id] = why
                break
    return Answers(found, may_be_kept=state.reasons.are_kept)


def _requests(state: State, lanes: Collection[Lane]) -> Iterator[tuple[Lane, Request | None]]:
    """Those to survey the pool for. None stands for a lane that needs no survey."""
    for lane in lanes:
        requests = {run.request for run in lane.runs()}
        if not requests or _one_slot_takes_all(state, lane, requests):
            yield lane, None
        else:
            largest_first = sorted(requests, key=lambda each: each.basics, reverse=True)
            yield from ((lane, request) for request in largest_first)


def _one_slot_takes_all(state: State, lane: Lane, requests: set[Request]) -> bool:
    """The usual case. It ends at the first such slot, where a survey looks at every one."""
    cpus, memory_mb, disk_kb = map(max, zip(*(each.basics for each in requests), strict=True))
    most = lane.head.request._replace(cpus=cpus, memory_mb=memory_mb, disk_kb=disk_kb)
    shape, now = lane.waiter.terms.shape, state.clock.now
    return any(
        slot.could_hold(most, shape) and not objection(shape, slot, now, empty=True)
        for machine in state.pool.machines.values()
        for slot in machine.slots
    )


_hearsay = Hearsay(
    lambda ids: questions.ask(partial(find_misfits, batch_ids=list(ids))), questions.is_large
)
