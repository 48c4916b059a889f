"""The files of deploy/, and the script that runs them."""

import re
import shutil
import signal
import subprocess
import sys

import psutil

from deploy.local.layout import DEPLOY
from tests import programs
from tests.e2e.processes import is_gone
from tests.e2e.stack import Stack


def test_systemd_accepts_the_units(tmp_path):
    analyze = programs.require("systemd-analyze")
    for unit in (DEPLOY / "systemd").iterdir():
        text = re.sub(r"(?m)^ExecStart=\S+", f"ExecStart={shutil.which('true')}", unit.read_text())
        (tmp_path / unit.name).write_text(text)
    command = [analyze, "verify", "--recursive-errors=no", "--man=no", *tmp_path.iterdir()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "roost" in done.stderr) == (0, False), done.stderr


def test_the_manual_names_every_setting_of_the_portal():
    top = DEPLOY.parent
    read = "".join(file.read_text() for file in (top / "portal").rglob("*settings.py"))
    read += (DEPLOY / "roost.env").read_text()
    names = set(re.findall(r'(?m)(?:"|^)(ROOST_[A-Z0-9_]*[A-Z])["=]', read))
    manual = (top / "docs/production.md").read_text()
    families = tuple(re.findall(r"`(ROOST_\w+)\*`", manual))
    assert {"ROOST_REDIS_URL", "ROOST_HOST"} <= names
    assert [n for n in names if f"`{n}`" not in manual and not n.startswith(families)] == []


def test_the_script_starts_the_stack_restarts_a_member_and_leaves_nothing():
    with Stack() as place:
        command = [sys.executable, "-m", "deploy.local", "--port", 0]
        script = place.spawn("script", command, PYTHONPATH=str(DEPLOY.parent))
        place.wait_until(lambda: "Ctrl+C" in script.output(), "the stack's start", 240)
        variables = re.search(r"source (\S+)", script.output())[1]
        status = ["bash", "-c", f"source {variables} && {place.bin}/roost status --json"]
        assert subprocess.check_output(status, env=place.environment, text=True).strip() == "[]"
        psutil.Process(int(re.search(r"redis +process (\d+)", script.output())[1])).kill()
        place.wait_until(lambda: "redis ended, and is now" in script.output())
        members = script.children()
        assert script.stop(signal.SIGINT) == 0
        assert all(map(is_gone, members))
        assert list((place.root / "tmp").glob("roost-stack-*")) == []
