"""The real dispatcher, sessions, runners, outboxes and journals, joined by wires that are lists.

No message moves, and no job does anything, until it is told to.
"""

import time
from collections import Counter, deque
from contextlib import suppress

import msgspec
from django.test import TestCase

from agent import events as e
from agent.journal import Journal
from agent.outbox import Outbox
from agent.runner import Runner
from portal import db
from portal.dispatch.dispatcher import Dispatcher
from portal.dispatch.events import CLOSE_TRY_AGAIN, Close, Connected, Received
from portal.dispatch.sessions import Sessions
from portal.jobs import notify
from portal.matchmaking.pool import Clock
from portal.pool.models import Machine
from roost import protocol
from roost.protocol import Content, Ended, Log, Outcome, Progress
from tests.dispatch.simulation import LEASE, LINUX, output_files, slot

BROKEN = Close(CLOSE_TRY_AGAIN, "")
SLOTS = [slot(cpus=2)]


class CommitFailed(Exception):
    pass


class Portal:
    def __init__(self):
        self.now, self.wall = 1000.0, time.time()
        self.hints, self.writes = [], 0
        self.restart()

    def restart(self):
        self.inbox = []
        self.sessions = Sessions(self.inbox.append)
        self.dispatcher = Dispatcher(Clock(self.now, self.wall), LEASE)

    def _cycle(self):
        events = self.inbox.copy()
        self.inbox.clear()
        self.writes += 1
        return self.dispatcher.cycle(events, Clock(self.now, self.wall))

    def cycle(self):
        while self.inbox or self.dispatcher.wake_at <= self.now:
            self.sessions.deliver(self._cycle())

    def crash(self, committed):
        """In a cycle, before or after its commit. Nothing of it is sent."""
        with suppress(CommitFailed), db.write():
            self._cycle()
            if not committed:
                raise CommitFailed
        self.sessions.end_all(BROKEN)
        self.restart()

    def act(self, action, *arguments):
        self.writes += 1
        unsubscribe = notify.subscribe(self.hints.append)
        try:
            with TestCase.captureOnCommitCallbacks(execute=True):
                return action(*arguments)
        finally:
            unsubscribe()


class Wire:
    """One connection. The portal may still be reading it when the agent has made the next."""

    def __init__(self, session):
        self.session, self.up, self.delivered = session, deque(), []
        self.welcomed, self.seen = False, 0


class Agent:
    def __init__(self, portal, owner, name, folder):
        self.portal, self._path = portal, folder / name
        self.id = Machine.objects.create(name=name, owner=owner, credential_digest=name).pk
        self.wires, self.answers = [], []  # the answers to polls that are on their way
        self.starts = Counter()
        self.written, self.ended = {}, {}  # by attempt: its log, and its report
        self.journal = None
        self.restart()

    def restart(self):
        """As after a kill: only the journal is left."""
        self.close()
        self.journal, self.wire = Journal(self._path), None
        self.outbox = Outbox(self.journal, None, None, lambda work: work.close(), lambda: False)
        self.runner = Runner(lambda claim, holders: None, lambda attempt: 10)
        self.due = []  # what the runner has asked for, and is not done yet
        self.tell(e.Arranged(SLOTS))
        for report in self.journal.recover():
            self.outbox.deliver(report)

    def close(self):
        if self.journal:
            self.journal._file.close()

    @property
    def held(self):
        return sorted({*self.runner.attempts, *self.journal.attempts()})

    @property
    def online(self):
        return bool(self.wire and self.wire.welcomed)

    # The link

    def connect(self):
        self.outbox.end_session()
        self.wire = Wire(session := self.portal.sessions.begin(self.id, ""))
        self.wires.append(self.wire)
        advert = protocol.Advert(ad=LINUX, slots=SLOTS, runs_anyone=True)
        hello = protocol.Hello(advert=advert, attempts=self.held)
        self.portal.inbox.append(Connected(self.id, session.id, hello))

    def send(self):
        while self.online and self.outbox._pending:
            message = _finish(self.outbox.next_message())
            self.wire.up.append(msgspec.json.decode(message, type=protocol.Reports))

    def beat(self):
        if self.online:
            self.wire.up.append(protocol.Heartbeat(attempts=self.held, seen=self.wire.seen))

    def arrive(self, wire, count):
        for _ in range(min(count, len(wire.up))):
            wire.delivered.append(message := wire.up.popleft())
            self.portal.inbox.append(Received(self.id, wire.session.id, message))

    def listen(self, count):
        for _ in range(count):
            if not self.wire or self.wire.session.outgoing.empty():
                return
            match message := self.wire.session.outgoing.get_nowait():
                case protocol.Welcome():
                    self.wire.welcomed = True
                    self.outbox.begin_session()
                case protocol.Ack():
                    self.outbox.acknowledge(message.number)
                case protocol.Stop():
                    for attempt in message.attempts:
                        self.tell(e.Halt(attempt, Outcome.STOPPED))
                case Close():
                    self.wire = None

    def poll(self):
        wire = self.wire
        if self.online and wire.session.open and (claims := wire.session.next_claims(wire.seen)):
            self.answers.append((wire, claims))

    def take(self, wire, claims):
        """An agent asks again only after giving an answer up, so none overlaps what it has seen."""
        self.answers = [each for each in self.answers if each[0] is not wire]
        if wire is self.wire and claims.last > wire.seen:
            wire.seen = claims.last
            for claim in claims.claims:
                if claim.attempt not in self.journal:
                    self.tell(e.Claimed(claim))

    # The jobs

    def tell(self, event):
        for order in self.runner.handle(event, self.portal.now):
            match order:
                case e.Stage() | e.Collect():
                    self.due.append(order)
                case e.Start(attempt):
                    self.starts[attempt] += 1
                    self.written[attempt] = b""
                    self.due.append(order)
                case e.Decline(attempt, ending):
                    self.outbox.deliver(Ended(attempt=attempt, outcome=ending.outcome))
                case e.Announce(attempt, phase):
                    self.outbox.post(Progress(attempt=attempt, state=phase))

    def print_lines(self):
        for attempt in (each.attempt for each in self.due if isinstance(each, e.Start)):
            offset = len(self.written[attempt])
            self.written[attempt] += (line := b"%d\n" % offset)
            self.outbox.post(Log(attempt=attempt, stream="stdout", offset=offset, data=line))

    def carry_out(self, order, exit_code=0):
        self.due.remove(order)
        match order:
            case e.Stage(claim):
                self.tell(e.Ready(claim.attempt))
            case e.Start(attempt):
                self.tell(e.Finished(attempt, e.Ending(Outcome.EXITED, exit_code=exit_code)))
            case e.Collect(attempt, ending):
                self.ended[attempt] = Ended(
                    attempt=attempt,
                    outcome=ending.outcome,
                    exit_code=ending.exit_code,
                    stdout=Content(data=self.written.get(attempt, b"")),
                    outputs=output_files({"result": attempt.encode()} if order.outputs else {}),
                )
                self.outbox.deliver(self.ended[attempt])
                self.tell(e.Collected(attempt))


def _finish(coroutine):
    """It only ever yields to let more gather, so it needs no event loop."""
    try:
        while True:
            coroutine.send(None)
    except StopIteration as end:
        return end.value
