"""Says why a job waits, with the filters, gates and order that place jobs."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice

from msgspec import structs

from roost.reasons import Reason

from . import advice
from .advice import plural
from .filters import is_true, objection
from .gates import closed_gate, cores_allowed
from .lanes import Lane, Waiter
from .machines import Machine, Slot
from .pool import Clock, Pool
from .shapes import Shape
from .sizes import Request, amounts
from .starvation import could_run
from .survey import Demand, Kind, Survey, machines_of
from .turns import Turns
from .why import Why

_OWNER_SIGNS = {"keyboardidle", "consoleidle"}
_LOAD_SIGNS = {"loadavg", "totalloadavg", "condorloadavg", "totalcondorloadavg", "foreignloadavg"}
_CLOCK_SIGNS = {"clockday", "clockmin"}
_MAX_LANES_LOOKED_AT = 200
_MAX_IN_FULL = 100
_MAX_DETAILS = 4
# Of the machines' answers, the one nearest to a start is the job's.
_NEAREST_FIRST = (
    *(Reason.STARTING, Reason.THROTTLED, Reason.OTHERS_AHEAD, Reason.BUSY, Reason.OWNER_ACTIVE),
    *(Reason.OFFLINE, Reason.MACHINE_POLICY),
)
STARTING = Why(Reason.STARTING, "It is about to start.")
_SLOW = Why(
    Reason.THROTTLED,
    "Your jobs' expressions are slow, so machines are tried a few at a time. Simplify them.",
)


class Explainer:
    """For one moment: it remembers its answers."""

    def __init__(self, pool: Pool, clock: Clock) -> None:
        self.pool, self.clock = pool, clock
        self._surveys: dict[Shape, Survey] = {}
        self._answers: dict[object, Why] = {}

    def survey(self, shape: Shape) -> Survey:
        if shape not in self._surveys:
            self._surveys[shape] = Survey(self.pool.machines.values(), shape, self.clock.now)
        return self._surveys[shape]

    def fitting(self, shape: Shape, request: Request) -> list[Kind]:
        unmet = self.survey(shape).unmet(request)
        return [kind for kind, failed in unmet if not failed and kind.trusting]

    def hopeless(self, shape: Shape, request: Request) -> Why | None:
        """The reason, if no change but to the job or the pool could let it run."""
        survey = self.survey(shape)
        if not survey.total:
            return Why(Reason.NO_MACHINES, "The pool has no machine yet. It waits for one to join.")
        if not survey.complete:
            return _SLOW
        if self.fitting(shape, request):
            return None
        table = survey.table(request)
        if willing := machines_of(kind for kind, failed in survey.unmet(request) if not failed):
            return Why(
                Reason.NOT_TRUSTED,
                f"It fits {_named(willing)}, where the agent cannot switch accounts and so runs"
                " only its owner's jobs. TRUST_ALL_USERS = true in its local file changes that.",
                table,
            )
        found = _advise(survey, request)
        fixes = [fix for each in found for fix in each.fixes]
        return Why(Reason.NEVER_FITS, " ".join(each.message for each in found), table, fixes)

    def why(self, waiter: Waiter, request: Request) -> Why:
        shape = waiter.terms.shape
        key: object = (waiter, request)
        if len(self._answers) > _MAX_IN_FULL and key not in self._answers:
            # Thousands of sizes that fit the same machines wait for the same reason.
            survey = self.survey(shape)
            survey.names_amounts = False
            key = (waiter, survey.size_class(request))
        if key not in self._answers:
            self._answers[key] = self.hopeless(shape, request) or self._for_now(waiter, request)
        return self._answers[key]

    def _for_now(self, waiter: Waiter, request: Request) -> Why:
        survey = self.survey(waiter.terms.shape)
        table = survey.table(request)
        if gate := closed_gate(self.pool, waiter, request.cpus, self.clock):
            return Why(gate.reason, gate.message, table)
        kinds = self.fitting(survey.shape, request)
        answers: dict[Reason, dict[Slot, str]] = {}
        for slot in (slot for kind in kinds for slot in kind.slots):
            reason, detail = self._on_slot(waiter, request, slot)
            answers.setdefault(reason, {})[slot] = detail
        reason = min(answers, key=_NEAREST_FIRST.index)
        why = structs.replace(self._summed_up(waiter, reason, answers), clauses=table)
        is_own = survey.names_amounts and reason is Reason.BUSY
        if is_own and (scarce := _scarce(survey.shape, request, answers[reason])):
            why = structs.replace(why, message=f"{why.message} {scarce}")
        if more := advice.for_more_machines(survey, request, machines_of(kinds)):
            return structs.replace(why, message=f"{why.message} {more.message}", fixes=more.fixes)
        return why

    def _on_slot(self, waiter: Waiter, request: Request, slot: Slot) -> tuple[Reason, str]:
        machine, shape, now = slot.machine, waiter.terms.shape, self.clock.now
        if not machine.available:
            return Reason.OFFLINE, machine.absence or f"paused ({machine.advert.paused})"
        if machine.quarantined:
            return Reason.OFFLINE, "in quarantine, after failing the jobs of several batches"
        if waiter.shuns(machine.id):
            return Reason.OFFLINE, "kept from this batch, after failing its jobs"
        if objection(shape, slot, now, empty=True):
            refusal = shape.effort.run(lambda: _refusal(shape, slot))
            return refusal or (Reason.THROTTLED, "its expressions are slow")
        limit, advert = waiter.terms.max_per_machine, machine.advert
        if limit and waiter.batch.line.on_machine[machine.id] >= limit:
            return Reason.THROTTLED, f"max_jobs_per_machine allows {limit:g} of these jobs"
        sized = request.on(slot.ad()) or request
        cores = slot.total.cpus if slot.static else sized.cpus
        if cores > (allowed := cores_allowed(self.pool, waiter, request.cpus)):
            takes = f"it would take {'a static slot of ' * slot.static}{plural(cores, 'core')}"
            return Reason.THROTTLED, f"{takes}, and an admin's cap leaves it {allowed:g}"
        if not slot.fits(sized, shape) or objection(shape, slot, now):
            return Reason.BUSY, ""
        if machine.full:
            return (
                Reason.THROTTLED,
                f"MAX_JOBS allows {plural(advert.max_jobs or 0, 'job')} at once",
            )
        if machine.pace.count:
            pace = f"{plural(advert.start_count, 'start')} in {advert.start_seconds:g} s"
            return Reason.THROTTLED, f"MAX_STARTS_PER_SECOND or JOB_START_DELAY allows {pace}"
        if slot.reservation and slot.reservation.lane.waiter != waiter:
            return Reason.OTHERS_AHEAD, ""
        return Reason.STARTING, ""

    def _summed_up(
        self, waiter: Waiter, reason: Reason, answers: dict[Reason, dict[Slot, str]]
    ) -> Why:
        slots = answers[reason]
        if reason is Reason.STARTING:
            return STARTING
        if reason is Reason.OTHERS_AHEAD:
            return Why(reason, "The free room is kept for a larger job that has waited longer.")
        if reason is Reason.BUSY:
            return self._busy(waiter, answers)
        commonest = [
            (_named({slot.machine for slot, each in slots.items() if each == detail}), detail)
            for detail, _ in Counter(slots.values()).most_common(_MAX_DETAILS)
        ]
        if reason is Reason.OFFLINE:
            listed = " ".join(f"{named}: {detail}." for named, detail in commonest)
            return Why(reason, f"No machine that fits takes jobs now. {listed}")
        named, detail = commonest[0]
        if reason is Reason.OWNER_ACTIVE:
            return Why(reason, f"The owner is at the desk of {named} ({detail}).")
        if reason is Reason.THROTTLED:
            return Why(reason, f"It is throttled on {named}: {detail}.")
        return Why(reason, f"It is refused by {named}: {detail}.")

    def _busy(self, waiter: Waiter, answers: dict[Reason, dict[Slot, str]]) -> Why:
        slots = list(answers[Reason.BUSY])
        machines = {slot.machine for slot in slots}
        busy = f"The {plural(len(machines), 'machine')} that it fits are busy."
        if len(machines) == 1:
            busy = f"{_named(machines)}, the one machine that it fits now, is busy."
        if any(slot.reservation and slot.reservation.lane.waiter == waiter for slot in slots):
            return Why(Reason.BUSY, f"{busy} Room is being kept for it as jobs end.")
        first = self._first_rival(waiter, slots[:20])
        if first is None:
            return Why(Reason.BUSY, busy)
        rival = first.waiter.batch
        if rival.owner is waiter.batch.owner:
            ahead = f"{plural(first.count, 'job')} of batch {rival.id}"
            higher = first.waiter.terms.priority > waiter.terms.priority
            ahead += ", at a higher priority" if higher else ""
        else:
            ahead = f"jobs of {rival.owner.name}, by fair share"
        return Why(Reason.OTHERS_AHEAD, f"Others are ahead of it: {ahead}. {busy}")

    def _first_rival(self, waiter: Waiter, slots: list[Slot]) -> Lane | None:
        for lane in islice(Turns(self.pool.seats, self.clock.now), _MAX_LANES_LOOKED_AT):
            other = lane.waiter
            if other.batch is waiter.batch and other.terms.priority <= waiter.terms.priority:
                return None
            if not closed_gate(self.pool, other, 1, self.clock) and any(
                could_run(lane, slot, self.clock.now) for slot in slots
            ):
                return lane
        return None


def _scarce(shape: Shape, request: Request, slots: Iterable[Slot]) -> str:
    """A machine with idle cores does not look busy, so this names what it has run out of."""
    names: set[str] = set()
    for slot in slots:
        if slot.has_room and slot.cpus >= request.cpus:
            free = {"memory": slot.memory_mb, "disk": slot.disk_kb, **slot.extras}
            free |= {name: len(slot.suitable_devices(name, shape, False)) for name in slot.devices}
            names |= {name for name, n in amounts(request).items() if free.get(name, n) < n}
    asked = " and ".join(f"request_{name}" for name in sorted(names))
    return asked and f"Cores are free, but other jobs leave too little for its {asked}."


def _refusal(shape: Shape, slot: Slot) -> tuple[Reason, str]:
    """Which clause of START is false, and what kind of wait that makes."""
    ad, start = slot.empty_ad, slot.empty_ad.lookup("start")
    clauses = start.clauses() if start else []
    false = [clause for clause in clauses if not is_true(clause.evaluate(ad, shape.ad))]
    if start is None or any(str(each).lower() == "false" for each in false):
        return Reason.MACHINE_POLICY, "its START lets no job start"
    for signs, reason, lead in (
        (_OWNER_SIGNS, Reason.OWNER_ACTIVE, "START needs"),
        (_LOAD_SIGNS, Reason.THROTTLED, "the load is too high, as MAX_LOAD or START needs"),
        (_CLOCK_SIGNS, Reason.MACHINE_POLICY, "it is not the hour for it, as START needs"),
    ):
        telling = [each for each in false if not signs.isdisjoint(ad.closure(each.references.all))]
        about_job = [each for each in false if each not in telling and each.references.target]
        if telling and not about_job:
            return reason, f"{lead} {telling[0]}"
    return Reason.MACHINE_POLICY, f"START needs {false[0] if false else start}"


def _advise(survey: Survey, request: Request) -> list[advice.Advice]:
    unmet, demands = survey.unmet(request), survey.demands(request)

    def only_failing(demand: Demand) -> list[Kind]:
        return [kind for kind, failed in unmet if failed == {demand}]

    if nowhere := [each for each in demands if all(each in failed for _, failed in unmet)]:
        found = []
        for demand in nowhere[:3]:
            near = only_failing(demand)
            scope = " that suits it otherwise" if near and len(near) < len(unmet) else ""
            found.append(advice.for_unmet(survey, request, demand, near or survey.kinds, scope))
        return found
    if nearly := [each for each in demands if only_failing(each)]:
        demand = nearly[0]
        scope = " that suits it otherwise"
        return [advice.for_unmet(survey, request, demand, only_failing(demand), scope)]
    failing = [each.text for each in demands if any(each in failed for _, failed in unmet)]
    return [advice.Advice(f"No machine meets all of these together: {'; '.join(failing)}.")]


def _named(machines: Iterable[Machine]) -> str:
    first, *others = sorted(machine.name for machine in machines)
    if len(others) > 1:
        return f"{first} and {len(others):,} other machines"
    return " and ".join([first, *others])
