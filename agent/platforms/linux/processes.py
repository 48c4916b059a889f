"""The process table, from /proc."""

import contextlib
import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct

from agent.platforms.linux.kernel_files import read

TICKS = os.sysconf("SC_CLK_TCK")
# Every job gets this variable, which marks it and, usually, its descendants.
MARK = b"_CONDOR_SCRATCH_DIR="


class Process(Struct, frozen=True):
    pid: int
    parent: int
    group: int
    session: int
    born: float  # seconds since boot
    dead: bool
    stopped: bool
    cpu_seconds: float  # with the children that it has waited for


def uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def _read(pid: int, name: str) -> bytes:
    return read(f"/proc/{pid}/{name}")


def _listing(pid: int, name: str) -> list[str]:
    try:
        return os.listdir(f"/proc/{pid}/{name}")
    except OSError:
        return []


def _number(text: bytes, label: bytes) -> int | None:
    _, found, rest = text.partition(b"\n" + label)
    return int(rest.split(None, 1)[0]) if found else None


def look_up(pid: int) -> Process | None:
    fields = _read(pid, "stat").rpartition(b")")[2].split()
    if not fields:
        return None
    return Process(
        pid,
        parent=int(fields[1]),
        group=int(fields[2]),
        session=int(fields[3]),
        born=int(fields[19]) / TICKS,
        # A process whose first thread has left shows as a zombie while its others run.
        dead=fields[0] in b"ZX" and int(fields[17]) <= 1,
        stopped=fields[0] in b"Tt",
        cpu_seconds=sum(map(int, fields[11:15])) / TICKS,
    )


def pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def threads(pids: Iterable[int]) -> Iterator[int]:
    for pid in pids:
        yield from map(int, _listing(pid, "task"))


def mark_of(pid: int) -> int | None:
    """The key that the launcher gave to the process's job."""
    words = _read(pid, "limits").partition(b"Max file locks")[2].split(None, 1)
    return int(words[0]) if words and words[0].isdigit() else None


def deleted_bytes(pids: Iterable[int], folder: str) -> int:
    """The disk that files take which are open, but no longer in `folder`."""
    sizes = {}
    for pid in pids:
        for number in _listing(pid, "fd"):
            with contextlib.suppress(OSError):
                # By name first: a look at a file on a dead share would never end.
                name = os.readlink(link := f"/proc/{pid}/fd/{number}")
                if name.startswith(f"{folder}/") and not (found := os.stat(link)).st_nlink:
                    sizes[found.st_ino] = min(found.st_size, found.st_blocks * 512)
    return sum(sizes.values())


def uid_of(pid: int) -> int | None:
    return _number(_read(pid, "status"), b"Uid:")


def sandbox_of(pid: int) -> str | None:
    for entry in _read(pid, "environ").split(b"\0"):
        if entry.startswith(MARK):
            return os.fsdecode(entry.removeprefix(MARK))
    return None


def _memory_kb(text: bytes, labels: tuple[bytes, ...]) -> int | None:
    parts = [_number(text, label) for label in labels]
    return None if None in parts else sum(filter(None, parts))


def memory_kb(pid: int) -> tuple[int, int]:
    """Its own, and the pages of mapped files, which the kernel can always take back."""
    status = _read(pid, "status")
    own = _memory_kb(status, (b"RssAnon:", b"RssShmem:"))
    whole = _number(status, b"VmRSS:") or 0
    return (whole, 0) if own is None else (own, whole - own)


def proportional_kb(pid: int) -> int:
    """Its own memory, with each shared page split between those that share it."""
    share = _memory_kb(_read(pid, "smaps_rollup"), (b"Pss_Anon:", b"Pss_Shmem:"))
    return memory_kb(pid)[0] if share is None else share


def send(process: Process, signal: int) -> None:
    """Signal this very process, never a later one with its number."""
    now = look_up(process.pid)
    if now and now.born == process.born:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(process.pid, signal)


class Table:
    def __init__(self) -> None:
        self.processes = [process for pid in pids() if (process := look_up(pid))]
        self.children: defaultdict[int, list[Process]] = defaultdict(list)
        for process in self.processes:
            self.children[process.parent].append(process)

    def families(self, roots: Iterable[Process]) -> Iterator[Process]:
        """The roots and their descendants, each once."""
        pending, seen = list(roots), set()
        while pending:
            process = pending.pop()
            if process.pid not in seen:
                seen.add(process.pid)
                pending += self.children[process.pid]
                yield process
