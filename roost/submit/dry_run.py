"""A dry run: the jobs as plain data, with only the checks that HTCondor's submit makes."""

from collections.abc import Iterator
from typing import Any

from roost import classad

from . import paths
from .files import FileView
from .findings import DescriptionError, Mistake, shown
from .job import Job
from .planning import Plan
from .resources import DEFAULT_MEMORY_MB

_REQUESTS = {
    "request_cpus": "RequestCpus",
    "request_gpus": "RequestGpus",
    "request_memory_mb": "RequestMemory",
    "request_disk_kb": "RequestDisk",
}
# What the queue would add, for requests such as `1024 * (NumJobStarts + 1)`.
_NEW_JOB = classad.Ad(
    dict.fromkeys(("NumJobStarts", "NumJobCompletions", "NumRestarts", "NumSystemHolds"), 0)
    | {"RequestMemory": DEFAULT_MEMORY_MB}
)


def dry_run(plan: Plan, files: FileView) -> list[dict[str, Any]]:
    """Every job, as batch 1. Raises DescriptionError."""
    for step in () if plan.source.is_workflow else plan.steps:  # a node may write the next's files
        for job in step.distinct(1, ["executable", "transfer_executable", "initialdir"]):
            for command, mistake in _missing(job, files):
                raise DescriptionError(mistake.at(*step.line_of(command)))
    return [describe(job) for job in plan.jobs(1)]


def _missing(job: Job, files: FileView) -> Iterator[tuple[str, Mistake]]:
    known_now = job.transfer_executable and "$$(" not in job.executable
    if known_now and paths.resolve(files, job.executable) is None:
        message = f"There is no file named {shown(job.executable)} to run."
        if " " in job.executable:
            message += ' Arguments go on a line of their own, "arguments = ...".'
        elif job.executable[0] in "\"'":
            message += " Leave out the quotes."
        yield "executable", Mistake("missing-executable", message)
    if job.initialdir and paths.resolve(files, job.initialdir) is None:
        message = f"The folder {shown(job.initialdir)} of initialdir does not exist."
        yield "initialdir", Mistake("missing-initialdir", message)


def describe(job: Job) -> dict[str, Any]:
    ad = classad.Ad.from_text(job.ad, parent=_NEW_JOB)
    ad["JobStatus"] = 5 if job.hold else 1

    def value(name: str) -> Any:
        return classad.to_json(ad.evaluate(name))

    outputs = job.transfer_output_files
    described = {
        "proc": job.proc,
        "executable": job.executable,
        "arguments": list(job.arguments),
        "priority": value("JobPrio"),
        "hold": job.hold,
        "transfer_output_files": None if outputs is None else list(outputs),
    }
    optional = {
        "environment": job.environment,
        "input": job.input,
        "output": job.output,
        "error": job.error,
        "initialdir": job.initialdir,
        "transfer_input_files": list(job.transfer_input_files),
        "transfer_output_remaps": job.transfer_output_remaps,
        "attributes": {name: value(name) for name in job.custom_attributes},
    }
    described |= {key: each for key, each in optional.items() if each}
    for key, name in _REQUESTS.items():
        if name in job.ad and (job.requests_cpus or name != "RequestCpus"):
            described[key] = value(name)
    return described
