"""The public Python API. Its modules load when first needed, so that a command starts quickly."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from roost import ids as identifiers
from roost.records import (
    BatchDetail,
    BatchRow,
    Changed,
    Check,
    Explanation,
    Fetched,
    JobDetail,
    JobRow,
    JobState,
    LogPiece,
    MachineRow,
    QueueRow,
    Result,
    Submitted,
)

from . import addresses
from .errors import RoostError, Unreachable, WaitTimeout

if TYPE_CHECKING:
    from roost.failure_records import FailureGroup, Fixed, Reproduced

    from .answers import Answers
    from .connection import Connection
    from .notices import NoticesClient
    from .people import PeopleClient
    from .pool import PoolClient
    from .redoing import Files
    from .templates import TemplateClient

__all__ = ["Client", "RoostError", "Unreachable", "WaitTimeout"]

Id = int | str
File = str | os.PathLike[str]
Overrides = Mapping[str, object] | Iterable[str]
Progress = Callable[[str, int, int], None]  # what is being done, bytes done, bytes in all


def _ignore(*_: object) -> None:
    pass


class Client:
    """Does what the `roost` command does. Use it from one thread at a time.

    Without `url` and `token` it takes ROOST_URL and ROOST_TOKEN, or else the stored login. It
    connects at the first call that needs the portal. `notice` gets remarks meant for a person.
    A batch is named by its number, and a job by text such as "7.3". A failure raises RoostError.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        notice: Callable[[str], None] = _ignore,
    ) -> None:
        self._url, self._token, self._notice = url, token, notice

    @cached_property
    def _portal(self) -> "Connection":
        url, token = addresses.find(self._url, self._token)
        from .connection import Connection

        return Connection(url, token)

    @property
    def url(self) -> str:
        """The portal's address."""
        return self._portal.url

    @property
    def notices(self) -> "NoticesClient":
        """The news of batches, and webhooks."""
        from .notices import NoticesClient

        return NoticesClient(self._portal)

    @property
    def people(self) -> "PeopleClient":
        """For admins: accounts, invitations and the audit log."""
        from .people import PeopleClient

        return PeopleClient(self._portal)

    @property
    def pool(self) -> "PoolClient":
        """Configuration, machines' standing, shares and limits."""
        from .pool import PoolClient

        return PoolClient(self._portal)

    @property
    def templates(self) -> "TemplateClient":
        """Saved submissions with fields."""
        from .templates import TemplateClient

        return TemplateClient(self._portal)

    def close(self) -> None:
        """Closes the connection. A later call opens a new one."""
        if "_portal" in vars(self):
            self._portal.session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # Accounts

    @classmethod
    def login(
        cls, url: str, *, token: str = "", user: str = "", password: str = "", pin: str = ""
    ) -> Self:
        """Checks a token, or trades a name and a password for one, and stores it for later.

        A password goes to a portal with a CA of its own only with that CA's `pin`, or its
        fingerprint.
        """
        import platform
        from contextlib import closing

        from roost import login

        from .connection import Connection

        url = addresses.tidy(url)
        if user:
            label = f"roost login on {platform.node()}"[:100]
            portal = Connection(url, "", addresses.tidy_pin(pin))
            with closing(portal.session):
                asked = {"username": user, "password": password, "name": label}
                token = portal.post("login/", asked, dict[str, Any])["token"]
        if not token.strip():
            raise RoostError("Give an API token, or a user's name and password.", "not_logged_in")
        with cls(url, token) as client:
            client.whoami()
            url = client.url
        login.save(url, token.strip())
        return client

    @staticmethod
    def logout() -> bool:
        """Forgets the stored login, and says whether there was one. The token stays valid."""
        from roost import login

        existed = login.path().exists()
        login.path().unlink(missing_ok=True)
        return existed

    def whoami(self) -> str:
        """The name of the token's user."""
        return str(self._portal.get("me/", dict[str, Any]).get("username"))

    # Submitting

    def submit(
        self,
        file: File | None = None,
        overrides: Overrides = (),
        *,
        text: str | bytes | None = None,
        directory: File = ".",
        name: str = "",
        key: str = "",
        trial: int | None = None,
        max_failures: int | None = None,
        progress: Progress = _ignore,
    ) -> Submitted:
        """Uploads what a description names, and queues its jobs.

        Give the description's `file` or its `text`. That file, and the paths in it, are relative
        to `directory`. `overrides` are its NAME=VALUE settings. With a `key` of your own, a
        repeated call gives the same batch. The first `trial` jobs run alone, and the batch stops
        itself after `max_failures`.
        """
        from . import describing, submitting

        limits = {"trial_jobs": trial, "max_failures": max_failures}
        wanted = {command: str(count) for command, count in limits.items() if count}
        described = describing.read(file, overrides, text, directory, wanted)
        return submitting.submit(lambda: self._portal, described, name, key, progress, self._notice)

    def check(
        self,
        file: File | None = None,
        overrides: Overrides = (),
        *,
        text: str | bytes | None = None,
        directory: File = ".",
    ) -> Check:
        """All that `submit` would say, with no upload. Mistakes are findings, and do not raise."""
        from . import describing, submitting

        return submitting.check(
            lambda: self._portal, lambda: describing.read(file, overrides, text, directory)
        )

    def dry_run(
        self,
        file: File | None = None,
        overrides: Overrides = (),
        *,
        text: str | bytes | None = None,
        directory: File = ".",
    ) -> list[dict[str, Any]]:
        """The jobs that a description makes, as batch 1. It needs no portal."""
        from . import describing

        return describing.jobs(describing.read(file, overrides, text, directory))

    # Looking

    def batches(self, *, all: bool = False, owner: str = "", name: str = "") -> list[BatchRow]:
        """Unfinished batches or `all`, oldest first. An admin gets everyone's."""
        found = self._portal.rows("batches/", BatchRow, active=not all, owner=owner, name=name)
        return list(found)[::-1]

    def queue(self, *, all: bool = False, owner: str = "", name: str = "") -> list[QueueRow]:
        """As `batches`, with an owner's batches of one chosen name summed into one row."""
        found = self._portal.rows("queue/", QueueRow, active=not all, owner=owner, name=name)
        return list(found)[::-1]

    def batch(self, batch: Id) -> BatchDetail:
        """One batch's counts."""
        return self._portal.get(f"batches/{_batch(batch)}/", BatchDetail)

    def jobs(self, batch: Id, *states: JobState) -> Iterator[JobRow]:
        """A batch's jobs in order, or those in these states. They are read page by page."""
        return self._portal.rows(f"batches/{_batch(batch)}/jobs/", JobRow, state=states)

    def job(self, job: Id) -> JobDetail:
        """One job, with its attempts, its events and its ad."""
        return self._portal.get(self._job_route(job), JobDetail)

    def why(self, id: Id) -> Explanation:
        """Why a job waits, is held or failed. For a batch: its first such job."""
        return self._portal.get(f"{_route(id)}why/", Explanation)

    def machines(self, constraint: str = "") -> list[MachineRow]:
        """The machines by name, or those for which a ClassAd expression is true."""
        found = self._portal.rows("machines/", MachineRow, constraint=constraint)
        return sorted(found, key=lambda machine: machine.name.lower())

    def wait(
        self,
        batch: Id,
        timeout: float | None = None,
        *,
        watch: Callable[[BatchDetail], None] | None = None,
    ) -> BatchDetail:
        """Returns once no job is idle or running, or raises WaitTimeout, a TimeoutError.

        It outlasts a restart of the portal. `watch` gets the counts twice a second.
        """
        from . import following

        return following.wait(self._portal, _batch(batch), timeout, watch, self._notice)

    def tail(
        self,
        job: Id,
        *,
        follow: bool = False,
        stderr: bool = False,
        last: int | None = None,
        attempt: int | None = None,
    ) -> Iterator[bytes]:
        """A job's output so far, or its `last` bytes, in pieces.

        With `follow` it goes on through the job's start and its retries, until the job has ended
        or is held.
        """
        from .following import Tail

        route = self._job_route(job) + ("stderr/" if stderr else "stdout/")

        def read(attempt: int | None, offset: int) -> LogPiece:
            return self._portal.get(route, LogPiece, attempt=attempt, offset=offset)

        tail = Tail(read, attempt, -last if last else 0, self._notice)
        return tail.to_the_end() if follow else tail.so_far()

    # Results

    def results(self, id: Id) -> Iterator[Result]:
        """What a batch or a job has brought back, without downloading it."""
        return self._portal.rows(f"{_route(id)}results/", Result)

    def fetch(
        self, id: Id, to: File = ".", *, logs: bool = False, progress: Progress = _ignore
    ) -> Fetched:
        """Lays a batch's or a job's results out under `to`, as HTCondor would in the job folder.

        A result goes under "7.3/" instead where jobs share its name, where it would overwrite a
        file changed since submit, or where it would leave `to` for a place that this account did
        not record at submit. `logs` adds the streams for which the description names no file.
        """
        from . import fetching

        return fetching.fetch(self._portal, *_parsed(id), to, logs, progress)

    # Failures, and running again

    def failures(self, batch: Id) -> "list[FailureGroup]":
        """Its failed jobs and those held for a fault, by cause. The largest group is first."""
        from roost.failure_records import FailureGroup

        return list(self._portal.rows(f"batches/{_batch(batch)}/failures/", FailureGroup))

    def failed_jobs(self, batch: Id, cause: str) -> Iterator[str]:
        """The jobs of the group whose `id` is `cause`."""
        from urllib.parse import quote

        from roost.failure_records import GroupMember

        route = f"batches/{_batch(batch)}/failures/{quote(cause, safe='')}/jobs/"
        return (member.job for member in self._portal.rows(route, GroupMember))

    def fix(
        self,
        id: Id,
        settings: Mapping[str, object] | None = None,
        *,
        files: "Files" = (),
        text: str | None = None,
        directory: File = ".",
        cause: str = "",
        rest: bool = False,
        progress: Progress = _ignore,
    ) -> "Fixed":
        """Changes one job, one group of a batch's failures or all of them, and runs those again.

        `files` replace the batch's, and `text` its description. With `rest`, the jobs that have
        yet to run get the changes too, and those that a trial or a stop has held go on.
        """
        from roost.failure_records import Fixed, FixOrder

        from . import redoing

        batch, proc = _parsed(id)
        order = FixOrder(
            settings=_texts(settings),
            files=redoing.changed_files(self._portal, files, directory, progress),
            text=text,
            cause=cause,
            procs=None if proc is None else [proc],
            rest=rest,
        )
        return self._portal.post(f"batches/{batch}/fix/", order, Fixed)

    def resubmit(
        self,
        batch: Id,
        settings: Mapping[str, object] | None = None,
        *,
        files: "Files" = (),
        text: str | None = None,
        directory: File = ".",
        name: str = "",
        key: str = "",
        progress: Progress = _ignore,
    ) -> Submitted:
        """Makes a new batch from an earlier one, with changes as for `fix`."""
        from roost.failure_records import Resubmission

        from . import redoing

        route = f"batches/{_batch(batch)}/resubmit/"
        folder = redoing.changed_files(self._portal, files, directory, progress)
        asked = Resubmission(settings=_texts(settings), files=folder, text=text, name=name)
        return redoing.queue(self._portal, route, asked, key)

    def reproduce(
        self,
        job: Id,
        to: File | None = None,
        *,
        attempt: int | None = None,
        progress: Progress = _ignore,
    ) -> "Reproduced":
        """Writes an attempt's inputs, environment and command line to a new folder."""
        from roost.failure_records import Reproduction

        from . import reproducing

        route = f"{self._job_route(job)}reproduction/"
        found = self._portal.get(route, Reproduction, attempt=attempt)
        return reproducing.reproduce(self._portal, found, to, progress)

    def answers(self, batch: Id, *, progress: Callable[[int, int], None] = _ignore) -> "Answers":
        """A batch's results table, charts, files and logs. `progress` gets jobs read and in all."""
        from .answers import Answers

        return Answers(self._portal, _batch(batch), progress)

    # Acting. Each takes batches and jobs, and returns how many jobs it changed.

    def hold(self, *ids: Id, reason: str = "") -> int:
        """Holds idle and running jobs. A running job is stopped."""
        return self._act("hold", ids, reason=reason)

    def release(self, *ids: Id) -> int:
        """Lets held jobs run."""
        return self._act("release", ids)

    def remove(self, *ids: Id, reason: str = "") -> int:
        """Removes idle, running and held jobs. Their results are kept."""
        return self._act("remove", ids, reason=reason)

    def rerun(self, *ids: Id, failed: bool = False) -> int:
        """Runs finished jobs again, or only the `failed` ones, with no new upload."""
        return self._act("rerun", ids, failed_only=failed)

    def edit(self, id: Id, settings: Mapping[str, object]) -> int:
        """Changes what the next attempts ask for, as in {"request_memory": "4GB"}."""
        return self._act("edit", [id], settings=_texts(settings))

    def _act(self, verb: str, ids: Iterable[Id], **details: object) -> int:
        named = [".".join(str(part) for part in _parsed(id) if part is not None) for id in ids]
        step = identifiers.MAX_AT_ONCE
        return sum(
            self._portal.post(
                f"{verb}/", {"ids": named[at : at + step], **details}, Changed
            ).changed
            for at in range(0, len(named), step)
        )

    def _job_route(self, job: Id) -> str:
        """The number of a batch stands for its only job."""
        batch, proc = _parsed(job)
        if proc is None and (total := self.batch(batch).total) > 1:
            raise RoostError(
                f"Batch {batch} has {total:,} jobs. Name one, such as {batch}.0.", "invalid"
            )
        return f"jobs/{batch}.{proc or 0}/"


def _texts(settings: Mapping[str, object] | None) -> dict[str, str]:
    return {name: str(value) for name, value in (settings or {}).items()}


def _parsed(id: Id) -> tuple[int, int | None]:
    try:
        return identifiers.parse(id)
    except ValueError as error:
        raise RoostError(str(error), "invalid") from None


def _batch(id: Id) -> int:
    batch, proc = _parsed(id)
    if proc is not None:
        raise RoostError(f"{id} is a job. Name its batch, {batch}.", "invalid")
    return batch


def _route(id: Id) -> str:
    batch, proc = _parsed(id)
    return f"batches/{batch}/" if proc is None else f"jobs/{batch}.{proc}/"
