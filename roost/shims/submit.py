"""condor_submit."""

import io
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from roost.client import Client, RoostError, describing
from roost.submit import condor_ads
from roost.submit.findings import Finding
from roost.submit.lines import decode, logical_lines

from . import choosing, listing, spelling
from .console import Failure, complain, say, write, write_all
from .flags import ADDRESSING, DEBUG, IGNORED, Arguments, Command, Given, Misuse

# The first line of what `condor_submit_dag -no_submit` writes. Its arguments follow, as JSON.
WORKFLOW_MARK = "# condor_submit_dag "
_QUEUE = re.compile(r"queue(?!\s*=)(\s.*)?", re.I | re.S)
_ITEMS = re.compile(r"\b(in|from|matching)\b", re.I)
_PIPED = re.compile(r"^([ \t]*queue\b.*\bfrom[ \t]+)-(?=[ \t\r]*$)", re.I | re.M)
_UNTIL_FETCHED = "leave_in_queue = JobStatus == 4 && (CompletionDate =?= undefined || \
CompletionDate == 0 || ((time() - CompletionDate) < 864000))"


def _run(arguments: Arguments) -> int:
    words, queue = _words_and_queue(arguments)
    overrides = [word for word in words if "=" in word and not Path(word).is_file()]
    files = [word for word in words if word not in overrides] + arguments.all("file")
    file = files[-1] if files and files[-1] != "-" else None
    text = _read(file) if files or not (queue and overrides) else ""
    if text.startswith(WORKFLOW_MARK):
        from .submit_dag import submit_prepared

        submit_prepared(text)
        return 0
    if not arguments.has("terse"):
        write("Dry-Run job(s)" if arguments.has("dry-run") else "Submitting job(s)")
    appended = [line for line in arguments.all("append") if not _QUEUE.fullmatch(line.strip())]
    try:
        text = _completed(text, appended, queue)
        _submit(file, overrides, _with_piped_items(text) if file else text, arguments)
    except RoostError as error:
        return _refused(error, file or "description", arguments.has("terse"))
    return 0


def _submit(file: str | None, overrides: list[str], text: str, arguments: Arguments) -> None:
    terse, most = arguments.has("terse"), arguments.number("maxjobs")
    if spooled := arguments.has("spool", "remote"):
        overrides = [*overrides, _UNTIL_FETCHED]
    if most or arguments.has("dry-run"):
        described = describing.read(file, overrides, text, ".")
        if most and described.plan.count > most:
            raise Failure(f"\nERROR: Number of submitted jobs would exceed -maxjobs ({most})")
        if arguments.has("dry-run"):
            _dry_run(described, arguments.text("dry-run"), terse)
            return
    with choosing.connect() as client:
        name = arguments.text("batch-name")
        done = client.submit(file, overrides, text=text, name=name, follow=not spooled)
        if arguments.has("verbose") and not terse:
            _show_ads(client, done.batch)
        else:
            announce(done.batch, done.jobs, terse)
    warn(done.findings)


def _words_and_queue(arguments: Arguments) -> tuple[list[str], str]:
    """In `-queue 3 job.sub`, only the count belongs to the queue statement."""
    words, queue = list(arguments.words), ""
    if given := arguments.last("queue"):
        taken = len(given.values) if _ITEMS.search(" ".join(given.values)) else 1
        words += given.values[taken:]
        queue = " ".join(["queue", *given.values[:taken]])
    for line in arguments.all("append"):
        if _QUEUE.fullmatch(line.strip()):
            queue = line.strip()
    return words, queue


def _read(file: str | None) -> str:
    most = describing.MAX_FILE_BYTES + 1
    if file is None:
        if sys.stdin.isatty():
            raise Misuse("ERROR: Name a description, such as job.sub, or pipe one in.")
        return decode(sys.stdin.buffer.read(most))
    try:
        with open(file, "rb") as opened:
            return decode(opened.read(most))
    except OSError as error:
        raise Failure(f"\nERROR: Failed to open command file ({file}) ({error.strerror})") from None


