import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from agent import events as e
from agent.runner import Runner, State
from roost.config.values import StartLimit
from roost.protocol import Checkpointing, Claim, Device, Outcome, Slot

SLOT = Slot(id=1, cpus=4, memory_mb=1000, disk_kb=1000)


def claim(name, **fields):
    usual = {"batch": 1, "proc": 0, "owner": "alice", "slot": 1, "slot_name": "slot1_1"}
    usual |= {"cpus": 1, "memory_mb": 1, "disk_kb": 1, "executable": "job", "job_ad": {}}
    return Claim(attempt=name, **(usual | fields))


def exited(name, code=0):
    return e.Finished(name, e.Ending(Outcome.EXITED, exit_code=code))


class Bench:
    def __init__(self, slots=(SLOT,), **limits):
        self.objection = None
        self.runner = Runner(lambda claim, holders: self.objection, lambda attempt: 60)
        self(e.Arranged(list(slots), **limits))

    def __call__(self, event, now=0):
        return [each for each in self.runner.handle(event, now) if type(each) is not e.Announce]

    def start(self, name, **fields):
        self(e.Claimed(claim(name, **fields)))
        assert self(e.Ready(name)) == [e.Start(name)]


@pytest.fixture
def tell():
    return Bench()


@pytest.mark.parametrize("size", [{"cpus": 4}, {"memory_mb": 1000}, {"disk_kb": 1000}])
def test_room_is_free_only_once_the_results_are_collected(tell, size):
    tell.start("a", **size)
    assert tell(e.Claimed(claim("b"))) == []
    assert [type(each) for each in tell(exited("a"))] == [e.Collect]
    assert tell(e.Collected("a")) == [e.Stage(claim("b"))]


def test_claims_wait_in_order_and_are_given_back_after_a_second(tell):
    tell.start("a", cpus=3)
    assert tell(e.Claimed(claim("large", cpus=2)), now=0) == []
    assert tell(e.Claimed(claim("small")), now=0.5) == []
    assert tell(e.Tick(), now=0.9) == []
    declined, staged = tell(e.Tick(), now=1)
    assert (declined.attempt, declined.ending.outcome) == ("large", Outcome.GIVEN_BACK)
    assert staged == e.Stage(claim("small"))


@pytest.mark.parametrize("fields", [{"cpus": 5}, {"slot": 2}])
def test_a_claim_that_can_never_fit_is_given_back_at_once(tell, fields):
    [declined] = tell(e.Claimed(claim("a", **fields)))
    assert declined.ending.outcome is Outcome.GIVEN_BACK


def test_policy_is_asked_again_after_staging(tell):
    tell(e.Claimed(claim("a")))
    tell.objection = "No."
    assert tell(e.Ready("a")) == [e.Collect("a", e.Ending(Outcome.GIVEN_BACK, "No."))]


@pytest.mark.parametrize(("asked", "granted"), [(10, 10), (3600, 60)])
def test_a_stop_is_polite_until_the_grace_ends(tell, asked, granted):
    tell.start("a", grace_seconds=asked, kill_signal="SIGINT")
    assert tell(e.Halt("a", Outcome.STOPPED)) == [e.Interrupt("a", "SIGINT")]
    assert tell(e.Halt("a", Outcome.STOPPED), now=5) == tell(e.Tick(), now=granted - 1) == []
    assert tell(e.Tick(), now=granted) == [e.Kill("a")]
    assert tell(exited("a")) == [e.Collect("a", e.Ending(Outcome.STOPPED, exit_code=0))]


def test_an_eviction_before_the_start_gives_the_job_back(tell):
    tell(e.Claimed(claim("a")))
    assert tell(e.Halt("a", Outcome.EVICTED)) == [e.Kill("a")]
    assert tell(e.Ready("a")) == [e.Collect("a", e.Ending(Outcome.GIVEN_BACK))]


@pytest.mark.parametrize(("force", "saved"), [(False, True), (True, False)])
def test_only_a_job_that_left_in_its_own_time_is_checkpointed(tell, force, saved):
    tell.start("a", checkpointing=Checkpointing(on_evict=True))
    tell(e.Halt("a", Outcome.EVICTED, force=force))
    assert tell(exited("a"))[0].checkpoint is saved


def test_a_job_is_not_started_again_if_it_is_stopped_during_its_checkpoint(tell):
    tell.start("a", checkpointing=Checkpointing(exit_code=85))
    assert tell(exited("a", 85)) == [e.SaveCheckpoint("a")]
    tell(e.Halt("a", Outcome.EVICTED))
    assert tell(e.Ready("a")) == [e.Collect("a", e.Ending(Outcome.EVICTED))]


def test_a_stop_that_comes_after_the_exit_keeps_the_result(tell):
    tell.start("a")
    assert tell(exited("a"))[0].outputs
    assert tell(e.Halt("a", Outcome.STOPPED)) == []


def test_max_jobs_counts_over_all_slots():
    tell = Bench([SLOT, Slot(id=2, cpus=4, memory_mb=9, disk_kb=9)], max_jobs=1)
    tell.start("a")
    assert tell(e.Claimed(claim("b", slot=2))) == []
    tell(exited("a"))
    assert tell(e.Collected("a")) == [e.Stage(claim("b", slot=2))]


def test_a_static_slot_runs_one_job():
    tell = Bench([Slot(id=1, cpus=4, memory_mb=9, disk_kb=9, static=True)])
    tell.start("a")
    assert tell(e.Claimed(claim("b"))) == []


