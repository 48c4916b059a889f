"""A real portal, real agents and the real CLI, for end-to-end tests.

def test_a_job_runs(pool):
    pool.add_agent("a", "NUM_CPUS = 2")
    folder = pool.folder({"job.sub": "executable = run.sh\\nqueue", "run.sh": "#!/bin/sh\\n"})
    batch = pool.json("submit", "job.sub", cwd=folder)["batch"]
    pool.roost("wait", batch)
    assert pool.json("q", batch)[0]["state"] == "completed"
"""

import json
import os
import shutil
import subprocess
import sysconfig
import tempfile
from contextlib import ExitStack
from pathlib import Path

import requests

from tests.e2e import inspector
from tests.e2e.databases import new_database
from tests.e2e.processes import DEADLINE_SECONDS, Process, wait_until

COMMAND_SECONDS = 240
_NOT_INHERITED = ("ROOST_", "DJANGO_", "PYTEST_", "PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "XDG_")


class Pool:
    """Without a template it is bare: no data folder, no users, and nothing started."""

    def __init__(self, template=None):
        # Not under pytest's tmp_path, which a job's own uid cannot enter.
        self.root = Path(tempfile.mkdtemp(prefix="roost-pool-")).resolve()
        self.root.chmod(0o755)
        self.data = self.root / "data"
        self.bin = Path(sysconfig.get_path("scripts"))
        self.database = self._new_database(template)
        self.portal = None
        self.agents = {}
        self.url = ""
        self.token = template and template.token  # the API token of the user "admin"
        self.join_token = template and template.join_token
        self.allow_tracebacks = False
        self._processes = []
        self._http = requests.Session()
        self._http.trust_env = False
        (self.root / "tmp").mkdir()
        (self.root / "tmp").chmod(0o1777)
        self.environment = {
            **{key: text for key, text in os.environ.items() if not key.startswith(_NOT_INHERITED)},
            "ROOST_DATA": str(self.data),
            "ROOST_DATABASE_URL": self.database.url,
            "XDG_CONFIG_HOME": str(self.root / "config"),
            "XDG_CACHE_HOME": str(self.root / "cache"),
            "XDG_DATA_HOME": str(self.root / "share"),
            "TMPDIR": str(self.root / "tmp"),
            "no_proxy": "127.0.0.1",
        }
        if template:
            shutil.copytree(template.data, self.data)

    def _new_database(self, template):
        return new_database(self.data, template and template.database)

    def prepare(self):
        """Makes this pool a template, from which others start without migrating."""
        self.manage("migrate")
        self.token = self.add_user("admin", admin=True)
        self.join_token = self.manage("join_token", "--uses", 10_000)

    # Processes

    def spawn(self, name, command, **variables):
        """Starts any program, which then counts as part of the pool."""
        process = Process(name, command, {**self.environment, **variables}, self.root)
        self._processes.append(process)
        process.start()
        return process

    def start_portal(self, *flags, local_agent=False, **variables):
        """Starts it, or starts it again on the same port. Variables: ROOST_LEASE_SECONDS="3"."""
        port = self.url.rpartition(":")[2] or 0
        command = [self.bin / "roost", "up", "--port", port, *flags]
        if not local_agent:
            command.append("--no-agent")
        self.portal = self.spawn(f"portal-{len(self._processes)}", command, **variables)
        self.wait_until(lambda: "Ctrl+C" in self.portal.output(), "the portal's start")
        self.url = (self.data / "address").read_text().strip()
        if self.url.startswith("https:"):
            self.url = f"https://127.0.0.1:{self.url.rpartition(':')[2]}"
            self._http.verify = variables.get("SSL_CERT_FILE") or str(self.authority())
        self.request("GET", "/healthz").raise_for_status()
        return self.portal

    def authority(self):
        """A file with the certificate of the portal's own CA."""
        file = self.root / "portal-ca.crt"
        file.write_text(json.loads((self.data / "authority.json").read_text())["certificate"])
        return file

    def restart_portal(self, *flags, kill=False, **options):
        self.portal.kill() if kill else self.portal.stop()
        return self.start_portal(*flags, **options)

    def add_agent(self, name, config="", *, token=None, wait=True, **variables):
        """Starts an agent with this configuration text. Its state is in NAME.state in `root`."""
        stem = self.root / name
        # Trying the host's container runtimes would slow down every start.
        Path(f"{stem}.conf").write_text(f"CONTAINER_RUNTIMES =\n{config}")
        command = [self.bin / "roost-agent", "run", "--portal", self.url, "--name", name]
        command += ["--token", token or self.join_token]
        command += ["--state", f"{stem}.state", "--config", f"{stem}.conf"]
        self.agents[name] = self.spawn(f"agent-{name}", command, **variables)
        if wait:
            self.wait_until(lambda: name in self.connected(), f"the machine {name}")
        return self.agents[name]

    def connected(self):
        """The names of the machines that are connected."""
        rows = self.database.query("SELECT name FROM pool_machine WHERE connected AND advert <> ''")
        return {name for (name,) in rows}

    def wait_until(self, condition, what="the condition", timeout=DEADLINE_SECONDS):
        """Polls until `condition()` is true and returns its value. Fails once a process dies."""

        def checked():
            self._check_alive()
            return condition()

        return wait_until(checked, what, timeout)

    def _check_alive(self):
        for process in self._processes:
            assert not process.has_died, f"{process.name} died:\n{process.output()[-4000:]}"

    # Clients

    def client_environment(self, token=None):
        known = {"ROOST_URL": self.url, "ROOST_TOKEN": token or self.token}
        return {**self.environment, **(known if known["ROOST_TOKEN"] else {})}

    def roost(self, *arguments, cwd=None, token=None, status=0, input="", env=None):
        """Runs the CLI as "admin", or as the token's user. `status=None` accepts any exit."""
        done = subprocess.run(
            [self.bin / "roost", *map(str, arguments)],
            cwd=cwd or self.root,
            env={**self.client_environment(token), **(env or {})},
            input=input,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=COMMAND_SECONDS,
        )
        report = f"roost {arguments} exited {done.returncode}:\n{done.stdout}\n{done.stderr}"
        assert status in (None, done.returncode), report
        assert self.allow_tracebacks or "Traceback (most" not in done.stderr, report
        return done

    def json(self, *arguments, **options):
        return json.loads(self.roost(*arguments, "--json", **options).stdout)

    def manage(self, *arguments):
        """The last line that `roost manage` prints."""
        return self.roost("manage", *arguments).stdout.rstrip().rpartition("\n")[2]

    def add_user(self, name, *, admin=False):
        """Returns the user's API token."""
        return self.manage("add_user", name, *(["--admin"] if admin else []))

    def request(self, method, path, *, token=None, headers=None, **options):
        """One HTTP request, which costs far less than a run of the CLI: poll with this."""
        headers = {"Authorization": f"Bearer {token or self.token}", **(headers or {})}
        options.setdefault("timeout", DEADLINE_SECONDS)
        return self._http.request(method, self.url + path, headers=headers, **options)

    def get(self, path, **options):
        """The JSON at a path under /api/v1/."""
        response = self.request("GET", f"/api/v1/{path}", **options)
        assert response.ok, response.text
        return response.json()

    def sign_in_link(self, name="admin"):
        return self.request("POST", f"/api/v1/users/{name}/sign-in-link/").json()["url"]

    def folder(self, files=None):
        """A new folder with these files: path -> text or bytes. Scripts are made executable."""
        folder = Path(tempfile.mkdtemp(prefix="job-", dir=self.root))
        folder.chmod(0o755)
        for name, content in (files or {}).items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            data = content.encode() if isinstance(content, str) else content
            path.write_bytes(data)
            path.chmod(0o755 if data.startswith(b"#!") else 0o644)
        return folder

    def mailbox(self):
        """A new folder where any job may read and write, to signal to and from the test."""
        folder = self.folder()
        folder.chmod(0o777)
        return folder

    # The end

    def __enter__(self):
        return self

    def __exit__(self, *error):
        with ExitStack() as last:
            last.callback(shutil.rmtree, self.root, ignore_errors=True)
            last.callback(self.database.drop)
            last.callback(self._http.close)
            last.callback(self._print_logs)
            with ExitStack() as processes:
                # Agents first, while there is a portal to take their last reports.
                for process in sorted(self._processes, key=lambda each: not self._is_portal(each)):
                    processes.callback(process.clean_up)
                self._check_alive()
            self._check_outcome()

    def _is_portal(self, process):
        return process is self.portal

    def _check_outcome(self):
        for process in [] if self.allow_tracebacks else self._processes:
            assert "Traceback (most" not in process.output(), f"{process.name} logged a traceback."
        if self.url:
            assert inspector.violations(self.environment) == []

    def _print_logs(self):
        for name, log in {process.name: process.output() for process in self._processes}.items():
            print(f"--- {name} ---\n{log[-8000:]}")
