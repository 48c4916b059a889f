"""A chaos run: faults in a seeded order, several at a time, while a user keeps the pool busy."""

import random
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import NamedTuple

from roost.client import Client
from tests.chaos import faults, work
from tests.chaos.user import User
from tests.chaos.verdict import PATIENCE_SECONDS, Verdict

AT_ONCE = 3
_REASONS_NOT_TO_START = ("No space left", "is full", "Cannot open the database")
ROUND = 8  # faults, after which a batch must end: faults on a dead pool would prove nothing


@dataclass
class Outcome:
    faults: Counter = field(default_factory=Counter)  # by host and name
    seen: Counter = field(default_factory=Counter)
    breaches: list = field(default_factory=list)


class _Active(NamedTuple):
    until: float
    undo: ExitStack


class Run:
    def __init__(self, site, seed, leftover_seconds=PATIENCE_SECONDS, log=print):
        self._site, self._seed, self._log = site, seed, log
        self._leftover_seconds = leftover_seconds
        self._chance = random.Random(seed)
        self._active = {}  # by host and part
        self.catalogue = faults.catalogue(site, self._chance)
        self.outcome, self.cut_short = Outcome(), False

    def suffer(self, chosen, chores=True):
        """Waiting for the `chores` to show that they still run takes up to 10 s more."""
        outcome, pool = self.outcome, self._site.pool
        with Client(pool.url, pool.token) as client:
            client.pool.change_limit(work.LIMIT, max_running=work.LIMIT_SIZE)
        with User(self._site, self._seed) as user:
            try:
                self._inflict(chosen, user)
            finally:
                self._wait(lambda: not self._active)
        verdict = Verdict(self._site, user.batches, self._supervise)
        outcome.breaches += [
            *dict.fromkeys(user.complaints),
            *verdict.breaches(self._leftover_seconds),
        ]
        outcome.breaches += verdict.stalled_chores() if chores else []
        outcome.seen += user.seen + verdict.seen
        return outcome

    def deal(self, count, deck=None):
        """From a deck that is shuffled when it runs out, so that every fault has its turn."""
        deck, dealt = deck or self.catalogue, []
        while len(dealt) < count:
            dealt += self._chance.sample(deck, len(deck))
        return dealt[:count]

    def _inflict(self, chosen, user):
        ended = 0
        for index, fault in enumerate(chosen):
            if self.cut_short:
                return
            if index % ROUND == 0:
                if not self._wait(lambda: user.seen["jobs ended"] > ended):  # noqa: B023
                    self.outcome.breaches.append(f"No batch has ended since fault {index}.")
                    return
                ended = user.seen["jobs ended"]
            self._begin(index, fault)

    def _begin(self, index, fault):
        key = (fault.host, fault.part)
        seconds, gap = self._chance.uniform(*fault.seconds), self._chance.uniform(0, 0.3)
        due = time.monotonic() + gap
        self._wait(lambda: time.monotonic() > due)
        self._wait(lambda: len(self._active) < AT_ONCE and key not in self._active)
        machines = [fault.host] if fault.host in self._site.machines else self._site.machines
        seconds_for_a_job = 1 if index % ROUND else PATIENCE_SECONDS
        met = self._wait(lambda: any(each.has_a_job() for each in machines), seconds_for_a_job)
        self.outcome.seen["faults that met a job"] += met
        self._log(f"{time.strftime('%T')} {index + 1}: {fault.host.name}, {fault.name}")
        undo = ExitStack()
        undo.enter_context(fault.block())
        self._active[key] = _Active(time.monotonic() + seconds, undo)
        self.outcome.faults[fault.host.name, fault.name] += 1

    def _wait(self, condition, seconds=PATIENCE_SECONDS):
        """Ends the faults that are due meanwhile. False if patience runs out."""
        deadline = time.monotonic() + seconds
        while not condition():
            for key, active in list(self._active.items()):
                if time.monotonic() >= active.until:
                    self._active.pop(key).undo.close()
            self._supervise()
            if time.monotonic() > deadline:
                return False
            time.sleep(0.02)
        return True

    def _supervise(self):
        """As a service manager would. Only a start may fail, and it must say why."""
        for host in self._site.hosts:
            if host.process and host.process.has_died and (host, "process") not in self._active:
                last_words = host.process.output()[-1500:]
                if not any(words in last_words for words in _REASONS_NOT_TO_START):
                    self.outcome.breaches.append(f"{host.name} died:\n{last_words}")
                self._log(f"{host.name} is started again.")
                with faults.killed(host.process, alone=True):
                    pass
