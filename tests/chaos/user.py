"""Someone who keeps the pool busy through the Python client, and notes what should not happen."""

import random
import shutil
import threading
from collections import Counter

from roost.client import Client, RoostError, Unreachable
from roost.records import LogPiece
from tests.chaos import work
from tests.chaos.site import CPUS

JOBS_PER_CORE = 2
_LOOK_SECONDS = 0.25


class User:
    def __init__(self, site, seed):
        self._pool, self._chance = site.pool, random.Random(f"work {seed}")
        self._client = Client(site.users_url, site.pool.token)
        self.batches, self.complaints, self.seen = [], [], Counter()
        self._outstanding = JOBS_PER_CORE * CPUS * len(site.machines)
        self._open, self._acted = {}, set()
        self._leaving = threading.Event()
        self._thread = threading.Thread(target=self._work)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *error):
        self._leaving.set()
        self._thread.join()
        self._client.close()

    def _work(self):
        try:
            while not self._leaving.wait(_LOOK_SECONDS):
                self._look_patiently()
        except Exception as error:
            self.complaints.append(f"The client raised {error!r}.")
            raise

    def _look_patiently(self):
        """Whatever goes wrong, the client must say that trying again can help."""
        try:
            self._look()
        except RoostError as error:
            self.seen[f"refusals: {error.code}"] += 1
            if not isinstance(error, Unreachable) and error.code != "disk_full":
                self.complaints.append(f"The user was told {error.status} {error.code}: {error}")

    def _look(self):
        active = {row.batch: row for row in self._client.batches()}
        for number in self._open.keys() - active.keys():
            self.seen["jobs ended"] += self._open.pop(number).jobs
        for number, batch in self._open.items():
            self._meddle(batch, active[number])
        if running := [batch for batch in self._open.values() if active[batch.number].running]:
            self._read_log(random.choice(running))
        left = sum(row.idle + row.running for row in active.values())
        while left < self._outstanding and not self._leaving.is_set():
            if not self.batches or self.batches[-1].number:
                self.batches.append(work.Batch.draw(len(self.batches), self._chance))
            submit(self._client, self._pool, batch := self.batches[-1])
            self._open[batch.number] = batch
            left += batch.jobs

    def _meddle(self, batch, row):
        if batch.kind == "removed" and row.running:
            self._client.remove(batch.number)
        elif batch.kind == "held" and row.held:
            self._client.release(batch.number)
        elif batch.kind == "held" and row.running and batch.name not in self._acted:
            self._acted.add(batch.name)
            self._client.hold(batch.number)

    def _read_log(self, batch):
        proc = random.randrange(batch.jobs)
        piece = self._client._portal.get(f"jobs/{batch.number}.{proc}/stdout/", LogPiece)
        if piece.data and batch.kind != "careless":
            self.seen["live logs read"] += piece.open
            whole = piece.offset == 0 and len(piece.data) == piece.size
            if not (whole and batch.stdout(proc).startswith(piece.data)):
                self.complaints.append(f"The log of {batch.number}.{proc} had a gap or a repeat.")


def submit(client, pool, batch):
    """Safe to repeat, by its key."""
    folder = pool.folder({"job.sh": work.SCRIPT, "input": batch.input})
    try:
        text = batch.description(pool.root.name)
        done = client.submit(text=text, directory=folder, name=batch.name, key=batch.name)
    finally:
        shutil.rmtree(folder)
    batch.number = done.batch
