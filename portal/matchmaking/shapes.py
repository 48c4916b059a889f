"""What matching can see of a job."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakValueDictionary

from roost.classad import Ad, Expr
from roost.reasons import Reason

from .effort import effort_of
from .sizes import number

LOCAL_UNIVERSES = (7, 12)  # scheduler and local
SHAPE_ATTRIBUTES = (
    *("requirements", "platformrequirements", "rank", "requiregpus", "owner", "jobuniverse"),
)
TERMS_ATTRIBUTES = (
    *("jobprio", "acctgroup", "niceuser", "concurrencylimits", "maxjobspermachine", "rerun"),
    *("maxrunningjobs", "maxstartspersecond", "jobmaterializelimit", "jobmaterializemaxidle"),
    *("deferraltime", "deferralwindow"),
)


class Verdict(NamedTuple):
    objection: Reason | None
    rank: float = 0  # how much the job likes the slot
    machine_rank: float = 0  # and the slot the job


class Shape:
    """Jobs that every slot judges alike, their sizes aside."""

    def __init__(self, ad: Ad, reads: frozenset[str]) -> None:
        self.ad, self.reads = ad, reads
        self.owner = str(ad.evaluate("owner"))
        self.effort = effort_of(self.owner)
        self.refusals_seen = self.effort.refusals
        self.local = ad.evaluate("jobuniverse") in LOCAL_UNIVERSES
        self.conditions = [name for name in ("requirements", "platformrequirements") if name in ad]
        self.ranks = isinstance(ad.find("rank"), Expr)
        self.require_gpus = ad.lookup("requiregpus")
        self.volatile = is_volatile(ad, reads)
        self.verdicts: dict[object, Verdict] = {}  # by what it sees of a slot

    def needs_another_look(self) -> bool:
        """Whether time alone may have changed a verdict."""
        return self.volatile or self.refusals_seen != self.effort.refusals


_shapes: WeakValueDictionary[object, Shape] = WeakValueDictionary()


def shape_of(ad: Ad, machines_read: frozenset[str]) -> Shape:
    """One object for all jobs that look alike, whatever their batch."""
    reads = _one_copy(ad.closure((*SHAPE_ATTRIBUTES, *machines_read)))
    key = (reads, texts_of(ad, reads))
    shape = _shapes.get(key)
    if shape is None:
        shape = _shapes[key] = Shape(ad, reads)
    return shape


@lru_cache(maxsize=1024)
def _one_copy(names: frozenset[str]) -> frozenset[str]:
    return names


def texts_of(ad: Ad, names: Iterable[str]) -> str:
    return repr([(name, str(ad.lookup(name))) for name in sorted(names) if name in ad])


def is_volatile(ad: Ad, names: Iterable[str]) -> bool:
    return any(isinstance(each, Expr) and each.references.volatile for each in map(ad.find, names))


class Terms(NamedTuple):
    """A job's shape, and the rules under which it takes its turn."""

    shape: Shape
    priority: float = 0
    group: str = ""  # the accounting group that it names
    nice: bool = False
    limits: tuple[tuple[str, int], ...] = ()
    max_per_machine: float | None = None
    max_running: float | None = None
    max_starts_per_second: float | None = None
    max_materialize: float | None = None
    max_idle: float | None = None
    not_before: float | None = None  # by the wall clock
    window: float = 0
    run_once: bool = False

    @property
    def restricted(self) -> bool:
        """Whether it matters exactly when such a job starts."""
        return any(self[self._fields.index("limits") :])


def terms_of(ad: Ad, machines_read: frozenset[str]) -> Terms:
    def positive(name: str) -> float | None:
        value = number(ad.evaluate(name))
        return value if value is not None and value > 0 else None

    def text(name: str) -> str:
        value = ad.evaluate(name)
        return value.lower() if isinstance(value, str) else ""

    return Terms(
        shape=shape_of(ad, machines_read),
        priority=number(ad.evaluate("jobprio")) or 0,
        group=text("acctgroup"),
        nice=ad.evaluate("niceuser") is True,
        limits=_limits(text("concurrencylimits")),
        max_per_machine=positive("maxjobspermachine"),
        max_running=positive("maxrunningjobs"),
        max_starts_per_second=positive("maxstartspersecond"),
        max_materialize=positive("jobmaterializelimit"),
        max_idle=positive("jobmaterializemaxidle"),
        not_before=positive("deferraltime"),
        window=positive("deferralwindow") or 0,
        run_once=text("rerun") == "never",
    )


def _limits(listed: str) -> tuple[tuple[str, int], ...]:
    """`db, licence:2` takes one of the first and two of the second."""
    parts = (each.partition(":") for each in listed.replace(",", " ").split())
    amounts = {name: int(n) if n.isdecimal() and len(n) < 10 else 1 for name, _, n in parts}
    return tuple(sorted(amounts.items()))
