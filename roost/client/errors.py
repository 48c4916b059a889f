"""How the client says that something did not work."""

from collections.abc import Iterable

from roost.records import BatchDetail
from roost.submit.findings import Finding


class RoostError(Exception):
    """Its message is for people and its `code` for programs.

    `status` is the portal's HTTP status, or None if the portal did not refuse. `findings` says
    what is wrong with a description.
    """

    def __init__(
        self,
        message: str,
        code: str = "refused",
        status: int | None = None,
        findings: Iterable[Finding] = (),
    ) -> None:
        super().__init__(message)
        self.code = code
        self.status = status
        self.findings = list(findings)


class Unreachable(RoostError):
    """The portal does not answer now. The same call may work later."""


class WaitTimeout(RoostError, TimeoutError):
    """Jobs are still idle or running. `batch` has the counts last seen."""

    def __init__(self, message: str, batch: BatchDetail) -> None:
        super().__init__(message, "timeout")
        self.batch = batch
