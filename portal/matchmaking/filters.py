"""Whether a slot would take a shape. Each filter says yes, or gives its reason."""

from collections.abc import Callable

from roost.classad import Ad, Value
from roost.reasons import Reason

from .machines import Slot
from .shapes import Shape, Verdict
from .sizes import number

_MAX_VERDICTS = 5000
_NOT_NOW = Verdict(Reason.THROTTLED)


def is_true(value: Value) -> bool:
    return bool(number(value))


def universe(shape: Shape, slot: Slot, ad: Ad) -> Reason | None:
    return Reason.NEVER_FITS if shape.local and not slot.machine.runs_local_jobs else None


def requirements(shape: Shape, slot: Slot, ad: Ad) -> Reason | None:
    met = all(is_true(shape.ad.evaluate(name, ad)) for name in shape.conditions)
    return None if met else Reason.NEVER_FITS


def trust(shape: Shape, slot: Slot, ad: Ad) -> Reason | None:
    machine = slot.machine
    trusted = machine.advert.runs_anyone or machine.owner == shape.owner
    return None if trusted else Reason.NOT_TRUSTED


def start(shape: Shape, slot: Slot, ad: Ad) -> Reason | None:
    willing = "start" not in ad or is_true(ad.evaluate("start", shape.ad))
    return None if willing else Reason.MACHINE_POLICY


FILTERS: tuple[Callable[[Shape, Slot, Ad], Reason | None], ...] = (
    universe,
    requirements,
    trust,
    start,
)


def judge(shape: Shape, slot: Slot, now: float, empty: bool = False) -> Verdict:
    """Evaluated once for all slots that look alike to the shape. Sizes are not its matter."""
    view = slot.view(shape)
    key: object = view.fixed
    if view.reads_use and not empty:
        key = (key, *slot.use().values())
    if view.volatile or shape.volatile:
        key = (key, int(now))
    verdict = shape.verdicts.get(key)
    if verdict is None:
        if len(shape.verdicts) >= _MAX_VERDICTS:
            shape.verdicts.clear()
        ad = slot.ad(empty or not view.reads_use)
        verdict = shape.effort.run(lambda: _evaluate(shape, slot, ad))
        if verdict is None:
            return _NOT_NOW
        shape.verdicts[key] = verdict
    return verdict


def _evaluate(shape: Shape, slot: Slot, ad: Ad) -> Verdict:
    for check in FILTERS:
        if objection := check(shape, slot, ad):
            return Verdict(objection)
    return Verdict(
        None,
        number(shape.ad.evaluate("rank", ad)) or 0,
        number(ad.evaluate("rank", shape.ad)) or 0,
    )
