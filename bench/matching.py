"""Times the matcher alone, with no database and no network.

    python bench/matching.py [--jobs 100000] [--shapes 100] [--machines 1000] [--rounds 5]

Machines have 16 cores and differ in system, memory, load and speed. Jobs belong to 20 users and
have a `requirements` of seven clauses. "Queue" is the time to sort the jobs into lanes, "pass" to
fill the empty pool, and "refill" to give one freed share to the next job.
"""

import argparse
import random
import statistics
import time
from collections.abc import Callable
from functools import partial

from portal.matchmaking.effort import effort_of
from portal.matchmaking.lanes import Batch, Line, Waiter
from portal.matchmaking.machines import Machine
from portal.matchmaking.placing import match
from portal.matchmaking.pool import Clock, Pool
from portal.matchmaking.projection import Projection
from portal.matchmaking.shapes import SHAPE_ATTRIBUTES, terms_of
from portal.matchmaking.sharing import Account
from portal.matchmaking.sizes import DEFAULT_REQUESTS, request_attributes, request_of
from roost.classad import Ad
from roost.protocol import Advert, Slot

REFILLS = 1000
CLOCK = Clock(0, 0)
Vary = Callable[[int], dict[str, str]]  # a job's number -> what it has of its own
CASES: dict[str, tuple[dict[str, str], Vary]] = {
    "shapes": ({}, lambda _: {}),
    "shapes, each with a rank": ({"Rank": "Mips"}, lambda _: {}),
    "shapes, half of which fit nowhere": ({"Picky": "ClusterId % 2"}, lambda _: {}),
    "every job with its own memory": ({}, lambda n: {"requestmemory": str(500 + n * 7919 % 9001)}),
}


def make_pool(machines: int, chance: random.Random) -> Pool:
    pool = Pool()
    for number in range(machines):
        ad = {
            "OpSys": '"LINUX"' if number % 4 else '"WINDOWS"',
            "Arch": '"X86_64"',
            "HasFileTransfer": "true",
            "Mips": str(chance.randrange(20_000, 40_000)),
            "Generation": str(chance.randrange(8)),
            "LoadAvg": f"{chance.random():.2f}",
            "Start": "LoadAvg < 0.95",
        }
        memory = chance.choice([32, 64, 128]) * 1024 - chance.randrange(300)
        slot = Slot(id=1, cpus=16, memory_mb=memory, disk_kb=chance.randrange(10**8, 10**9))
        machine = Machine(number, f"m{number}", "admin")
        machine.absence = ""
        pool.describe(machine, Advert(ad=ad, slots=[slot], runs_anyone=True))
    return pool


def queue(pool: Pool, jobs: int, shapes: int, shared: dict[str, str], vary: Vary) -> None:
    users = [Account(f"user{number}") for number in range(20)]
    terms_in = partial(terms_of, machines_read=pool.machines_read)
    for number in range(shapes):
        batch = Batch(number, users[number % len(users)], Line())
        requirements = (
            'TARGET.OpSys == "LINUX" && TARGET.Arch == "X86_64" && TARGET.HasFileTransfer'
            f" && TARGET.Generation >= {number % 5} && TARGET.TotalMemory > {20_000 + number}"
            " && TARGET.TotalCpus >= 4 && MY.Picky =!= 1"
        )
        texts = {"Owner": f'"{batch.owner.name}"', "ClusterId": str(number), **shared}
        texts |= {"Requirements": requirements, "RequestCpus": str(1 + number % 4)}
        base = Ad.from_text(DEFAULT_REQUESTS | texts)
        varying = frozenset(vary(0))

        def attribute(proc: int, name: str) -> str:
            return vary(proc)[name]

        terms = Projection(base, varying, attribute, SHAPE_ATTRIBUTES, terms_in)
        request = Projection(base, varying, attribute, request_attributes(base), request_of)
        procs = range(number * (jobs // shapes), (number + 1) * (jobs // shapes))
        for some in (range(proc, proc + 1) for proc in procs) if varying else [procs]:
            pool.wait(Waiter(batch, terms.of(some[0]), None), some, request.of(some[0]))


def measure(options: argparse.Namespace, shared: dict[str, str], vary: Vary) -> list[float]:
    chance = random.Random(0)
    effort_of.cache_clear()
    pool = make_pool(options.machines, chance)
    marks = [time.perf_counter()]
    queue(pool, options.jobs, options.shapes, shared, vary)
    marks.append(time.perf_counter())
    running = match(pool, CLOCK).holds
    marks.append(time.perf_counter())
    placed = len(running)
    for _ in range(REFILLS):
        pool.release(running.pop(chance.randrange(len(running))), CLOCK.now)
        running += match(pool, CLOCK).holds
    refill = (time.perf_counter() - marks[2]) / REFILLS
    return [marks[1] - marks[0], marks[2] - marks[1], refill * 1000, placed]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("jobs", 100_000), ("shapes", 100), ("machines", 1000), ("rounds", 5)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    for name, (shared, vary) in CASES.items():
        rounds = [measure(options, shared, vary) for _ in range(options.rounds)]
        queued, passed, refill, placed = map(statistics.median, zip(*rounds, strict=True))
        print(
            f"{name:35} queue {queued:5.2f} s   pass {passed:5.2f} s ({placed:,.0f} placed)"
            f"   refill {refill:5.2f} ms"
        )


if __name__ == "__main__":
    main()
