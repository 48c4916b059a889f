"""Batches whose jobs run until the test lets them go, for tests of who runs where and when."""

from roost import Client

SCRIPT = """#!/bin/sh
umask 0
touch "$1/on.$2"
until [ -e "$1/go" ] || [ -e "$1/go.$2" ]; do echo >> "$1/ticks.$2"; sleep 0.1; done
"""


class Waiters:
    """It submits in this process, which costs far less than a run of the CLI."""

    def __init__(self, pool, lines, token=None):
        self.pool, self.box = pool, pool.mailbox()
        text = f"executable = run.sh\narguments = {self.box} $(Process)\n{lines}\n"
        with Client(pool.url, token or pool.token) as client:
            submitted = client.submit(text=text, directory=pool.folder({"run.sh": SCRIPT}))
        self.batch, self.findings = submitted.batch, submitted.findings

    def go(self, proc=None):
        (self.box / ("go" if proc is None else f"go.{proc}")).touch()

    def row(self):
        return self.pool.get(f"batches/{self.batch}/")

    def jobs(self, state=""):
        return self.pool.get(f"batches/{self.batch}/jobs/?state={state}")["results"]

    def tries(self, proc=0):
        return self.pool.get(f"jobs/{self.batch}.{proc}/")["tries"]

    def started(self, count=1):
        """Waits until that many programs have begun. Gives the jobs that run."""
        self.pool.wait_until(lambda: len(list(self.box.glob("on.*"))) >= count, f"{count} starts")
        return self.jobs("running")

    def waits_for(self, code, words=""):
        """Once its idle jobs have this reason, the dispatcher has placed all that it will."""

        def reason():
            why = self.pool.get(f"batches/{self.batch}/why/")
            return why["code"] == code and words in why["message"] and why["message"]

        return self.pool.wait_until(reason, f"the reason {code} {words}")

    def finish(self):
        self.go()
        self.pool.wait_until(lambda: (row := self.row())["completed"] == row["total"], "the end")
        return self.jobs()


def empty(pool):
    """Leaves a shared pool with no job, for its next test."""
    if batches := [row["batch"] for row in pool.get("batches/?active=true")["results"]]:
        pool.request("POST", "/api/v1/remove/", json={"ids": batches}).raise_for_status()
    pool.wait_until(lambda: not any(row["jobs"] for row in pool.get("machines/")["results"]))


def signed_in(pool, new_page, name="admin", **options):
    page = new_page(base_url=pool.url, **options)
    page.goto(pool.sign_in_link(name))
    return page
