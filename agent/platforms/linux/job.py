"""The account, the cgroup and the processes of one attempt."""

import asyncio
import errno
import os
import signal
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from agent.platforms.base import Container, Exit, Image, Launch, Sample, Sink, StartFailure
from agent.platforms.linux import processes
from agent.platforms.linux.cgroup import Cgroup
from agent.platforms.linux.processes import Process, uptime
from agent.platforms.linux.tally import TRIFLE_BYTES, Reaped, Tally

if TYPE_CHECKING:
    from agent.platforms.linux.supervisor import Supervisor

# Where a cgroup tells no peak, a longer job may have left shared memory in it.
CGROUP_REUSE_SECONDS = 1.0
# A process can fork between being seen and being stopped.
STOPPING_ROUNDS = 20


def _sink(sink: Sink | None) -> tuple[str, bool, bool] | None:
    return (sink.path, sink.as_job, sink.append) if sink else None


def signal_named(name: str) -> int:
    return signal.Signals.__members__.get(name, signal.SIGTERM)


class Job(Container):
    def __init__(self, supervisor: "Supervisor", sandbox: str, memory_limit_mb: int | None) -> None:
        self.supervisor, self.sandbox, self.memory_limit_mb = supervisor, sandbox, memory_limit_mb
        self.uid: int | None = None
        self.cgroup: Cgroup | None = None
        self.opened = self.born = uptime()
        self.key = self.leader = 0
        self.on_exit: Callable[[Exit], None]
        self.exit: Exit | None = None  # of the first process, while others are still there
        self.members: dict[int, float] = {}  # when each was born, as of the last census
        self.in_grace = self.suspended = False
        self._reusable, self._frozen = True, False
        self._stopped: dict[int, Process] = {}
        try:
            self.uid = supervisor.accounts.take() if supervisor.accounts else None
            self._take_cgroup()
        except OSError:
            self.close()
            raise
        self.tally = Tally(self.cgroup, memory_limit_mb)

    def _take_cgroup(self) -> None:
        if self.supervisor.cgroups:
            self.cgroup = self.supervisor.cgroups.take()
            self.cgroup.limit_memory(self.memory_limit_mb)

    def hand_over(self, path: str) -> None:
        if self.uid:
            os.chown(path, self.uid, self.uid, follow_symlinks=False)

    def owns(self, file: os.stat_result) -> bool:
        return self.uid is None or file.st_uid == self.uid

    def start(self, launch: Launch, on_exit: Callable[[Exit], None]) -> None:
        if not launch.image:
            self._begin(self._order(launch), on_exit)
            return
        try:
            self.start_in(launch.image, launch, on_exit)
        except OSError as error:
            failure = StartFailure("container", error.errno or errno.EIO)
            asyncio.get_running_loop().call_soon(on_exit, Exit(failure=failure))

    def start_in(self, image: Image, launch: Launch, on_exit: Callable[[Exit], None]) -> None:
        why = f'This machine has no container runtime for "{image.name}".'
        failure = StartFailure("image", errno.ENOENT, why)
        asyncio.get_running_loop().call_soon(on_exit, Exit(failure=failure))

    def _order(self, launch: Launch) -> dict[str, Any]:
        cgroups, restraint = self.supervisor.cgroups, self.supervisor.restraint
        own_files = launch.stdin or launch.stdout.as_job or (launch.stderr and launch.stderr.as_job)
        held = self.uid or restraint.needs_fork or (self.cgroup and self.memory_limit_mb)
        return {
            "argv": launch.argv,
            "environment": launch.environment,
            "directory": launch.directory,
            "stdin": launch.stdin,
            "stdout": _sink(launch.stdout),
            "stderr": _sink(launch.stderr),
            "uid": self.uid,
            "groups": self.supervisor.accounts.groups if self.supervisor.accounts else [],
            "cgroups": self.cgroup.doors + cgroups.shared_doors if cgroups and self.cgroup else [],
            "own_cgroups": cgroups.agents_doors if cgroups else [],
            "thawing": self.cgroup and self.cgroup.thawing(),
            "cpus": restraint.cpus,
            "nice": restraint.nice,
            "farewell": None,  # a command that ends its container
            "overlays": [],  # files to lay over others, for this job alone
            "plain": not (held or own_files or launch.directory != self.sandbox),
        }

    def _begin(self, order: dict[str, Any], on_exit: Callable[[Exit], None]) -> None:
        self.on_exit, self.born = on_exit, uptime()
        self.leader, self.exit, self.in_grace = 0, None, False
        self.tally = Tally(self.cgroup, self.memory_limit_mb)
        self.supervisor.start(self, order)

    def is_starting(self) -> bool:
        return not self.leader

    def started(self, leader: int) -> None:
        self.leader = leader
        if self.suspended:
            self.suspend()

    def take_roll(self, family: list[Process], table: processes.Table) -> None:
        self.members = {process.pid: process.born for process in family}

    def workers(self, family: list[Process]) -> list[Process]:
        """Those that do the job's own work."""
        return family

    def count(self, reaped: Reaped, uid: int | None = None) -> None:
        """For its first process, or an orphan of that uid. A job can put on another's mark."""
        if uid is None or self.uid in (None, uid):
            self.tally.add(reaped)

    def interrupt(self, signal_name: str) -> None:
        self.in_grace = True
        self.resume()
        self.supervisor.send_signal(self, signal_named(signal_name))

    def kill(self) -> None:
        self.in_grace = False
        self.supervisor.send_signal(self, signal.SIGKILL)
        self.resume()

    def suspend(self) -> None:
        if self.key not in self.supervisor.jobs or self.exit:
            return
        self.suspended = True
        # Until it has named the first process, the launcher itself may be in the cgroup.
        if self.leader:
            self._frozen = bool(self.cgroup and self.cgroup.freeze(True))
            for _ in range(0 if self._frozen else STOPPING_ROUNDS):
                known = len(self._stopped)
                self._stop(self.workers(self.supervisor.census()[self]))
                if len(self._stopped) == known:
                    break

    def _stop(self, workers: list[Process]) -> None:
        """Those that the job has stopped itself are left to it."""
        for process in workers:
            if not process.stopped:
                processes.send(process, signal.SIGSTOP)
                self._stopped[process.pid] = process

    def resume(self) -> None:
        if self.cgroup and self._frozen:
            self.cgroup.freeze(False)
        self.suspended = self._frozen = False
        while self._stopped:  # children first, so that no parent finds one stopped
            processes.send(self._stopped.popitem()[1], signal.SIGCONT)

    def kill_rest(self, family: list[Process]) -> bool:
        """After the first process has ended. Returns whether others are still there."""
        alive = [process for process in family if not process.dead]
        # Those that were asked to leave keep their grace when a wrapper script leaves first.
        if alive and not (self.in_grace and any(each.group == self.leader for each in alive)):
            if self.cgroup:
                self.cgroup.kill()
                self._reusable = False
            for process in alive:
                processes.send(process, signal.SIGKILL)
        return bool(alive)

    def sample(self, family: list[Process]) -> Sample:
        workers, restraint = self.workers(family), self.supervisor.restraint
        if self.suspended and not self._frozen:
            self._stop(workers)
        if not (self.cgroup and restraint.kept_by_kernel):
            restraint.pull_back([process.pid for process in workers])
        memory_kb, limit_mb = self.tally.look(workers), self.memory_limit_mb
        over = bool(limit_mb and memory_kb > limit_mb * 1024)
        if self.cgroup and self.cgroup.killed_for_memory():
            if limit_mb and not self.cgroup.reached_limit():
                self.kill()
            else:
                over = True
        return Sample(memory_kb, self.tally.cpu_seconds(), over)

    def conclude(self, exit: Exit) -> None:
        """Its last process is gone."""
        exit.cpu_seconds = self.tally.cpu_seconds(last=True)
        exit.peak_memory_kb = self.tally.peak_kb()
        cgroup, cgroups, limited = self.cgroup, self.supervisor.cgroups, self.memory_limit_mb
        if cgroup and (limited or exit.code != 0) and cgroup.killed_for_memory():
            exit.crowded_out = bool(limited) and not cgroup.reached_limit()
            exit.out_of_memory, self._reusable = not exit.crowded_out, False
        elif not (cgroups and "memory" in cgroups.controllers):
            exit.out_of_memory = self.tally.went_over()
        self.on_exit(exit)

    def hidden_disk_bytes(self) -> int:
        return processes.deleted_bytes(list(self.members), self.sandbox)

    def close(self) -> None:
        accounts, cgroups = self.supervisor.accounts, self.supervisor.cgroups
        if accounts and self.uid:
            accounts.give_back(self.uid)
        if cgroups and self.cgroup:
            peak, age = self.tally.cgroup_peak, uptime() - self.opened
            as_new = age <= CGROUP_REUSE_SECONDS if peak is None else peak <= TRIFLE_BYTES
            cgroups.give_back(self.cgroup, self._reusable and as_new)
