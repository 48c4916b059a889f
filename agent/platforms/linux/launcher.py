"""The parent of every job: a small process that the agent runs as a script.

Forking it costs a fraction of forking the agent, and it holds no secret. It adopts whatever a
job leaves behind, so nothing gets out of its tree, and it kills that tree when the agent is gone.
Each import makes every fork dearer, so it takes few, and none from Roost.
"""

import ctypes
import errno
import gc
import marshal
import os
import select
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import Any, NoReturn

    Order = dict[str, Any]
    Message = tuple[Any, ...]
else:
    import _signal as signal  # without the enums, whose pages each child would have to copy

PR_SET_CHILD_SUBREAPER = 36
# Linux has not enforced this limit since 2.4, and all descendants inherit it. It carries a job's
# key, which marks its processes whatever becomes of their parents, sessions and variables.
RLIMIT_LOCKS = 10
FAREWELL_SECONDS = 60
# Pids rise, and cannot come round again in this time.
YOUNG_SECONDS, FEW_PIDS = 0.1, 100
OPEN_DOORS = 200
# Orders and news travel in groups, since each write wakes the other side and displaces the writer.
# With larger ones the agent and the launcher would take turns, and leave a core idle.
GROUP = 4
CLONE_NEWNS, MS_BIND, MS_REC, MS_SLAVE = 0x20000, 0x1000, 0x4000, 0x80000
WRITE = os.O_WRONLY | os.O_CREAT | os.O_APPEND
# Held back, not ignored: a job would inherit an ignored signal.
BLOCKED = (signal.SIGHUP, signal.SIGINT, signal.SIGPIPE, signal.SIGQUIT, signal.SIGTERM)
LIBC = ctypes.PyDLL(None, use_errno=True)
CHILDREN = f"/proc/self/task/{os.getpid()}/children"
LISTS_CHILDREN = os.path.exists(CHILDREN)  # not without CONFIG_PROC_CHILDREN
Limit = ctypes.c_uint64 * 2


class Ignoring:
    """contextlib.suppress, without all that its module would import."""

    def __init__(self, *kinds: type[Exception]) -> None:
        self.kinds = kinds

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, trace: object) -> bool:
        return isinstance(error, self.kinds)


def pack(message: "Message") -> bytes:
    body = marshal.dumps(message)
    return len(body).to_bytes(4) + body


def unpack(buffer: bytearray) -> "list[Message]":
    """Take the complete messages off the front of `buffer`."""
    messages = []
    while len(buffer) >= (end := 4 + int.from_bytes(buffer[:4])):
        messages.append(marshal.loads(buffer[4:end]))
        del buffer[:end]
    return messages


def is_child(pid: int) -> bool:
    try:
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def children() -> set[int]:
    if LISTS_CHILDREN:
        with open(CHILDREN, "rb", buffering=0) as listing:
            return set(map(int, listing.read().split()))
    return set(filter(is_child, map(int, filter(str.isdigit, os.listdir("/proc")))))


def figure(path: str, label: bytes) -> int:
    try:
        with open(path, "rb", buffering=0) as file:
            return int(file.read().partition(label)[2].split(None, 1)[0])
    except (OSError, LookupError, ValueError):
        return 0


def tell_kernel(path: str, text: bytes) -> None:
    file = os.open(path, os.O_WRONLY)
    try:
        os.write(file, text)
    finally:
        os.close(file)


def enter_cgroups(doors: list[int]) -> None:
    for door in doors:
        os.write(door, b"0")


def spawn_plain(order: "Order") -> int:
    """Start a job that needs no more than posix_spawn can do, which copies no memory."""
    actions: list[tuple[Any, ...]] = [(os.POSIX_SPAWN_OPEN, 1, order["stdout"][0], WRITE, 0o600)]
    if order["stderr"]:
        actions.append((os.POSIX_SPAWN_OPEN, 2, order["stderr"][0], WRITE, 0o600))
    else:
        actions.append((os.POSIX_SPAWN_DUP2, 1, 2))
    os.chdir(order["directory"])
    try:
        enter_cgroups(order["cgroups"])  # for a moment, so that the job is born there
        argv, environment = order["argv"], order["environment"]
        return os.posix_spawn(
            argv[0], argv, environment, file_actions=actions, setsid=True, setsigmask=()
        )
    finally:
        os.chdir("/")
        try:
            enter_cgroups(order["own_cgroups"])
        except OSError as error:
            sys.exit(f"The launcher cannot leave a job's cgroup: {error}")


def redirect(order: "Order", as_job: bool) -> None:
    for number, sink in ((1, order["stdout"]), (2, order["stderr"])):
        if sink and sink[1] == as_job:
            path, _, append = sink
            if as_job:
                os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
            file = os.open(path, WRITE if append else WRITE | os.O_TRUNC, 0o666)
            if order["uid"] and not as_job:
                os.fchown(file, order["uid"], order["uid"])  # or /dev/stdout could not be opened
            os.dup2(file, number)


