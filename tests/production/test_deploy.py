"""The files of deploy/, and the script that runs them."""

import re
import shutil
import signal
import socket
import ssl
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from deploy.local.layout import DEPLOY, PORT_FILE, Layout, last_port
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


def test_a_folder_keeps_its_port_unless_that_is_taken(tmp_path):
    assert last_port(tmp_path) == 0
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        (tmp_path / PORT_FILE).write_text(str(port))
        assert last_port(tmp_path) == 0
    assert last_port(tmp_path) == port


def test_the_script_starts_the_stack_restarts_a_member_follows_the_ca_and_leaves_nothing():
    with Stack() as place:
        command = [sys.executable, "-m", "deploy.local", "--port", 0, "--https"]
        script = place.spawn("script", command, PYTHONPATH=str(DEPLOY.parent))
        place.wait_until(lambda: "Ctrl+C" in script.output(), "the stack's start", 240)
        variables = re.search(r"source (\S+)", script.output())[1]

        def roost(words):
            line = ["bash", "-c", f"source {variables} && {place.bin}/roost {words}"]
            return subprocess.check_output(line, env=place.environment, text=True).strip()

        def serves_under_the_new_ca():
            context = ssl.create_default_context(cadata=Layout(root).authority())
            with suppress(OSError):  # the old certificate, or a reload under way
                with socket.create_connection(("127.0.0.1", port)) as plain:
                    context.wrap_socket(plain, server_hostname="127.0.0.1").close()
                return True

        assert roost("status --json") == "[]"
        root, port = Path(variables).parent, re.search(r"nginx .* port (\d+)", script.output())[1]
        assert (root / PORT_FILE).read_text() == port
        roost("manage ca --new")
        place.wait_until(serves_under_the_new_ca)
        psutil.Process(int(re.search(r"redis +process (\d+)", script.output())[1])).kill()
        place.wait_until(lambda: "redis ended, and is now" in script.output())
        members = script.children()
        assert script.stop(signal.SIGINT) == 0
        assert all(map(is_gone, members))
        assert list((place.root / "tmp").glob("roost-stack-*")) == []
