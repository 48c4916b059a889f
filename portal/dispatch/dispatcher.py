"""One cycle: events in, one durable transaction, messages out."""

import math
from collections.abc import Sequence

from django.utils import timezone

from portal.db import write
from portal.jobs import models, notify
from portal.jobs.notify import Change
from portal.matchmaking.pool import Clock
from portal.matchmaking.preemption import choose_evictions
from portal.pool.models import Machine
from roost import protocol

from . import trials, workflows
from .blame import Blame
from .claiming import claim
from .endings import Endings
from .events import Connected, Disconnected, Event, Received, Send, Undelivered
from .inbound import REVOKED, Inbound, store_presence
from .periodic import Periodic
from .roster import Agent
from .state import State

SWEEP_SECONDS = 5
_MAX_HEARTBEAT_SECONDS = 20
_MISSED_HEARTBEATS = 3
_RECONNECT_SECONDS = 35  # a first lease outlasts an agent's longest pause between tries
_SAVE_SECONDS = 60


class Dispatcher:
    """If a cycle raises, its memory is ahead of the database: make a new one."""

    def __init__(self, clock: Clock, lease_seconds: float) -> None:
        self.lease_seconds = lease_seconds
        self.heartbeat_seconds = min(_MAX_HEARTBEAT_SECONDS, lease_seconds / 4)
        self.state = state = State(clock)
        self._blame = Blame(state)
        self._periodic = Periodic(state)
        self._sweep_at = self._tick_at = self._match_at = clock.now
        self._save_at = clock.now + _SAVE_SECONDS
        with write():
            Machine.objects.filter(connected=True).update(connected=False)
            state.roster.read_machines(clock)
            state.restore_attempts()
            self._grant_fresh_leases()
            self._machines_read = state.pool.machines_read

    @property
    def wake_at(self) -> float:
        if self.state.backlog.scanning:
            return -math.inf
        return min(self._match_at, self._tick_at, self._periodic.due_at)

    def cycle(self, events: Sequence[Event], clock: Clock, behind: bool = False) -> list[Send]:
        """While it is `behind`, more events wait, so a machine's silence proves nothing."""
        state = self.state
        state.begin(clock)
        ticks, sweeps = clock.now >= self._tick_at, clock.now >= self._sweep_at
        self._forgive(clock.now - self._tick_at)
        with write():
            endings = Endings(state, self._blame)
            self._follow([event for event in events if isinstance(event, Change)], sweeps, endings)
            self._hear(events, endings)
            if ticks and not behind:
                self._check_leases(endings)
            if ticks:
                state.pool.tick()
            endings.write()
            if self._machines_read != state.pool.machines_read:
                self._read_all()
            self._blame.act(ticks)
            self._periodic.work()
            trials.follow(state, ticks)
            workflows.follow(state, reads_files=True)
            state.backlog.scan()
            self._match_at = claim(state)
            workflows.follow(state, reads_files=False)  # claiming may have held a job
            if ticks:
                self._keep_house()
            self._publish()
        return state.sends

    def close(self, clock: Clock) -> None:
        with write():
            self.state.roster.save_usage(clock)
            self.state.tallies.write()
            Machine.objects.filter(connected=True).update(connected=False, last_seen=timezone.now())

    def _follow(self, changes: list[Change], sweeps: bool, endings: Endings) -> None:
        """Catches up with users and admins. The sweep finds what no hint told of."""
        ordered = {
            each for change in changes if change.kind == "batch_order" for each in change.ids
        }
        if sweeps:
            self._sweep_at = self.state.clock.now + SWEEP_SECONDS
            ordered |= self._sweep_batches()
        for batch in sorted(ordered):
            self.state.lock(batch)
            if (known := self.state.backlog.batches.get(batch)) and known.queued.trial_jobs:
                self.state.changed_batches.add(batch)  # by the next tick it may be forgotten
        if sweeps or any(change.kind == "pool_order" for change in changes):
            self._read_pool(endings)

    def _sweep_batches(self) -> set[int]:
        backlog, now = self.state.backlog, self.state.clock.now
        revisions = dict(models.Batch.objects.filter(finished=None).values_list("pk", "revision"))
        for batch in [each for each in backlog.batches.values() if each.id not in revisions]:
            if batch.lives:
                self.state.lock(batch.id)
            elif batch.queued.line.pace.ready_at() <= now:  # or its name's next batch would rush
                backlog.forget(batch)
        known = {batch.id: batch.revision for batch in backlog.batches.values()}
        return {batch for batch, revision in revisions.items() if known.get(batch) != revision}

    def _read_pool(self, endings: Endings) -> None:
        state, roster = self.state, self.state.roster
        if roster.read_shares(state.clock):
            self._read_all()
        roster.read_limits()
        reordered, revoked = roster.read_machines(state.clock)
        for agent in reordered:
            state.send(agent, agent.orders)
        for agent in revoked:
            endings.lost(agent.lives.values(), f"{agent.machine.name} was revoked.")
            state.send(agent, REVOKED)
            store_presence(state, agent, connected=False)
            roster.forget(agent)

    def _read_all(self) -> None:
        self._machines_read = self.state.pool.machines_read
        for batch in list(self.state.backlog.batches):
            self.state.read(batch)

    def _hear(self, events: Sequence[Event], endings: Endings) -> None:
        inbound = Inbound(self.state, endings, self.heartbeat_seconds)
        for event in events:
            if isinstance(event, Undelivered):
                inbound.undelivered(event)
            elif isinstance(event, Connected):
                if agent := self._agent(event.machine):
                    inbound.connected(agent, event)
                else:
                    self.state.sends.append(Send(event.session, REVOKED))
            elif not isinstance(event, Change) and event.machine in self.state.roster.agents:
                agent = self.state.roster.agents[event.machine]
                if isinstance(event, Received):
                    inbound.received(agent, event)
                elif isinstance(event, Disconnected):
                    inbound.disconnected(agent, event)

    def _agent(self, machine: int) -> Agent | None:
        roster = self.state.roster
        if machine not in roster.agents:  # it enrolled in another process
            for agent in roster.read_machines(self.state.clock)[0]:
                self.state.send(agent, agent.orders)
        return roster.agents.get(machine)

    def _grant_fresh_leases(self) -> None:
        for agent in self.state.roster.agents.values():
            agent.heard = self.state.clock.now + max(0, _RECONNECT_SECONDS - self.lease_seconds)

    def _forgive(self, late: float) -> None:
        """While it was frozen, or waited for the database, no machine could be heard."""
        if late > self.lease_seconds:
            self._grant_fresh_leases()
        elif late > self.heartbeat_seconds:
            for agent in self.state.roster.agents.values():
                agent.heard += late

    def _check_leases(self, endings: Endings) -> None:
        for agent in self.state.roster.agents.values():
            silence = self.state.clock.now - agent.heard
            if silence > _MISSED_HEARTBEATS * self.heartbeat_seconds and not agent.silent:
                agent.silent = True
                self.state.roster.update_presence(agent)
                if agent.session:
                    store_presence(self.state, agent, connected=False)
            if silence > self.lease_seconds and agent.lives:
                message = f"{agent.machine.name} was silent for {self.lease_seconds:,.0f} s."
                endings.lost(agent.lives.values(), message)

    def _keep_house(self) -> None:
        """Once a second, after a pass."""
        state, pool = self.state, self.state.pool
        self._tick_at = state.clock.now + min(1, self.heartbeat_seconds)
        state.tallies.write()
        state.reasons.keep_up(state.backlog.batches.values(), state.clock)
        evicted = set(choose_evictions(pool, state.clock))
        for live in state.lives.values() if evicted else ():
            if live.hold in evicted:
                state.send(live.agent, protocol.Evict(attempts=[live.id]))
        if state.clock.now >= self._save_at:
            self._save_at = state.clock.now + _SAVE_SECONDS
            state.roster.save_usage(state.clock)
            Machine.objects.filter(connected=True).update(last_seen=timezone.now())

    def _publish(self) -> None:
        state = self.state
        changes: dict[notify.Kind, set[int]] = {
            "batch": state.changed_batches,
            "machine": state.changed_machines,
            "log": state.changed_logs,
        }
        for kind, ids in changes.items():
            if ids:
                notify.publish(kind, ids)
