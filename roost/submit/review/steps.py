"""Takes each step through the checks, and sums them up as the step's facts."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from roost.classad import parse
from roost.submit.destinations import OUTPUT_COMMANDS, SAMPLE_JOBS
from roost.submit.findings import DescriptionError, Finding
from roost.submit.job import Job
from roost.submit.planning import Plan
from roost.submit.step import Step, StepFacts
from roost.submit.views import FolderView

from . import platforms
from .arguments import check_arguments, check_placeholders, check_redirections
from .drives import check_drives
from .needs import INPUT_COMMANDS, InputCheck, Needs
from .outputs import OutputCheck
from .platforms import ANYWHERE, Platforms
from .remarks import Remarks
from .requirements import platform_clause
from .uploads import Missing, Uploads

# A batch has no number until it is stored.
_BATCH = 1
_NEIGHBOURS = 50
_LARGE_COUNT = 100
_QUIET_JOBS = 10_000
_LEVELS = ("error", "warning", "note")


@dataclass
class Review:
    findings: list[Finding]  # the plan's own too; errors first, then by line
    steps: list[Step]  # with their facts
    needed: list[str]  # view paths of the files and empty directories to upload
    missing: list[Missing]

    @property
    def ok(self) -> bool:
        return not any(finding.level == "error" for finding in self.findings)


def review(plan: Plan, files: FolderView) -> Review:
    """The user's mistakes come back as findings; nothing is raised for them."""
    checks = Checks(plan, Uploads(files, Remarks(), plan.files_read))
    return checks.summary([step.with_facts(checks.facts_of(step)) for step in plan.steps])


class Checks:
    """Lasts for a whole batch, so that what its steps share is looked at once."""

    def __init__(self, plan: Plan, uploads: Uploads) -> None:
        self.remarks, self.uploads = uploads.remarks, uploads
        self._findings = list(plan.findings)
        self._inputs = InputCheck(self.uploads, self.remarks)
        self.outputs = OutputCheck(uploads.files, self.remarks)
        self._sample_size = max(2, SAMPLE_JOBS // max(1, len(plan.steps)))

    def summary(self, steps: list[Step]) -> Review:
        findings = sorted(
            dict.fromkeys(self._findings + self.remarks.findings()),
            key=lambda each: (_LEVELS.index(each.level), each.line or 0),
        )
        return Review(findings, steps, self.uploads.needed(), list(self.uploads.missing))

    def facts_of(self, step: Step) -> StepFacts:
        try:
            return self._facts_of(step)
        except DescriptionError as error:  # a value that is bad for one job alone
            self._findings += error.findings
            return step.facts

    def _facts_of(self, step: Step) -> StepFacts:
        self.remarks.line_of = step.line_of
        needs = Needs()
        for job in self._with_other_inputs(step):
            if self.remarks.has_enough:
                break
            self._inputs.check(job, step.varying, needs)
        first = step.job(_BATCH, step.first)
        check_placeholders(first, self.remarks)
        check_arguments(first, self.uploads.files, self.remarks)
        check_redirections(first, self.remarks)
        check_drives(first, self.remarks)
        objections = self.outputs.check(self._sample(step))
        wishes = self._wishes(step, needs.reach)
        platform = {}
        for executable, reach in needs.reach.items():
            reach.objections |= objections
            if clause := platform_clause(executable, reach, wishes[executable], self.remarks):
                platform[executable] = clause
        return StepFacts(-(-needs.size // 1024), platform, list(_other_clauses(needs, first)))

    def _with_other_inputs(self, step: Step) -> Iterator[Job]:
        """Every job whose inputs differ, while that still turns up files.

        A large count can vary what is no file here, such as a URL, for millions of jobs.
        Then each remaining row is judged by its two ends.
        """
        per_row, quiet = step.record.per_row, 0
        for job in step.distinct(_BATCH, INPUT_COMMANDS):
            known = self.uploads.count
            yield job
            quiet = quiet + 1 if self.uploads.count == known else 0
            if quiet >= _QUIET_JOBS and per_row >= _LARGE_COUNT:
                starts = range(step.first, step.first + step.count, per_row)
                ends = (proc for start in starts for proc in (start, start + per_row - 1))
                yield from (step.job(_BATCH, proc) for proc in ends if proc > job.proc)
                return

    def _sample(self, step: Step) -> Iterator[Job]:
        """Neighbours show which outputs jobs share, and distinct jobs show the variety."""
        procs = range(step.first, step.first + min(step.count, self._sample_size, _NEIGHBOURS))
        yield from (step.job(_BATCH, proc) for proc in procs)
        if len(procs) < step.count:
            others = islice(step.distinct(_BATCH, OUTPUT_COMMANDS), self._sample_size)
            yield from (job for job in others if job.proc not in procs)

    def _wishes(self, step: Step, executables: Iterable[str]) -> dict[str, set[Platforms]]:
        """What the requirements of each executable's jobs permit."""
        if "requirements" not in step.varying:
            text = step.attribute(_BATCH, step.first, "requirements")
            return {executable: {platforms.permitted_by(text)} for executable in executables}
        distinct = step.distinct(_BATCH, ["executable", "requirements", "my.requirements"])
        jobs = list(islice(distinct, self._sample_size + 1))
        # Jobs that were left unread may permit anything.
        unread = {ANYWHERE} if len(jobs) > self._sample_size else set()
        wishes = {executable: set(unread) for executable in executables}
        for job in jobs:
            wish = platforms.permitted_by(job.ad.get("Requirements"))
            wishes.setdefault(job.executable, set()).add(wish)
        return wishes


def _other_clauses(needs: Needs, job: Job) -> Iterator[str]:
    if needs.url_transfer:
        yield "TARGET.HasUrlTransfer"
    if needs.shared_folder:
        named = parse(job.ad.get("Requirements", "true")).references.all
        if "filesystemdomain" not in named:
            yield "TARGET.FileSystemDomain == MY.FileSystemDomain"
