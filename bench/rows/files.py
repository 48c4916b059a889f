"""Moving inputs: to the portal, and on to the machines."""

import os
import random
import shutil
import subprocess
import time
from pathlib import Path

import peers
import psutil
from local_pool import LocalPool
from scoring import Sheet

from roost.hash_cache import SETTLING_SECONDS
from roost.upload import upload_folder

from .plan import NO_OP, SLOTS, Plan, check, fresh_pool, scratch_folder, seconds

INPUT_BYTES = 100_000_000
# Each job fails unless its input is whole, and then overwrites the start of it.
SCRIBBLE = "#!/bin/sh\ncmp -s -n 4096 input head && echo harm 1<>input\n"


def shared_input(plan: Plan, sheet: Sheet) -> None:
    """200 no-op jobs that share a 100 MB input, from the submit to the last end"""
    jobs, content = plan.size(200), os.urandom(INPUT_BYTES)
    for _ in range(plan.slow_rounds):
        with fresh_pool() as pool:
            (pool.scratch / "input").write_bytes(content)
            before, start = _loopback_bytes(), time.perf_counter()
            text = f"{NO_OP}transfer_input_files = input\nqueue {jobs}"
            check(_completed(pool, text) == jobs, "every job completed")
            sheet.add("Roost", "s", time.perf_counter() - start)
            moved = _loopback_bytes() - before
            sheet.add("Roost, moved with the upload", "MB", moved / 1e6)
            sheet.add("Roost, sent to its machine", "times", round(moved / INPUT_BYTES) - 1)
            sheet.add("Roost, harmed by jobs that write to it", "jobs", _harmed(pool, content))
        if plan.peers:
            found = peers.run("condor-tuned", "shared-input", jobs=jobs, slots=SLOTS)
            sheet.add("HTCondor", "s", found["wall_s"])
            sheet.add("HTCondor, moved", "MB", found["loopback_bytes"] / 1e6)
    sheet.ratio("HTCondor / Roost", "HTCondor", "Roost", "at least", 5)
    sheet.limit("Sent to a machine", "Roost, sent to its machine", 1)
    sheet.limit("Harmed by another job", "Roost, harmed by jobs that write to it", 0)


def _completed(pool: LocalPool, text: str) -> int:
    return pool.client.wait(pool.client.submit(text=text, directory=pool.scratch).batch).completed


def _harmed(pool: LocalPool, content: bytes) -> int:
    """More jobs than slots, so that some are staged after others have written."""
    (pool.scratch / "head").write_bytes(content[:4096])
    (pool.scratch / "scribble.sh").write_text(SCRIBBLE)
    text = (
        'executable = scribble.sh\ntransfer_input_files = input, head\ntransfer_output_files = ""'
    )
    return SLOTS + 4 - _completed(pool, f"{text}\nqueue {SLOTS + 4}")


def _loopback_bytes() -> int:
    """Of the whole machine, which should be otherwise quiet."""
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def upload(plan: Plan, sheet: Sheet) -> None:
    """Uploads to an empty portal, beside sha256sum, tar and sync over the same files"""
    with scratch_folder() as scratch:
        small, large = make_sources(scratch, plan.size(20_000), plan.size(5 * 10**9)).items()
        time.sleep(SETTLING_SECONDS)
        for slow in plan.turns():
            for name, source in (small, large) if slow else (small,):
                sheet.add(f"{name}: sha256sum, tar and sync", "s", baseline(source, scratch))
                with fresh_pool(machines=0) as pool:
                    _upload_twice(sheet, pool, name, source)
    for name, _ in (small, large):
        floor = f"{name}: sha256sum, tar and sync"
        sheet.ratio(f"{name}: Roost / that", f"{name}: Roost", floor, "at most", 3)
        sheet.limit(f"{name}: content sent again", f"{name}: content sent again", 0)


def _upload_twice(sheet: Sheet, pool: LocalPool, name: str, source: Path) -> None:
    files = {str(p.relative_to(source)): p for p in source.rglob("*") if p.is_file()}
    sent = [0]
    with pool.api_session() as session:
        sheet.add(f"{name}: Roost", "s", seconds(upload_folder, session, pool.url, files))
        again = seconds(upload_folder, session, pool.url, files, lambda done, _: sent.append(done))
    sheet.add(f"{name}: Roost, again", "s", again)
    sheet.add(f"{name}: content sent again", "bytes", max(sent))


def make_sources(scratch: Path, files: int, size: int) -> dict[str, Path]:
    if shutil.disk_usage(scratch).free < 3 * size:
        raise SystemExit(
            f"{scratch.parent} needs {3 * size / 1e9:g} GB free. Set TMPDIR elsewhere."
        )
    chance = random.Random(0)
    small, large = scratch / "small", scratch / "large"
    for number in range(files):
        path = small / f"{number // 200}" / f"{number}.dat"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(chance.randbytes(chance.randint(1000, 7000)))
    large.mkdir()
    block = chance.randbytes(2**24)
    with (large / "large.dat").open("wb") as file:
        for start in range(0, size, len(block)):
            file.write(block[: size - start])
    os.sync()
    return {f"{files:,} files": small, f"{size / 1e9:g} GB": large}


def baseline(source: Path, scratch: Path) -> float:
    """What an upload must do at least: hash every file, and write a durable copy."""
    copy = scratch / "copy.tar"
    script = 'find . -type f -exec sha256sum {} + >/dev/null && tar cf "$0" . && sync "$0"'
    taken = seconds(lambda: subprocess.run(["sh", "-c", script, copy], cwd=source, check=True))
    copy.unlink()
    return taken
