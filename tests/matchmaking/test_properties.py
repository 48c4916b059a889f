"""Random arrivals, ends and adverts. A pass looks only at what changed, and must miss nothing."""

from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from portal.matchmaking.gates import closed_gate
from portal.matchmaking.lanes import Batch, Line, Waiter
from portal.matchmaking.machines import Machine
from portal.matchmaking.placing import match
from portal.matchmaking.pool import Clock, Pool
from portal.matchmaking.shapes import terms_of
from portal.matchmaking.sharing import Account
from portal.matchmaking.sizes import Request
from roost import protocol
from roost.classad import Ad

LICENCES = 3
sizes = st.tuples(st.integers(1, 6), st.integers(0, 9), st.integers(0, 9))
slots = st.tuples(sizes, st.booleans(), st.integers(0, 2))
machines = st.tuples(st.lists(slots, min_size=1, max_size=2), st.none() | st.integers(1, 4))
job_ads = st.fixed_dictionaries(
    {},
    optional={
        "Requirements": st.sampled_from(["Colour == 1", "Memory >= 4", "SlotID == 2"]),
        "Rank": st.sampled_from(["Cpus", "Colour"]),
        "JobPrio": st.sampled_from(["1", "-1"]),
        "MaxJobsPerMachine": st.just("2"),
        "MaxRunningJobs": st.just("2"),
        "ConcurrencyLimits": st.sampled_from(['"l"', '"l:2"']),
    },
)
runs = st.lists(st.tuples(st.integers(1, 5), sizes), min_size=1, max_size=4)
steps = st.one_of(
    st.tuples(st.just("submit"), st.integers(0, 2), job_ads, runs, st.integers(0, 2)),
    st.tuples(st.just("end"), st.integers(0, 99)),
    st.tuples(st.just("end"), st.integers(0, 99)),
    st.tuples(st.just("recolour"), st.integers(0, 99)),
    st.tuples(st.just("toggle"), st.integers(0, 99)),
)


class World:
    def __init__(self, specifications):
        self.pool, self.clock = Pool(), Clock(0, 0)
        self.pool.limits["l"].max_running = LICENCES
        self.users = [Account("a"), Account("b", weight=2), Account("c", max_cores=5)]
        self.running, self.started, self.submitted = [], set(), 0
        for number, (described, max_jobs) in enumerate(specifications):
            machine = Machine(number, f"m{number}", "a")
            machine.absence = ""
            ad = {"Colour": str(number % 2), "Rank": "TARGET.JobPrio" if number == 2 else "0"}
            shares = [advertised_slot(n, *each) for n, each in enumerate(described, 1)]
            advert = protocol.Advert(ad=ad, slots=shares, runs_anyone=True, max_jobs=max_jobs)
            self.pool.describe(machine, advert)

    def submit(self, user, ad, runs, gpus):
        batch = Batch(self.submitted, self.users[user], Line())
        terms = terms_of(Ad.from_text(ad), self.pool.machines_read)
        for count, size in runs:
            procs = range(self.submitted, self.submitted + count)
            request = Request(*size, (("gpus", gpus),) if gpus else ())
            self.pool.wait(Waiter(batch, terms, None), procs, request)
            self.submitted += count

    def end(self, index):
        if self.running:
            self.pool.release(self.running.pop(index % len(self.running)), self.clock.now)

    def recolour(self, index):
        machine = self.pool.machines[index % len(self.pool.machines)]
        machine.advert.ad["Colour"] = str(1 - int(machine.advert.ad["Colour"]))
        self.pool.describe(machine, machine.advert)

    def toggle(self, index):
        machine = self.pool.machines[index % len(self.pool.machines)]
        machine.absence = "" if machine.absence else "offline"
        self.pool.touch(machine)

    def settle(self):
        self.clock = Clock(self.clock.now + 20, 0)
        for _ in range(100):
            holds, wake_at = match(self.pool, self.clock)
            for hold in holds:
                assert hold.slot.machine.available
                assert hold.proc not in self.started
                self.started.add(hold.proc)
            self.running += holds
            if wake_at > self.clock.now:
                return
        raise AssertionError("Matching does not come to rest.")


def advertised_slot(number, size, static, gpus):
    devices = {"GPUs": [protocol.Device(id=f"{number}-{n}") for n in range(gpus)]}
    cpus, memory, disk = size
    return protocol.Slot(
        id=number, cpus=cpus, memory_mb=memory, disk_kb=disk, static=static, devices=devices
    )


def check_nothing_is_over_committed(world):
    for machine in world.pool.machines.values():
        here = [hold for hold in world.running if hold.slot.machine is machine]
        assert len(here) <= (machine.advert.max_jobs or 99)
        devices = [device for hold in here for device in hold.devices.get("gpus", ())]
        assert len(set(devices)) == sum(dict(hold.size.extras).get("gpus", 0) for hold in here)
        assert len({hold.name for hold in here}) == len(here)
        for slot in machine.advert.slots:
            sizes = [hold.size for hold in here if hold.slot.id == slot.id]
            for index, total in enumerate((slot.cpus, slot.memory_mb, slot.disk_kb)):
                assert sum(size[index] for size in sizes) <= total
        for waiter, count in Counter(hold.waiter for hold in here).items():
            assert count <= (waiter.terms.max_per_machine or 99)
    for waiter, count in Counter(hold.waiter for hold in world.running).items():
        assert count <= (waiter.terms.max_running or 99)
    assert sum(dict(each.waiter.terms.limits).get("l", 0) for each in world.running) <= LICENCES
    assert sum(each.size.cpus for each in world.running if each.waiter.batch.owner.max_cores) <= 5


def check_no_job_could_start(world):
    pool = world.pool
    for lane in pool.lanes():
        waiter, shape = lane.waiter, lane.waiter.terms.shape
        for machine in pool.machines.values():
            at_limit = waiter.batch.line.on_machine[machine.id] == waiter.terms.max_per_machine
            if not machine.available or machine.full or at_limit:
                continue
            for slot, run in ((slot, run) for slot in machine.slots for run in lane.runs()):
                cores = slot.total.cpus if slot.static else run.request.cpus
                assert (
                    slot.reservation
                    or (lane in pool.earmarks and run is not lane.head)
                    or not slot.fits(run.request, shape)
                    or closed_gate(pool, waiter, cores, world.clock)
                    or shape.ad.evaluate("Requirements", slot.ad()) is False
                )


@settings(derandomize=True, deadline=None, max_examples=250, database=None)
@given(st.lists(machines, min_size=1, max_size=4), st.lists(steps, min_size=10, max_size=40))
def test_no_machine_is_over_committed_and_no_room_is_overlooked(specifications, script):
    world = World(specifications)
    for name, *arguments in script:
        getattr(world, name)(*arguments)
        world.settle()
        check_nothing_is_over_committed(world)
        check_no_job_could_start(world)
        waiting = sum(lane.count for lane in world.pool.lanes())
        assert waiting + len(world.started) == world.submitted
