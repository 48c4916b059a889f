"""The parent of every job: a small process that the agent runs as a script.

Forking it costs a fraction of forking the agent, and it holds no secret. It adopts whatever a
job leaves behind, so nothing gets out of its tree, and it kills that tree when the agent is gone.
Each import makes every fork dearer, so it takes few, and none from Roost.
"""

import contextlib
import ctypes
import errno
import gc
import marshal
import os
import select
import sys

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
CLONE_NEWNS, MS_BIND, MS_REC, MS_SLAVE = 0x20000, 0x1000, 0x4000, 0x80000
WRITE = os.O_WRONLY | os.O_CREAT | os.O_APPEND
# Held back, not ignored: a job would inherit an ignored signal.
BLOCKED = (signal.SIGHUP, signal.SIGINT, signal.SIGPIPE, signal.SIGQUIT, signal.SIGTERM)
LIBC = ctypes.CDLL(None, use_errno=True)
Limit = ctypes.c_uint64 * 2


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


def children() -> set[int]:
    me = os.getpid()
    try:
        with open(f"/proc/{me}/task/{me}/children", "rb", buffering=0) as listing:
            return set(map(int, listing.read().split()))
    except FileNotFoundError:  # a kernel without CONFIG_PROC_CHILDREN
        found = set()
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            try:
                os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            except ChildProcessError:
                continue
            found.add(pid)
        return found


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


def enter_cgroups(doors: list[str]) -> None:
    for door in doors:
        tell_kernel(door, b"0")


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


def give_way(order: "Order") -> None:
    if order["nice"]:
        os.nice(order["nice"])
        # Most desktops share the cores out between sessions first, whatever their processes' nice.
        with contextlib.suppress(OSError):
            tell_kernel("/proc/self/autogroup", b"%d" % order["nice"])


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


def become_job(order: "Order", failures: int) -> "NoReturn":
    step = "container"
    try:
        os.setsid()
        enter_cgroups(order["cgroups"])
        give_way(order)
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
        self.own_peak_kb = 0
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
                for verb, key, detail in unpack(self.unread):
                    (self.start if verb == "start" else self.send_signal)(key, detail)
            self.flush()

    def flush(self) -> None:
        if self.unsent:
            with contextlib.suppress(BlockingIOError):
                del self.unsent[: os.write(self.news, self.unsent)]

    def start(self, key: int, order: "Order") -> None:
        pid = 0
        LIBC.setrlimit64(RLIMIT_LOCKS, Limit(key, -1))
        if order["cpus"] != self.cpus:  # for the job to inherit
            self.cpus = order["cpus"]
            with contextlib.suppress(OSError):  # a core may have gone offline
                os.sched_setaffinity(0, self.cpus or os.sched_getaffinity(os.getppid()))
        if order["plain"]:
            # posix_spawn does not tell which step failed; the long way round will.
            # A Python built for an old glibc, as the bundle's is, lacks its setsid.
            with contextlib.suppress(OSError, ValueError, NotImplementedError):
                pid = spawn_plain(order)
        try:
            pid = pid or os.fork() or become_job(order, self.failures_out)
        except OSError as error:
            self.unsent += pack(("exited", key, 0, (0.0, 0, 0), ("container", error.errno), False))
        else:
            self.keys[pid] = key
            self.running[key] = {name: order[name] for name in ("thawing", "farewell")}
            self.unsent += pack(("started", key, pid))

    def send_signal(self, key: int, number: int) -> None:
        for pid in (pid for pid, its_key in self.keys.items() if its_key == key):
            with contextlib.suppress(PermissionError):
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
        strays = bool(ended and not childless and children() - self.keys.keys())
        for key, pid, status, used in ended:
            del self.running[key]
            failure = self.failure_of(pid) if status else None
            self.unsent += pack(("exited", key, status, used, failure, strays))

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
                with contextlib.suppress(OSError):
                    tell_kernel(order["thawing"], b"THAWED")
        kill_everything()
        # A container may be the child of a daemon, and out of our reach.
        for argv, environment in filter(None, (each["farewell"] for each in self.running.values())):
            with contextlib.suppress(OSError):
                os.posix_spawn(argv[0], argv, environment, setsigmask=())
        signal.alarm(FAREWELL_SECONDS)
        with contextlib.suppress(ChildProcessError):
            while True:
                os.wait()

    def failure_of(self, pid: int) -> tuple[str, int] | None:
        with contextlib.suppress(BlockingIOError):
            for child, step, number in unpack(bytearray(os.read(self.failures_in, 2**20))):
                self.failures[child] = (step, number)
        return self.failures.pop(pid, None)


def kill_everything() -> None:
    """Each death hands that process's children to us, until there are none."""
    while victims := children():
        for pid in victims:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
            with contextlib.suppress(OSError):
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
    try:
        with contextlib.suppress(BrokenPipeError):
            launcher.serve()
    finally:
        launcher.leave()


if __name__ == "__main__":
    main()
