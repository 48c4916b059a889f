"""A script is a job that gets a whole folder, and brings back all that it changed.

That of a node which runs in place runs there too.
"""

from collections.abc import Callable
from functools import partial

from roost.classad import literal
from roost.submit import paths, quoting
from roost.submit.macros import Definition
from roost.submit.shielding import shield
from roost.submit.source import Source
from roost.submit.step import FORMAT, StepRecord
from roost.submit.values import Items, NodeFrame

from .descriptions import own_macros
from .nodes import Node, Place, Script, Stage
from .reading import Dag
from .script_paths import in_sandbox

FOLDER, ARGUMENTS = "script_folder", "script_arguments"  # the check before submit empties them
_MACROS = (
    *("JOB", "NODE", "RETRY", "MAX_RETRIES", "DAG_STATUS", "FAILED_COUNT", "DAGID"),
    *("NODE_COUNT", "QUEUED_COUNT", "DONE_COUNT", "FUTILE_COUNT"),
)
_AFTER_JOBS = (
    *("JOBID", "CLUSTERID", "RETURN", "PRE_SCRIPT_RETURN", "SUCCESS"),
    *("JOB_COUNT", "JOB_ABORT_COUNT", "EXIT_CODES", "EXIT_CODE_COUNTS"),
)
_IN_A_COPY = {"transfer_input_files": f"$({FOLDER})", "transfer_new_folders": "true"}
_IN_PLACE = {"should_transfer_files": "NO"}
_ON_THE_MACHINES = ("/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/", "c:/windows/")


def is_on_the_machines(program: str) -> bool:
    return paths.forward(program).lower().startswith(_ON_THE_MACHINES)


def macro_of(word: str, stage: Stage) -> str | None:
    """The lower-cased macro for an argument such as $RETURN. Only a whole word is one."""
    name = word[1:].upper()
    is_known = name in _MACROS or (stage == "post" and name in _AFTER_JOBS)
    return f"script_{name.lower()}" if word[0] == "$" and is_known else None


def script_step(
    source: Source, node: Node, stage: Stage, dag: Dag, priority: int, frame: NodeFrame
) -> StepRecord:
    script = node.script(stage)
    assert script
    program, *words = script.words
    base = frame.enters or ""
    copied = "" if node.in_place else source.answers.directory
    mapped = partial(in_sandbox, job_folder=copied, frame=frame)
    names = [macro_of(word, stage) for word in words]
    pairs = zip(words, names, strict=True)
    arguments = " ".join(f"$({name})" if name else shield(mapped(word)) for word, name in pairs)
    commands = {
        "executable": shield(paths.normalise(paths.forward(program), base)),
        "arguments": f"$({ARGUMENTS})",
        **(_IN_PLACE if node.in_place else _IN_A_COPY),
        "MY.DAGNodeScript": literal(stage.upper()),
        **_streams(script, base),
        **_environment(dag, mapped),
    }
    if is_on_the_machines(program):
        commands["transfer_executable"] = "false"
    file, line = script.place.file, script.place.line
    macros = [
        *own_macros(node, priority),
        Definition(FOLDER, "./"),
        Definition(ARGUMENTS, arguments),
        *(Definition(name, "0") for name in dict.fromkeys(names) if name),
        *(Definition(name, text, file, line) for name, text in commands.items()),
    ]
    return _lone_step(source, macros, script.place, frame)


def stand_in(source: Source, node: Node, first: int) -> StepRecord:
    """The job of a node that runs none, or whose jobs are not known yet. It never starts."""
    file, line = node.place.file, node.place.line
    what = "NOOP" if node.noop else "DONE" if node.done else shield(node.file or node.name)
    macros = [
        *own_macros(node, 0),
        Definition("executable", what, file, line),
        Definition("transfer_executable", "false", file, line),
    ]
    return _lone_step(source, macros, node.place, NodeFrame(first, ""))


def _lone_step(source: Source, macros: list[Definition], at: Place, frame: NodeFrame) -> StepRecord:
    where = (at.file, at.line, source.answers)
    return StepRecord(
        FORMAT, frame.first, 1, macros, Items(), source.seed, *where, shields=True, node=frame
    )


def _streams(script: Script, base: str) -> dict[str, str]:
    if script.debug is None:
        return {}
    file, which = script.debug
    commands = {"STDOUT": ["output"], "STDERR": ["error"], "ALL": ["output", "error"]}[which]
    return dict.fromkeys(commands, shield(paths.normalise(paths.forward(file), base)))


def _environment(dag: Dag, mapped: Callable[[str], str]) -> dict[str, str]:
    entries = [f"{shield(name)}={shield(mapped(text))}" for name, text in dag.environment.items()]
    commands = {"environment": f'"{quoting.join_arguments(entries)}"'} if entries else {}
    return commands | ({"getenv": " ".join(dag.imports)} if dag.imports else {})
