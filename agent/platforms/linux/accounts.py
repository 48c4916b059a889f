"""Uids for running jobs, shared out between the agents of one host."""

import fcntl
import grp
import pwd
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO

from agent.errors import AgentError
from agent.files import private
from agent.platforms.linux import processes

LOCKS = Path("/run/roost-agent-uids")
BLOCK = 32


def try_lock(path: Path) -> TextIO | None:
    file = open(path, "a+", encoding="utf-8", opener=private)  # noqa: SIM115
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file


def _has_name(number: int) -> bool:
    for find in (pwd.getpwuid, grp.getgrgid):
        try:
            find(number)
        except KeyError:
            continue
        return True
    return False


def _group_number(name: str) -> int:
    if name.isascii() and name.isdigit() and int(name) < 2**32 - 1:
        return int(name)
    try:
        return grp.getgrnam(name).gr_gid
    except (KeyError, ValueError):
        raise AgentError(
            f'JOB_GROUPS lists "{name}", and this machine has no such group. '
            "Give the name or the number of the group that may use the share."
        ) from None


class Accounts:
    """An agent holds whole blocks of uids, each by a lock on a file that names the agent."""

    def __init__(self, agent_id: str, uids: range, groups: Iterable[str] = ()) -> None:
        self.groups = [_group_number(name) for name in groups]
        LOCKS.mkdir(mode=0o700, exist_ok=True)
        self._agent_id = agent_id
        self._uids = uids
        self._locks: list[TextIO] = []
        self._free: list[int] = []

    def take(self) -> int:
        if not self._free:
            self._take_block()
        return self._free.pop()

    def give_back(self, uid: int) -> None:
        self._free.append(uid)

    def _block(self, number: int) -> list[int]:
        whole = range(number * BLOCK, (number + 1) * BLOCK)
        return [uid for uid in whole if uid in self._uids and not _has_name(uid)]

    def _take_block(self) -> None:
        for number in range(self._uids.start // BLOCK, self._uids[-1] // BLOCK + 1):
            if not (lock := try_lock(LOCKS / str(number))):
                continue
            uids = self._block(number)
            # Processes in a free block are a dead agent's, or a stranger's: not ours to end.
            if uids and set(uids).isdisjoint(map(processes.uid_of, processes.pids())):
                lock.truncate(0)
                lock.write(self._agent_id)
                lock.flush()
                self._locks.append(lock)
                self._free = uids[::-1]
                return
            lock.close()
        raise OSError("every uid of JOB_UID_RANGE is in use")

    def abandoned(self) -> Iterator[list[int]]:
        """The blocks that this agent held when it last died, each locked while it is yielded."""
        for path in LOCKS.iterdir():
            if path.read_text() == self._agent_id and (lock := try_lock(path)):
                with lock:
                    if path.read_text() == self._agent_id:
                        yield self._block(int(path.name))
                        lock.truncate(0)

    def close(self) -> None:
        while self._locks:
            with self._locks.pop() as lock:
                lock.truncate(0)
        self._free.clear()
