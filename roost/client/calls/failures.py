"""Failures, and running again."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from roost.records import (
    Submitted,
)

from .base import Calls, File, Id, Progress, batch_of, ignore, parsed, texts

if TYPE_CHECKING:
    from roost.client.redoing import Files
    from roost.failure_records import FailureGroup, Fixed, Reproduced


class FailureCalls(Calls):
    def failures(self, batch: Id) -> "list[FailureGroup]":
        """Its failed jobs and those held for a fault, by cause. The largest group is first."""
        from roost.failure_records import FailureGroup

        return list(self._portal.rows(f"batches/{batch_of(batch)}/failures/", FailureGroup))

    def failed_jobs(self, batch: Id, cause: str) -> Iterator[str]:
        """The jobs of the group whose `id` is `cause`."""
        from urllib.parse import quote

        from roost.failure_records import GroupMember

        route = f"batches/{batch_of(batch)}/failures/{quote(cause, safe='')}/jobs/"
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
        progress: Progress = ignore,
    ) -> "Fixed":
        """Changes one job, one group of a batch's failures or all of them, and runs those again.

        `files` replace the batch's, and `text` its description. With `rest`, the jobs that have
        yet to run get the changes too, and those that a trial or a stop has held go on.
        """
        from roost.client import redoing
        from roost.failure_records import Fixed, FixOrder

        batch, proc = parsed(id)
        order = FixOrder(
            settings=texts(settings),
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
        progress: Progress = ignore,
    ) -> Submitted:
        """Makes a new batch from an earlier one, with changes as for `fix`."""
        from roost.client import redoing
        from roost.failure_records import Resubmission

        route = f"batches/{batch_of(batch)}/resubmit/"
        folder = redoing.changed_files(self._portal, files, directory, progress)
        asked = Resubmission(settings=texts(settings), files=folder, text=text, name=name)
        return redoing.queue(self._portal, route, asked, key)

    def reproduce(
        self,
        job: Id,
        to: File | None = None,
        *,
        attempt: int | None = None,
        progress: Progress = ignore,
    ) -> "Reproduced":
        """Writes an attempt's inputs, environment and command line to a new folder."""
        from roost.client import reproducing
        from roost.failure_records import Reproduction

        route = f"{self._job_route(job)}reproduction/"
        found = self._portal.get(route, Reproduction, attempt=attempt)
        return reproducing.reproduce(self._portal, found, to, progress)
