"""What to tell an author about lines that are wrong, or right but probably not what was meant."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

from . import commands, limits, settings
from .findings import Finding, Mistake, shown
from .lines import Line
from .macros import Definition
from .step import Step
from .values import PREDEFINED, Context

_MENTION = re.compile(r"\$(\w{0,20})\(([^()$]*)(\$?)|\bdefined[ \t]+([\w.]+)", re.I)
_SHELL_STYLE = re.compile(r"\$\{?(Process|ProcId|Cluster|ClusterId)\b")
_EXTENDED_VARIABLE = re.compile(r"\b(\w{1,60})=[^\s=]{0,1000}?(?:\$\{?\1\b|%\1%)")
_SINGLE_QUOTED = re.compile(r"'[^']*+'")
# Each syntax of environment, with the other's separator or a comma between two variables.
_JOINED_OLD = re.compile(r"(?:^|;)\s*+(\w++)=[^=;]*?[ ,]([A-Z_][A-Z_\d]*+)=")
_JOINED_NEW = re.compile(r'[" ](\w++)=[^= ]*?(?:[;,] ?)([A-Z_][A-Z_\d]*+)=')
_SPACED_MACRO = re.compile(r"(?<!\$)\$\((\w[\w -]{0,60})\)")
_CALCULATING_MACRO = re.compile(r"(?<!\$)\$\(((\w{1,60}) ?[-+*%] ?\d{1,9})\)")
_UNCLOSED_MACRO = re.compile(r"(?<!\$)\$\((\w{1,60}+)[^()]*+(?:$|(?<=\$)\([^()]*+\)[^()]*+$)")
_SHORT_REQUEST = re.compile(r"request_[a-z]")
_WORD = re.compile(r"[\w.]+")
_NAMES = [command.name.lower() for command in commands.COMMANDS if "<" not in command.name]
_RESOURCES = ("request_cpus", "request_memory", "request_disk", "request_gpus")
# What people who know other batch systems write.
_SYNONYMS = {
    **dict.fromkeys(("cpus", "cores", "ncpus", "request_cores", "request_threads"), "request_cpus"),
    **dict.fromkeys(("memory", "mem", "request_mem", "request_ram"), "request_memory"),
    **dict.fromkeys(("walltime", "time_limit", "timeout"), "allowed_execute_duration"),
    **dict.fromkeys(("program", "command", "cmd", "exe"), "executable"),
    **dict.fromkeys(("job_name", "jobname"), "batch_name"),
    "gpus": "request_gpus",
    "disk": "request_disk",
    "retries": "max_retries",
}
_NUMBERS_OF_A_JOB = ("process", "procid", "cluster", "clusterid", "jobid")
_GPU_COMMANDS = [name for name in _NAMES if re.match("gpus_|require_gpus|cuda_", name)]


class Mentions:
    """The names that the text uses as macros, in branches that are skipped too."""

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._prefixes: set[str] = set()
        self._doubted: set[str] = set()

    def add(self, text: str) -> None:
        for match in _MENTION.finditer(text):
            function, inside, nested, tested = match.groups("")
            if nested and not function and ":" not in inside:
                self._prefixes.add(inside.lower())
            self._names.update(_WORD.findall(f"{inside} {tested}".lower()))

    def __contains__(self, name: str) -> bool:
        starts = (name[:length] for length in range(min(len(name), 64)))
        return name in self._names or not self._prefixes.isdisjoint(starts)

    def first_doubt(self, name: str) -> bool:
        """True once for each name, since looking for a near one takes time."""
        if name in self._doubted or len(self._doubted) >= limits.FINDINGS:
            return False
        self._doubted.add(name)
        return True


def nearest(name: str, known: Iterable[str], cutoff: float = 0.75) -> str | None:
    import difflib

    candidates = [each for each in islice(known, 1000) if len(each) < 64]
    return next(iter(difflib.get_close_matches(name[:64], candidates, 1, cutoff)), None)


def nearest_command(name: str) -> str | None:
    return _SYNONYMS.get(name) or nearest(name, _NAMES)


def nearest_request(name: str) -> str | None:
    """The usual request that a custom resource's is probably a slip for."""
    return _SYNONYMS.get(name) or nearest(name, _RESOURCES, 0.87)


def not_an_assignment(text: str) -> Mistake:
    return Mistake("syntax", f"{shown(text)} is not an assignment. {_fix_for(text)}")


