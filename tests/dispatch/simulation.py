"""The real dispatcher and database, with scripted machines and a clock that the test moves."""

import itertools
import time

from django.test import TestCase

from portal import db
from portal.dispatch import questions
from portal.dispatch.dispatcher import Dispatcher
from portal.dispatch.events import Connected, Disconnected, Received
from portal.jobs import notify, submission
from portal.jobs.models import Attempt, Job, job_id
from portal.matchmaking.pool import Clock
from portal.pool.models import Machine
from portal.storage import blobs, folders
from roost import protocol
from roost.manifest import Entry, Manifest
from roost.protocol import Content, Outcome, OutputFile
from roost.submit.source import Source

LEASE = 100
LINUX = {"OpSys": '"LINUX"', "Arch": '"X86_64"', "HasFileTransfer": "true"}
_sessions = itertools.count()


def slot(cpus=1, memory=4096, disk=10**7, id=1, **more):
    return protocol.Slot(id=id, cpus=cpus, memory_mb=memory, disk_kb=disk, **more)


class Simulation:
    def __init__(self, user):
        self.user = user
        self.now, self.wall = 1000.0, time.time()
        self.agents = {}
        self.restart()

    def restart(self, lease=LEASE):
        self.dispatcher = Dispatcher(Clock(self.now, self.wall), lease)
        self.agents.clear()

    def cycle(self, *events):
        """Until nothing more is due at this moment."""
        events = list(events)
        for _ in range(10_000):
            for session, message in self.dispatcher.cycle(events, Clock(self.now, self.wall)):
                self.agents[session].take(message)
            if self.dispatcher.wake_at > self.now:
                return
            events = []
        raise AssertionError("The dispatcher does not come to rest.")

    def wait(self, seconds, step=1):
        """Connected machines keep up their heartbeats."""
        for _ in range(round(seconds / step)):
            self.now += step
            self.wall += step
            self.cycle(*(each.heartbeat() for each in self.agents.values() if each.awake))

    def do(self, action, *arguments, **options):
        """A user's or admin's action, whose hints reach the dispatcher."""
        changes = []
        unsubscribe = notify.subscribe(changes.append)
        try:
            with TestCase.captureOnCommitCallbacks(execute=True):
                result = action(*arguments, **options)
        finally:
            unsubscribe()
        self.cycle(*changes)
        return result

    def submit(self, text="queue", user=None, files=None, **options):
        user = user or self.user
        source = Source(text=f"executable = run.sh\n{text}\n")
        return self.do(submission.submit, user, upload(user, files), source, **options)

    def machine(self, name="m", cpus=1, memory=4096, ad=None, slots=None, row=None, **more):
        fields = {"owner": self.user, "credential_digest": name, **(row or {})}
        stored = Machine.objects.create(name=name, **fields)
        advert = protocol.Advert(
            ad=LINUX | (ad or {}),
            slots=slots or [slot(cpus, memory)],
            **{"runs_anyone": True, **more},
        )
        return ScriptedAgent(self, stored, advert).connect()

    def why(self, batch, proc=0):
        return questions.explain_jobs(self.dispatcher.state, batch.pk, [proc])[proc]


def upload(user, files=None):
    contents = {"run.sh": b"#!/bin/sh\n", **(files or {})}
    with db.write():
        hashes = blobs.put_rows(contents.values())
        blobs.grant(blobs.user_holder(user.pk), hashes)
    pairs = zip(contents.items(), hashes, strict=True)
    entries = [Entry(path, sha256, len(data)) for (path, data), sha256 in pairs]
    return folders.create(user, Manifest(entries))


class ScriptedAgent:
    def __init__(self, simulation, row, advert):
        self.simulation, self.row, self.advert = simulation, row, advert
        self.claims = []  # those that it holds, oldest first
        self.messages = []
        self.session = None
        self.number = 0

    def connect(self):
        self.simulation.agents.pop(self.session, None)
        self.session, self.seen, self.awake = f"s{next(_sessions)}", 0, True
        self.simulation.agents[self.session] = self
        hello = protocol.Hello(advert=self.advert, attempts=self.attempts)
        self.simulation.cycle(Connected(self.row.pk, self.session, hello))
        return self

    def disconnect(self):
        self.awake = False
        self.simulation.cycle(Disconnected(self.row.pk, self.session))

    @property
    def attempts(self):
        return [claim.attempt for claim in self.claims]

    @property
    def jobs(self):
        return [(claim.batch, claim.proc) for claim in self.claims]

    def told(self, kind):
        return [each for each in self.messages if isinstance(each, kind)]

    @property
    def stopped(self):
        return {attempt for stop in self.told(protocol.Stop) for attempt in stop.attempts}

    def take(self, message):
        self.messages.append(message)
        if isinstance(message, protocol.Claims):
            self.claims += message.claims
            self.seen = message.last

    def heartbeat(self):
        beat = protocol.Heartbeat(attempts=self.attempts, seen=self.seen)
        return Received(self.row.pk, self.session, beat)

    def say(self, message):
        self.simulation.cycle(Received(self.row.pk, self.session, message))

    def advertise(self, **ad):
        self.advert.ad |= ad
        self.say(self.advert)

    def report(self, *reports):
        self.number += 1
        self.say(protocol.Reports(number=self.number, reports=list(reports)))

    def start(self, claim=None, **usage):
        attempt = (claim or self.claims[0]).attempt
        used = protocol.Usage(**usage)
        self.report(protocol.Progress(attempt=attempt, state="running", usage=used))

    def end(self, claim=None, outcome=Outcome.EXITED, files=None, seconds=60, **fields):
        """Ends the oldest claim, unless another is named. Returns the report."""
        claim = claim or self.claims[0]
        self.claims.remove(claim)
        if outcome == Outcome.EXITED and "signal" not in fields:
            fields.setdefault("exit_code", 0)
        fields.setdefault("usage", protocol.Usage(run_seconds=seconds))
        fields.setdefault("outputs", output_files(files or {}))
        ended = protocol.Ended(attempt=claim.attempt, outcome=outcome, **fields)
        self.report(ended)
        return ended


def output_files(files):
    return [OutputFile(path=path, content=Content(data=data)) for path, data in files.items()]


def counts(batch):
    batch.refresh_from_db()
    states = ("idle", "running", "held", "completed", "failed", "removed")
    return {state: getattr(batch, state) for state in states if getattr(batch, state)}


def job(batch, proc=0):
    return Job.objects.get(pk=job_id(batch.pk, proc))


def attempts(batch, proc=0):
    return list(Attempt.objects.filter(job=job_id(batch.pk, proc)).order_by("number"))
