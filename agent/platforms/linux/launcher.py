"""The parent of every job: a small process that the agent runs as a script.

Forking it costs a fraction of forking the agent, and it holds no secret. It adopts whatever a
job leaves behind, so nothing gets out of its tree, and it kills that tree when the agent is gone.
Each import makes every fork dearer, so it takes few, and none from Roost.
"""

import contextlib
import ctypes
import errno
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
WRITE = os.O_WRONLY | os.O_CREAT | os.O_APPEND
# Held back, not ignored: a job would inherit an ignored signal.
BLOCKED = (signal.SIGHUP, signal.SIGINT, signal.SIGPIPE, signal.SIGQUIT, signal.SIGTERM)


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
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb") as stat:
                if int(stat.read().rpartition(b")")[2].split()[1]) == me:
                    found.add(int(pid))
        return found


def enter_cgroup(door: str | None) -> None:
    if door:
        file = os.open(door, os.O_WRONLY)
        try:
            os.write(file, b"0")
        finally:
            os.close(file)


def spawn_plain(order: "Order") -> int:
    """Start a job that needs no more than posix_spawn can do, which copies no memory."""
    actions: list[tuple[Any, ...]] = [(os.POSIX_SPAWN_OPEN, 1, order["stdout"][0], WRITE, 0o600)]
    if order["stderr"]:
        actions.append((os.POSIX_SPAWN_OPEN, 2, order["stderr"][0], WRITE, 0o600))
    else:
        actions.append((os.POSIX_SPAWN_DUP2, 1, 2))
    os.chdir(order["directory"])
    try:
        enter_cgroup(order["cgroup"])  # for a moment, so that the job is born there
        argv, environment = order["argv"], order["environment"]
        return os.posix_spawn(
            argv[0], argv, environment, file_actions=actions, setsid=True, setsigmask=()
        )
    finally:
        os.chdir("/")
        try:
            enter_cgroup(order["own_cgroup"])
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


def become_job(order: "Order", failures: int) -> "NoReturn":
    step = "container"
    try:
        os.setsid()
        enter_cgroup(order["cgroup"])
        step = "logs"
        redirect(order, as_job=False)
        step = "account"
        if uid := order["uid"]:
            os.setgroups([])
            os.setgid(uid)
            os.setuid(uid)
        step = "directory"
        os.chdir(order["directory"])
        step = "stdin"
        if order["stdin"]:
            os.dup2(os.open(order["stdin"], os.O_RDONLY), 0)
        step = "logs"
        redirect(order, as_job=True)
        if not order["stderr"]:
            os.dup2(1, 2)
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
        if order["plain"]:
            # posix_spawn does not tell which step failed; the long way round will.
            with contextlib.suppress(OSError, ValueError):
                pid = spawn_plain(order)
        try:
            pid = pid or os.fork() or become_job(order, self.failures_out)
        except OSError as error:
            self.unsent += pack(("exited", key, 0, 0.0, 0, ("container", error.errno), False))
        else:
            self.keys[pid] = key
            self.unsent += pack(("started", key, pid))

    def send_signal(self, key: int, number: int) -> None:
        for pid in (pid for pid, its_key in self.keys.items() if its_key == key):
            with contextlib.suppress(PermissionError):
                try:
                    os.killpg(pid, number)
                except ProcessLookupError:  # it has not made its group yet
                    os.kill(pid, number)

    def reap(self) -> None:
        ended = []
        with contextlib.suppress(ChildProcessError):
            while (child := os.wait4(-1, os.WNOHANG))[0]:
                if child[0] in self.keys:
                    ended.append((self.keys.pop(child[0]), *child))
        # What outlives a job's first process has been adopted by now. Mostly there is nothing.
        strays = bool(ended and children() - self.keys.keys())
        for key, pid, status, used in ended:
            failure = self.failure_of(pid) if status else None
            cpu = used.ru_utime + used.ru_stime
            self.unsent += pack(("exited", key, status, cpu, used.ru_maxrss, failure, strays))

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
    if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        sys.exit("This kernel cannot hand a job's orphans to the agent.")
    try:
        with contextlib.suppress(BrokenPipeError):
            Launcher(orders, news).serve()
    finally:
        kill_everything()


if __name__ == "__main__":
    main()
