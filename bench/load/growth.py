"""What one more job costs as the waiting jobs, and then the finished ones, grow tenfold."""

import asyncio
import os
import statistics
import time
from argparse import Namespace

from scoring import Sheet

from .fleet import Fleet, until
from .machines import Ledger
from .stack import Stack
from .viewers import Viewers

FLAT = 1.5
_MACHINES, _CORES = 20, 25
_JOB_SECONDS = 0.25  # long enough that no claim is made ahead
_PAGE_LOADS = 50
_BATCH_JOBS = 100_000
_WORK = ("dispatcher", "postgres", "web")
_MEASURES = {"CPU for a job": "ms", "Queue page": "ms", "Dispatcher": "MB", "Web process": "MB"}

# The rows that a job leaves, copied from one that really ran. The feed alone gets none.
_FINISH = """
CREATE TEMPORARY TABLE keys AS SELECT proc, ({batch}::bigint << 32) + proc AS job,
    md5({batch} || '.' || proc) AS random FROM generate_series(0, {jobs} - 1) AS proc;
INSERT INTO jobs_job (id, state, changed, reason_code, reason, attempts, completions, result)
    SELECT job, 'completed', now(), '', '', 1, 1, 1 FROM keys;
INSERT INTO jobs_attempt (id, job_id, {columns})
    SELECT lpad(to_hex(job), 12, '0') || left(random, 20), job, {columns} FROM keys,
    (SELECT * FROM jobs_attempt WHERE outcome = 'exited' AND number = 1 LIMIT 1) AS model;
INSERT INTO jobs_event (batch_id, proc, at, kind, actor, reason_code, message)
    SELECT {batch}, proc, now(), kind, '', '', ''
    FROM keys, unnest(ARRAY['claim', 'complete']) AS kind;
UPDATE jobs_step SET rows = count WHERE batch_id = {batch};
UPDATE jobs_batch SET held = 0, completed = total, finished = now(), revision = revision + 1
    WHERE id = {batch};
"""
_COLUMNS = """SELECT string_agg(quote_ident(column_name), ', ') FROM information_schema.columns
    WHERE table_name = 'jobs_attempt' AND column_name NOT IN ('id', 'job_id')"""


def _add_finished(stack: Stack, jobs: int) -> None:
    ((columns,),) = stack.query(_COLUMNS)
    for start in range(0, jobs, _BATCH_JOBS):
        count = min(_BATCH_JOBS, jobs - start)
        batch = stack.site.submit("admin", count, hold=True)
        stack.query(_FINISH.format(batch=batch, jobs=count, columns=columns))
    stack.query("VACUUM ANALYZE")  # or PostgreSQL would do it during the measurement


def _database_bytes(stack: Stack) -> int:
    return int(stack.query("SELECT pg_database_size(current_database())")[0][0])


class _Growth:
    def __init__(self, stack: Stack, sample: int, sheet: Sheet) -> None:
        self.stack, self.sample, self.sheet = stack, sample, sheet
        ledger = Ledger(_JOB_SECONDS, is_filling=False, is_frozen=True)
        self.fleet = Fleet(stack.site, stack.real_advert(), _MACHINES, _CORES, ledger)
        self.cookie = stack.site.cookie("admin")

    async def run_jobs(self) -> None:
        """Between these runs, the pool stands still."""
        ledger = self.fleet.ledger
        enough = ledger.acknowledged + self.sample
        spare = 8 * self.fleet.cores  # for those that start while results are on their way
        await asyncio.to_thread(self.stack.site.submit, "admin", self.sample + spare)
        self.fleet.thaw()
        await until(lambda: ledger.acknowledged >= enough, f"{self.sample:,} jobs")
        await self.fleet.freeze()

    async def measure(self, case: str) -> None:
        stack, ledger, viewer = self.stack, self.fleet.ledger, Viewers(self.stack.site.url, 0)
        began, cpu, done = time.monotonic(), stack.cpu_seconds(), ledger.acknowledged
        size = _database_bytes(stack)
        await self.run_jobs()
        spent, jobs = stack.cpu_seconds() - cpu, ledger.acknowledged - done
        rate, grown = jobs / (time.monotonic() - began), (_database_bytes(stack) - size) / jobs
        for _ in range(_PAGE_LOADS):
            await viewer.load({"Cookie": self.cookie})
        figures = (
            1000 * sum(spent[role] for role in _WORK) / jobs,
            statistics.median(viewer.loads_ms),
            *(stack.megabytes("dispatcher"), stack.megabytes("web")),
        )
        for (name, unit), figure in zip(_MEASURES.items(), figures, strict=True):
            self.sheet.add(f"{name}, {case}", unit, figure)
        shares = ", ".join(f"{role} {1000 * spent[role] / jobs:.2f}" for role in _WORK)
        print(
            f"{case}: {rate:,.0f} jobs/s; CPU ms a job: {shares}; {grown:,.0f} bytes a job;"
            f" load average {os.getloadavg()[0]:.1f}"
        )


async def run(stack: Stack, asked: Namespace, sheet: Sheet) -> None:
    growth, sizes = _Growth(stack, asked.sample, sheet), (asked.waiting // 10, asked.waiting)
    steps = sizes[0], sizes[1] - sizes[0]
    try:
        await growth.fleet.join()
        await growth.run_jobs()  # warms every cache
        for size, more in zip(sizes, steps, strict=True):
            await asyncio.to_thread(stack.site.submit, "admin", more)
            await growth.measure(f"{size:,} waiting")
        for size, more in zip(sizes, steps, strict=True):
            await asyncio.to_thread(_add_finished, stack, more)
            await growth.measure(f"{size:,} finished")
    finally:
        await growth.fleet.leave()
    for kind in ("waiting", "finished"):
        for name in _MEASURES:
            few, many = (f"{name}, {size:,} {kind}" for size in sizes)
            sheet.ratio(f"{name}, ten times as many {kind}", many, few, "at most", FLAT)
