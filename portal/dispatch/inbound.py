"""What the dispatcher does with each thing that an agent says."""

import logging
from collections.abc import Iterable

import msgspec
from django.utils import timezone

from portal.jobs import definitions, models
from portal.jobs.models import PROC_BITS, PROC_MASK, job_id
from portal.pool.models import Machine
from roost import protocol
from roost.protocol import Advert, Checkpoint, Ended, Heartbeat, Log, Outcome, Progress, Reports

from .attempts import Live
from .endings import Endings
from .events import Close, Connected, Disconnected, Received, Undelivered
from .returns import append_log
from .roster import Agent
from .state import State

log = logging.getLogger(__name__)
REVOKED = Close(protocol.CLOSE_REVOKED, "This machine was revoked.")


class Inbound:
    """One cycle's messages."""

    def __init__(self, state: State, endings: Endings, heartbeat_seconds: float) -> None:
        self.state, self.endings, self.heartbeat_seconds = state, endings, heartbeat_seconds
        self._ended: set[str] = set()

    def connected(self, agent: Agent, event: Connected) -> None:
        state = self.state
        agent.session, agent.last_claims = event.session, 0
        _log(agent, "connected")
        for live in agent.lives.values():
            live.sent = 0
        welcome = protocol.Welcome(session=event.session, heartbeat_seconds=self.heartbeat_seconds)
        state.send(agent, welcome)
        state.send(agent, agent.orders)
        self._advert(agent, event.hello.advert)
        state.pool.caches.replace(agent.machine, event.hello.cached)
        self._reconcile(agent, event.hello.attempts, seen=0)
        if evicting := [live.id for live in agent.lives.values() if live.hold.evicting]:
            state.send(agent, protocol.Evict(attempts=evicting))
        self._heard(agent)

    def disconnected(self, agent: Agent, event: Disconnected) -> None:
        """Its lease runs on, and so do its jobs."""
        if agent.session == event.session:
            agent.session = None
            _log(agent, "disconnected")
            self.state.roster.update_presence(agent)
            store_presence(self.state, agent, connected=False)

    def undelivered(self, event: Undelivered) -> None:
        for attempt in event.attempts:
            if live := self.state.lives.get(attempt):
                self.endings.undelivered(live)

    def received(self, agent: Agent, event: Received) -> None:
        if agent.session != event.session:
            return
        match event.message:
            case Reports() as reports:
                for report in reports.reports:
                    self._report(agent, report)
                self.state.send(agent, protocol.Ack(number=reports.number))
            case Heartbeat() as heartbeat:
                self._reconcile(agent, heartbeat.attempts, heartbeat.seen)
                self.state.pool.caches.replace(agent.machine, heartbeat.cached)
            case Advert() as advert:
                self._advert(agent, advert)
        self._heard(agent)

    def _heard(self, agent: Agent) -> None:
        if agent.silent:
            store_presence(self.state, agent, connected=True)
        agent.heard, agent.silent = self.state.clock.now, False
        self.state.roster.update_presence(agent)

    def _advert(self, agent: Agent, advert: Advert) -> None:
        agent.machine.resting_until = min(agent.machine.resting_until, self.state.clock.now + 0.25)
        self.state.pool.describe(agent.machine, advert)
        store_presence(self.state, agent, True, advert=msgspec.json.encode(advert).decode())

    def _reconcile(self, agent: Agent, attempts: Iterable[str], seen: int) -> None:
        held = set(attempts)
        missing = (
            each for each in agent.lives.values() if each.sent <= seen and each.id not in held
        )
        self.endings.lost(missing, f"{agent.machine.name} no longer had it, as after a restart.")
        wanted = {live.id for live in agent.lives.values() if not live.stopping}
        if unwanted := sorted(held - wanted):
            self.state.send(agent, protocol.Stop(attempts=unwanted))

    def _report(self, agent: Agent, report: protocol.Report) -> None:
        live = agent.lives.get(report.attempt)
        if isinstance(report, Ended):
            if live:
                self.endings.reported(live, report)
            elif report.attempt not in self._ended:
                self._late_result(agent, report)
            self._ended.add(report.attempt)
        elif live is None:
            self.state.send(agent, protocol.Stop(attempts=[report.attempt]))
        elif isinstance(report, Progress):
            self._progress(live, report)
        elif isinstance(report, Log):
            self._log(live, report)
        elif isinstance(report, Checkpoint):
            self.state.lock(live.batch.id)
            self.endings.returns.checkpoint(live.batch.owner_id, agent.machine.id, report)
            live.stretch_started = self.state.clock.now

    def _log(self, live: Live, report: Log) -> None:
        state, size = self.state, len(report.data)
        if state.log_rate.admits(live.batch.owner_id, live.log_allowance, size, state.clock.now):
            append_log(report, live.log_ends)
            state.changed_logs.add(job_id(live.batch.id, live.proc))

    def _progress(self, live: Live, report: Progress) -> None:
        self.state.lock(live.batch.id)
        if live.stopping:  # the first Stop may have overtaken the claim
            self.state.stop([live])
            return
        live.usage = report.usage or live.usage
        if report.state != "staging" and live.started is None:
            ran = live.usage.run_seconds if live.usage else 0
            live.started = live.stretch_started = self.state.clock.now - ran
        elif report.usage:
            live.has_run_since(self.state.clock.now - report.usage.run_seconds)
        self.endings.progress(live, report)
        self.state.changed_batches.add(live.batch.id)

    def _late_result(self, agent: Agent, ended: Ended) -> None:
        """Of an attempt that the portal gave up. It is kept, and decides nothing."""
        stale = models.Attempt.objects.filter(
            pk=ended.attempt, machine=agent.machine.id, reported=False, ended__isnull=False
        )
        key, version = stale.values_list("job_id", "version").first() or (None, 0)
        if key is None or ended.outcome == Outcome.GIVEN_BACK:
            return
        batch, proc = key >> PROC_BITS, key & PROC_MASK
        steps = models.Step.objects.filter(batch=batch, first__lte=proc).defer("definition")
        self.state.lock(batch)
        if (step := steps.select_related("batch").order_by("first").last()) is None:
            return  # the batch has been deleted
        job = definitions.of(step, version).job(batch, proc)
        self.endings.returns.ended(step.batch.owner_id, agent.machine.id, job, ended, logged=True)
        self.state.changed_batches.add(batch)


def _log(agent: Agent, what: str) -> None:
    name = agent.machine.name
    log.info("Machine %s %s.", name, what, extra={"event": f"machine_{what}", "machine": name})


def store_presence(state: State, agent: Agent, connected: bool, **fields: str) -> None:
    machine = Machine.objects.filter(pk=agent.machine.id)
    machine.update(connected=connected, last_seen=timezone.now(), **fields)
    state.changed_machines.add(agent.machine.id)
