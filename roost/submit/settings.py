"""How commands become a job's fields and the attributes of its ad."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from roost import classad

from . import containers, paths, quoting, resources
from . import conversions as to
from .commands import COMMANDS, CUSTOM_REQUEST, Command
from .findings import Mistake, shown
from .values import Values

Fields = dict[str, Any]
AdText = dict[str, str]

_UNIVERSES = {"vanilla": "5", "container": "5", "docker": "5", "scheduler": "7", "local": "12"}
_OTHER_UNIVERSES = {
    "java": "Run java from a script",
    "parallel": "A job runs on one machine. Ask for its cores with request_cpus",
    "grid": "Run agents on the other system's machines",
    "vm": "Run an agent inside the virtual machine",
}
_UNIVERSE_NEEDS = {"grid_resource", "vm_type", "machine_count"}
# The portal keeps these itself.
RESERVED = frozenset(
    (
        *("clusterid", "procid", "owner", "user", "qdate", "jobstatus", "enteredcurrentstatus"),
        *("numjobstarts", "numjobcompletions", "platformrequirements", "customresources"),
    )
)
DEFAULT_AD = {
    "Arguments": '""',
    **dict.fromkeys(("In", "Out", "Err"), '"/dev/null"'),
    "JobUniverse": "5",
    "JobPrio": "0",
    "RequestCpus": "1",
    "Rank": "0.0",
}


class Setting(NamedTuple):
    """Some commands that are read together. It must depend on nothing but `Values`."""

    commands: tuple[str, ...]  # it applies if one of them is set; with none, always
    attributes: tuple[str, ...]  # all that it may write
    apply: Callable[[Values, Fields, AdText], None]


def executable(values: Values) -> str:
    if values.get("shell"):
        return "/bin/sh"
    if program := values.get("executable"):
        return program
    if containers.image_name(values):
        return ""  # the image's own command
    values.command = "executable"
    raise Mistake("no-executable", 'No program is named. Add a line like "executable = run.sh".')


def _program(values: Values, fields: Fields, ad: AdText) -> None:
    program = fields["executable"] = executable(values)
    fields["transfer_executable"] = not values.get("shell") and _sends(program, values)
    ad["Cmd"] = to.string(program)


def _sends(program: str, values: Values) -> bool:
    """With an image, a full path names a program inside it, unless it is to be sent."""
    in_image = program.startswith("/") and not values.get("transfer_executable")
    if not program or (in_image and containers.image_name(values)):
        return False
    return _wanted(values, "executable")


def _wanted(values: Values, what: str) -> bool:
    text = values.get(f"transfer_{what}").lower()
    return text in ("", "yes") or (text != "no" and to.truth(text))


def _arguments(values: Values, fields: Fields, ad: AdText) -> None:
    line = values.get("shell")
    words = ["-c", line] if line else quoting.split_arguments(values.get("arguments"))
    fields["arguments"] = tuple(words)
    ad["Arguments"] = to.string(quoting.join_arguments(words))


def _environment(values: Values, fields: Fields, ad: AdText) -> None:
    patterns = values.get("getenv")
    if patterns.lower() == "yes":
        values.advise("warning", "bad-value", 'This copies nothing. Write "getenv = true".')
    imported = {}
    if patterns.lower() not in ("", "false", "0", "no", "yes"):
        everything = patterns.lower() in ("true", "1")
        imported = values.context.submitter.imports("*" if everything else patterns)
        if not imported and not everything:
            problem = f"No variable of yours matches {shown(patterns)}, so this copies nothing."
            values.advise("warning", "bad-value", f'{problem} For all, write "getenv = true".')
    fields["environment"] = imported | quoting.split_environment(values.get("environment"))


def _path(text: str) -> str | None:
    return None if text in ("", "/dev/null", "NUL", "nul") else text


def _stream(command: str, attribute: str, values: Values, fields: Fields, ad: AdText) -> None:
    if path := _path(values.get(command)):
        fields[command] = path
        ad[attribute] = to.string(path)


def _initialdir(values: Values, fields: Fields, ad: AdText) -> None:
    path = paths.normalise(paths.forward(values.get("initialdir")))
    folder = values.directory() and paths.normalise(paths.forward(values.directory()))
    if folder and f"{path}/".startswith(f"{folder}/"):
        path = path[len(folder) + 1 :]
    fields["initialdir"] = path
    ad["Iwd"] = to.string(paths.normalise(path, folder) or ".")


def _universe(values: Values, fields: Fields, ad: AdText) -> None:
    name = values.get("universe").lower() or "vanilla"
    if name in _OTHER_UNIVERSES:
        message = f"The {name} universe is not supported. {_OTHER_UNIVERSES[name]}."
        if not values.context.texts.keys() & _UNIVERSE_NEEDS:
            raise Mistake("refused-command", message)  # even for a dry run, as in HTCondor
        values.advise("error", "refused-command", message)
    elif name not in _UNIVERSES and name not in _UNIVERSES.values():
        raise Mistake("bad-value", f"{shown(name)} is not one of {', '.join(_UNIVERSES)}.")
    elif name in containers.UNIVERSES and not containers.image_name(values):
        values.command, line = "universe", f"{containers.UNIVERSES[name]} = docker://python:3.12"
        raise Mistake("no-image", f'This universe needs an image. Add a line like "{line}".')
    else:
        ad["JobUniverse"] = _UNIVERSES.get(name, name)


def _batch_name(values: Values, fields: Fields, ad: AdText) -> None:
    if name := quoting.unquote(values.get("batch_name")):
        ad["JobBatchName"] = to.string(name)


def _flag(command: str, values: Values, fields: Fields, ad: AdText) -> None:
    fields[command] = to.truth(values.get(command) or "false")


def _transfer_input(values: Values, fields: Fields, ad: AdText) -> None:
    fields["transfer_input"] = _wanted(values, "input")


def _transfer_mode(values: Values, fields: Fields, ad: AdText) -> None:
    when = values.get("when_to_transfer_output").upper()
    if when not in ("", "NEVER"):
        ad["WhenToTransferOutput"] = to.string(
            to.one_of("ON_EXIT", "ON_EXIT_OR_EVICT", "ON_SUCCESS")(when)
        )
    should = values.get("should_transfer_files").upper()
    should = should or ("YES" if when == "ON_EXIT_OR_EVICT" else "IF_NEEDED")
    should = to.one_of("YES", "NO", "IF_NEEDED")({"TRUE": "YES", "FALSE": "NO"}.get(should, should))
    if should == "NO":
        for command in ("transfer_input_files", "transfer_output_files", "when_to_transfer_output"):
            text = values.get(command).upper()
            if text not in ("", "NEVER") and (text, command) != ('""', "transfer_input_files"):
                message = 'It contradicts "should_transfer_files = NO". Remove one of the two.'
                raise Mistake("contradiction", message)
    if should == "IF_NEEDED" and when == "ON_EXIT_OR_EVICT":
        raise Mistake("contradiction", "ON_EXIT_OR_EVICT needs YES here.")
    fields["should_transfer_files"] = should
    ad["ShouldTransferFiles"] = to.string(should)


def _file_list(command: str, attribute: str, values: Values, fields: Fields, ad: AdText) -> None:
    if text := values.get(command):
        fields[command] = quoting.split_files(text)
        ad[attribute] = to.string(",".join(fields[command]))


def _remaps(values: Values, fields: Fields, ad: AdText) -> None:
    text = values.get("transfer_output_remaps")
    fields["transfer_output_remaps"], others = quoting.split_remaps(text)
    ad["TransferOutputRemaps"] = to.string(quoting.unquote(text))
    if others:
        fix = 'Write "name = new name; other = new name", with each name once.'
        message = f"{shown(others[0])} is ignored. {fix}"
        values.advise("warning", "bad-value", message)


def _retries(values: Values, fields: Fields, ad: AdText) -> None:
    if text := values.get("max_retries"):
        ad["JobMaxRetries"] = to.integer(text)
    elif values.get("retry_until") or values.get("success_exit_code"):
        ad["JobMaxRetries"] = "2"


def _max_materialize(values: Values, fields: Fields, ad: AdText) -> None:
    limit = to.whole_number(values.get("max_materialize") or "0")
    if limit > 0:
        ad["JobMaterializeLimit"] = str(limit)


def _converted(command: Command, values: Values, fields: Fields, ad: AdText) -> None:
    assert command.convert
    text = values.get(command.name)
    try:
        if text:
            ad[command.attribute] = command.convert(text)
    except Mistake as mistake:
        if not command.own:
            raise
        # To HTCondor this is a macro, with any value.
        values.advise("error", mistake.code, f"{command.name}: {mistake}")


def _custom(macro: str, attribute: str, values: Values, fields: Fields, ad: AdText) -> None:
    text = values.get(macro)
    ad[attribute] = to.expression(text or ("undefined" if macro.startswith("my.") else "0"))
    if attribute == "RequestCpus":
        fields["requests_cpus"] = True
    elif attribute in _FIELDS and isinstance(value := classad.evaluate(ad[attribute]), str):
        name, convert = _FIELDS[attribute]
        fields[name] = convert(value)
    elif macro in ("my.singularityimage", "my.containerimage", "my.dockerimage"):
        values.advise(
            "warning", "no-effect", "This is a plain attribute here. Use container_image."
        )


def _each(apply: Callable[..., None], attributes: dict[str, str]) -> list[Setting]:
    return [
        Setting((command,), (name,), partial(apply, command, name))
        for command, name in attributes.items()
    ]


_STREAMS = {"input": "In", "output": "Out", "error": "Err", "log": "UserLog"}
_FILE_LISTS = {
    "transfer_input_files": "TransferInput",
    "transfer_output_files": "TransferOutput",
    "transfer_checkpoint_files": "TransferCheckpoint",
}
# A +Name of one of these acts like its command; `+TransferOutput = ""` is a common idiom.
_FIELDS: dict[str, tuple[str, Callable[[str], object]]] = {
    **{name: (command, _path) for command, name in _STREAMS.items()},
    **{name: (command, quoting.split_files) for command, name in _FILE_LISTS.items()},
    "TransferOutputRemaps": ("transfer_output_remaps", lambda text: quoting.split_remaps(text)[0]),
}

SETTINGS = (
    Setting((), ("Cmd",), _program),
    Setting(("arguments", "shell"), ("Arguments",), _arguments),
    Setting(("environment", "getenv"), (), _environment),
    *_each(_stream, _STREAMS),
    Setting((), ("Iwd",), _initialdir),
    Setting(("universe",), ("JobUniverse",), _universe),
    Setting(containers.COMMANDS, containers.ATTRIBUTES, containers.read),
    Setting(("batch_name",), ("JobBatchName",), _batch_name),
    *(
        Setting((command,), (), partial(_flag, command))
        for command in ("hold", "preserve_relative_paths", "transfer_new_folders")
    ),
    Setting(("transfer_input",), (), _transfer_input),
    Setting((), ("ShouldTransferFiles", "WhenToTransferOutput"), _transfer_mode),
    *_each(_file_list, _FILE_LISTS),
    Setting(("transfer_output_remaps",), ("TransferOutputRemaps",), _remaps),
    Setting(("max_retries", "retry_until", "success_exit_code"), ("JobMaxRetries",), _retries),
    Setting(("max_materialize",), ("JobMaterializeLimit",), _max_materialize),
    Setting(("request_cpus",), ("RequestCpus",), resources.cpus),
    Setting(resources.MEMORY_COMMANDS, ("RequestMemory", "RetryRequestMemory"), resources.memory),
    Setting(resources.DISK_COMMANDS, ("RequestDisk", "RetryRequestDisk"), resources.disk),
    Setting(("request_gpus",), ("RequestGpus", "RequireGpus"), resources.gpus),
    *(
        Setting((command.name,), (command.attribute,), partial(_converted, command))
        for command in COMMANDS
        if command.attribute
    ),
)
# Roost's own spelling of each attribute that a command sets, by lower-cased name.
ATTRIBUTES = {name.lower(): name for setting in SETTINGS for name in setting.attributes}
ATTRIBUTES |= {name.lower(): name for name in ("DiskUsage", "FileSystemDomain")}


def custom_setting(macro: str) -> Setting | None:
    """For `MY.Name` or `request_<name>`, as typed."""
    if macro[:3].lower() == "my.":
        name = macro[3:]
    elif match := CUSTOM_REQUEST.fullmatch(macro):
        name = "Request" + match[1][0].upper() + match[1][1:]
    else:
        return None
    if not name.isidentifier() or name.lower() in RESERVED:
        return None
    name = ATTRIBUTES.get(name.lower(), name)
    return Setting((macro.lower(),), (name,), partial(_custom, macro.lower(), name))
