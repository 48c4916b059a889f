"""Submitting, viewing, listing and removing jobs that no machine can run."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import peers
import requests
from local_pool import LocalPool, peak_megabytes
from scoring import Sheet

from .plan import BLOCKED, Plan, check, fresh_pool, seconds

VIEWS = {"roost q": 3, "Queue page": 15}  # how often each is timed in a round


@cache
def _condor_queue(jobs: int, turn: int) -> dict[str, Any]:
    """It takes minutes, so one run serves every row."""
    return peers.run("condor-tuned", "queue", jobs=jobs)


def _add_condor(plan: Plan, sheet: Sheet, name: str, unit: str, figure: str) -> None:
    for turn in range(plan.slow_rounds if plan.peers else 0):
        found = _condor_queue(plan.size(100_000), turn)[figure]
        check(found is not None, "HTCondor emptied its queue")
        sheet.add(name, unit, 1000 * found if unit == "ms" else found)


def _submit(pool: LocalPool, jobs: int) -> str:
    """Returns the batch's number."""
    (pool.scratch / "job.sub").write_text(f"{BLOCKED}queue {jobs}\n")
    return pool.roost("submit", "job.sub").split()[-1].rstrip(".")


def submit(plan: Plan, sheet: Sheet) -> None:
    """One submit of 100,000 jobs; Roost's through its command, whose start counts"""
    small, large = plan.size(100_000), plan.size(1_000_000)
    with fresh_pool() as pool:
        for _ in plan.turns():
            sheet.add("Roost", "s", seconds(_submit, pool, small))
            sheet.add("Roost, 1,000,000", "s", seconds(_submit, pool, large))
        queued = sum(batch.idle for batch in pool.client.batches())
        check(queued == plan.rounds * (small + large), "every job waits")
    for _ in range(plan.rounds if plan.peers else 0):
        sheet.add("HyperQueue", "s", peers.run("hyperqueue", "queue", jobs=small)["submit_s"])
    _add_condor(plan, sheet, "HTCondor", "s", "submit_s")
    sheet.ratio("HyperQueue / Roost", "HyperQueue", "Roost", "at least", 5)
    sheet.ratio("1,000,000 / 100,000", "Roost, 1,000,000", "Roost", "at most", 2)
    sheet.ratio("HTCondor / Roost", "HTCondor", "Roost")


def view(plan: Plan, sheet: Sheet) -> None:
    """The queue's view: empty, during a submit of 1,000,000 jobs, and while they wait"""
    with fresh_pool() as pool, pool.signed_in() as browser:
        views: dict[str, Callable[[], object]] = {
            "roost q": partial(pool.roost, "q"),
            "Queue page": partial(_queue_page, pool, browser),
        }
        _queue_page(pool, browser)  # compiles its templates
        for name, look in views.items():
            times = [1000 * seconds(look) for _ in range(VIEWS[name] * plan.rounds)]
            sheet.add(f"{name}, empty", "ms", *times)
        for _ in plan.turns():
            for name, look in views.items():
                _view_a_million(plan, sheet, pool, name, look)
    _add_condor(plan, sheet, "condor_q, 100,000 waiting", "ms", "view_s")
    for name in VIEWS:
        for when in (f"{name}, during the submit", f"{name}, 1,000,000 waiting"):
            sheet.ratio(f"{when} / empty", when, f"{name}, empty", "at most", 2)


def _view_a_million(
    plan: Plan, sheet: Sheet, pool: LocalPool, name: str, look: Callable[[], object]
) -> None:
    with ThreadPoolExecutor() as threads:
        submitting = threads.submit(_submit, pool, plan.size(1_000_000))
        while not submitting.done():
            sheet.add(f"{name}, during the submit", "ms", 1000 * seconds(look))
    for _ in range(VIEWS[name]):
        sheet.add(f"{name}, 1,000,000 waiting", "ms", 1000 * seconds(look))
    pool.client.remove(submitting.result())


def _queue_page(pool: LocalPool, browser: requests.Session) -> None:
    check(browser.get(f"{pool.url}/queue/", allow_redirects=False).status_code == 200, "it loads")


def list_and_remove(plan: Plan, sheet: Sheet) -> None:
    """Printing a line for each of 100,000 jobs, and removing them, through the commands"""
    jobs = plan.size(100_000)
    with fresh_pool() as pool:
        for _ in plan.turns():
            batch = _submit(pool, jobs)
            start = time.perf_counter()
            lines = pool.roost("q", batch).count("\n")
            sheet.add("Roost, list", "s", time.perf_counter() - start)
            sheet.add("Roost, remove", "s", seconds(pool.roost, "rm", batch))
            check(lines > jobs == pool.client.batch(batch).removed, "it covered every job")
    _add_condor(plan, sheet, "HTCondor, list", "s", "list_s")
    _add_condor(plan, sheet, "HTCondor, remove", "s", "remove_until_empty_s")
    sheet.ratio("List: HTCondor / Roost", "HTCondor, list", "Roost, list", "at least", 2.5)
    sheet.ratio("Remove: HTCondor / Roost", "HTCondor, remove", "Roost, remove", "at least", 20)


def memory(plan: Plan, sheet: Sheet) -> None:
    """The portal's peak resident memory with 1,000,000 jobs waiting, once it has shown them"""
    for _ in range(plan.slow_rounds):
        with fresh_pool() as pool, pool.signed_in() as browser:
            batch = _submit(pool, plan.size(1_000_000))
            _queue_page(pool, browser)
            pool.client.why(batch)
            sheet.add("Roost", "MB", peak_megabytes(pool.portal))
    _add_condor(plan, sheet, "HTCondor's schedd, 100,000 waiting", "MB", "resident_mb")
    sheet.limit("Roost, at its highest", "Roost", 200)


def singles(plan: Plan, sheet: Sheet) -> None:
    """500 submits in a row, of one job each"""
    count = plan.size(500)

    def by_command(pool: LocalPool) -> None:
        for _ in range(count):
            _submit(pool, 1)

    def by_client(pool: LocalPool) -> None:
        for _ in range(count):
            pool.client.submit(text=f"{BLOCKED}queue", directory=pool.scratch)

    for slow in plan.turns():
        ways = {"Roost, one open client": by_client}
        for name, way in (ways | ({"Roost, by its command": by_command} if slow else {})).items():
            with fresh_pool() as pool:
                sheet.add(name, "s", seconds(way, pool))
                check(len(pool.client.batches()) == count, "every submit made a batch")
        if slow and plan.peers:
            sheet.add("HTCondor", "s", peers.run("condor-tuned", "singles", jobs=count)["wall_s"])
    sheet.ratio("HTCondor / open client", "HTCondor", "Roost, one open client", "at least", 3)
    sheet.ratio("HTCondor / Roost's command", "HTCondor", "Roost, by its command")
