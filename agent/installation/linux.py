"""The agent under systemd, from the .deb or from the bundle."""

import os
import shutil
import subprocess
from pathlib import Path

from agent.errors import AgentError
from agent.installation.base import MARKER, ROOT, System, run

HOME = Path("/opt/roost-agent")
SERVICE = "roost-agent.service"
COMMANDS = ("roost-agent", "roost-agent-setup", "roost")
_UNIT = Path("/etc/systemd/system") / SERVICE
_LINKS = Path("/usr/local/bin")


class Linux(System):
    state = Path("/var/lib/roost-agent")
    config = Path("/etc/roost-agent/agent.conf")
    bundle = "tar.gz"
    upgrade_log = "See `journalctl -u roost-agent-upgrade`."

    def make_folders(self) -> None:
        _require_root()
        self.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.config.parent.mkdir(mode=0o755, exist_ok=True)

    def start_service(self) -> None:
        _systemctl("enable", SERVICE)
        if _has_systemd():  # not while an image is being prepared
            _systemctl("restart", SERVICE)

    def why_service_stopped(self) -> str | None:
        if subprocess.run(["systemctl", "--quiet", "is-active", SERVICE]).returncode == 0:
            return None
        command = ["journalctl", "--identifier=roost-agent", "--lines=1", "--output=cat"]
        return subprocess.run(command, capture_output=True, errors="replace").stdout.strip()

    def unpack(self, bundle: Path, folder: Path) -> Path:
        run("tar", "-xzf", bundle, "-C", folder, what="unpack the new agent")
        return folder / HOME.name / "runtime/bin/python3"

    def upgrade(self, package: Path, unpacked: Path) -> None:
        if package.suffix == ".deb":
            command = ["dpkg", "--install", str(package)]
        else:
            command = [str(unpacked / HOME.name / "bin/roost-agent-setup"), "install"]
        # Into the journal and not a pipe, whose reader is about to end.
        apart = ["systemd-run", "--quiet", "--wait", "--collect", "--unit=roost-agent-upgrade"]
        try:
            run(*apart, *command, what="run the installer")
        except AgentError as error:
            raise AgentError(f"{error} {self.upgrade_log}") from None


def install() -> None:
    """Makes a copy of this bundle the machine's agent, in place of any earlier one."""
    _require_root()
    if not (ROOT / SERVICE).is_file():
        raise AgentError("Only the Linux bundle can install itself. The portal offers it.")
    if not _has_systemd():
        raise AgentError(
            "This machine does not run systemd. Have its own service manager start "
            "`bin/roost-agent run` from the bundle."
        )
    _refuse_if_packaged("Install the newer .deb, or remove the package first.")
    fresh, old = HOME.with_suffix(".new"), HOME.with_suffix(".old")
    for leftover in (fresh, old):
        shutil.rmtree(leftover, ignore_errors=True)
    os.umask(0o022)
    HOME.parent.mkdir(exist_ok=True)
    # Unlike shutil, cp leaves the source's SELinux labels behind. Jobs' accounts use this Python.
    run("cp", "-R", ROOT, fresh, what=f"copy the bundle to {HOME.parent}")
    run("chmod", "-R", "u=rwX,go=rX", fresh, what="open the copy to jobs")
    (fresh / "invitation").unlink(missing_ok=True)
    (fresh / MARKER).write_text("tar.gz\n")
    _UNIT.write_bytes((fresh / SERVICE).read_bytes())
    _systemctl("daemon-reload")
    _systemctl("stop", SERVICE)
    if HOME.exists():
        HOME.rename(old)
    fresh.rename(HOME)
    shutil.rmtree(old, ignore_errors=True)
    for link in (_LINKS / name for name in COMMANDS):
        if not os.path.lexists(link):
            link.symlink_to(HOME / "bin" / link.name)


def uninstall(purge: bool) -> None:
    _require_root()
    _refuse_if_packaged("Remove it with `apt remove roost-agent`, or `apt purge roost-agent`.")
    if _UNIT.exists():
        _systemctl("disable", "--now", SERVICE)
        _UNIT.unlink()
        _systemctl("daemon-reload")
    for link in (_LINKS / name for name in COMMANDS):
        if link.resolve().is_relative_to(HOME):
            link.unlink()
    for folder in (HOME, Linux.state / "cache", *([Linux.state, Linux.config.parent] * purge)):
        shutil.rmtree(folder, ignore_errors=True)


def _refuse_if_packaged(advice: str) -> None:
    if (HOME / MARKER).is_file() and (HOME / MARKER).read_text().strip() == "deb":
        raise AgentError(f"The agent in {HOME} belongs to the package roost-agent. {advice}")


def _require_root() -> None:
    if os.geteuid() != 0:
        raise AgentError("Setting the service up needs root. Run this command with sudo.")


def _has_systemd() -> bool:
    return Path("/run/systemd/system").is_dir()


def _systemctl(*arguments: str) -> None:
    run("systemctl", *arguments, what=f"run `systemctl {' '.join(arguments)}`")
