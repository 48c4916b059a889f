"""Whatever is lost, repeated or overtaken between portal and agents, each job ends once."""

import hashlib
import os
import tempfile
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from django.db import transaction
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from agent import events as e
from agent import outbox
from portal.accounts.models import User
from portal.dispatch.events import Received
from portal.jobs import actions, invariants, submission
from portal.jobs.models import Attempt, Batch, Event, Job, LogChunk, Output
from portal.refusals import Refusal
from roost.protocol import Outcome, Reports
from roost.submit.source import Source
from tests.chaos import safeguards
from tests.chaos.wires import BROKEN, Agent, Portal
from tests.dispatch.simulation import LEASE, upload

pytestmark = pytest.mark.django_db
EXAMPLES = int(os.environ.get("CHAOS_EXAMPLES", 15))
POLICIES = ("", "max_retries = 1", "rerun = never")
ALL = 1000
machines, places = st.integers(0, 1), st.integers(0, 7)
steps_before = st.sampled_from([6, 3, 0])  # of a job, so that a fault often meets a fresh result


def pick(items, place):
    return [items[place % len(items)]] if items else []


class Messages(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        with ExitStack() as stack:
            stack.enter_context(transaction.atomic())
            stack.callback(transaction.set_rollback, True)
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            self.user, self.portal = User.objects.create(username="alice"), Portal()
            self.folder = upload(self.user)
            self.agents = [Agent(self.portal, self.user, name, folder) for name in "ab"]
            for agent in self.agents:
                stack.callback(agent.close)
            self.stack = stack.pop_all()
        self.policies, self.checked = {}, None

    @initialize(policy=st.sampled_from(POLICIES))
    def begin(self, policy):
        self.submit(policy, 5)
        self.all_goes_well(1)

    # The user

    @rule(policy=st.sampled_from(POLICIES), count=st.integers(1, 3))
    def submit(self, policy, count):
        source = Source(text=f"executable = run.sh\n{policy}\nqueue {count}\n")
        batch = self.portal.act(submission.submit, self.user, self.folder, source)
        self.policies[batch.pk] = policy

    @rule(verb=st.sampled_from(["hold", "release", "remove", "rerun"]), batch=places, proc=places)
    def act(self, verb, batch, proc):
        [batch] = pick(list(Batch.objects.order_by("pk")), batch)
        procs = [proc] if proc < batch.total else None
        with suppress(Refusal):
            self.portal.act(getattr(actions, verb), self.user, batch, procs)

    @rule(place=places, copies=st.integers(0, 2))
    def hint_arrives(self, place, copies):
        for hint in pick(self.portal.hints, place):
            self.portal.hints.remove(hint)
            self.portal.inbox.extend([hint] * copies)
        self.portal.cycle()

    # The wires

    @rule(machine=machines, count=st.sampled_from([0, 1, ALL]), at_once=st.booleans())
    def agent_speaks(self, machine, count, at_once):
        agent = self.agents[machine]
        agent.send()
        agent.beat()
        if agent.wire:
            agent.arrive(agent.wire, count)
        if at_once:
            self.portal.cycle()

    @rule(machine=machines, count=st.sampled_from([1, ALL]))
    def agent_listens(self, machine, count):
        self.agents[machine].listen(count)

    @rule(machine=machines, fate=st.sampled_from(["arrives", "late", "lost"]))
    def agent_polls(self, machine, fate):
        agent = self.agents[machine]
        if not agent.answers:
            agent.poll()
        if agent.answers and fate != "late":
            answer = agent.answers.pop(0)
            if fate == "arrives":
                agent.take(*answer)

    @rule(machine=machines, wire=places, place=places)
    def old_message_arrives(self, machine, wire, place):
        """Late from an earlier connection, or once more after later ones."""
        agent = self.agents[machine]
        for old in pick(agent.wires[::-1], wire):
            agent.arrive(old, 1)
            for message in pick([each for each in old.delivered if type(each) is Reports], place):
                self.portal.inbox.append(Received(agent.id, old.session.id, message))
        self.portal.cycle()

    @rule(machine=machines, steps=steps_before, noticed=st.booleans(), reconnects=st.booleans())
    def connection_breaks(self, machine, steps, noticed, reconnects):
        self.job_gets_on(machine, 0, 0, steps)
        agent = self.agents[machine]
        agent.send()
        if agent.wire and noticed:
            self.portal.sessions.end(agent.wire.session, BROKEN)
        agent.wire = None
        if reconnects:
            agent.connect()

    # The machines, the portal and time

    @rule(machine=machines, place=places, exit_code=st.integers(0, 1), steps=st.integers(1, 3))
    def job_gets_on(self, machine, place, exit_code, steps):
        agent = self.agents[machine]
        for _ in range(steps):
            agent.print_lines()
            for order in pick(agent.due[::-1], place):
                agent.carry_out(order, exit_code)

    @rule(machine=machines, place=places)
    def machine_evicts(self, machine, place):
        agent = self.agents[machine]
        for attempt in pick(list(agent.runner.attempts), place):
            agent.tell(e.Halt(attempt, Outcome.EVICTED))

    @rule(machine=machines, steps=steps_before)
    def agent_restarts(self, machine, steps):
        self.job_gets_on(machine, 0, 0, steps)
        self.agents[machine].restart()

    @rule(committed=st.booleans())
    def portal_crashes(self, committed):
        self.portal.crash(committed)

    @rule(seconds=st.sampled_from([2, LEASE + 20]), days=st.sampled_from([0, -30, 30]))
    def time_passes(self, seconds, days):
        self.portal.wall += days * 86400
        for _ in range(max(1, seconds // 20)):
            self._tick(min(seconds, 20))

    def _tick(self, seconds):
        self.portal.now += seconds
        self.portal.wall += seconds
        for agent in self.agents:
            agent.tell(e.Tick())
        self.portal.cycle()

    @rule(rounds=st.integers(1, 2))
    def all_goes_well(self, rounds):
        for _ in range(rounds):
            self.portal.inbox.extend(self.portal.hints)
            self.portal.hints.clear()
            for machine, agent in enumerate(self.agents):
                if not (agent.wire and agent.wire.session.open):
                    agent.connect()
                self.agent_speaks(machine, ALL, at_once=True)
                agent.listen(ALL)
                self.agent_polls(machine, "arrives")

    # What must hold after every step

    @invariant()
    def the_database_agrees_with_itself(self):
        if self.checked != self.portal.writes:
            self.checked = self.portal.writes
            assert invariants.check() == []

    @invariant()
    def attempts_are_what_their_machines_did(self):
        rows = {row.pk: row for row in Attempt.objects.all()}
        for agent in self.agents:
            assert max(agent.starts.values(), default=1) == 1
            assert agent.starts.keys() <= rows.keys(), "An attempt that ran is on no record."
            for attempt, report in agent.ended.items():
                forgotten = attempt not in agent.journal and report.outcome != Outcome.GIVEN_BACK
                assert not forgotten or rows[attempt].reported, "A report was lost."
            for attempt in agent.runner.attempts.keys() & rows.keys():
                assert "no longer had it" not in rows[attempt].message
            logs = {}
            for chunk in LogChunk.objects.filter(attempt__machine=agent.id).order_by("offset"):
                logs[chunk.attempt_id] = logs.get(chunk.attempt_id, b"") + chunk.data
            for attempt, log in logs.items():
                assert agent.written[attempt].startswith(log), "A log has a gap or a repeat."

    def _each_job_has_one_result(self):
        events = Counter(Event.objects.values_list("batch", "proc", "kind"))
        started = {attempt for agent in self.agents for attempt in agent.starts}
        for job in Job.objects.all():
            tries, policy = list(job.tries.order_by("number")), self.policies[job.batch_id]
            own = Counter()
            for (batch, proc, kind), count in events.items():
                own[kind] += count * (batch == job.batch_id and proc in (job.proc, None))
            assert own["complete"] <= 1 + own["rerun"]
            assert job.completions <= (2 if "retries" in policy else 1)
            if "never" in policy:
                runs = sum(each.pk in started for each in tries)
                assert runs <= 1 + own["release"] + own["rerun"]
            if job.state in ("completed", "failed"):
                self._check_result(job, tries[job.result - 1])

    def _check_result(self, job, accepted):
        [agent] = [each for each in self.agents if each.id == accepted.machine_id]
        report = agent.ended[accepted.pk]
        assert (accepted.outcome, report.outcome) == ("exited", Outcome.EXITED)
        assert (job.state == "completed") == (report.exit_code == 0)
        assert accepted.stdout_size == len(agent.written[accepted.pk])
        digest = hashlib.sha256(accepted.pk.encode()).hexdigest()
        assert Output.objects.get(attempt=accepted).sha256 == digest

    def _comes_to_rest(self):
        state = self.portal.dispatcher.state
        for _ in range(100):
            self.all_goes_well(2)
            for agent in self.agents:
                while agent.due:
                    agent.carry_out(agent.due[0])
            self._tick(5)
            waiting = Batch.objects.exclude(idle=0, running=0).exists()
            if not (waiting or state.lives or any(agent.held for agent in self.agents)):
                break
        else:
            raise AssertionError("A job, a reservation or a report is left.")
        assert not any(agent.runner.room.holders for agent in self.agents)

    def teardown(self):
        with self.stack:
            self._comes_to_rest()
            self.the_database_agrees_with_itself()
            self.attempts_are_what_their_machines_did()
            self._each_job_has_one_result()


@pytest.fixture
def explore(monkeypatch):
    monkeypatch.setattr(outbox, "HOLD_SECONDS", 0)

    def run(examples, **more):
        quiet = {"database": None, "deadline": None, "suppress_health_check": list(HealthCheck)}
        chosen = settings(
            derandomize=True, max_examples=examples, stateful_step_count=30, **quiet, **more
        )
        run_state_machine_as_test(Messages, settings=chosen)

    return run


@pytest.mark.timeout(300 + EXAMPLES)
def test_each_job_ends_once_whatever_becomes_of_the_messages(explore):
    explore(EXAMPLES)


@pytest.mark.sqlite_only
@pytest.mark.parametrize("safeguard", [safeguards.resending, safeguards.journal])
def test_the_state_machine_notices_a_missing_safeguard(explore, monkeypatch, safeguard):
    safeguard(monkeypatch.setattr)
    with pytest.raises(AssertionError, match=r"A report was lost|is left|has a gap"):
        explore(500, phases=[Phase.generate], report_multiple_bugs=False)