def _fix_for(text: str) -> str:
    match = re.fullmatch(r"([+\w.-]+)\s*(>=|<=|[<>:]|)\s*(.*)", text[:200])
    if not match or re.search(r"&&|\|\||==", text):
        return "If it continues the line above, end that line with a backslash."
    word, sign, rest = match.groups()
    name = word.lower() if commands.is_command(word.lower()) else nearest_command(word.lower())
    if word.lower() == "use":
        return 'Roost has no templates; put shared lines in a file and write "include : FILE".'
    if word.lower() == "include":
        return f'Write "include : {rest}".'
    if name == "queue" or re.fullmatch(r"(?i)queue\d+", word):
        return f'Did you mean "{f"queue {rest or word[5:]}".strip()}"?'
    if "=" in rest and not sign:
        joined = re.sub(r"[\s-]+", "_", text[:200].partition("=")[0].strip())
        fix = f' Did you mean "{joined}"?' if commands.is_command(joined.lower()) else ""
        return f"A name holds only letters, digits, _ and dots.{fix}"
    if name == "request_cpus" and rest.isdecimal():
        cores = int(rest) + (sign == ">") - (sign == "<")
        return f'To ask for {cores} cores, write "request_cpus = {cores}".'
    if name or word[0] == "+":
        return f'Write "{name or word} = {rest or "VALUE"}".'
    return 'Write "name = value", or start a comment with "#".'


def swallowed_command(line: Line) -> str | None:
    """A Windows folder that ends in a backslash takes the next line with it."""
    for piece in line.continued:
        match = re.match(r"(\w+)\s+=|(queue)\b(?!=)", piece, re.I)
        if match and (match[1] or match[2]).lower() in commands.SPELLINGS:
            return (
                f"This line ends in a backslash, so {shown(piece)} becomes part of it. "
                f"If that is not meant, remove the backslash."
            )
    return None


def about_unmatched(patterns: str) -> str:
    if patterns.startswith(('"', "'")):
        return "Quotes count as part of a pattern. Leave them out, and write ? for a space."
    if "{" in patterns:
        return "Braces are not expanded. Give several patterns, with spaces between them."
    if not re.search(r"[*?[]", patterns):
        return 'For what is in a folder, write "FOLDER/*".'
    return "A pattern starts at the job folder, and * does not reach into subfolders."


def undefined_macro(name: str, known: Iterable[str]) -> str:
    near = nearest(name, known)
    fix = f"Did you mean $({near})?" if near else f"If it may be unset, write $({name[:60]}:)."
    return f"$({name[:60]}) is not defined, so it is empty. {fix}"


def undefined_operand(name: str, known: Iterable[str]) -> str:
    near = nearest(name, known)
    fix = f"Did you mean {near}?" if near else "Define it, or correct the name."
    return f"No macro is named {name[:60]}, so the function gets that word itself. {fix}"


def unused(definitions: Mapping[str, Definition], mentions: Mentions) -> Iterator[Finding]:
    found = (_about_name(name, each, mentions) for name, each in definitions.items())
    return islice(filter(None, found), limits.FINDINGS)


def _about_name(name: str, definition: Definition, mentions: Mentions) -> Finding | None:
    typed = definition.name[:60]
    code = "unknown-command"
    if name.startswith("my."):
        if settings.custom_setting(definition.name):
            return None
        code, message = "no-effect", f"+{typed[3:]} is ignored: a description cannot set it."
    elif commands.find(name) or name.startswith("_earlier."):
        return None
    elif commands.CUSTOM_REQUEST.fullmatch(name):
        near = nearest_request(name)
        if not near:
            return None
        message = f'{typed} asks for a custom resource named "{typed[8:]}". Did you mean {near}?'
    elif name in mentions:
        return None
    elif _SHORT_REQUEST.fullmatch(name):
        code, message = "no-effect", _about_short_request(typed)
    else:
        near = nearest_command(name)
        fix = f"Did you mean {near}?" if near else f"To set an attribute, write +{typed}."
        message = f"{typed} is not a command, and no $({typed}) uses it. {fix}"
    return Finding("warning", code, definition.line, message, definition.file)


def _about_short_request(typed: str) -> str:
    return (
        f"{typed} asks for nothing: a resource's name needs at least two characters. "
        f"Rename it here and on the machines."
    )


def too_late(definitions: Mapping[str, Definition]) -> Iterator[Finding]:
    for each in islice(definitions.values(), 1):
        message = "No queue statement follows, so this line has no effect. Move it above queue."
        yield Finding("warning", "after-queue", each.line, message, each.file)


def about_step(step: Step, mentions: Mentions) -> Iterator[Finding]:
    for name in filter(_SHORT_REQUEST.fullmatch, step.context.columns):
        if name not in mentions:
            file, line = step.line_of("queue")
            yield Finding("warning", "no-effect", line, _about_short_request(name), file)
    for command, code, message in _doubts(step):
        file, line = step.line_of(command)
        yield Finding("warning", code, line, message, file)


