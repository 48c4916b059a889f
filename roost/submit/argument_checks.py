"""Mistakes in a job's arguments and placeholders that would only show once it runs."""

from roost.classad import Ad, ParseError, parse

from . import paths, placeholders
from .inputs import named_inputs, runs_in_place
from .job import Job
from .remarks import Remarks

# Every machine has these, and a job may too.
_ON_BOTH = ("rank", "requirements", "filesystemdomain", "name")


def check_arguments(job: Job, remarks: Remarks) -> None:
    """An argument that repeats an input's path is wrong once the input has lost its folders."""
    if runs_in_place(job):
        return
    words = {word for argument in job.arguments for word in argument.split("=")}
    named = [each for each in named_inputs(job, "") if each.command == "transfer_input_files"]
    targets = {each.target(each.as_typed) for each in named}
    for each in named:
        target = each.target(each.as_typed)
        top = each.as_typed.partition("/")[0]
        is_moved = target and target != each.as_typed and top not in targets and "" not in targets
        if is_moved and each.typed in words and not paths.url_scheme(each.typed):
            fix = (
                "" if paths.is_outside(each.as_typed) else ", or set preserve_relative_paths = true"
            )
            message = (
                f'The job is given "{each.typed}", but that input arrives as "{target}". '
                f"Pass that name{fix}."
            )
            remarks.add("warning", "moved-input", "arguments", each.typed, message)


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
