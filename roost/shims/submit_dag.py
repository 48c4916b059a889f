"""condor_submit_dag. The portal runs the workflow, so there is no DAGMan job."""

import json
import re
from pathlib import Path

from roost.client import Client, RoostError
from roost.submit.source import WorkflowOptions

from . import choosing, submit
from .console import Failure, complain, say, write
from .flags import IGNORED, Arguments, Command, Given, Misuse

_RULE = "-" * 71
_LAST_RUN = re.compile(r"# batch ([0-9]{1,9}) of (\S+)")  # the second line of FILE.condor.sub
_OWN_FILES = ("condor.sub", "dagman.log", "nodes.log")


def _run(arguments: Arguments, is_prepared: bool = False) -> None:
    if len(arguments.words) != 1:
        raise Misuse("ERROR: Name one workflow's file. To join several, use SPLICE.")
    (file,) = arguments.words
    if not Path(file).is_file():
        raise Failure(f'ERROR: There is no file "{file}".')
    with choosing.connect() as client:
        rescued = _earlier_run(client, file, arguments, is_prepared)
        for ending in _OWN_FILES if arguments.has("force") else ():
            Path(f"{file}.{ending}").unlink(missing_ok=True)
        if arguments.has("no_submit"):
            _prepare(file, arguments, _last_run(file) if rescued else "")
            _tell(file, f'-no_submit given. To submit it, run:\n"condor_submit {file}.condor.sub"')
        else:
            _submit(client, file, arguments, rescued)


def _submit(client: Client, file: str, arguments: Arguments, rescued: int | None) -> None:
    if rescued:
        say(f"Going on with what is left of cluster {rescued}.")
    write("Submitting job(s)")
    name, options = arguments.text("batch-name"), _options(arguments)
    try:
        done = client.submit(file, workflow=options, resume=rescued, name=name, follow=True)
    except RoostError as error:
        raise Failure(f"\nERROR: {error}") from None
    submit.announce(done.batch, 1, terse=False)
    _prepare(file, arguments, f"# batch {done.batch} of {done.created.isoformat()}")
    if rescued:  # or else condor_wait would find only the last run's end in the log
        client.following.catch_up(done.batch)
    _tell(file)
    submit.warn(done.findings)


def submit_prepared(text: str) -> None:
    """For the file that `-no_submit` wrote."""
    try:
        flags, words = json.loads(text.partition("\n")[0].removeprefix(submit.WORKFLOW_MARK))
        arguments = Arguments([Given(*flag) for flag in flags], words)
    except (ValueError, TypeError):
        raise Failure("ERROR: Its first line is damaged. Run condor_submit_dag -f.") from None
    _run(arguments, is_prepared=True)


def _options(arguments: Arguments) -> WorkflowOptions:
    post = arguments.last("alwaysrunpost", "dontalwaysrunpost")
    return WorkflowOptions(
        max_jobs=arguments.number("maxjobs") or 0,
        priority=arguments.number("priority", None) or 0,
        always_run_post=bool(post and post.name == "alwaysrunpost"),
        use_dag_dir=arguments.has("usedagdir"),
    )


def _earlier_run(client: Client, file: str, arguments: Arguments, is_prepared: bool) -> int | None:
    """The batch to go on with. Like a rescue file, a failed run makes a second submit welcome."""
    batch = _last_batch(client, file)
    state = client.workflow(batch).state if batch else ""
    if state in ("running", "held"):
        raise Failure(f'ERROR: "{file}" is still {state}, as cluster {batch}. Remove that first.')
    if batch:
        client.following.catch_up(batch)
    if arguments.has("force"):
        return None
    if state not in ("", "succeeded") and arguments.number("autorescue") != 0:
        return batch
    existing = [name for ending in _OWN_FILES if Path(name := f"{file}.{ending}").exists()]
    if existing and not (is_prepared or arguments.has("update_submit")):
        for name in existing:
            complain(f'ERROR: "{name}" already exists.')
        raise Failure('Use "-f" to run the whole workflow again, and overwrite its files.')
    return None


def _last_batch(client: Client, file: str) -> int | None:
    """Its time tells it from a batch of that number on another portal."""
    if not (found := _LAST_RUN.fullmatch(_last_run(file))):
        return None
    try:
        batch = client.batch(found[1])
    except RoostError as error:
        if error.status != 404:
            raise
        return None
    return batch.batch if batch.created.isoformat() == found[2] else None


def _last_run(file: str) -> str:
    try:
        return Path(f"{file}.condor.sub").read_text("utf-8", "replace").partition("\n")[2].strip()
    except FileNotFoundError:
        return ""


def _prepare(file: str, arguments: Arguments, last_run: str) -> None:
    kept = [flag for flag in arguments.flags if flag.name not in ("no_submit", "force")]
    text = f"{submit.WORKFLOW_MARK}{json.dumps([kept, arguments.words])}\n{last_run}\n"
    Path(f"{file}.condor.sub").write_text(text, "utf-8")


def _tell(file: str, *more: str) -> None:
    say(f"\n{_RULE}")
    say(f"File for submitting this DAG to HTCondor           : {file}.condor.sub")
    say(f"Log of the life of condor_dagman itself            : {file}.dagman.log")
    say(f"Log of the nodes' jobs                             : {file}.nodes.log")
    say("\n".join(["", *more, _RULE]))


SUBMIT_DAG = Command(
    _run,
    "[options] FILE.dag",
    {
        "f|orce": "Start afresh, whatever an earlier run left.",
        "no_submit": "Only write FILE.dag.condor.sub, for condor_submit.",
        "update_submit": "Replace that file.",
        "autorescue 0|1": "With 1, as without it, a failed run goes on with what is left.",
        "maxjobs N": "At most N nodes at once.",
        "priority N": "Added to each node's priority.",
        "batch-name,batch_name NAME": "Name the batch.",
        "usedagdir": "Paths are relative to the workflow's file.",
        "alwaysrunpost": "Run a POST script even after its PRE script has failed.",
        "dontalwaysrunpost": "Do not, as without it.",
        **dict.fromkeys(("maxidle N", "maxpre N", "maxpost N", "maxhold N"), IGNORED),
        **dict.fromkeys(("notification WHEN", "suppress_notification", "debug N"), IGNORED),
        **dict.fromkeys(("dont_suppress_notification", "verbose", "outfile_dir DIR"), IGNORED),
        **dict.fromkeys(("do_recurse", "no_recurse", "allowversionmismatch"), IGNORED),
        **dict.fromkeys(("import_env", "include_env NAMES", "r|emote NAME"), IGNORED),
    },
    usage_on_stdout=True,
)
