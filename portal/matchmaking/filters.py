"""Whether a slot would take a shape. Each filter says yes, or gives its reason."""

from collections.abc import Callable

from roost.classad import Value
from roost.reasons import Reason

from .machines import Slot
from .shapes import Part, Shape
from .sizes import number

_MAX_ANSWERS = 10_000


def is_true(value: Value) -> bool:
    return bool(number(value))


def answer(part: Part, shape: Shape, slot: Slot, now: float, empty: bool = False) -> float | None:
    """Evaluated once for all slots that look alike to it. None while its owner has no ration."""
    fixed, reads_use, volatile = slot.views.get(part.reads) or slot.view(part.reads)
    in_use = reads_use and not empty
    key: object = (fixed, *slot.use().values()) if in_use else fixed
    if volatile or part.volatile:
        key = (key, int(now))
    found = part.answers.get(key)
    if found is None:
        found = shape.effort.run(lambda: part.evaluate(slot.ad(empty=not in_use)))
        if found is not None:
            if len(part.answers) >= _MAX_ANSWERS:
                part.answers.clear()
            part.answers[key] = found
    return found


def universe(shape: Shape, slot: Slot, now: float, empty: bool) -> Reason | None:
    return Reason.NEVER_FITS if shape.local and not slot.machine.runs_local_jobs else None


def requirements(shape: Shape, slot: Slot, now: float, empty: bool) -> Reason | None:
    for index, part in enumerate(parts := shape.parts):
        if not (met := answer(part, shape, slot, now, empty)):
            parts.insert(0, parts.pop(index))  # it will likely refuse the next slot too
            return Reason.THROTTLED if met is None else Reason.NEVER_FITS
    return None


def trust(shape: Shape, slot: Slot, now: float, empty: bool) -> Reason | None:
    machine = slot.machine
    trusted = machine.advert.runs_anyone or machine.owner == shape.owner
    return None if trusted else Reason.NOT_TRUSTED


def start(shape: Shape, slot: Slot, now: float, empty: bool) -> Reason | None:
    if not slot.chooses or (willing := answer(shape.machine_start, shape, slot, now, empty)):
        return None
    return Reason.THROTTLED if willing is None else Reason.MACHINE_POLICY


FILTERS: tuple[Callable[[Shape, Slot, float, bool], Reason | None], ...] = (
    universe,
    requirements,
    trust,
    start,
)


def objection(shape: Shape, slot: Slot, now: float, empty: bool = False) -> Reason | None:
    """Of the slot as it is, or as it would be if `empty`. Sizes are not its matter."""
    for check in FILTERS:
        if reason := check(shape, slot, now, empty):
            return reason
    return None


def rank(shape: Shape, slot: Slot, now: float) -> float:
    """How much the job likes the slot."""
    return answer(shape.rank, shape, slot, now) or 0


def machine_rank(shape: Shape, slot: Slot, now: float) -> float:
    """How much the slot likes the job."""
    return (slot.ranks and answer(shape.machine_rank, shape, slot, now, empty=True)) or 0
