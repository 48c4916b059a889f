"""How long each page of a large finished batch takes: python bench/pages.py [--jobs 100000]

The jobs' rows are written straight into the database, and the pages are asked of a real portal.
"""

import argparse
import json
import os
import random
import statistics
import tempfile
import time
from datetime import timedelta
from pathlib import Path
from typing import Any

import psutil
import requests
from local_pool import LocalPool, local_pool

REPEATS = 5
LIMIT_MS = 200
_DESCRIPTION = """executable = run.sh
arguments = $(name) $(rate) $(model)
request_memory = 1GB
queue name, rate, model from items.txt
"""
_ENDINGS = ("ZeroDivisionError: division by zero", "MemoryError", "KeyError: 'layer {}'")


def submit(pool: LocalPool, jobs: int) -> int:
    folder, draw = pool.scratch / "sweep", random.Random(1)
    folder.mkdir()
    (folder / "run.sh").write_text("#!/bin/sh\n")
    models = "small", "medium", "large"
    lines = (f"case{n:06x}, {draw.uniform(0, 1):.5f}, {models[n % 3]}\n" for n in range(jobs))
    (folder / "items.txt").write_text("".join(lines))
    return pool.client.submit(text=f"hold = true\n{_DESCRIPTION}", directory=folder).batch


def finish(key: int) -> None:
    """Nine jobs in ten complete, each with a JSON file and a log; the others fail."""
    import django

    django.setup()
    from django.db.models import F

    from portal.db import write
    from portal.jobs import moves
    from portal.jobs.models import Batch
    from portal.pool.models import Machine

    batch, draw = Batch.objects.get(pk=key), random.Random(2)
    machines = [
        Machine.objects.create(name=f"lab-{n}", owner=batch.owner, credential_digest=str(n)).pk
        for n in range(20)
    ]
    with write():
        moves.make_rows(batch.steps.get().pk, batch.total)
        moves.apply(moves.Move.RELEASE, key, range(batch.total), events=False)
    for start in range(0, batch.total, 1000):
        with write():
            procs = range(start, min(start + 1000, batch.total))
            moves.apply(moves.Move.CLAIM, key, procs)
            _end(batch, procs, machines, draw)
    Batch.objects.filter(pk=key).update(revision=F("revision") + 1)


def _end(batch: Any, procs: range, machines: list[int], draw: random.Random) -> None:
    from portal.jobs import definitions, moves, sql
    from portal.jobs.models import job_id
    from portal.storage import blobs

    step, attempts, outputs = definitions.of(batch.steps.defer("definition").get()), [], []
    for proc in procs:
        row, failed, seconds = (
            step.variables(batch.pk, proc),
            proc % 10 == 7,
            draw.expovariate(0.02),
        )
        loss = (float(row["rate"]) - 0.4) ** 2 + draw.gauss(0.2 + proc % 3 / 10, 0.03)
        values = {"loss": loss, "epochs": draw.randint(5, 90), "test": {"accuracy": 1 - loss}}
        error = f"Traceback:\n{_ENDINGS[proc % 3].format(proc)}\n"
        texts = f"starting {row['name']}\nsteps={proc}\n", error if failed else json.dumps(values)
        out, other = blobs.put_rows(text.encode() for text in texts)
        at = sql.moment(batch.created + timedelta(seconds=proc / 1000))
        attempt = {"id": f"{proc:032x}", "job_id": job_id(batch.pk, proc), "number": 1, "slot": 1}
        attempt |= {"machine_id": draw.choice(machines), "slot_name": "slot1_1", "cpus": 1}
        attempt |= {"memory_mb": 1024, "disk_kb": 1, "state": "ended", "outcome": "exited"}
        attempt |= {"claimed": at, "started": at, "ended": at, "reported": True}
        attempt |= {"exit_code": int(failed), "run_seconds": seconds}
        attempt |= {"peak_memory_kb": int(draw.gauss(300_000, 40_000))}
        attempt |= {"stdout_sha256": out, "stdout_size": len(texts[0])}
        attempt |= {"stderr_sha256": other * failed, "stderr_size": len(error) * failed}
        attempts.append(attempt)
        if failed:
            cause = moves.Cause("exit_code", f"It exited with code 1.\n{error}")
            moves.apply(moves.Move.FAIL, batch.pk, [proc], cause)
        else:
            name = f"result-{row['name']}.json"
            outputs.append((attempt["id"], "file", name, name, other, len(texts[1]), False))
    sql.insert("jobs_attempt", list(attempts[0]), [list(each.values()) for each in attempts])
    columns = "attempt_id", "kind", "path", "destination", "sha256", "size", "executable"
    sql.insert("jobs_output", columns, outputs)
    moves.apply(moves.Move.COMPLETE, batch.pk, procs)


