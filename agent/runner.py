"""The life of every attempt on this machine. Events go in, instructions come out; no I/O."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum, auto
from itertools import takewhile

from msgspec.structs import replace

from agent import events as e
from agent.limits import Pace, Room
from roost.protocol import Claim, Outcome

WAIT_SECONDS = 1.0
STOCK = 3
NO_SUCH_SLOT = "The machine has no slot of that size."


class State(Enum):
    WAITING = auto()
    STAGING = auto()
    READY = auto()  # staged, and waiting for its turn under the start limits
    RUNNING = auto()
    SUSPENDED = auto()
    CHECKPOINTING = auto()
    STOPPING = auto()
    RETURNING = auto()
    GONE = auto()


MOVES = {
    State.WAITING: (State.STAGING, State.GONE),
    State.STAGING: (State.READY, State.STOPPING, State.RETURNING),
    State.READY: (State.RUNNING, State.RETURNING),
    State.RUNNING: (State.SUSPENDED, State.CHECKPOINTING, State.STOPPING, State.RETURNING),
    # A program may have exited just before it was to be suspended.
    State.SUSPENDED: (State.RUNNING, State.CHECKPOINTING, State.STOPPING, State.RETURNING),
    State.CHECKPOINTING: (State.RUNNING, State.STOPPING, State.RETURNING),
    State.STOPPING: (State.RETURNING,),
    State.RETURNING: (State.GONE,),
}
PHASES: dict[State, e.Phase] = {
    State.STAGING: "staging",
    State.READY: "staging",
    State.RUNNING: "running",
    State.SUSPENDED: "suspended",
    State.RETURNING: "returning",
}


@dataclass(slots=True, eq=False)
class Attempt:
    claim: Claim
    deadline: float | None  # to stop waiting for room, or for the job to leave by itself
    state: State = State.WAITING
    verdict: e.Ending | None = None  # why it is being stopped
    began: float | None = None  # when its program first started
    polite: bool = False  # it was asked to leave, and has not been killed
    announced: e.Phase | None = None
    entered: float = 0  # its present activity
    past_suspension: float = 0  # seconds, without a suspension that goes on
    suspensions: int = 0
    by_policy: bool = False  # what suspended it
    retiring: str = ""  # why it must go

    def suspended_seconds(self, now: float) -> float:
        return self.past_suspension + (now - self.entered if self.state is State.SUSPENDED else 0)

    def run_seconds(self, now: float) -> float:
        return 0 if self.began is None else now - self.began - self.suspended_seconds(now)


# Why the machine will not start this claim beside the ones before it, or None if it will.
Objection = Callable[[Claim, Iterable[Claim]], str | None]


class Runner:
    def __init__(self, objection: Objection, max_grace: Callable[[Attempt], float]) -> None:
        self.attempts: dict[str, Attempt] = {}
        self.room, self.pace = Room(), Pace()
        self._objection, self._max_grace = objection, max_grace
        self._waiting: dict[int, deque[Attempt]] = {}  # by slot
        self._ready_line: deque[Attempt] = deque()
        self._out: list[e.Instruction] = []
        self._now = 0.0

    def handle(self, event: e.Event, now: float) -> list[e.Instruction]:
        out = self._out = []
        self._now = now
        if isinstance(event, e.Claimed):
            self._claimed(event.claim)
        elif isinstance(event, e.Tick):
            self._tick()
        elif isinstance(event, e.Arranged):
            self._arranged(event)
        elif attempt := self.attempts.get(event.attempt):
            match event:
                case e.Ready():
                    self._ready(attempt)
                case e.Finished():
                    self._finished(attempt, event.ending)
                case e.Collected():
                    self._collected(attempt)
                case e.Began():
                    self.pace.began(event.attempt, now)
                case e.Halt():
                    self._halt(attempt, event)
                case e.Suspend():
                    self._suspend(attempt, event.by_policy)
                case e.Continue():
                    self._continue(attempt)
                case e.Retire():
                    self._retire(attempt, event.message)
        while self._ready_line and self.pace.next_start() <= now:
            self._start(self._ready_line.popleft())
        return out

    def next_start(self) -> float | None:
        """When a Tick would start an attempt that waits for its turn."""
        return self.pace.next_start() if self._ready_line else None

    def is_stocked(self) -> bool:
        """Whether several claims wait for each one that has room."""
        return sum(map(len, self._waiting.values())) > STOCK * len(self.room.holders)

    def _move(self, attempt: Attempt, state: State) -> None:
        if state not in MOVES[attempt.state]:
            raise RuntimeError(f"An attempt cannot go from {attempt.state} to {state}.")
        if attempt.state is State.SUSPENDED or state in (State.SUSPENDED, State.STOPPING):
            attempt.past_suspension = attempt.suspended_seconds(self._now)
            attempt.entered = self._now
        attempt.state, attempt.deadline = state, None
        if state is State.GONE:
            del self.attempts[attempt.claim.attempt]

    def _arranged(self, event: e.Arranged) -> None:
        self.room.arrange(event.slots, event.max_jobs)
        self.pace.limits = event.start_limits
        self._admit()

    def _claimed(self, claim: Claim) -> None:
        if claim.attempt in self.attempts:
            return
        attempt = self.attempts[claim.attempt] = Attempt(claim, self._now + WAIT_SECONDS)
        if self.room.could_hold(claim):
            self._waiting.setdefault(claim.slot, deque()).append(attempt)
            self._admit()
        else:
            self._decline(attempt, e.Ending(Outcome.GIVEN_BACK, NO_SUCH_SLOT))

    def _admit(self) -> None:
        for slot, line in list(self._waiting.items()):
            while line and self.room.fits(line[0].claim):
                attempt = line.popleft()
                if objection := self._objection(attempt.claim, self.room.holders.values()):
                    self._decline(attempt, e.Ending(Outcome.GIVEN_BACK, objection))
                else:
                    self.room.take(attempt.claim)
                    self._move(attempt, State.STAGING)
                    self._out.append(e.Stage(attempt.claim))
            if not line:
                del self._waiting[slot]

    def _decline(self, attempt: Attempt, ending: e.Ending) -> None:
        self._move(attempt, State.GONE)
        self._out.append(e.Decline(attempt.claim.attempt, ending))

    def _leave_line(self, attempt: Attempt, ending: e.Ending) -> None:
        self._waiting[attempt.claim.slot].remove(attempt)
        self._decline(attempt, ending)
        self._admit()

    def _ready(self, attempt: Attempt) -> None:
        if attempt.verdict:
            self._collect(attempt, attempt.verdict)
        elif attempt.state is State.STAGING:
            self._move(attempt, State.READY)
            self._ready_line.append(attempt)
        else:
            self._move(attempt, State.RUNNING)
            self._out.append(e.Start(attempt.claim.attempt))

    def _start(self, attempt: Attempt) -> None:
        claim = attempt.claim
        # Staging and waiting can take long, and the machine's mind may have changed.
        before = takewhile(lambda other: other is not claim, self.room.holders.values())
        if objection := self._objection(claim, before):
            self._collect(attempt, e.Ending(Outcome.GIVEN_BACK, objection))
        else:
            self._move(attempt, State.RUNNING)
            attempt.began = attempt.entered = self._now
            self.pace.starting(claim.attempt)
            self._out.append(e.Start(claim.attempt))

    def _suspend(self, attempt: Attempt, by_policy: bool) -> None:
        if attempt.state is State.RUNNING:
            self._move(attempt, State.SUSPENDED)
            attempt.by_policy = by_policy
            attempt.suspensions += 1
            self._out.append(e.Freeze(attempt.claim.attempt))

    def _continue(self, attempt: Attempt) -> None:
        if attempt.state is State.SUSPENDED:
            self._move(attempt, State.RUNNING)
            self._out.append(e.Thaw(attempt.claim.attempt))

    def _retire(self, attempt: Attempt, message: str) -> None:
        if attempt.began is None:
            self._halt(attempt, e.Halt(attempt.claim.attempt, Outcome.EVICTED, message))
        elif not attempt.retiring:
            attempt.retiring = message
            if attempt.state is State.RUNNING:
                attempt.entered = self._now

    def _finished(self, attempt: Attempt, ending: e.Ending) -> None:
        self.pace.began(attempt.claim.attempt, self._now)
        plan = attempt.claim.checkpointing
        exited = ending.outcome is Outcome.EXITED
        asked = bool(
            exited and plan and ending.signal is None and ending.exit_code == plan.exit_code
        )
        if attempt.verdict:
            saved = attempt.polite and exited and (asked or bool(plan and plan.on_evict))
            ending = replace(attempt.verdict, exit_code=ending.exit_code, signal=ending.signal)
            self._collect(attempt, ending, checkpoint=saved)
        elif asked:
            self._move(attempt, State.CHECKPOINTING)
            self._out.append(e.SaveCheckpoint(attempt.claim.attempt))
        else:
            self._collect(attempt, ending)

    def _collect(self, attempt: Attempt, ending: e.Ending, checkpoint: bool = False) -> None:
        self._move(attempt, State.RETURNING)
        outputs = ending.outcome in (Outcome.EXITED, Outcome.OVER_MEMORY)
        self._out.append(e.Collect(attempt.claim.attempt, ending, outputs, checkpoint))

    def _collected(self, attempt: Attempt) -> None:
        self._move(attempt, State.GONE)
        self.room.release(attempt.claim)
        self._admit()

    def _halt(self, attempt: Attempt, halt: e.Halt) -> None:
        unstarted = halt.outcome is Outcome.EVICTED and attempt.began is None
        verdict = e.Ending(Outcome.GIVEN_BACK if unstarted else halt.outcome, halt.message)
        if attempt.state is State.WAITING:
            self._leave_line(attempt, verdict)
        elif attempt.state is State.READY:
            self._ready_line.remove(attempt)
            self._collect(attempt, verdict)
        elif attempt.state is State.STOPPING:
            if halt.force and attempt.polite:
                self._kill(attempt)
        elif attempt.state is not State.RETURNING:
            if not halt.force:
                self._continue(attempt)  # or it could not hear the signal
            attempt.verdict = verdict
            attempt.polite = attempt.state is State.RUNNING and not halt.force
            self._move(attempt, State.STOPPING)
            if attempt.polite:
                attempt.deadline = self._now + min(
                    attempt.claim.grace_seconds, self._max_grace(attempt)
                )
                self._out.append(e.Interrupt(halt.attempt, attempt.claim.kill_signal))
            else:
                self._kill(attempt)

    def _kill(self, attempt: Attempt) -> None:
        attempt.polite, attempt.deadline = False, None
        self._out.append(e.Kill(attempt.claim.attempt))

    def _tick(self) -> None:
        for attempt in list(self.attempts.values()):
            if attempt.deadline is not None and self._now >= attempt.deadline:
                if attempt.state is State.WAITING:
                    self._leave_line(attempt, e.Ending(Outcome.GIVEN_BACK, "No room came free."))
                else:
                    self._kill(attempt)
            phase = PHASES.get(attempt.state)
            if phase and phase != attempt.announced:
                attempt.announced = phase
                self._out.append(e.Announce(attempt.claim.attempt, phase))
