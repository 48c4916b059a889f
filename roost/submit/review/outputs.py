"""Checks what a step says about its outputs, on a sample of its jobs."""

import re
from collections.abc import Iterable, Iterator

from roost.submit import paths
from roost.submit.destinations import Destinations, is_discarded, log_destination, sandbox_path
from roost.submit.files import FileView
from roost.submit.inputs import runs_in_place
from roost.submit.job import Job
from roost.submit.placeholders import MARK, list_entries

from .clashes import Objection, objection_to
from .remarks import Remarks

_LISTED = "transfer_output_files"
_REMAPS = "transfer_output_remaps"
_SEVERAL_NAMES = re.compile(r";|\.[A-Za-z]\w{0,4} \w")


class OutputCheck:
    def __init__(self, files: FileView, remarks: Remarks) -> None:
        self._files = files
        self._remarks = remarks
        self._writers: dict[str, int] = {}

    def check(self, jobs: Iterable[Job]) -> dict[Objection, None]:
        objections: dict[Objection, None] = {}
        remarks = self._remarks
        for job in jobs:
            objections |= dict.fromkeys(_check_listed(job, remarks))
            _valid(job.transfer_checkpoint_files or (), "transfer_checkpoint_files", remarks)
            _check_remaps(job, remarks)
            self._check_logs(job)
            for place, command in _places(job).items():
                if self._writers.setdefault(place, job.proc) != job.proc and MARK not in place:
                    remarks.add("warning", "shared-output", command, place, _shared(job, place))
        return objections

    def _check_logs(self, job: Job) -> None:
        program = paths.normalise(paths.forward(job.executable)) if job.transfer_executable else ""
        for command, typed, place in (
            ("output", job.output, log_destination(job, "stdout")),
            ("error", job.error, log_destination(job, "stderr")),
        ):
            if not typed or not place:
                continue
            if place == program:
                message = f'{command} would replace the executable "{place}". Name another file.'
                self._remarks.add("warning", "misplaced-log", command, place, message)
            elif typed.endswith("/") or (
                not paths.is_outside(place) and self._files.kind(place) == "directory"
            ):
                example = f"{typed.rstrip('/')}/$(Process).{command[:3]}"
                message = f'"{typed}" is a folder. Name a file, as in "{command} = {example}".'
                self._remarks.add("warning", "misplaced-log", command, place, message)


def _places(job: Job) -> dict[str, str]:
    places = {log_destination(job, "stderr"): "error", log_destination(job, "stdout"): "output"}
    if job.transfer_output_files or job.transfer_output_remaps:
        command = _LISTED if job.transfer_output_files else _REMAPS
        places |= dict.fromkeys(Destinations(job).named_places(), command)
    return {place: command for place, command in places.items() if place}


def _shared(job: Job, place: str) -> str:
    result = (
        "They overwrite each other"
        if runs_in_place(job)
        else "Each is kept, and fetched into a folder of its job's own"
    )
    return f'Several jobs write "{place}". {result}. Put $(Process) in the name to tell them apart.'


def _check_listed(job: Job, remarks: Remarks) -> Iterator[Objection]:
    destinations = Destinations(job)
    first_at: dict[str, str] = {}
    for listed, path in _valid(job.transfer_output_files or (), _LISTED, remarks):
        if "*" in listed or "?" in listed:
            message = (
                f'Wildcards are not expanded in "{listed}", so the job will be held for a missing '
                f"output. List a folder instead, or leave {_LISTED} out to get all new files."
            )
            remarks.add("warning", "wildcard-output", _LISTED, listed, message)
            continue
        if _SEVERAL_NAMES.search(listed):
            message = f'"{listed}" is taken as one name. Separate several names with commas.'
            remarks.add("warning", "separator", _LISTED, listed, message)
        names = path.split("/") if path else []
        for depth in range(len(names)):
            if objection := objection_to("/".join(names[: depth + 1]), _LISTED):
                yield objection
        place = destinations.of(path)[0]
        if is_discarded(place):
            continue
        if not listed.endswith(("/", "\\")) and first_at.setdefault(place, path) != path:
            message = (
                f'"{first_at[place]}" and "{path}" would both come back as "{place}", so each '
                "keeps its folder. Set preserve_relative_paths = true to ask for that."
            )
            remarks.add("warning", "shared-output", _LISTED, listed, message)


def _valid(entries: Iterable[str], command: str, remarks: Remarks) -> list[tuple[str, str]]:
    valid = []
    for listed in list_entries(tuple(entries)):
        try:
            if MARK not in listed:
                valid.append((listed, sandbox_path(listed)))
        except ValueError as error:
            remarks.add("error", "output-outside", command, listed, str(error))
    return valid


def _check_remaps(job: Job, remarks: Remarks) -> None:
    listed = {paths.normalise(paths.forward(each)) for each in job.transfer_output_files or ()}
    for name, place in job.transfer_output_remaps.items():
        key = paths.normalise(paths.forward(name))
        if paths.url_scheme(place):
            message = f'Results cannot be sent to "{place}". Name a path, and fetch them.'
            remarks.add("error", "bad-url", _REMAPS, name, message)
        elif re.search(r",[^,=/]*+=| \S++ =| [\w.]+\.\w++=", place[:1000]):
            message = (
                f'"{name}" would come back as "{place}". Separate several remaps with semicolons.'
            )
            remarks.add("warning", "separator", _REMAPS, name, message)
        elif "/" in key and key in listed and not job.preserve_relative_paths:
            short = paths.last_name(key)
            message = (
                f'The remap of "{name}" has no effect, because that file comes back as "{short}". '
                f'Write "{short} = {place}".'
            )
            remarks.add("warning", "unused-remap", _REMAPS, name, message)