def pages(batch: int, jobs: int) -> dict[str, str]:
    at, last = f"/batches/{batch}", jobs - 1
    return {
        "Queue": "/queue/",
        "Batch": f"{at}/",
        "Jobs, last page": f"{at}/?after={jobs - 50}",
        "Jobs, failed": f"{at}/?state=failed",
        "History": f"{at}/?tab=history",
        "Description": f"{at}/?tab=description",
        "A job": f"/jobs/{batch}.{last}/",
        "Failures": f"{at}/failures/",
        "Files": f"{at}/files/",
        "Files, by a name that none has": f"{at}/files/?file=absent-$(name)",
        "Inputs": f"{at}/inputs/",
        "Preview": f"/jobs/{batch}.0/preview/result-case000000.json",
        "Search, one stretch": f"{at}/search/?text=absent",
        "Results": f"{at}/table/",
        "Results, sorted by number": f"{at}/table/?sort=-loss",
        "Results, sorted by text": f"{at}/table/?sort=machine",
        "Results, filtered and sorted": f"{at}/table/?where=loss<0.4 and model=large&sort=seconds",
        "Results, plotted": f"{at}/table/?x=rate&y=loss",
        "Results, plotted in colour": f"{at}/table/?x=rate&y=loss&colour=model",
        "Charts": f"{at}/charts/",
    }


def _cpu(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def visit(pool: LocalPool, session: requests.Session, address: str) -> tuple[float, float]:
    """Milliseconds by the clock, and of the portal's CPU."""
    cpu, started = _cpu(pool.portal), time.perf_counter()
    session.get(pool.url + address).raise_for_status()
    return (time.perf_counter() - started) * 1000, (_cpu(pool.portal) - cpu) * 1000


def report(pool: LocalPool, batch: int, jobs: int) -> None:
    session, addresses = requests.Session(), pages(batch, jobs)
    session.trust_env = False
    session.get(pool.manage("sign_in_link", pool.client.whoami())).raise_for_status()
    for name in "Charts", "Results":
        took, cpu = visit(pool, session, addresses[name])
        print(f"{name}, before anything is read: {took:.0f} ms, {cpu:.0f} ms of CPU")
    answers, cpu = pool.client.answers(batch), _cpu(pool.portal)
    answers.table(limit=0)
    print(f"Reading every job into the table: {_cpu(pool.portal) - cpu:.1f} s of CPU")
    print(f"\n{'Milliseconds':32} {'first':>6} {'median':>6} {'CPU':>6}")
    for name, address in addresses.items():
        first, *later = (visit(pool, session, address) for _ in range(1 + REPEATS))
        took, cpu = statistics.median(t for t, _ in later), statistics.mean(c for _, c in later)
        print(f"{name:32} {first[0]:6.0f} {took:6.0f} {cpu:6.0f}{'  SLOW' * (took > LIMIT_MS)}")
    for kind in "csv", "xlsx":
        cpu = _cpu(pool.portal)
        answers.export(pool.scratch / f"table.{kind}")
        print(f"Export as {kind}: {_cpu(pool.portal) - cpu:.1f} s of CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=100_000)
    jobs = parser.parse_args().jobs
    with tempfile.TemporaryDirectory() as scratch, local_pool(Path(scratch)) as pool:
        os.environ["DJANGO_SETTINGS_MODULE"] = "portal.settings"
        batch = submit(pool, jobs)
        finish(batch)
        report(pool, batch, jobs)


if __name__ == "__main__":
    main()
