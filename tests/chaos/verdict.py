"""What must be true once the faults have stopped. Each check gives a sentence for each breach."""

import hashlib
import re
import shutil
import time
from collections import Counter
from contextlib import suppress

import psutil

from roost.client import Client, Unreachable
from tests.chaos import work
from tests.chaos.site import CPUS
from tests.chaos.user import submit

PATIENCE_SECONDS = 120  # for which nothing need change, however slow the machine is
_TRACEBACK = re.compile(r"^Traceback \(most.*?\n(?=\d{4}-|\Z)", re.MULTILINE | re.DOTALL)


class Verdict:
    def __init__(self, site, batches, supervise):
        self._site, self._supervise = site, supervise
        self._batches, self.seen = list(batches), Counter()

    def breaches(self, leftover_seconds):
        with Client(self._site.pool.url, self._site.pool.token) as self._client:
            found = self._lasting(self._unfinished) or self._reservations()
            found += self._lasting(self._leftovers, leftover_seconds)
            rows = self._client.batches(all=True)
            found += self._batches_once(rows)
            known = {batch.name: batch for batch in self._batches}
            for row in rows:
                found += self._results(known[row.name], row.batch) if row.name in known else []
        return found + self._tracebacks()

    def stalled_chores(self):
        mark = self._site.pool.data / "housekeeping_ran"

        def read():
            return mark.read_text() if mark.exists() else ""

        before = read()
        return self._lasting(lambda: ["Housekeeping has stopped."] if read() == before else [])

    def _lasting(self, check, seconds=PATIENCE_SECONDS):
        """What `check` still finds when it has stopped changing."""
        last, since = None, time.monotonic()
        while time.monotonic() - since < seconds:
            self._supervise()
            try:
                found = check()
            except Unreachable as error:
                found = [str(error)]
            if not found:
                return []
            if found != last:
                last, since = found, time.monotonic()
            time.sleep(0.2)
        return last

    def _unfinished(self):
        found = []
        meddled = {batch.name for batch in self._batches if batch.kind == "held"}
        for row in self._client.batches():
            if row.held and row.name in meddled:
                self._client.release(row.batch)
            if row.idle or row.running or row.name in meddled:
                found.append(f"Batch {row.batch} has {row.idle} idle, {row.running} running jobs.")
        return found

    def _reservations(self):
        """A job that needs a whole machine and a whole limit runs only if no part is still held."""
        wholes = [
            work.Batch(
                *(host.name, "plain", 1, 0, 1, 1),
                f'request_cpus = {CPUS}\nrequirements = Machine == "{host.name}"\n'
                f"concurrency_limits = {work.LIMIT}:{work.LIMIT_SIZE}",
            )
            for host in self._site.machines
        ]
        self._batches += wholes

        def unfinished():
            for batch in wholes:
                if not batch.number:
                    submit(self._client, self._site.pool, batch)
            return self._unfinished()

        return [f"A reservation is left. {each}" for each in self._lasting(unfinished)]

    def _leftovers(self):
        found = [f"The process {each.pid} is left." for each in job_processes(self._site.pool)]
        for host in self._site.machines:
            for pattern in ("dir_*", "private/*/*"):
                paths = host.disk.path.glob(f"execute/roost-*/{pattern}")
                found += [f"{path} is left." for path in paths]
        for machine in self._client.machines():
            if machine.state != "idle":
                found.append(f"{machine.name} is {machine.state}. {machine.note}")
        return found

    def _batches_once(self, rows):
        numbers = {row.batch: row.name for row in rows}
        names = Counter(numbers.values())
        found = [f"{name} was queued {count} times." for name, count in names.items() if count > 1]
        for batch in self._batches:
            if batch.number and numbers.get(batch.number) != batch.name:
                found.append(f"Batch {batch.number} was acknowledged, and is gone.")
        return found

    def _results(self, batch, number):
        folder, found = self._site.pool.folder(), []
        self._client.fetch(number, folder)
        files = {path.name: path for path in folder.rglob("*") if path.is_file()}
        for proc in range(batch.jobs):
            job = self._client.job(f"{number}.{proc}")
            self.seen.update(["jobs", *(f"attempts {each.outcome}" for each in job.tries)])
            faults = list(_history(batch, job))
            for name, digest in batch.digests(proc).items() if job.state != "removed" else ():
                data = files[name].read_bytes() if name in files else b""
                if not faults and hashlib.sha256(data).hexdigest() != digest:
                    faults.append(f"has the wrong bytes in {name}")
            tries = [(each.machine, each.outcome, each.message) for each in job.tries]
            found += [f"Job {job.job} ({batch.kind}) {fault}. {tries}" for fault in faults]
        shutil.rmtree(folder)
        return found

    def _tracebacks(self):
        processes = [host.process for host in self._site.hosts if host.process]
        logs = (
            (each.name, text) for each in processes for text in _TRACEBACK.findall(each.output())
        )
        distinct = {(name, text.splitlines()[-1][:60]): text for name, text in logs}
        return [f"{name} logged:\n{text[-2500:]}" for (name, _), text in distinct.items()]


def _history(batch, job):
    state, exits = ("failed", 2) if batch.kind == "failing" else ("completed", 1)
    if batch.kind == "removed" and job.state == "removed":
        state, exits = "removed", 0
    if job.state != state:
        yield f"is {job.state}: {job.reason}"
    elif (count := sum(each.outcome == "exited" for each in job.tries)) != exits:
        yield f"had {count} exits accepted"
    elif sum(each.kind in ("complete", "fail") for each in job.events) != min(exits, 1):
        yield "did not end exactly once"
    if any(not 0 <= each.run_seconds < 3000 for each in job.tries):
        yield "has a run time that follows a wall clock"


def job_processes(pool):
    """Those of this run's jobs, wherever they have gone in the tree of processes."""
    found = []
    for process in psutil.process_iter(["name"]):
        if process.info["name"] in ("job.sh", "sleep", "cat"):
            with suppress(psutil.Error):
                if process.environ().get(work.MARK) == pool.root.name:
                    found.append(process)
    return found