def _doubts(step: Step) -> Iterator[tuple[str, str, str]]:
    context = step.context
    texts = {command: context.texts.get(name, "") for command, name in context.spellings.items()}
    for command in _GPU_COMMANDS:
        if texts.get(command) and "request_gpus" not in texts:
            yield command, "no-effect", f'{command} has no effect without "request_gpus = 1".'
    for command in ("executable", "arguments", "input", "output", "error", "transfer_input_files"):
        if " # " in texts.get(command, "").rpartition('"')[2]:
            message = f"The # and what follows are part of {command}. A comment needs its own line."
            yield command, "inline-comment", message
        if "\u201c" in texts.get(command, ""):
            yield command, "quotes", 'Curly quotes are plain text. To quote, type straight ones: ".'
        if match := _SHELL_STYLE.search(texts.get(command, "")):
            message = f"A macro needs round brackets, or it stays plain text. Write $({match[1]})."
            yield command, "shell-syntax", message
        for message in _almost_macros(texts.get(command, ""), context):
            yield command, "undefined-macro", message
    if match := _EXTENDED_VARIABLE.search(texts.get("environment", "")[:10_000]):
        message = (
            f"No shell reads environment, so {match[1]} is replaced, not extended. "
            f"Write its whole value, or extend it in your script."
        )
        yield "environment", "shell-syntax", message
    variables = _SINGLE_QUOTED.sub("", texts.get("environment", "")[:10_000])
    if match := (_JOINED_NEW if variables.startswith('"') else _JOINED_OLD).search(variables):
        message = (
            f"What stands between {match[1]} and {match[2]} is no separator, so it is part of "
            f'{match[1]}. Write environment = "{match[1]}=... {match[2]}=...".'
        )
        yield "environment", "separator", message
    for command in ("output", "error"):
        if re.search(r"%[jAa]", texts.get(command, "")):
            yield command, "other-system", "%j and %a are Slurm's. Write $(Cluster) and $(Process)."
    if context.items.literal:
        yield from _doubts_about_columns(step, texts.get("arguments", "").lower())


def _almost_macros(text: str, context: Context) -> Iterator[str]:
    """Text that stays as it is, although a macro was evidently meant."""

    def is_known(name: str) -> bool:
        return any(name.lower() in each for each in (context.columns, context.texts, PREDEFINED))

    for match in islice(_SPACED_MACRO.finditer(text), 100):
        name = re.sub("[ -]+", "_", match[1].strip())
        if is_known(name) and name != match[1]:
            yield f"{match[0]} is no macro's name, so it stays as text. Write $({name})."
    for match in islice(_CALCULATING_MACRO.finditer(text), 100):
        if is_known(match[2]):
            line = f"n = $({match[2]}){match[1].removeprefix(match[2])}"
            yield f'{match[0]} stays as text. To calculate, define "{line}" and write $INT(n).'
    if (unclosed := _UNCLOSED_MACRO.search(text)) and is_known(unclosed[1]):
        yield f'"$({unclosed[1]}" is never closed, so it stays as text. Write $({unclosed[1]}).'


def _doubts_about_columns(step: Step, arguments: str) -> Iterator[tuple[str, str, str]]:
    for name, column in step.context.columns.items():
        if name in commands.SPELLINGS and not name.startswith("request"):
            message = (
                f"The variable {name} also sets the command of that name. If that is not meant, "
                f'rename it, or write "from table(prefix=row.)" and $(row.{name}).'
            )
            yield "queue", "variable-is-command", message
        elif name in _NUMBERS_OF_A_JOB:
            message = (
                f"The variable {name} hides the number that $({name}) stands for otherwise. "
                f'To have both, rename it, or write "from table(prefix=row.)" and $(row.{name}).'
            )
            yield "queue", "variable-is-command", message
        position = arguments.find(f"$({name})")
        if position >= 0 and not arguments.count("'", 0, position) % 2:
            for value in islice((each for each in column if " " in each), 1):
                message = (
                    f"$({name}) can be {shown(value)}, which makes several arguments. "
                    f"For one, write arguments = \"... '$ARG({name})' ...\"."
                )
                yield "arguments", "split-argument", message


def in_order(findings: list[Finding]) -> list[Finding]:
    """By line, without repeats, and not too many: errors are kept first."""
    kept = sorted(dict.fromkeys(findings), key=lambda each: each.level != "error")
    return sorted(kept[: limits.FINDINGS], key=lambda each: each.line or 0)
