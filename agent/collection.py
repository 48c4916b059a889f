"""Turns a sandbox whose program has ended into a report."""

from collections.abc import Iterable

from agent import events as e
from agent.logs import LogFile
from agent.meter import Meter
from agent.outbox import spool_name, spooled
from agent.results import Entry, Harvest, Spool, TooManyOutputs, as_text
from agent.sandbox import Sandbox, some_of
from agent.workspace import DISK_FULL, Workspace
from roost.protocol import Checkpoint, Claim, Ended, Outcome, OutputFile


class Collection:
    def __init__(
        self,
        claim: Claim,
        sandbox: Sandbox | None,
        logs: tuple[LogFile, LogFile],
        workspace: Workspace,
    ) -> None:
        self._claim, self._sandbox, self._logs, self._workspace = claim, sandbox, logs, workspace
        self.notices = list(sandbox.notices) if sandbox else []

    def checkpoint(self, number: int) -> Checkpoint | e.Ending:
        """The job's files as they are now, or why they cannot be saved."""
        claim, plan = self._claim, self._claim.checkpointing
        assert self._sandbox
        assert plan
        report = Checkpoint(attempt=claim.attempt, number=number, files=[])
        spool = Spool(self._workspace.results, spool_name(report), copy=True)
        harvest = Harvest(self._sandbox, spool)
        fault, outcome = None, Outcome.OUTPUT_FAILED
        try:
            self._reap(harvest, claim.outputs if plan.files is None else plan.files, None)
            for log in self._logs:
                if content := log.whole(spool):
                    harvest.files[log.saved_as] = OutputFile(path=log.saved_as, content=content)
        except (OSError, TooManyOutputs) as error:
            fault, outcome = str(error), _outcome_of(error)
        if plan.files is not None and harvest.missing:
            fault = f"These checkpoint files do not exist: {some_of(harvest.missing)}."
        if fault:
            self._workspace.remove(self._workspace.results / spool_name(report))
            return e.Ending(outcome, f"The job's checkpoint could not be saved. {fault}")
        report.files = list(harvest.files.values())
        return report

    def _reap(
        self, harvest: Harvest, listed: list[str] | None, top: Iterable[Entry] | None
    ) -> None:
        assert self._sandbox
        if self._claim.in_place:
            return
        if listed is None:
            entries = list(self._sandbox.entries()) if top is None else top
            harvest.take_new(entries, self._claim.new_folders)
        else:
            harvest.take_listed(listed)

    def ended(self, order: e.Collect, meter: Meter, top: Iterable[Entry] | None = None) -> Ended:
        ending = order.ending
        report = Ended(
            attempt=order.attempt,
            outcome=ending.outcome,
            exit_code=ending.exit_code,
            signal=ending.signal,
            message=ending.message,
            usage=meter.usage(),
        )
        spool = Spool(self._workspace.results, spool_name(report))
        harvest = Harvest(self._sandbox, spool) if self._sandbox and order.outputs else None
        broke_off = False
        try:
            report.stdout = self._logs[0].whole(spool)
            report.stderr = self._logs[1].whole(spool)
            if harvest:
                self._reap(harvest, self._claim.outputs, top)
        except TooManyOutputs as error:
            self._failed(report, Outcome.OUTPUT_FAILED, str(error))
        except OSError as error:
            message = f"The job's results could not be collected: {error.strerror}."
            self._failed(report, _outcome_of(error), message)
            broke_off = True
        if harvest:
            report.outputs, report.directories = list(harvest.files.values()), harvest.directories
            report.missing = [name[:4000] for name in harvest.missing[:100]]
            self.notices += harvest.notices()
        if broke_off and not spooled(report):  # the outbox clears away only a spool in use
            self._workspace.remove(self._workspace.results / spool_name(report))
        report.notices = [as_text(notice)[:4000] for notice in self.notices[-20:]]
        report.message = as_text(report.message)[:4000]
        return report

    def _failed(self, report: Ended, outcome: Outcome, message: str) -> None:
        if report.outcome is Outcome.EXITED:
            report.outcome, report.message = outcome, message
        else:
            self.notices.append(message)


def _outcome_of(error: Exception) -> Outcome:
    """A full disk is the machine's fault, so the job runs again."""
    full = isinstance(error, OSError) and error.errno in DISK_FULL
    return Outcome.EVICTED if full else Outcome.OUTPUT_FAILED
