"""Waiting jobs, kept as runs of procs, so that a million alike cost as much as one."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from .pace import Pace
from .shapes import Shape, Terms
from .sharing import Account
from .sizes import Request

_RUNS_PER_BLOCK = 256


@dataclass(eq=False)
class Line:
    """What a batch's limits count. An owner's batches of one name share it."""

    running: int = 0
    on_machine: Counter[int] = field(default_factory=Counter)
    pace: Pace = field(default_factory=Pace)


@dataclass(eq=False)
class Batch:
    id: int
    owner: Account
    line: Line
    cores: int = 0
    held_after_running: int = 0
    typical_seconds: float | None = None  # how long its jobs have lately taken
    trial_jobs: int = 0  # while its trial runs
    trial_held: int | None = None  # a job of it that a person or its description has held
    shuns: set[int] = field(default_factory=set)  # machines that have failed its jobs
    cornered: set[Shape] = field(default_factory=set)  # these fit no other, and go there even so
    large_inputs: Callable[[int], Mapping[str, int]] = lambda proc: {}
    lanes: dict[object, "Lane"] = field(default_factory=dict)

    def measured(self, seconds: float) -> None:
        """Quick to rise and slow to fall: taking long jobs for short ones is the costly error."""
        typical = self.typical_seconds
        self.typical_seconds = seconds if typical is None else max(seconds, typical * 0.8)


class Waiter(NamedTuple):
    """Whose job it is, and under which terms it runs."""

    batch: Batch
    terms: Terms
    group: Account | None
    untried: bool = False  # told apart only under `max_idle`, which gates no other
    after_trial: bool = False

    def shuns(self, machine: int) -> bool:
        return machine in self.batch.shuns and self.terms.shape not in self.batch.cornered

    @property
    def accounts(self) -> tuple[Account, ...]:
        return (self.batch.owner, self.group) if self.group else (self.batch.owner,)


@dataclass(eq=False, slots=True)
class Run:
    start: int
    stop: int
    request: Request


@dataclass(eq=False, slots=True)
class _Block:
    """No run in it asks for less than these floors, so a small room skips it whole."""

    runs: deque[Run]
    cpus: int
    memory_mb: int
    disk_kb: int

    def tighten(self) -> None:
        sizes = zip(*(run.request.basics for run in self.runs), strict=True)
        self.cpus, self.memory_mb, self.disk_kb = map(min, sizes)


class Lane:
    """A batch's waiting jobs that differ at most in cores, memory and disk."""

    def __init__(self, waiter: Waiter, key: object, first: int) -> None:
        self.waiter, self.key = waiter, key
        self.order = (-waiter.terms.priority, waiter.batch.id, first)
        self.count = 0
        self.overtaken = 0  # by smaller jobs, on slots that could hold its first
        self.first_overtaken = 0.0
        self._blocks: deque[_Block] = deque()

    @property
    def head(self) -> Run:
        return self._blocks[0].runs[0]

    def runs(self) -> Iterator[Run]:
        return (run for block in self._blocks for run in block.runs)

    def add(self, procs: range, request: Request) -> None:
        """Jobs that come back wait in front, as they were ahead before."""
        in_front = bool(self.count) and procs.start < self._blocks[-1].runs[-1].stop
        self.count += len(procs)
        run = Run(procs.start, procs.stop, request)
        block = self._blocks[0 if in_front else -1] if self._blocks else None
        if block and block.runs[-1].stop == run.start and block.runs[-1].request == request:
            block.runs[-1].stop = run.stop
        elif block and len(block.runs) < _RUNS_PER_BLOCK:
            block.runs.insert(0 if in_front else len(block.runs), run)
            block.cpus = min(block.cpus, request.cpus)
            block.memory_mb = min(block.memory_mb, request.memory_mb)
            block.disk_kb = min(block.disk_kb, request.disk_kb)
        else:
            place = 0 if in_front else len(self._blocks)
            self._blocks.insert(place, _Block(deque([run]), *request.basics))

    def first_within(self, cpus: float, memory_mb: int, disk_kb: int) -> Run | None:
        for block in self._blocks:
            if block.cpus <= cpus and block.memory_mb <= memory_mb and block.disk_kb <= disk_kb:
                for run in block.runs:
                    wanted = run.request
                    if wanted[0] <= cpus and wanted[1] <= memory_mb and wanted[2] <= disk_kb:
                        self._found_in = block
                        return run
                block.tighten()
        return None

    def take(self, run: Run) -> int:
        """The first job of the head, or of the run that `first_within` has just found."""
        proc = run.start
        run.start += 1
        self.count -= 1
        if run.start == run.stop:
            block = self._blocks[0] if run is self.head else self._found_in
            block.runs.remove(run)
            if not block.runs:
                self._blocks.remove(block)
        return proc