def _completed(text: str, appended: list[str], queue: str) -> str:
    """The appended lines come just before each queue statement."""
    statements = [line.number for line in logical_lines(text) if _QUEUE.fullmatch(line.text)]
    lines = [line.removesuffix("\n") for line in io.StringIO(text, newline=None)]
    if bool(statements) == bool(queue):
        number = statements[0] if statements else len(lines)
        conflict = "-queue argument conflicts with queue statement in submit file"
        problem = conflict if queue else "no queue statement"
        raise Failure(
            f"\nERROR: on Line {number} of submit file: {problem}"
            f"\n\nERROR: Failed to parse command file (line {number})."
        )
    if not (appended or queue):
        return text
    for number in reversed(statements):
        lines[number - 1 : number - 1] = appended
    # The blank line ends a last line that is continued.
    return "\n".join([*lines, *(["", *appended, queue] if queue else [])]) + "\n"


def _with_piped_items(text: str) -> str:
    """`queue name from -` reads its items from standard input."""
    return _PIPED.sub(lambda found: f"{found[1]}(\n{_read(None).rstrip()}\n)", text, count=1)


def announce(batch: int, jobs: int, terse: bool, verb: str = "submitted") -> None:
    if terse:
        say(f"{batch}.0 - {batch}.{jobs - 1}")
    else:
        say(f"{'.' * jobs}\n{jobs} job(s) {verb} to cluster {batch}.")


def warn(findings: Iterable[Finding]) -> None:
    for finding in findings:
        if finding.level == "warning":
            complain(f"WARNING: {finding}")


def _refused(error: RoostError, file: str, terse: bool) -> int:
    errors = [each for each in error.findings if each.level == "error"]
    if [each.code for each in errors] == ["no-jobs"]:
        write("" if terse else "\n")
        complain(f'\nWARNING: "{file}" has only empty "queue" commands -- no jobs queued')
        return 0
    complain("".join(f"\nERROR: {each}" for each in errors) or f"\nERROR: {error}")
    warn(error.findings)
    return 1


def _show_ads(client: Client, batch: int) -> None:
    long = listing.Listing(Arguments([Given("long", "", [])], []))
    # A quick job has left the queue by now, or leaves it meanwhile.
    runs = [*client.job_ads([batch]), *client.job_ads([batch], place="history")]
    procs = (proc for run in runs for proc in run.procs)
    for _, ad in sorted(dict(zip(procs, choosing.each_job(runs), strict=True)).items()):
        write(f"\n** Proc {listing.job_id(ad)}:\n{''.join(long.pieces([ad]))}")


def _dry_run(described: describing.Described, path: str, terse: bool) -> None:
    describing.jobs(described)

    def ads() -> Iterator[str]:
        for step in described.plan.steps:
            for proc in range(step.first, step.first + step.count):
                ad = condor_ads.NEW_JOB | condor_ads.of(step, 1, proc)
                ad["JobStatus"] = "5" if step.job(1, proc).hold else "1"
                yield "".join(f"{name}={spelling.tidy(text)}\n" for name, text in ad.items()) + "\n"

    if path == "-":
        say()
        write_all(ads())
    else:
        with open(path, "w", encoding="utf-8") as file:
            file.writelines(ads())
    announce(1, described.plan.count, terse, "dry-run")
    warn(described.plan.findings)


SUBMIT = Command(
    _run,
    "[options] [NAME=VALUE]... [FILE | -]",
    {
        "terse": "Print only the first and the last job's ID.",
        "v|erbose": "Print each job's ad.",
        "a|ppend LINE": "Add this line before each queue statement.",
        "q|ueue WORDS...": "Add this queue statement to a description that has none.",
        "b|atch-name NAME": "Name the batch.",
        "file FILE": "The description.",
        "s|pool": "Bring nothing back until condor_transfer_data.",
        "r|emote NAME": "The same.",
        "dry-run FILE": 'Only write the ads, to a file or to "-".',
        "maxjobs N": "Refuse to queue more than N jobs.",
        **ADDRESSING,
        **DEBUG,
        **dict.fromkeys(("disable", "factory", "single-cluster", "allow-crlf-script"), IGNORED),
        **dict.fromkeys(("unused", "batch-id ID"), IGNORED),
    },
)
