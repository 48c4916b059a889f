"""The production stack as a Pool: every member is a real process, started from deploy/.

with Stack(stack_template) as stack:       # or Stack(), and then stack.prepare()
    stack.start_portal(ROOST_LEASE_SECONDS="5")
    stack.add_agent("a")
    stack.active_dispatcher().kill()
    stack.members["redis"].kill()
    stack.members["redis"].start()
"""

import shutil
import signal
from contextlib import closing, suppress

import psutil
import psycopg2
import pytest
import requests

from deploy.local.layout import CERTIFICATE, Layout, Missing, program
from portal.production import locks
from tests import programs
from tests.e2e.harness import Pool
from tests.e2e.processes import Process, is_gone, wait_until

_SERVICES = ("postgres", "redis", "nginx")
_START_SECONDS = 180


class Server(Process):
    """PostgreSQL or nginx, whose children must share its fate."""

    def _family(self):
        own = psutil.Process(self.pid)
        return [own, *own.children(recursive=True)]

    def send(self, number):
        for process in self._family():
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def stop(self, number=signal.SIGINT):  # on SIGTERM, PostgreSQL waits for all its clients
        family = []
        if self.is_running:
            if number == signal.SIGKILL:
                self.send(signal.SIGSTOP)  # so that it has no more children
            family = self._family()
            self.send(signal.SIGKILL if number == signal.SIGKILL else signal.SIGCONT)
        status = super().stop(number)
        wait_until(lambda: all(map(is_gone, family)), f"the end of {self.name}'s children")
        return status


class Portal:
    """All of Roost's own members, for a test that treats the portal as one process."""

    def __init__(self, members):
        self._members = members

    @property
    def is_running(self):
        return all(each.is_running for each in self._members)

    def output(self):
        return "".join(each.output() for each in self._members)

    def send(self, number):
        for each in self._members:
            if each.is_running:
                each.send(number)

    def stop(self, number=signal.SIGTERM):
        self.send(number)
        self.send(signal.SIGCONT)
        return max((each.wait() for each in self._members), key=abs, default=0)

    def kill(self):
        self.stop(signal.SIGKILL)


class _Database:
    def __init__(self, url):
        self.url = url

    def query(self, sql):
        with closing(psycopg2.connect(self.url)) as connection, connection.cursor() as cursor:
            connection.autocommit = True
            cursor.execute(sql)
            return cursor.fetchall() if cursor.description else []

    def answers(self):
        with suppress(psycopg2.OperationalError):
            return self.query("SELECT 1")

    def drop(self):
        """It goes with its folder."""


class Stack(Pool):
    """Nothing is written to `layout.postgres` or to the blobs before the first start.

    `environment` is for every process, and `variables[NAME]` for one member.
    """

    def __init__(self, template=None, *, https=False):
        try:
            for name in ("initdb", "redis-server", "nginx"):
                program(name)
        except Missing as missing:
            programs.require(str(missing))
        self._template, self._https = template, https
        super().__init__(template)
        self.environment |= self.layout.environment()
        self.ports = self.layout.ports
        self.members = {}
        self.variables = {name: {} for name in self.layout.members}

    def _new_database(self, template):
        self.layout = Layout(self.root, https=self._https)
        if template:
            shutil.copy(template.root / "password", self.root)
        return _Database(self.layout.environment()["ROOST_DATABASE_URL"])

    def prepare(self):
        self.start_database()
        super().prepare()
        self.members["postgres"].stop()

    def start_database(self):
        """Enough for `manage`."""
        if self._template and not (self.layout.postgres / "data").exists():
            shutil.copytree(self._template.layout.postgres / "data", self.layout.postgres / "data")
        self.layout.prepare(self.environment["ROOST_BLOBS"])
        self._start("postgres", {})
        self.wait_until(self.database.answers, "PostgreSQL")

    def start_portal(self, *flags, local_agent=False, **variables):
        """Starts each member that is not running."""
        if flags or local_agent:
            pytest.skip('tests "roost up"')
        if "ROOST_BLOBS" in variables:  # nginx must learn of it
            self.environment["ROOST_BLOBS"] = variables["ROOST_BLOBS"]
        self.start_database()
        self.url = self.layout.url
        if self._https:
            self.roost(*self.layout.command(CERTIFICATE)[1:])
            self._http.verify = str(self.authority())
        for name in self.layout.members:
            self._start(name, variables)
        self.portal = Portal([each for name, each in self.members.items() if name not in _SERVICES])
        self.wait_until_whole()
        return self.portal

    def _start(self, name, variables):
        if name not in self.members:
            kind = Server if name in ("postgres", "nginx") else Process
            self.members[name] = kind(name, self.layout.command(name), {}, self.root)
            self._processes.append(self.members[name])
        member = self.members[name]
        if not member.is_running:
            member.environment = {**self.environment, **variables, **self.variables[name]}
            member.start()

    def wait_until_whole(self):
        """Until every web process and dispatcher answers, and nginx leads to the active one."""
        for name in (*self.layout.named("web"), *self.layout.named("dispatcher")):
            url = f"http://127.0.0.1:{self.ports[name]}/healthz"
            self.wait_until(lambda url=url: self._status("GET", url) == 200, name, _START_SECONDS)
        self.active_dispatcher()
        poll = f"{self.url}/agent/v1/poll"
        self.wait_until(lambda: self._status("POST", poll, data="{}") == 400, "nginx")
        self.wait_until(lambda: self._status("GET", f"{self.url}/healthz") == 200, "nginx")

    def _status(self, method, url, **options):
        with suppress(requests.RequestException):
            return self._http.request(method, url, timeout=10, **options).status_code

    def active_dispatcher(self, other_than=None):
        """Waits until there is one."""

        def found():
            named = f"SELECT application_name FROM pg_stat_activity WHERE pid IN ({locks.HOLDER})"
            with suppress(psycopg2.OperationalError):
                for (text,) in self.database.query(named % locks.OFFICE):
                    (name,) = (key for key, port in self.ports.items() if text.endswith(f":{port}"))
                    return self.members[name] is not other_than and self.members[name]
            return None

        return self.wait_until(found, "an active dispatcher")

    def __exit__(self, *error):
        try:
            for process in reversed(self._processes):
                if process.is_running and not self._is_portal(process):
                    process.clean_up()
            # All at once, which takes a third of the time.
            own = (each for name, each in self.members.items() if name not in _SERVICES)
            Portal([each for each in own if each.is_running]).stop()
        finally:
            super().__exit__(*error)

    def _is_portal(self, process):
        return process in self.members.values()

    def _check_outcome(self):
        try:
            if self.url:
                self.environment["ROOST_DATABASE_URL"] = self.database.url
                self.start_database()
            super()._check_outcome()
        finally:
            if "postgres" in self.members:
                self.members["postgres"].clean_up()
