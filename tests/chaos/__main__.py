"""The long chaos run: python -m tests.chaos --faults 1000 [--production]"""

import argparse
import os
import shutil
import signal
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from tests.chaos import site
from tests.chaos.run import Run
from tests.chaos.safeguards import OF_THE_AGENT


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--machines", type=int, default=3)
    parser.add_argument("--production", action="store_true", help="instead of `roost up`")
    parser.add_argument("--without", choices=OF_THE_AGENT, default="nothing", help="a safeguard")
    parser.add_argument("--logs", type=Path, help="a folder to keep every process's log in")
    options = parser.parse_args()
    started, portal = time.monotonic(), site.production if options.production else site.embedded
    with (
        tempfile.TemporaryDirectory() as home,
        site.running(portal, options.machines, options.without) as running,
    ):
        os.environ.update(XDG_CACHE_HOME=home, XDG_DATA_HOME=home, XDG_CONFIG_HOME=home)
        run = Run(running, options.seed, log=partial(print, flush=True))
        signal.signal(signal.SIGTERM, lambda *_: setattr(run, "cut_short", True))
        try:
            outcome = run.suffer(run.deal(options.faults))
        finally:
            for log in running.pool.root.glob("*.log") if options.logs else ():
                options.logs.mkdir(parents=True, exist_ok=True)
                shutil.copy(log, options.logs)
    _report(outcome, time.monotonic() - started)
    return bool(outcome.breaches)


def _report(outcome, seconds):
    for (host, name), count in sorted(outcome.faults.items()):
        print(f"{count:7,} {host}: {name}")
    for name, count in sorted(outcome.seen.items()):
        print(f"{count:7,} {name}")
    for breach in outcome.breaches:
        print("BREACH:", breach)
    print(
        f"{outcome.faults.total():,} faults in {seconds:,.0f} s: {len(outcome.breaches)} breaches"
    )


if __name__ == "__main__":
    sys.exit(main())
