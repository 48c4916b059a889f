"""Runs Roost beside its peers, and says whether each target of speed is met.

    python bench/peers.py install
    python bench/targets.py [ROW...] [--json FILE]

Needs root, 15 GB in TMPDIR, and a machine that does nothing else. Keep TMPDIR on the disk that
holds the peers. It exits 1 if a target is missed or a row fails.
"""

import argparse
import json
import os
import platform
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path

import psutil
from peerlib import install
from rows import files, queues, running
from rows.plan import Plan
from scoring import Sheet

ROWS: dict[str, Callable[[Plan, Sheet], None]] = {
    "throughput": running.throughput,
    "latency": running.latency,
    "submit": queues.submit,
    "view": queues.view,
    "list-remove": queues.list_and_remove,
    "memory": queues.memory,
    "shared-input": files.shared_input,
    "singles": queues.singles,
    "upload": files.upload,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of: {', '.join(ROWS)}")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every sample there")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--slow-rounds", type=int, default=1, help="how many include slow runs")
    parser.add_argument("--scale", type=float, default=1, help="of every size, for a quick try")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    options = parser.parse_args()
    if unknown := [row for row in options.rows if row not in ROWS]:
        parser.error(f"there is no row {unknown[0]!r}. Choose from: {', '.join(ROWS)}")
    if not (0 < options.slow_rounds <= options.rounds and options.scale > 0):
        parser.error("--scale must be above 0, and --slow-rounds from 1 to --rounds")
    if os.geteuid() != 0:
        parser.error("it needs root, for the peers and for the jobs' accounts")
    if not (options.alone or install.is_complete()):
        parser.error("the peers are not installed. Run: python bench/peers.py install")
    return options


def hardware() -> str:
    facts = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    model = next((v.strip() for name, _, v in facts if name.startswith("model name")), "unknown")
    return (
        f"{os.cpu_count()} cores ({model}), {psutil.virtual_memory().total / 1e9:.0f} GB, "
        f"Linux {platform.release()}, Python {platform.python_version()}"
    )


def run_row(name: str, plan: Plan) -> tuple[Sheet, bool]:
    """Also returns whether it ran to its end. What it measured before a fault is kept."""
    print(f"\n{name}: {ROWS[name].__doc__}", flush=True)
    sheet, start, whole = Sheet(), time.monotonic(), True
    try:
        ROWS[name](plan, sheet)
    except Exception:
        traceback.print_exc()
        whole = False
    print(*sheet.lines(), f"   It took {time.monotonic() - start:.0f} s.", sep="\n", flush=True)
    return sheet, whole


def main() -> int:
    options = parse_arguments()
    plan = Plan(options.rounds, options.slow_rounds, options.scale, not options.alone)
    print(f"{hardware()}; load {os.getloadavg()[0]:.2f}.")
    print(f"Medians of {plan.rounds} rounds. To save time, {plan.slow_rounds} of them include")
    print("HTCondor, Slurm, the 5 GB file, the 500 commands, and the rows memory and shared-input.")
    if plan.scale != 1:
        print(f"Sizes are {plan.scale:g} of those named below, so the verdicts prove nothing.")
    rows: dict[str, object] = {}
    faults = []
    for name in options.rows or ROWS:
        sheet, whole = run_row(name, plan)
        faults += [f"{name}: {each.name}" for each in sheet.verdicts if each.met is False]
        faults += [] if whole else [f"{name}: it failed"]
        rows[name] = sheet.as_json() | {"failed": not whole}
        if options.json:
            report = {"hardware": hardware(), "plan": vars(plan), "rows": rows}
            options.json.write_text(json.dumps(report, indent=1) + "\n")
    print(
        "\nMissed:" if faults else "\nEvery target that was measured is met.", *faults, sep="\n  "
    )
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
