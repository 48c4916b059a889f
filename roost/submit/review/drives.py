"""Drive letters in what a job uses on its machine, where a person's mapped drives do not exist."""

import re
from collections.abc import Iterator

from roost.submit.inputs import runs_in_place
from roost.submit.job import Job

from .remarks import Remarks

# Every Windows machine has a C: of its own.
_LETTER = re.compile(r"""(?:^|[\s=;,"'])([ABD-Z]:)[/\\]""", re.IGNORECASE)


def check_drives(job: Job, remarks: Remarks) -> None:
    for command, text in _used_on_the_machine(job):
        for drive in _LETTER.findall(text):
            message = (
                f"The job uses the drive {drive.upper()} on its machine. If that is a mapped "
                "network drive, the job will not have it: such letters belong to one person's "
                r"desktop. Write the share's own path, as in \\server\share\folder."
            )
            remarks.add("warning", "mapped-drive", command, drive.upper(), message)


def _used_on_the_machine(job: Job) -> Iterator[tuple[str, str]]:
    """Inputs are left out, since the client reads those and sends them."""
    in_place = runs_in_place(job)
    if in_place or not job.transfer_executable:
        yield "executable", job.executable
    if in_place or not job.transfer_input:
        yield "input", job.input or ""
    if in_place:
        yield "should_transfer_files", job.directory
        yield from (("initialdir", job.initialdir), ("output", job.output or ""))
        yield "error", job.error or ""
    yield "arguments", " ".join(job.arguments)
    yield "environment", " ".join(job.environment.values())
