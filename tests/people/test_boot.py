"""Under a temporary root, with stand-ins for systemctl and loginctl."""

import os
import socket
import subprocess
import sys
from types import SimpleNamespace

import filelock
import pytest
from click.testing import CliRunner

from portal.embedded import boot
from roost.cli import main
from tests import programs

TOOL = """#!/bin/sh
call="${0##*/} $*"
case "$call" in *is-active*) exit 3;; esac
echo "$call" >>"${0%/*}/calls"
case "$call" in *"${REFUSE:-nothing}"*) echo "Access denied" >&2; exit 1;; esac
"""
AWKWARD = 'a b"c\\d$HOME`e`%h'


@pytest.fixture
def host(tmp_path, monkeypatch):
    (tmp_path / "run/systemd/system").mkdir(parents=True)
    for name in ("systemctl", "loginctl"):
        (tmp_path / name).write_text(TOOL)
        (tmp_path / name).chmod(0o755)
    monkeypatch.setattr(boot, "ROOT", tmp_path)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setattr(sys, "argv", ["/opt/venv/bin/roost"])
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("ROOST_DATA", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    return SimpleNamespace(
        port=port,
        up=lambda *words: CliRunner().invoke(main, ["up", "--port", str(port), *words]),
        calls=lambda: (tmp_path / "calls").read_text().splitlines(),
        unit=tmp_path / "etc/systemd/system/roost-portal.service",
        variables=tmp_path / "etc/roost/portal.env",
    )


def test_root_gets_a_system_unit_with_its_options_and_private_variables(
    host, tmp_path, monkeypatch
):
    given = {"ROOST_SECRET_KEY": AWKWARD, "ROOST_BLOBS": "share", "ROOST_TOKEN": "a client's"}
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    assert "now starts at boot" in host.up("--at-boot", "--no-agent", "--https").output
    assert (
        f" /opt/venv/bin/roost up --data {tmp_path}/data --host 127.0.0.1 --port {host.port}"
        " --no-agent --https\n"
    ) in host.unit.read_text()
    assert "ROOST_SECRET_KEY" not in host.unit.read_text()
    assert host.variables.stat().st_mode & 0o777 == 0o600
    # systemd reads double quotes as a shell does.
    script = f'. {host.variables}; printf "%s|" "$ROOST_SECRET_KEY" "$ROOST_BLOBS" "$ROOST_TOKEN"'
    read = subprocess.check_output(["/bin/sh", "-c", script], env={}, text=True)
    assert read == f"{AWKWARD}|{tmp_path}/share||"
    assert [call.split()[1] for call in host.calls()] == ["daemon-reload", "enable", "restart"]


def test_systemd_accepts_the_unit(host):
    analyze = programs.require("systemd-analyze")
    assert host.up("--at-boot", "--data", AWKWARD).exit_code == 0
    command = [analyze, "verify", "--recursive-errors=no", "--man=no", host.unit]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "roost-portal" in done.stderr) == (0, False), done.stderr


def test_another_account_gets_a_user_unit_and_lingers(host, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1234)
    assert host.up("--at-boot").exit_code == 0
    text = (tmp_path / "home/systemd/user/roost-portal.service").read_text()
    assert ("WantedBy=default.target" in text, "User=" in text) == (True, False)
    assert host.calls()[-2:] == [
        "systemctl --user restart roost-portal.service",
        "loginctl enable-linger 1234",
    ]
    monkeypatch.setenv("REFUSE", "linger")
    refused = host.up("--at-boot")
    assert (refused.exit_code, "sudo loginctl enable-linger 1234" in refused.output) == (2, True)


def test_undoing_it_removes_the_unit_and_its_secrets_and_keeps_the_data(host, tmp_path):
    host.up("--at-boot")
    assert host.up("--not-at-boot").exit_code == 0
    assert "systemctl disable --now roost-portal.service" in host.calls()
    assert not host.unit.exists()
    assert not host.variables.exists()
    assert (tmp_path / "data/secret_key").exists()
    assert "starts no portal at boot" in host.up("--not-at-boot").output


def test_a_portal_that_runs_by_hand_is_left_running(host, tmp_path):
    with filelock.FileLock(tmp_path / "data/portal.lock"):
        assert "running by hand" in host.up("--at-boot").output
    assert host.calls()[-1] == "systemctl enable roost-portal.service"


def test_what_could_never_start_is_refused_before_anything_is_written(host, tmp_path):
    assert "fixed port" in host.up("--at-boot", "--port", "0").output
    assert "Cannot read" in host.up("--at-boot", "--cert", "missing.pem").output
    with socket.create_server(("127.0.0.1", host.port)):
        assert "already in use" in host.up("--at-boot").output
    (tmp_path / "run/systemd/system").rmdir()
    refused = host.up("--at-boot")
    assert (refused.exit_code, "does not run systemd" in refused.output) == (2, True)
    assert not (tmp_path / "etc").exists()


def test_a_refusal_of_systemds_is_passed_on(host, monkeypatch):
    monkeypatch.setenv("REFUSE", "enable")
    refused = host.up("--at-boot")
    assert (refused.exit_code, "failed: Access denied" in refused.output) == (2, True)
