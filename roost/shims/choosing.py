"""Which jobs a command line names: batches, jobs, users and constraints."""

import getpass
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby, islice
from operator import attrgetter

from roost import ids as identifiers
from roost.ad_records import JobAds
from roost.classad import Ad
from roost.client import Client
from roost.client.calls.ads import Place

from .console import Failure, complain
from .flags import Arguments
from .listing import expression

CONSTRAINT = {"c|onstraint EXPR": "Only jobs for which this is true."}
# After that a command answers anyway, so that a slow download does not hang a script's poll.
_CATCH_UP_SECONDS = 30
_ID = re.compile(r"([0-9]{1,9})(?:\.([0-9]{0,9}))?")


def connect() -> Client:
    return Client(notice=complain)


def settle(client: Client) -> None:
    """So that no job is seen to have ended before its files are in the folder."""
    client.following.catch_up(timeout=_CATCH_UP_SECONDS)


def all_of(clauses: Iterable[str]) -> str:
    some = [clause for clause in clauses if clause]
    return some[0] if len(some) == 1 else " && ".join(f"({clause})" for clause in some)


def is_id(word: str) -> bool:
    return _ID.fullmatch(word) is not None


@dataclass
class Choice:
    """A job must be named by one of the words, if there are any, and meet every constraint."""

    batches: list[int] = field(default_factory=list)
    jobs: list[tuple[int, int]] = field(default_factory=list)
    owners: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    everyone: bool = False  # with no words: not only the user's own jobs

    @classmethod
    def read(cls, arguments: Arguments, words: Iterable[str] | None = None) -> "Choice":
        choice = cls(constraints=arguments.all("constraint"))
        for text in choice.constraints:
            expression(text, "the constraint ")
        for word in arguments.words if words is None else words:
            if not word.strip(", "):  # as from an unset variable: it must not mean every job
                raise Failure(f'Error: "{word}" is no batch, job or user.')
            if not (found := _ID.fullmatch(word)):
                choice.owners.append(word)
            elif found[2]:
                choice.jobs.append((int(found[1]), int(found[2])))
            else:
                choice.batches.append(int(found[1]))
        return choice

    @property
    def names_any(self) -> bool:
        return bool(self.batches or self.jobs or self.owners)

    @property
    def ids(self) -> list[str]:
        return [*map(str, self.batches), *(f"{batch}.{proc}" for batch, proc in self.jobs)]

    def runs(
        self,
        client: Client,
        attributes: Iterable[str],
        place: Place = "queue",
        page: int | None = None,
    ) -> Iterator[JobAds]:
        return client.job_ads(
            self.ids,
            owners=[owner.partition("@")[0] for owner in self.owners] + self.owners,
            mine=self._means_me(client) if self.names_any else not self.everyone,
            constraint=all_of(self.constraints),
            attributes=attributes,
            place=place,
            page=min(page or identifiers.MAX_AT_ONCE, identifiers.MAX_AT_ONCE),
        )

    def _means_me(self, client: Client) -> bool:
        """Scripts say $USER, and a user's name on the portal may be another."""
        return bool(self.owners) and is_login_name(self.owners, client)


def is_login_name(names: Iterable[str], client: Client) -> bool:
    """To an admin, it may be the name of somebody else's account."""
    try:
        login = getpass.getuser()
    except (KeyError, OSError):  # a uid with no entry
        return False
    return login in names and not client.is_admin()


def each_job(runs: Iterable[JobAds], limit: int | None = None) -> Iterator[Ad]:
    def jobs() -> Iterator[Ad]:
        for run in runs:
            shared = Ad.from_text(run.ad)
            yield from (Ad({"ProcId": proc}, shared) for proc in run.procs)

    return islice(jobs(), limit)


def targets(runs: Iterable[JobAds], whole: bool) -> Iterator[list[str]]:
    """Their IDs, as many as one request takes. The runs must have TotalSubmitProcs.

    A batch goes by its number if all of it is there, or if `whole` allows that.
    """

    def ids() -> Iterator[str]:
        for batch, own in groupby(runs, attrgetter("batch")):
            parts = [(run.procs, int(run.ad["TotalSubmitProcs"])) for run in own]
            if whole or sum(len(procs) for procs, _ in parts) == parts[0][1]:
                yield str(batch)
            else:
                yield from (f"{batch}.{proc}" for procs, _ in parts for proc in procs)

    remaining = ids()
    while some := list(islice(remaining, identifiers.MAX_AT_ONCE)):
        yield some