def give_way(nice: int) -> None:
    os.nice(nice)
    # Most desktops share the cores out between sessions first, whatever their processes' nice.
    with Ignoring(OSError):
        tell_kernel("/proc/self/autogroup", b"%d" % nice)


def lay_over(files: list[tuple[str, str]]) -> None:
    """In a mount namespace of this process's own, from which nothing spreads to the host."""
    failed = LIBC.unshare(CLONE_NEWNS) or LIBC.mount(None, b"/", None, MS_REC | MS_SLAVE, None)
    for source, target in files:
        failed = failed or LIBC.mount(os.fsencode(source), os.fsencode(target), None, MS_BIND, None)
    if failed:
        raise OSError(ctypes.get_errno(), "mount")


def take_account(order: "Order") -> None:
    uid = order["uid"]
    # The client of a container runtime opens the job's files as the job, but runs as the agent.
    way_back = 0 if order["farewell"] else uid
    os.setgroups(order["groups"])
    os.setresgid(uid, uid, way_back)
    os.setresuid(way_back, uid, way_back)
    if order["groups"]:
        os.umask(0o002)  # what it leaves on a share is for the group, as its uid is only lent


def fork() -> int:
    """os.fork would mend the interpreter's threads and locks, which the child never needs."""
    if (pid := LIBC.fork()) < 0:
        raise OSError(ctypes.get_errno(), "fork")
    return int(pid)


def become_job(order: "Order", failures: int) -> "NoReturn":
    step = "container"
    try:
        os.setsid()
        enter_cgroups(order["cgroups"])
        if order["nice"]:
            give_way(order["nice"])
        if order["overlays"]:
            lay_over(order["overlays"])
        step = "logs"
        redirect(order, as_job=False)
        step = "account"
        if order["uid"]:
            take_account(order)
        step = "directory"
        os.chdir(order["directory"])
        step = "stdin"
        if order["stdin"]:
            os.dup2(os.open(order["stdin"], os.O_RDONLY), 0)
        step = "logs"
        redirect(order, as_job=True)
        if not order["stderr"]:
            os.dup2(1, 2)
        if order["uid"] and order["farewell"]:
            os.seteuid(0)
            os.setgid(0)
            os.setgroups([])
            os.umask(0o022)
        step = "program"
        signal.pthread_sigmask(signal.SIG_UNBLOCK, BLOCKED)
        os.execve(order["argv"][0], order["argv"], order["environment"])
    except (OSError, ValueError) as error:
        os.write(failures, pack((os.getpid(), step, getattr(error, "errno", errno.EINVAL))))
    finally:
        os._exit(127)


