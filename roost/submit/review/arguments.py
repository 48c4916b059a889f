"""Mistakes in a job's arguments and placeholders that would only show once it runs."""

import re
from itertools import pairwise

from roost.classad import Ad, ParseError, parse
from roost.submit import paths, placeholders
from roost.submit.files import FileView
from roost.submit.inputs import initial_directory, named_inputs, runs_in_place
from roost.submit.job import Job
from roost.submit.placeholders import MARK

from .remarks import Remarks

_MAX_WORDS = 100
_REDIRECTIONS = {
    **dict.fromkeys((">", ">>", "1>", "&>"), "Write output = {}"),
    "2>": "Write error = {}",
    "<": "Write input = {}",
    **dict.fromkeys(("|", "&&"), "Put the whole command line in a script"),
}
# Every machine has these, and a job may too.
_ON_BOTH = ("rank", "requirements", "filesystemdomain", "name")


def check_arguments(job: Job, files: FileView, remarks: Remarks) -> None:
    """Looks for arguments that name a file by a path which the sandbox will not have."""
    if runs_in_place(job) or not job.arguments:
        return
    base = initial_directory(job, files)
    named = [each for each in named_inputs(job, base) if not paths.url_scheme(each.typed)]
    if any(MARK in each.typed for each in named):
        return
    targets = {each.as_typed: each.target(each.as_typed) for each in named}
    tops = {paths.fold(each.target(each.as_typed).partition("/")[0]) for each in named}
    unpacked = [each.as_typed for each in named if not each.target(each.as_typed)]
    results = {
        job.output,
        job.error,
        *(job.transfer_output_files or ()),
        *job.transfer_output_remaps,
    }
    words = {word for argument in job.arguments for word in argument.split("=")} - results
    for word in sorted(words)[:_MAX_WORDS]:
        path = paths.normalise(paths.forward(word))
        top, source = path.partition("/")[0], paths.normalise(path, base)
        if not path or paths.is_absolute(path) or paths.fold(top) in tops:
            continue
        if any(paths.resolve(files, top, directory) for directory in unpacked if top != ".."):
            continue
        if target := targets.get(source):
            fix = "" if paths.is_outside(path) else ", or set preserve_relative_paths = true"
            message = (
                f'The job is given "{word}", but that input arrives as "{target}". '
                f"Pass that name{fix}."
            )
            remarks.add("warning", "moved-input", "arguments", word, message)
        elif files.kind(source) == "file":
            message = (
                f'The job is given "{word}", but will not find that file on its machine. '
                "If it reads the file, list it in transfer_input_files."
            )
            remarks.add("note", "not-sent", "arguments", word, message)


def check_redirections(job: Job, remarks: Remarks) -> None:
    words = job.arguments[:_MAX_WORDS]
    if job.executable.lower().endswith(("cmd", "cmd.exe", "powershell", "powershell.exe")):
        return  # these join their arguments into a command line
    for sign, following in pairwise(words):
        # Before a number or an option, it is more likely a comparison for the program.
        if sign in _REDIRECTIONS and re.match(r"[^\W\d]|\.?/", following):
            fix = _REDIRECTIONS[sign].format(following)
            message = f'No shell reads arguments, so the program is given "{sign}" itself. {fix}.'
            remarks.add("warning", "shell-syntax", "arguments", sign, message)


def check_placeholders(job: Job, remarks: Remarks) -> None:
    texts = {
        "executable": job.executable,
        "arguments": " ".join(job.arguments),
        "environment": " ".join(job.environment.values()),
        "input": job.input,
        "output": job.output,
        "error": job.error,
        "transfer_input_files": ",".join(job.transfer_input_files),
        "transfer_output_files": ",".join(job.transfer_output_files or ()),
        "transfer_output_remaps": " ".join(job.transfer_output_remaps.values()),
    }
    ad = Ad.from_text(job.ad)
    for command, text in texts.items():
        for each in placeholders.find(text or ""):
            if each.name is None:
                try:
                    parse(each.expression or "")
                except ParseError as error:
                    message = f"{each.text} is not an expression: {error.reason}"
                    remarks.add("error", "bad-placeholder", command, each.text, message)
            elif each.default is None and each.name in ad and each.name.lower() not in _ON_BOTH:
                message = (
                    f"{each.text} reads the machine's attribute, and the job is held if there is "
                    f"none. For the job's own, write $$([{each.name}])."
                )
                remarks.add("warning", "bad-placeholder", command, each.text, message)
