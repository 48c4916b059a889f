"""What every subject's calls share: the connection, and the reading of IDs."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Protocol, Self

from roost import ids as identifiers
from roost.client import addresses
from roost.client.errors import RoostError
from roost.records import BatchDetail

if TYPE_CHECKING:
    from roost.client.connection import Connection


class _OfBatch(Protocol):
    @property
    def batch(self) -> int: ...


class _OfJob(Protocol):
    @property
    def job(self) -> str: ...


Id = int | str | _OfBatch | _OfJob  # 7, "7.3", or what a call has returned about one
Values = Mapping[str, object] | Iterable[Mapping[str, object]]
File = str | os.PathLike[str]
Overrides = Mapping[str, object] | Iterable[str]
Progress = Callable[[str, int, int], None]  # what is being done, bytes done, bytes in all


def ignore(*_: object) -> None:
    pass


class Calls:
    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        notice: Callable[[str], None] = ignore,
    ) -> None:
        self._url, self._token, self._notice = url, token, notice

    @cached_property
    def _portal(self) -> "Connection":
        url, token = addresses.find(self._url, self._token)
        from roost.client.connection import Connection

        return Connection(url, token)

    @property
    def url(self) -> str:
        """The portal's address."""
        return self._portal.url

    def close(self) -> None:
        """Closes the connection. A later call opens a new one."""
        if "_portal" in vars(self):
            self._portal.session.close()

    def __repr__(self) -> str:
        """It asks no portal, and shows no token."""
        try:
            return f"<roost.Client for {addresses.find(self._url, self._token)[0]}>"
        except RoostError:
            return "<roost.Client, not logged in>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _job_route(self, job: Id) -> str:
        """The number of a batch stands for its only job."""
        batch, proc = parsed(job)
        if proc is None and (total := self._portal.get(f"batches/{batch}/", BatchDetail).total) > 1:
            raise RoostError(
                f"Batch {batch} has {total:,} jobs. Name one, such as {batch}.0.", "invalid"
            )
        return f"jobs/{batch}.{proc or 0}/"


def texts(settings: Mapping[str, object] | None) -> dict[str, str]:
    return {name: str(value) for name, value in (settings or {}).items()}


def parsed(id: Id) -> tuple[int, int | None]:
    try:
        named = getattr(id, "job", None) or getattr(id, "batch", id)
        return identifiers.parse(named if isinstance(named, float) else str(named))
    except ValueError as error:
        raise RoostError(str(error), "invalid") from None


def batch_of(id: Id) -> int:
    batch, proc = parsed(id)
    if proc is not None:
        raise RoostError(f"{batch}.{proc} is a job. Name its batch, {batch}.", "invalid")
    return batch


def route_of(id: Id) -> str:
    batch, proc = parsed(id)
    return f"batches/{batch}/" if proc is None else f"jobs/{batch}.{proc}/"