@pytest.mark.parametrize("share", [{"resources": {"Seats": 2}}, {"devices": {"GPUs": ["x"]}}])
def test_a_resource_is_not_handed_out_twice(share):
    extras = {"resources": {"Seats": 3}, "devices": {"GPUs": [Device(id="x"), Device(id="y")]}}
    tell = Bench([Slot(id=1, cpus=4, memory_mb=9, disk_kb=9, **extras)])
    tell.start("a", **share)
    assert tell(e.Claimed(claim("b", **share))) == []
    tell(exited("a"))
    assert tell(e.Collected("a")) == [e.Stage(claim("b", **share))]


def test_a_job_in_a_slot_that_is_gone_still_counts(tell):
    tell.start("a", cpus=4)
    tell(e.Arranged([Slot(id=2, cpus=4, memory_mb=9, disk_kb=9)]))
    assert tell(e.Claimed(claim("b", slot=2))) == []
    tell(exited("a"))
    assert tell(e.Collected("a")) == [e.Stage(claim("b", slot=2))]


def staged(tell, names):
    return [
        order for n in names for event in (e.Claimed(claim(n)), e.Ready(n)) for order in tell(event)
    ]


def test_starts_are_paced_from_when_their_processes_exist():
    tell = Bench(start_limits=[StartLimit(2, 10)])
    assert [each.attempt for each in staged(tell, "abcd") if type(each) is e.Start] == ["a", "b"]
    assert tell(e.Tick(), now=100) == []
    tell(e.Began("a"), now=100)
    tell(e.Began("b"), now=105)
    assert tell(e.Tick(), now=109.9) == []
    assert tell(e.Tick(), now=tell.runner.next_start()) == [e.Start("c")]
    assert tell(e.Tick(), now=114.9) == []
    assert tell(e.Tick(), now=115.1) == [e.Start("d")]


def test_a_job_whose_turn_has_come_still_needs_the_machines_consent():
    tell = Bench(start_limits=[StartLimit(1, 10)])
    staged(tell, "ab")
    tell(e.Began("a"))
    tell.objection = "Too much load."
    assert tell(e.Tick(), now=11) == [e.Collect("b", e.Ending(Outcome.GIVEN_BACK, tell.objection))]


def test_a_suspended_job_is_woken_to_hear_its_eviction(tell):
    tell.start("a")
    assert tell(e.Suspend("a")) == [e.Freeze("a")]
    assert tell.runner.handle(e.Tick(), 0) == [e.Announce("a", "suspended")]
    assert tell(e.Halt("a", Outcome.EVICTED)) == [e.Thaw("a"), e.Interrupt("a", "SIGTERM")]


class AnyOrder(RuleBasedStateMachine):
    """Each instruction is answered at some later time, between claims, stops and ticks."""

    def __init__(self):
        super().__init__()
        self.bench, self.now = Bench(), 0
        self.claimed, self.reported, self.answers = [], [], []

    def tell(self, event):
        for order in self.bench(event, self.now):
            match order:
                case e.Stage(claim):
                    failed = e.Finished(claim.attempt, e.Ending(Outcome.INPUT_FAILED))
                    self.answers.append([e.Ready(claim.attempt), failed])
                case e.Start(name):
                    self.answers.append([exited(name), exited(name, 85)])
                case e.SaveCheckpoint(name):
                    failed = e.Finished(name, e.Ending(Outcome.OUTPUT_FAILED))
                    self.answers.append([e.Ready(name), failed])
                case e.Collect(name):
                    self.answers.append([e.Collected(name)])
            if isinstance(order, e.Collect | e.Decline):
                self.reported.append(order.attempt)

    @rule(cpus=st.integers(1, 5), memory=st.integers(1, 600), refused=st.booleans())
    def offer(self, cpus, memory, refused):
        self.bench.objection = "No." if refused and cpus == 1 else None
        self.claimed.append(name := str(len(self.claimed)))
        plan = Checkpointing(exit_code=85)
        self.tell(e.Claimed(claim(name, cpus=cpus, memory_mb=memory, checkpointing=plan)))

    @precondition(lambda self: self.answers)
    @rule(data=st.data())
    def answer(self, data):
        choices = self.answers.pop(data.draw(st.integers(0, len(self.answers) - 1)))
        self.tell(data.draw(st.sampled_from(choices)))

    @rule(name=st.integers(0, 9), evict=st.booleans(), force=st.booleans())
    def halt(self, name, evict, force):
        self.tell(e.Halt(str(name), Outcome.EVICTED if evict else Outcome.STOPPED, force=force))

    @rule(name=st.integers(0, 9), kind=st.sampled_from([e.Suspend, e.Continue, e.Began]))
    def mind(self, name, kind):
        self.tell(kind(str(name)))

    @rule(limits=st.sampled_from([[], [StartLimit(1, 5)]]), max_jobs=st.sampled_from([None, 2]))
    def limit(self, limits, max_jobs):
        self.tell(e.Arranged([SLOT], max_jobs, limits))

    @rule(seconds=st.sampled_from([0.1, 1, 10]))
    def wait(self, seconds):
        self.now += seconds
        self.tell(e.Tick())

    @invariant()
    def the_slot_is_never_overcommitted(self):
        attempts = self.bench.runner.attempts.values()
        holding = [each.claim for each in attempts if each.state is not State.WAITING]
        assert sum(each.cpus for each in holding) <= SLOT.cpus
        assert sum(each.memory_mb for each in holding) <= SLOT.memory_mb
        assert {each.attempt for each in holding} == self.bench.runner.room.holders.keys()

    def teardown(self):
        self.tell(e.Arranged([SLOT]))
        while self.answers:
            self.tell(self.answers.pop()[0])
        assert sorted(self.reported) == sorted(self.claimed)
        assert not self.bench.runner.attempts


TestEveryClaimIsReportedOnceInAnyOrder = AnyOrder.TestCase
TestEveryClaimIsReportedOnceInAnyOrder.settings = settings(
    derandomize=True, max_examples=60, deadline=None, database=None
)
