"""A throwaway Debian that boots a real systemd. It shares this host's network."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from filelock import FileLock

from portal.installers.building.parts import Store
from tests import programs
from tests.e2e.processes import wait_until

PACKAGES = "systemd,systemd-sysv,dbus,curl,procps"
_BOOT = """
echo $$ > "$1/cgroup.procs"
exec unshare -mCpf --mount-proc --propagation private sh -ec '
    mount -t tmpfs run /run
    mount -t cgroup2 cgroup /sys/fs/cgroup
    exec systemd-nspawn --directory "$0" --machine debian --register=no --keep-unit \
        --link-journal=no --console=pipe --boot' "$2"
"""


class Debian:
    def __init__(self, tree, init):
        self.tree, self._init = tree, init

    def run(self, script, status=0):
        """Runs shell text as its root. `status=None` accepts any exit."""
        done = subprocess.run(
            ["nsenter", "--all", "--target", str(self._init), "sh", "-ec", script],
            env={"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=240,
        )
        report = f"{script} exited {done.returncode}:\n{done.stdout}\n{done.stderr}"
        assert status in (None, done.returncode), report
        return done

    def path(self, inside):
        return self.tree / inside.lstrip("/")


@contextmanager
def booted():
    for program in ("debootstrap", "systemd-nspawn", "nsenter"):
        programs.require(program)
    if os.geteuid() != 0:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs root, for systemd")
    with tempfile.TemporaryDirectory(prefix="roost-debian-") as folder, _cgroup() as cgroup:
        tree, console = Path(folder, "tree"), Path(folder, "console")
        subprocess.run(["cp", "-a", _cached_tree(), tree], check=True)
        with console.open("wb") as log:
            command = ["sh", "-ec", _BOOT, "boot", cgroup, tree]
            boot = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        debian = None
        try:
            debian = Debian(tree, wait_until(lambda: _init_of(boot, console), "systemd's start"))
            wait_until(lambda: _is_up(debian), "the end of the boot")
            yield debian
        finally:
            if debian:
                print(debian.run("journalctl --no-pager --lines 150", status=None).stdout)
            (cgroup / "cgroup.kill").write_text("1")
            boot.wait()


def _init_of(boot, console):
    assert boot.poll() is None, console.read_text()
    for process in psutil.Process(boot.pid).children(recursive=True):
        try:
            if process.name() == "systemd":
                return process.pid
        except psutil.NoSuchProcess:
            continue
    return None


def _is_up(debian):
    return debian.run("systemctl is-active multi-user.target", status=None).returncode == 0


@contextmanager
def _cgroup():
    """A new one of version 2, below this process's own."""
    mount = next(each for each in psutil.disk_partitions(all=True) if each.fstype == "cgroup2")
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    own = next(line.removeprefix("0::/") for line in lines if line.startswith("0::"))
    cgroup = Path(tempfile.mkdtemp(prefix="roost-test-", dir=Path(mount.mountpoint, own)))
    cgroup.chmod(0o755)
    try:
        yield cgroup
    finally:
        wait_until(lambda: "populated 0" in (cgroup / "cgroup.events").read_text(), "its end")
        for path, _, _ in os.walk(cgroup, topdown=False):
            os.rmdir(path)


def _cached_tree():
    cache = Store().cache.with_name("tests")
    tree = cache / f"debian-{PACKAGES.replace(',', '-')}"
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(cache / "debian.lock"):
        if not tree.exists():
            fresh = tree.with_name("debian-new")
            shutil.rmtree(fresh, ignore_errors=True)
            # In a namespace, so that no mount of debootstrap's outlives it.
            command = ["unshare", "--mount", "debootstrap", "--variant=minbase", "--exclude=apt"]
            command += [f"--include={PACKAGES}", "bookworm", fresh]
            done = subprocess.run(command, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout[-3000:] + done.stderr
            for unused in ("var/cache/apt", "usr/share/doc", "usr/share/locale", "usr/share/man"):
                shutil.rmtree(fresh / unused, ignore_errors=True)
            fresh.rename(tree)
    return tree
