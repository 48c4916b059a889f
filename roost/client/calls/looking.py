"""Looking at batches, jobs and machines."""

from collections.abc import Callable, Iterator

from roost.records import (
    BatchDetail,
    BatchRow,
    Explanation,
    JobDetail,
    JobRow,
    JobState,
    LogPiece,
    MachineRow,
    QueueRow,
)

from .base import Calls, Id, batch_of, route_of


class LookingCalls(Calls):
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
        return self._portal.get(f"batches/{batch_of(batch)}/", BatchDetail)

    def jobs(self, batch: Id, *states: JobState) -> Iterator[JobRow]:
        """A batch's jobs in order, or those in these states. They are read page by page."""
        return self._portal.rows(f"batches/{batch_of(batch)}/jobs/", JobRow, state=states)

    def job(self, job: Id) -> JobDetail:
        """One job, with its attempts, its events and its ad."""
        return self._portal.get(self._job_route(job), JobDetail)

    def why(self, id: Id) -> Explanation:
        """Why a job waits, is held or failed. For a batch: its first such job."""
        return self._portal.get(f"{route_of(id)}why/", Explanation)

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
        from roost.client import watching

        return watching.wait(self._portal, batch_of(batch), timeout, watch, self._notice)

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
        from roost.client.watching import Tail

        route = self._job_route(job) + ("stderr/" if stderr else "stdout/")

        def read(attempt: int | None, offset: int) -> LogPiece:
            return self._portal.get(route, LogPiece, attempt=attempt, offset=offset)

        tail = Tail(read, attempt, -last if last else 0, self._notice)
        return tail.to_the_end() if follow else tail.so_far()
