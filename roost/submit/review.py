"""The check before submit: a plan against its folder.

The command line runs it on the disk and uploads what it asks for. The portal runs it again on the
manifest, and stores the steps that come out.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

from . import platforms
from .argument_checks import check_arguments, check_placeholders
from .clashes import Objection
from .destinations import OUTPUT_COMMANDS, SAMPLE_JOBS
from .findings import Finding
from .input_checks import INPUT_COMMANDS, InputCheck, Reach
from .job import Job
from .output_checks import OutputCheck
from .planning import Plan
from .platforms import ANYWHERE, ON_WINDOWS, Platforms
from .remarks import Level, Remarks
from .step import Step, StepFacts
from .uploads import Finder, Missing, Uploads
from .views import FolderView

__all__ = ["Missing", "Review", "review"]

# A batch has no number until it is stored.
_BATCH = 1
_FIRST_JOBS = 50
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
    uploads = Uploads(needed=dict.fromkeys(plan.files_read))
    outputs = OutputCheck()
    findings = list(plan.findings)
    steps = []
    for step in plan.steps:
        remarks = Remarks(step.line_of)
        inputs = InputCheck(Finder(files, uploads, remarks), remarks, step.varying)
        steps.append(step.with_facts(_review_step(step, inputs, outputs, remarks)))
        findings += remarks.findings()
    findings = sorted(
        dict.fromkeys(findings), key=lambda each: (_LEVELS.index(each.level), each.line or 0)
    )
    return Review(findings, steps, uploads.paths(), list(uploads.missing))


def _review_step(
    step: Step, inputs: InputCheck, outputs: OutputCheck, remarks: Remarks
) -> StepFacts:
    if not step.count:
        return StepFacts()
    for job in step.distinct(_BATCH, INPUT_COMMANDS):
        inputs.check(job)
        if remarks.has_enough:
            break
    first = step.job(_BATCH, step.first)
    check_placeholders(first, remarks)
    check_arguments(first, remarks)
    objections = outputs.check(list(_sample(step)), remarks)
    wishes = _wishes(step)
    platform = {}
    for executable, reach in inputs.reach.items():
        reach.objections |= dict.fromkeys(objections)
        permitted = wishes.get(executable) or wishes.get(None) or {ANYWHERE}
        if clause := _platform_clause(executable, reach, permitted, remarks):
            platform[executable] = clause
    clauses = []
    if inputs.fetches_urls:
        clauses.append("TARGET.HasUrlTransfer")
    if inputs.runs_in_place and "filesystemdomain" not in first.ad.get("Requirements", "").lower():
        clauses.append("TARGET.FileSystemDomain == MY.FileSystemDomain")
    return StepFacts(
        default_disk_kb=-(-inputs.largest_size // 1024), platform=platform, clauses=clauses
    )


def _sample(step: Step) -> Iterator[Job]:
    """Neighbours show which outputs jobs share, and distinct jobs show the variety."""
    procs = range(step.first, step.first + min(step.count, _FIRST_JOBS))
    others = islice(step.distinct(_BATCH, OUTPUT_COMMANDS), SAMPLE_JOBS)
    return chain(
        (step.job(_BATCH, proc) for proc in procs), (job for job in others if job.proc not in procs)
    )


def _wishes(step: Step) -> dict[str | None, set[Platforms]]:
    """What the user's requirements permit, by executable; under None if it is so for all."""
    if "requirements" not in step.varying:
        return {None: {platforms.permitted_by(step.attribute(_BATCH, step.first, "requirements"))}}
    wishes: dict[str | None, set[Platforms]] = {}
    jobs = list(islice(step.distinct(_BATCH, ["executable", "requirements"]), SAMPLE_JOBS + 1))
    for job in jobs:
        known = wishes.setdefault(job.executable, {ANYWHERE} if len(jobs) > SAMPLE_JOBS else set())
        known.add(platforms.permitted_by(job.ad.get("Requirements")))
    return wishes


def _platform_clause(
    executable: str, reach: Reach, wishes: set[Platforms], remarks: Remarks
) -> str:
    permitted: Platforms = frozenset().union(*wishes)
    support = {at: need for at, need in reach.support.items() if at in permitted}
    if remarks.errors and not support:
        return ""
    if not reach.support:
        message = "No kind of machine has all the files that these jobs need. Check their variants."
        remarks.add("error", "wrong-os", "executable", executable, message)
        return ""
    for wish in sorted(wishes, key=sorted):
        if wish.isdisjoint(reach.support):
            remarks.add(
                "warning",
                "wrong-os",
                "requirements",
                executable,
                _wrong_os(executable, reach, wish),
            )
    if not support:
        return ""
    elsewhere = {at: need for at, need in support.items() if at not in ON_WINDOWS}
    for objection in reach.objections:
        _report(objection, bool(elsewhere), remarks)
    if reach.objections and elsewhere:
        support = elsewhere
    return platforms.clause(support, permitted)


def _wrong_os(executable: str, reach: Reach, wish: Platforms) -> str:
    what = f"is {reach.what} and " if reach.what else ""
    return (
        f'The requirements ask for {platforms.describe(wish)}, but "{executable}" {what}runs only '
        f"on {platforms.describe(reach.support)}. Change the requirements, or the executable."
    )


def _report(objection: Objection, can_run_elsewhere: bool, remarks: Remarks) -> None:
    level: Level = "warning"
    if can_run_elsewhere:
        result = "So these jobs are kept off Windows machines. Rename it to use those too."
    elif objection.certain:
        level, result = "error", "These jobs can run only on Windows, so rename it."
    else:
        result = "Shorten it if the program cannot open it."
    message = f"{objection.reason}. {result}"
    remarks.add(level, objection.code, objection.command, objection.subject, message)
