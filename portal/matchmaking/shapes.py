"""What matching can see of a job."""

from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import NamedTuple
from weakref import WeakValueDictionary

from roost.classad import Ad, Expr, parse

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


class Part:
    """One expression that judges a match. Shapes that agree on what it reads share its answers."""

    def __init__(self, expression: Expr, job: Ad, reads: frozenset[str], of_machine: bool) -> None:
        self.expression, self.job, self.reads, self.of_machine = expression, job, reads, of_machine
        self.volatile = expression.references.volatile or is_volatile(job, reads)
        self.answers: dict[object, float] = {}  # by what it sees of a slot

    def evaluate(self, slot: Ad) -> float:
        """True is 1; whatever is not a number is 0."""
        my, target = (slot, self.job) if self.of_machine else (self.job, slot)
        return number(self.expression.evaluate(my, target)) or 0


_parts: WeakValueDictionary[object, Part] = WeakValueDictionary()
_START, _RANK = parse("MY.Start"), parse("MY.Rank")


def _part(
    expression: Expr, job: Ad, machines_read: frozenset[str], of_machine: bool = False
) -> Part:
    """A machine's attribute may lead back to the job, so `machines_read` always counts."""
    references = expression.references
    names = job.names() if references.opaque else () if of_machine else references.all
    seen = job.closure((*names, *machines_read))
    key = (expression.text, of_machine, texts_of(job, seen))
    part = _parts.get(key)
    if part is None:
        part = _parts[key] = Part(expression, job, _one_copy(seen | references.all), of_machine)
    return part


class Shape:
    """Jobs that every slot judges alike, their sizes aside."""

    def __init__(self, ad: Ad, reads: frozenset[str], machines_read: frozenset[str]) -> None:
        self.ad, self.reads, self._machines_read = ad, reads, machines_read
        self.owner = str(ad.evaluate("owner"))
        self.effort = effort_of(self.owner)
        self.refusals_seen = self.effort.refusals
        self.local = ad.evaluate("jobuniverse") in LOCAL_UNIVERSES
        self.ranks = isinstance(ad.find("rank"), Expr)
        self.require_gpus = ad.lookup("requiregpus")
        self.volatile = is_volatile(ad, reads)

    @cached_property
    def clauses(self) -> list[tuple[str, Expr, Part]]:
        """Each with the attribute that it comes from."""
        return [
            (name, clause, _part(clause, self.ad, self._machines_read))
            for name in ("requirements", "platformrequirements")
            if (condition := self.ad.lookup(name))
            for clause in condition.clauses()
        ]

    @cached_property
    def parts(self) -> list[Part]:
        """Those of its clauses, in the order in which to try them."""
        return [part for _, _, part in self.clauses]

    @cached_property
    def rank(self) -> Part:
        return _part(_RANK, self.ad, self._machines_read)

    @cached_property
    def machine_start(self) -> Part:
        return _part(_START, self.ad, self._machines_read, of_machine=True)

    @cached_property
    def machine_rank(self) -> Part:
        return _part(_RANK, self.ad, self._machines_read, of_machine=True)

    def needs_another_look(self) -> bool:
        """Whether time alone may have changed a verdict."""
        return self.volatile or self.refusals_seen != self.effort.refusals


_shapes: WeakValueDictionary[object, Shape] = WeakValueDictionary()


def shape_of(ad: Ad, machines_read: frozenset[str]) -> Shape:
    """One object for all jobs that look alike, whatever their batch."""
    reads = _one_copy(ad.closure((*SHAPE_ATTRIBUTES, "start", *machines_read)))
    key = (reads, machines_read, texts_of(ad, reads))
    shape = _shapes.get(key)
    if shape is None:
        shape = _shapes[key] = Shape(ad, reads, machines_read)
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
