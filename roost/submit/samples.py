"""A few jobs that stand for a batch, when asking how many machines fit it."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Annotated

from msgspec import Meta, Struct

from .step import Step

MAX_SAMPLES = 40
_MAX_SCANNED = 5000
_SIZES = {
    "request_cpus": "RequestCpus",
    "request_memory": "RequestMemory",
    "request_disk": "RequestDisk",
    "request_gpus": "RequestGpus",
}
_COMMANDS = [*_SIZES, "requirements", "require_gpus", "executable", "universe"]
_COMMANDS += ["accounting_group", "concurrency_limits"]
_PRIVATE = ("Environment", "Env", "Arguments", "Args")


class Sample(Struct):
    proc: int
    ad: dict[str, str]
    places: dict[str, tuple[str, int | None]] = {}  # command -> file and line


Samples = Annotated[list[Sample], Meta(max_length=MAX_SAMPLES)]


def samples(steps: Sequence[Step]) -> list[Sample]:
    """The first of each step's different jobs, and those that ask for the most."""
    share = max(1, MAX_SAMPLES // max(1, len(steps)))
    found = (each for step in steps if step.count for each in islice(_of_step(step), share))
    return list(islice(found, MAX_SAMPLES))


def _of_step(step: Step) -> Iterator[Sample]:
    jobs = list(islice(step.distinct(1, _COMMANDS), _MAX_SCANNED))
    largest = [max(jobs, key=lambda job: _size(job.ad, name)) for name in _SIZES.values()]
    places = {command: step.line_of(command) for command in _COMMANDS}
    for job in {job.proc: job for job in (jobs[0], *largest, *jobs)}.values():
        ad = {name: text for name, text in job.ad.items() if name not in _PRIVATE}
        yield Sample(job.proc, ad, places)


def _size(ad: dict[str, str], name: str) -> int:
    text = ad.get(name, "")
    return int(text) if text.isdecimal() else 0
