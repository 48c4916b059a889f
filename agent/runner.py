"""The life of every attempt on this machine. Events go in, instructions come out; no I/O."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto

from msgspec.structs import replace

from agent import events as e
from roost.protocol import Claim, Outcome, Slot

WAIT_SECONDS = 1.0


class State(Enum):
    WAITING = auto()
    STAGING = auto()
    RUNNING = auto()
    CHECKPOINTING = auto()
    STOPPING = auto()
    RETURNING = auto()
    GONE = auto()


MOVES = {
    State.WAITING: (State.STAGING, State.GONE),
    State.STAGING: (State.RUNNING, State.STOPPING, State.RETURNING),
    State.RUNNING: (State.CHECKPOINTING, State.STOPPING, State.RETURNING),
    State.CHECKPOINTING: (State.RUNNING, State.STOPPING, State.RETURNING),
    State.STOPPING: (State.RETURNING,),
    State.RETURNING: (State.GONE,),
}
PHASES: dict[State, e.Phase] = {
    State.STAGING: "staging",
    State.RUNNING: "running",
    State.RETURNING: "returning",
}


@dataclass(slots=True)
class Room:
    cpus: int
    memory_mb: int
    disk_kb: int

    def fits(self, claim: Claim) -> bool:
        return (
            claim.cpus <= self.cpus
            and claim.memory_mb <= self.memory_mb
            and claim.disk_kb <= self.disk_kb
        )

    def plus(self, claim: Claim, times: int = 1) -> "Room":
        return Room(
            self.cpus + times * claim.cpus,
            self.memory_mb + times * claim.memory_mb,
            self.disk_kb + times * claim.disk_kb,
        )


@dataclass(slots=True, eq=False)
class Attempt:
    claim: Claim
    deadline: float | None  # to stop waiting for room, or for the job to leave by itself
    state: State = State.WAITING
    verdict: e.Ending | None = None  # why it is being stopped
    started: bool = False
    polite: bool = False  # it was asked to leave, and has not been killed
    announced: e.Phase | None = None


@dataclass(slots=True)
class Share:
    size: Room
    free: Room
    line: deque[Attempt] = field(default_factory=deque)


# Why the machine will not start this claim in that much free room, or None if it will.
Objection = Callable[[Claim, Room], str | None]


class Runner:
    def __init__(self, slots: Iterable[Slot], objection: Objection, max_grace: float) -> None:
        self.attempts: dict[str, Attempt] = {}
        self.shares: dict[int, Share] = {}
        for slot in slots:
            size = Room(slot.cpus, slot.memory_mb, slot.disk_kb)
            self.shares[slot.id] = Share(size, size)
        self._objection = objection
        self._max_grace = max_grace
        self._out: list[e.Instruction] = []

    def handle(self, event: e.Event, now: float) -> list[e.Instruction]:
        out = self._out = []
        if isinstance(event, e.Claimed):
            self._claimed(event.claim, now)
        elif isinstance(event, e.Tick):
            self._tick(now)
        elif attempt := self.attempts.get(event.attempt):
            match event:
                case e.Ready():
                    self._ready(attempt)
                case e.Finished():
                    self._finished(attempt, event.ending)
                case e.Collected():
                    self._collected(attempt)
                case e.Halt():
                    self._halt(attempt, event, now)
        return out

    def _move(self, attempt: Attempt, state: State) -> None:
        if state not in MOVES[attempt.state]:
            raise RuntimeError(f"An attempt cannot go from {attempt.state} to {state}.")
        attempt.state, attempt.deadline = state, None
        if state is State.GONE:
            del self.attempts[attempt.claim.attempt]

    def _claimed(self, claim: Claim, now: float) -> None:
        if claim.attempt in self.attempts:
            return
        attempt = self.attempts[claim.attempt] = Attempt(claim, now + WAIT_SECONDS)
        share = self.shares.get(claim.slot)
        if share is None or not share.size.fits(claim):
            message = "The machine has no slot of that size."
            self._decline(attempt, e.Ending(Outcome.GIVEN_BACK, message))
        else:
            share.line.append(attempt)
            self._admit(share)

    def _admit(self, share: Share) -> None:
        while share.line and share.free.fits(share.line[0].claim):
            attempt = share.line.popleft()
            if objection := self._objection(attempt.claim, share.free):
                self._decline(attempt, e.Ending(Outcome.GIVEN_BACK, objection))
            else:
                share.free = share.free.plus(attempt.claim, -1)
                self._move(attempt, State.STAGING)
                self._out.append(e.Stage(attempt.claim))

    def _decline(self, attempt: Attempt, ending: e.Ending) -> None:
        self._move(attempt, State.GONE)
        self._out.append(e.Decline(attempt.claim.attempt, ending))

    def _leave_line(self, attempt: Attempt, ending: e.Ending) -> None:
        share = self.shares[attempt.claim.slot]
        share.line.remove(attempt)
        self._decline(attempt, ending)
        self._admit(share)

    def _ready(self, attempt: Attempt) -> None:
        claim = attempt.claim
        if attempt.state is State.STAGING:
            # Staging can take long, and the machine's mind may have changed.
            free = self.shares[claim.slot].free.plus(claim)
            if objection := self._objection(claim, free):
                attempt.verdict = e.Ending(Outcome.GIVEN_BACK, objection)
        if attempt.verdict:
            self._collect(attempt, attempt.verdict)
        else:
            self._move(attempt, State.RUNNING)
            attempt.started = True
            self._out.append(e.Start(claim.attempt))

    def _finished(self, attempt: Attempt, ending: e.Ending) -> None:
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
        share = self.shares[attempt.claim.slot]
        share.free = share.free.plus(attempt.claim)
        self._admit(share)

    def _halt(self, attempt: Attempt, halt: e.Halt, now: float) -> None:
        unstarted = halt.outcome is Outcome.EVICTED and not attempt.started
        verdict = e.Ending(Outcome.GIVEN_BACK if unstarted else halt.outcome, halt.message)
        if attempt.state is State.WAITING:
            self._leave_line(attempt, verdict)
        elif attempt.state is State.STOPPING:
            if halt.force and attempt.polite:
                self._kill(attempt)
        elif attempt.state is not State.RETURNING:
            attempt.verdict = verdict
            attempt.polite = attempt.state is State.RUNNING and not halt.force
            self._move(attempt, State.STOPPING)
            if attempt.polite:
                attempt.deadline = now + min(attempt.claim.grace_seconds, self._max_grace)
                self._out.append(e.Interrupt(halt.attempt, attempt.claim.kill_signal))
            else:
                self._kill(attempt)

    def _kill(self, attempt: Attempt) -> None:
        attempt.polite, attempt.deadline = False, None
        self._out.append(e.Kill(attempt.claim.attempt))

    def _tick(self, now: float) -> None:
        for attempt in list(self.attempts.values()):
            if attempt.deadline is not None and now >= attempt.deadline:
                if attempt.state is State.WAITING:
                    self._leave_line(attempt, e.Ending(Outcome.GIVEN_BACK, "No room came free."))
                else:
                    self._kill(attempt)
            phase = PHASES.get(attempt.state)
            if phase and phase != attempt.announced:
                attempt.announced = phase
                self._out.append(e.Announce(attempt.claim.attempt, phase))