class Launcher:
    def __init__(self, orders: int, news: int) -> None:
        self.orders, self.news = orders, news
        self.unread, self.unsent = bytearray(), bytearray()
        self.keys: dict[int, int] = {}  # a job's first process -> the agent's name for it
        self.running: dict[int, Order] = {}
        self.doors: dict[str, int] = {}  # kept open, as short jobs reuse their cgroups
        self.own_peak_kb = 0
        self.load = os.open("/proc/loadavg", os.O_RDONLY)  # ends with the newest pid
        self.cpus: list[int] | None = None
        self.failures: dict[int, tuple[str, int]] = {}
        self.failures_in, self.failures_out = os.pipe2(os.O_CLOEXEC | os.O_NONBLOCK)
        self.wakeups, wake = os.pipe2(os.O_CLOEXEC | os.O_NONBLOCK)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def serve(self) -> None:
        while True:
            writing = [self.news] if self.unsent else []
            ready = select.select([self.orders, self.wakeups], writing, [])[0]
            if self.wakeups in ready:
                os.read(self.wakeups, 4096)
                self.reap()
                self.flush()
            if self.orders in ready:
                if not (data := os.read(self.orders, 2**16)):
                    return
                self.unread += data
                for count, (verb, key, detail) in enumerate(unpack(self.unread), 1):
                    (self.start if verb == "start" else self.send_signal)(key, detail)
                    if count % GROUP == 0:
                        self.reap()
                        self.flush()
            self.flush()

    def flush(self) -> None:
        if self.unsent:
            with Ignoring(BlockingIOError):
                del self.unsent[: os.write(self.news, self.unsent)]

    def start(self, key: int, order: "Order") -> None:
        pid, since = 0, time.monotonic()
        try:
            self.prepare(key, order)
            if order["plain"]:
                # posix_spawn does not tell which step failed; the long way round will.
                # A Python built for an old glibc, as the bundle's is, lacks its setsid.
                with Ignoring(OSError, ValueError, NotImplementedError):
                    pid = spawn_plain(order)
            pid = pid or fork() or become_job(order, self.failures_out)
        except OSError as error:
            self.unsent += pack(("exited", key, 0, (0.0, 0, 0), ("container", error.errno), False))
        else:
            self.keys[pid] = key
            self.running[key] = {
                "thawing": order["thawing"],
                "farewell": order["farewell"],
                "since": since,
            }
            self.unsent += pack(("started", key, pid))

    def prepare(self, key: int, order: "Order") -> None:
        """What the job can inherit is cheaper done here than in a copy of this process."""
        LIBC.setrlimit64(RLIMIT_LOCKS, Limit(key, -1))
        if order["cpus"] != self.cpus:
            self.cpus = order["cpus"]
            with Ignoring(OSError):  # a core may have gone offline
                os.sched_setaffinity(0, self.cpus or os.sched_getaffinity(os.getppid()))
        while len(self.doors) > OPEN_DOORS:
            os.close(self.doors.pop(next(iter(self.doors))))
        for name in ("cgroups", "own_cgroups"):
            for path in order[name]:
                self.doors[path] = self.doors.get(path) or os.open(path, os.O_WRONLY)
            order[name] = [self.doors[path] for path in order[name]]

    def send_signal(self, key: int, number: int) -> None:
        for pid in (pid for pid, its_key in self.keys.items() if its_key == key):
            with Ignoring(PermissionError):
                try:
                    os.killpg(pid, number)
                except ProcessLookupError:  # it has not made its group yet
                    os.kill(pid, number)

    def reap(self) -> None:
        ended, childless = [], False
        try:
            while child := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                pid = child.si_pid
                if pid in self.keys:
                    ended.append((self.keys.pop(pid), pid, *self.bury(pid)))
                else:
                    key = figure(f"/proc/{pid}/limits", b"Max file locks")
                    self.unsent += pack(("orphan", key, self.bury(pid)[1], child.si_uid))
        except ChildProcessError:
            childless = True
        # What outlives a job's first process has been adopted by now. Mostly there is nothing.
        strays = bool(ended) and not childless and self.has_strays(*min(ended)[:2])
        for key, pid, status, used in ended:
            del self.running[key]
            failure = self.failure_of(pid) if status else None
            self.unsent += pack(("exited", key, status, used, failure, strays))

    def has_strays(self, key: int, leader: int) -> bool:
        """What a job that was only just started has left can only have the pids since its own."""
        if time.monotonic() - self.running[key]["since"] < YOUNG_SECONDS:
            newest = int(os.pread(self.load, 128, 0).split()[-1])
            if 0 <= newest - leader < FEW_PIDS:
                return any(is_child(p) for p in range(leader + 1, newest + 1) if p not in self.keys)
        return bool(children() - self.keys.keys())

    def bury(self, pid: int) -> tuple[int, tuple[float, int, int]]:
        _, status, used = os.wait4(pid, 0)
        # A program's peak starts at that of the process which it replaced: a copy of this one.
        if used.ru_maxrss > self.own_peak_kb:
            self.own_peak_kb = figure("/proc/self/status", b"VmHWM:") + 512
        peak_kb = used.ru_maxrss if used.ru_maxrss > self.own_peak_kb else 0
        io_bytes = (used.ru_inblock + used.ru_oublock) * 512
        return status, (used.ru_utime + used.ru_stime, peak_kb, io_bytes)

    def leave(self) -> None:
        for order in self.running.values():
            if order["thawing"]:
                with Ignoring(OSError):
                    tell_kernel(order["thawing"], b"THAWED")
        kill_everything()
        # A container may be the child of a daemon, and out of our reach.
        for argv, environment in filter(None, (each["farewell"] for each in self.running.values())):
            with Ignoring(OSError):
                os.posix_spawn(argv[0], argv, environment, setsigmask=())
        signal.alarm(FAREWELL_SECONDS)
        with Ignoring(ChildProcessError):
            while True:
                os.wait()

    def failure_of(self, pid: int) -> tuple[str, int] | None:
        with Ignoring(BlockingIOError):
            for child, step, number in unpack(bytearray(os.read(self.failures_in, 2**20))):
                self.failures[child] = (step, number)
        return self.failures.pop(pid, None)


def kill_everything() -> None:
    """Each death hands that process's children to us, until there are none."""
    while victims := children():
        for pid in victims:
            with Ignoring(OSError):
                os.kill(pid, signal.SIGKILL)
            with Ignoring(OSError):
                os.killpg(pid, signal.SIGKILL)
        for pid in victims:
            os.waitpid(pid, 0)


def main() -> None:
    orders, news = os.dup(0), os.dup(1)
    os.set_blocking(news, False)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    os.umask(0o022)
    signal.pthread_sigmask(signal.SIG_SETMASK, BLOCKED)
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_DFL)
    if LIBC.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        sys.exit("This kernel cannot hand a job's orphans to the agent.")
    gc.disable()  # it makes no cycles, and a collection in a child would copy every page
    launcher = Launcher(orders, news)
    if hasattr(LIBC, "malloc_trim"):
        LIBC.malloc_trim(0)  # what compiling this file took, each fork would have to map
    try:
        with Ignoring(BrokenPipeError):
            launcher.serve()
    finally:
        launcher.leave()


if __name__ == "__main__":
    main()
