"""Acts for the machine's owner: applies the configuration, and holds jobs to its policy."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from agent import events as e
from agent import policy, slot_ads
from agent.adverts import Pacer
from agent.errors import AgentError
from agent.execution import Execution, Facilities
from agent.lookout import Lookout
from agent.platforms.base import Allowance
from agent.runner import Attempt, State
from agent.settings import Configuration, Settings
from agent.threads import in_thread
from roost.protocol import Advert, Configure, Outcome, Usage

log = logging.getLogger(__name__)
FILE_SECONDS = 2.0
SETTLE_SECONDS = 0.2  # an editor may empty a file before it writes it
GATHER_SECONDS = 0.05  # for probes that answer together
MAX_RULINGS = 3  # of one job at one look: retire, evict, kill
CLOSED = {"paused": "The machine is paused.", "retired": "The machine was retired."}
READ_AT_THE_START = {
    "EXECUTE": "execute",
    "SWITCH_ACCOUNTS": "switch_accounts",
    "JOB_UID_RANGE": "job_uids",
    "JOB_GROUPS": "job_groups",
    "JOB_ACCOUNT": "job_account",
    "USE_CGROUPS": "use_cgroups",
    "CONTAINER_RUNTIMES": "container_runtimes",
}


@dataclass
class Jobs:
    attempts: Mapping[str, Attempt]
    executions: Mapping[str, Execution]


class Steward:
    def __init__(
        self,
        configuration: Configuration,
        site: Facilities,
        jobs: Jobs,
        readvertise: Callable[[], None],
    ) -> None:
        self._configuration, self._site, self._jobs = configuration, site, jobs
        self._machine, self._readvertise = site.machine, readvertise
        self._first = self._machine.settings
        self._lookout = Lookout(self._machine, site.platform, site.spawn, self._findings_changed)
        self._pacer = Pacer(time.monotonic())
        self._orders = Configure(revision=configuration.revision, layers=configuration.layers)
        self._ordered, self._nudged = asyncio.Event(), asyncio.Event()
        self._reading = asyncio.Lock()
        self._allowance: Allowance | None = None
        self._owner_paused = self._stale = False

    async def start(self) -> None:
        self._apply()
        await self._lookout.first_answers()
        self._republish()
        self._site.spawn(self._follow_portal())
        self._site.spawn(self._follow_files())
        self._site.spawn(self._poll())

    def advert(self) -> Advert:
        """The one that is about to be sent."""
        machine = self._machine
        self._pacer.sent(machine.answers(), machine.sensor.values, time.monotonic())
        return machine.advert()

    def obey(self, orders: Configure) -> None:
        self._orders, machine = orders, self._machine
        machine.closed = CLOSED.get(orders.standing, "")
        enrolment = {"MachineOwner": orders.owner, "MachineGroup": orders.group}
        if enrolment != machine.enrolment:
            machine.enrolment = dict(enrolment)
            machine.publish()
        if orders.standing == "retired":
            for attempt in list(self._jobs.attempts):
                self._site.tell(e.Halt(attempt, Outcome.EVICTED, machine.closed))
        self._ordered.set()
        self.enforce()

    def set_owner_paused(self, paused: bool) -> None:
        if paused != self._owner_paused:
            self._owner_paused = paused
            self.enforce()

    def correct_portal(self) -> None:
        """It has sent a claim that START refuses, so its copy of the ad may be behind."""
        self._pacer.owed = True
        self._advertise_if_due()

    async def _follow_portal(self) -> None:
        configuration = self._configuration
        while await self._ordered.wait():
            self._ordered.clear()
            wanted = self._orders.revision, self._orders.layers
            if wanted != (configuration.revision, configuration.layers):
                await self._reconfigure(partial(configuration.read, *wanted))

    async def _follow_files(self) -> None:
        while True:
            await asyncio.sleep(FILE_SECONDS)
            if await self._files_changed():
                await self._reconfigure(self._configuration.read_files_again)
            if self._machine.probed_with != self._machine.settings.python:
                await self._find_python()

    async def _reconfigure(self, read: Callable[[], object]) -> None:
        async with self._reading:
            await in_thread(read)
            self._apply()
        self._readvertise()

    async def _files_changed(self) -> bool:
        if not self._configuration.has_files:
            return False
        seen = None
        # In a thread, because a file may be on a share that hangs.
        while (stamps := await in_thread(self._configuration.changed_stamps)) != seen:
            seen = stamps
            await asyncio.sleep(SETTLE_SECONDS)
        return seen is not None

    async def _find_python(self) -> None:
        try:
            await self._machine.probe()
            self._report("python", [])
        except AgentError as error:
            self._report("python", [str(error)])
        if self._machine.probed_with is not None:
            self._readvertise()

    def _apply(self) -> None:
        configuration, machine = self._configuration, self._machine
        settings = configuration.settings
        if settings.in_force != machine.settings.in_force:
            log.info("Applied a new configuration.")
        for problem in settings.problems:
            if problem not in machine.settings.problems:
                log.warning("%s", problem)
        machine.settings = settings
        machine.revision = configuration.revision
        machine.config_refused = configuration.layers_refused
        kept = " The last good configuration stays."
        self._report("configuration", [error + kept for error in configuration.errors])
        self._report("restart", _put_off(self._first, settings))
        self._report("platform", self._site.platform.remarks())
        self._site.cache.resize(settings.cache_mb * 2**20)
        if (allowance := _allowance(settings)) != self._allowance:
            self._site.platform.restrain(allowance)
            self._allowance = allowance
        self._lookout.arrange()
        self._republish()
        self._site.tell(e.Arranged(settings.slots, settings.max_jobs, settings.start_limits))
        self._nudged.set()

    def _report(self, cause: str, problems: list[str]) -> None:
        for problem in problems:
            if problem not in self._machine.problems.get(cause, ()):
                log.warning("%s", problem)
        self._machine.problems[cause] = problems

    def _findings_changed(self) -> None:
        self._stale = True
        self._nudged.set()

    def _republish(self) -> None:
        self._stale = False
        # Not logged: a noisy probe would fill the log.
        self._machine.problems["probes"] = self._lookout.problems()
        self._machine.publish()

    async def _poll(self) -> None:
        while True:
            if await _wait(self._nudged, self._machine.settings.polling_seconds):
                await asyncio.sleep(GATHER_SECONDS)
            if self._stale:
                self._pacer.owed = True
                self._republish()
            self._machine.sense()
            # The advert goes first, or a job that is evicted now would be sent right back.
            self._advertise_if_due()
            self.enforce()

    def _advertise_if_due(self) -> None:
        machine, interval = self._machine, self._machine.settings.update_seconds
        if self._pacer.due(machine.answers(), machine.sensor.values, time.monotonic(), interval):
            self._readvertise()

    def enforce(self) -> None:
        paused = self._owner_paused or self._orders.standing == "paused"
        for attempt in list(self._jobs.attempts.values()):
            undisturbed = not (paused or attempt.retiring or attempt.state is State.SUSPENDED)
            if undisturbed and policy.is_lenient(self._machine.slot_ad(attempt.claim)):
                continue
            for _ in range(MAX_RULINGS):
                ruling = policy.rule(self.case(attempt), paused)
                if ruling:
                    self._site.tell(ruling)
                if not isinstance(ruling, e.Retire | e.Halt):
                    break

    def case(self, attempt: Attempt) -> policy.Case:
        claim = attempt.claim
        execution = self._jobs.executions.get(claim.attempt)
        job = slot_ads.running_job(claim, execution.meter.usage() if execution else Usage())
        slot = self._machine.claimed_ad(claim)
        slot["CpusUsage"] = job.evaluate("CpusUsage")
        return policy.Case(attempt, time.monotonic(), slot, job)


async def _wait(event: asyncio.Event, seconds: float) -> bool:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    happened = event.is_set()
    event.clear()
    return happened


def _allowance(settings: Settings) -> Allowance:
    hardware = settings.hardware
    cores = max(min(settings.cpus, hardware.cpus - settings.reserved_cpus), 1)
    memory_mb = min(settings.memory_mb, hardware.memory_mb - settings.reserved_memory_mb)
    return Allowance(
        cores=cores if cores < hardware.cpus else None,
        memory_mb=memory_mb if 0 < memory_mb < hardware.memory_mb else None,
        low_priority=settings.low_priority,
        owners_cores=settings.reserved_cpus,
    )


def _put_off(first: Settings, now: Settings) -> list[str]:
    return [
        f"{now.origin(name)}: the new {name} counts once the agent is started again."
        for name, field in READ_AT_THE_START.items()
        if getattr(first, field) != getattr(now, field)
    ]
