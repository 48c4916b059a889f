"""A chain of 100 nodes and a fan of 1,000, on Roost and under the real DAGMan. Needs root.

    python bench/workflows.py [--chain 100] [--fan 1000] [--slots 16] [--stock] [--only roost]

Each node runs /bin/true in a sandbox, and keeps its standard output. A run is timed from the start
of the submit command until the command that waits for it returns.

DAGMan is tuned: it looks at its log each second, its least, and may submit a whole fan at once.
Even so a node of the chain takes it two seconds, so a run needs about five minutes. With --stock it
keeps its own settings, looks every five seconds, and needs several times as long.
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

import peers
from local_pool import local_pool
from peerlib import condor, sandbox
from scoring import Sheet

TARGET = 10
DESCRIPTION = """\
executable = /bin/true
transfer_executable = false
should_transfer_files = YES
transfer_output_files = ""
request_memory = 32
request_disk = 1M
output = $(JOB).out
queue
"""
TUNED_DAGMAN = [
    "DAGMAN_USER_LOG_SCAN_INTERVAL = 1",
    "DAGMAN_MAX_SUBMITS_PER_INTERVAL = 1000",
    "DAGMAN_MAX_JOBS_IDLE = 0",
    "DAGMAN_AGGRESSIVE_SUBMIT = true",
    "DAGMAN_HOLD_CLAIM_TIME = 60",
]
# The scratch folder is under /tmp, of which DAGMan warns.
LENIENT = "DAGMAN_USE_STRICT = 0"
TIMED = """\
start=$(date +%s.%N)
condor_submit_dag w.dag >/dev/null && condor_wait w.dag.dagman.log >/dev/null
grep -q "return value 0" w.dag.dagman.log && echo "$start $(date +%s.%N)"
"""


def chain(nodes: int) -> list[str]:
    edges = [f"PARENT n{number - 1} CHILD n{number}" for number in range(1, nodes)]
    return [*(f"JOB n{number} node.sub" for number in range(nodes)), *edges]


def fan(nodes: int) -> list[str]:
    """Between a first node and a last."""
    names = [f"n{number}" for number in range(nodes)]
    edges = [f"PARENT first CHILD {' '.join(names)}", f"PARENT {' '.join(names)} CHILD last"]
    return [*(f"JOB {name} node.sub" for name in ("first", *names, "last")), *edges]


def lay_out(folder: Path, lines: list[str]) -> int:
    """Returns the number of nodes."""
    (folder / "node.sub").write_text(DESCRIPTION)
    (folder / "w.dag").write_text("\n".join(lines) + "\n")
    return sum(line.startswith("JOB") for line in lines)


def on_roost(lines: list[str], slots: int, repeats: int) -> list[float]:
    seconds = []
    with tempfile.TemporaryDirectory() as scratch, local_pool(Path(scratch)) as pool:
        pool.scratch.chmod(0o755)
        pool.add_agent("worker", f"NUM_CPUS = {slots}\nCONTAINER_RUNTIMES =\n")
        nodes = lay_out(pool.scratch, lines)
        for _ in range(repeats):
            started = time.monotonic()
            pool.roost("submit", "w.dag", "--wait")
            seconds.append(time.monotonic() - started)
            assert pool.client.batches(all=True)[0].completed == nodes
    return seconds


def on_dagman(lines: list[str], slots: int, stock: bool) -> float:
    knobs = [LENIENT] if stock else [LENIENT, *condor.TUNED, *TUNED_DAGMAN]
    flags = ["--defaults", f"--slots={slots}", *(f"--set={knob}" for knob in knobs)]
    with tempfile.TemporaryDirectory() as scratch:
        nodes = lay_out(Path(scratch), lines)
        os.chown(scratch, sandbox.DEFAULT_UID, -1)
        command = peers.command_line("condor-shell", *flags, "--", "sh", "-c", TIMED)
        started, ended = map(float, subprocess.check_output(command, cwd=scratch).split())
        assert len(list(Path(scratch).glob("*.out"))) >= nodes
    return ended - started


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--chain", type=int, default=100, help="its nodes; 0 leaves it out")
    parser.add_argument("--fan", type=int, default=1000, help="its width; 0 leaves it out")
    parser.add_argument("--slots", type=int, default=16)
    parser.add_argument("--repeats", type=int, default=3, help="of Roost's runs")
    parser.add_argument("--stock", action="store_true", help="leave DAGMan's settings alone")
    parser.add_argument("--only", choices=("roost", "dagman"))
    args = parser.parse_args()
    for shape, size in ((chain, args.chain), (fan, args.fan)):
        if not size:
            continue
        sheet, name = Sheet(), f"{shape.__name__} of {size:,}"
        ours, theirs = f"{name}: Roost", f"{name}: DAGMan, {'stock' if args.stock else 'tuned'}"
        if args.only != "dagman":
            sheet.add(ours, "s", *on_roost(shape(size), args.slots, args.repeats))
        if args.only != "roost":
            sheet.add(theirs, "s", on_dagman(shape(size), args.slots, args.stock))
        sheet.ratio(f"{name}: DAGMan / Roost", theirs, ours, "at least", TARGET)
        print("\n".join(sheet.lines()), flush=True)


if __name__ == "__main__":
    main()
