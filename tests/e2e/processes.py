"""Real processes under a test's control."""

import os
import signal
import subprocess
import time
from contextlib import suppress

import psutil

DEADLINE_SECONDS = 60


def wait_until(condition, what="the condition", timeout=DEADLINE_SECONDS):
    """Polls until `condition()` is true, and returns its value."""
    deadline, pause = time.monotonic() + timeout, 0.02
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Waited {timeout} s in vain for {what}."
        time.sleep(pause)
        pause = min(pause * 1.3, 0.25)
    return value


def is_gone(process):
    """Whether a psutil.Process has ended, even if nobody has reaped it yet."""
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Process:
    """A program that can be stopped, killed and started again. All its output goes to one file."""

    def __init__(self, name, command, environment, folder):
        self.name = name
        self.command = [str(word) for word in command]
        self.environment = environment
        self.folder = folder
        self.log = folder / f"{name}.log"
        self.log.touch()
        self._popen = None
        self._should_run = False
        self._descendants = []

    @property
    def pid(self):
        return self._popen.pid

    @property
    def is_running(self):
        return self._popen is not None and self._popen.poll() is None

    @property
    def has_died(self):
        return self._should_run and not self.is_running

    def output(self):
        return self.log.read_text(errors="replace")

    def children(self):
        return psutil.Process(self.pid).children()

    def start(self):
        assert not self.is_running, f"{self.name} is already running."
        with self.log.open("ab") as log:
            self._popen = subprocess.Popen(
                self.command,
                env=self.environment,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        self._should_run = True

    def send(self, number):
        """Sends a signal that does not end the process, such as SIGSTOP."""
        os.kill(self.pid, number)

    def stop(self, number=signal.SIGTERM):
        """Returns the exit status."""
        if self.is_running:
            self._descendants += psutil.Process(self.pid).children(recursive=True)
            self._popen.send_signal(number)
            self._popen.send_signal(signal.SIGCONT)
        return self.wait()

    def kill(self):
        self.stop(signal.SIGKILL)

    def wait(self):
        """For an exit that the test expects. Returns its status."""
        self._should_run = False
        return self._popen.wait(DEADLINE_SECONDS)

    def restart(self):
        self.stop()
        self.start()

    def clean_up(self):
        """Ends it, and whatever it left behind at any stop or kill."""
        try:
            if self._popen:
                self.stop()
        finally:
            if self.is_running:
                self.kill()
            for process in self._descendants:
                if not is_gone(process):
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
