"""What jobs bring back."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from roost.records import (
    Fetched,
    Result,
)

from .base import Calls, File, Id, Progress, batch_of, ignore, parsed, route_of

if TYPE_CHECKING:
    from roost.client.answers import Answers


class ResultCalls(Calls):
    def results(self, id: Id) -> Iterator[Result]:
        """What a batch or a job has brought back, without downloading it."""
        return self._portal.rows(f"{route_of(id)}results/", Result)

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
