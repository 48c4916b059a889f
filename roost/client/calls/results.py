"""What jobs bring back."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from roost.records import (
    BatchDetail,
    Fetched,
    Result,
)

from .base import Calls, File, Id, Progress, batch_of, ignore, parsed, route_of

if TYPE_CHECKING:
    from roost.answer_records import Value
    from roost.client.answers import Answers
    from roost.client.finishing import FinishedJob


class ResultCalls(Calls):
    def results(self, id: Id) -> Iterator[Result]:
        """What a batch or a job has brought back, without downloading it."""
        return self._portal.rows(f"{route_of(id)}results/", Result)

    def as_completed(self, batch: Id, timeout: float | None = None) -> "Iterator[FinishedJob]":
        """Each job that completes or fails, in that order, until none is idle or running.

        It outlasts a restart of the portal. After `timeout` seconds it raises WaitTimeout.
        """
        from roost.client import finishing

        detail = self._portal.get(f"batches/{batch_of(batch)}/", BatchDetail)
        return finishing.as_completed(self._portal, detail, timeout, self._notice)

    def read(self, job: Id, path: str, *, attempt: int | None = None) -> bytes:
        """One file that a job has brought back, by its path in the job's sandbox."""
        from roost.client import finishing

        return finishing.read(self._portal, self._job_route(job), path, attempt)

    def rows(
        self,
        batch: Id,
        *,
        where: str = "",
        sort: str = "",
        columns: Sequence[str] = (),
        limit: int | None = None,
    ) -> "list[dict[str, Value]]":
        """The results table, as pandas.DataFrame takes it: a job's parameters and values a row.

        `where` is as "loss < 0.5 and state = completed"; `sort` is as "loss" or "-loss".
        """
        table = self.answers(batch).table(where=where, sort=sort, columns=columns, limit=limit)
        return table.records()

    def fetch(
        self, id: Id, to: File = ".", *, logs: bool = False, progress: Progress = ignore
    ) -> Fetched:
        """Lays a batch's or a job's results out under `to`, as HTCondor would in the job folder.

        A result goes under "7.3/" instead where jobs share its name, where it would overwrite a
        file changed since submit, or where it would leave `to` for a place that this account did
        not record at submit. `logs` adds the streams for which the description names no file.
        """
        from roost.client import fetching

        return fetching.fetch(self._portal, *parsed(id), to, logs, progress)

    def answers(self, batch: Id, *, progress: Callable[[int, int], None] = ignore) -> "Answers":
        """A batch's results table, charts, files and logs. `progress` gets jobs read and in all."""
        from roost.client.answers import Answers

        return Answers(self._portal, batch_of(batch), progress)
