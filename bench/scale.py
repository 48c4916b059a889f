"""Loads the production stack as thousands of machines and users would. See docs/performance.md.

steady     the queue page's latency, with every core busy and a long queue
soak       the same for longer, with memory and latency for each interval
reconnect  every machine loses its link at once
takeover   the active dispatcher is killed, so every machine moves to the standby
growth     time and memory for a job, as waiting and finished jobs grow tenfold

It exits 1 if a target is missed, or if a job was lost or started twice.
"""

import argparse
import asyncio
import io
import resource
import signal
import sys
from collections.abc import Awaitable

import uvloop
from load import busy_pool, growth
from load.stack import production_stack
from scoring import Sheet, Verdict

PARTS = ("steady", "soak", "reconnect", "takeover", "growth")
_SPARE_SECONDS = 1800
_SIZES = {
    "machines": (2000, "simulated machines"),
    "cores": (25, "of each machine; every core runs a job"),
    "waiting": (1_000_000, "jobs; also the larger size in growth"),
    "pages": (50, "open queue pages"),
    "users": (10, "who own the batches"),
    "batches": (40, "that share the jobs"),
    "job-seconds": (1200, "a job's mean duration"),
    "reload-seconds": (10, "the mean time between loads of each page"),
    "lease-seconds": (60, "of silence, after which a machine loses its jobs"),
    "seconds": (60, "of steady"),
    "minutes": (20, "of soak"),
    "sample": (10_000, "jobs that run for each figure of growth"),
}


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="default: steady reconnect")
    for name, (default, meaning) in _SIZES.items():
        parser.add_argument(
            f"--{name}", type=int, default=default, metavar="N", help=f"{meaning} ({default:,})"
        )
    asked = parser.parse_args()
    asked.parts = set(asked.parts or ("steady", "reconnect"))
    if unknown := asked.parts.difference(PARTS):
        parser.error(f"There is no part {min(unknown)}. Choose from: {', '.join(PARTS)}.")
    if small := [name for name in _SIZES if getattr(asked, name.replace("-", "_")) < 1]:
        parser.error(f"--{small[0]} must be 1 or more.")
    asked.minutes *= "soak" in asked.parts
    return asked


async def _within(seconds: float, work: Awaitable[None]) -> None:
    async with asyncio.timeout(seconds):
        await work


def main() -> None:
    asked, sheet = _arguments(), Sheet()
    assert isinstance(sys.stdout, io.TextIOWrapper)
    sys.stdout.reconfigure(line_buffering=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the stack is stopped
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    runs = {busy_pool.run: asked.parts - {"growth"}, growth.run: asked.parts & {"growth"}}
    most_seconds = asked.seconds + 60 * asked.minutes + _SPARE_SECONDS
    for run in (run for run, parts in runs.items() if parts):
        with production_stack(asked.lease_seconds) as stack:
            try:
                uvloop.run(_within(most_seconds, run(stack, asked, sheet)))
            except TimeoutError as error:
                sys.exit("\n".join([f"It gave up. {error}", *stack.faults()]))
            print(*(faults := stack.faults()), sep="\n")
        name = "Broken invariants and tracebacks"
        sheet.verdicts.append(Verdict(name, len(faults), "", "at most", 0))
    print(*sheet.lines(), sep="\n")
    sys.exit(not all(verdict.met for verdict in sheet.verdicts))


if __name__ == "__main__":
    main()
