"""The statements that set something of one node, or of ALL_NODES."""

from collections.abc import Callable
from typing import NamedTuple

from roost.submit.limits import TooLarge

from . import limits
from .nodes import Node, Script, Variable
from .syntax import Statement, Words, pairs


class Setting(NamedTuple):
    target: str  # a node's name, or ALL_NODES
    fields: dict[str, object] = {}
    variables: dict[str, Variable] = {}

    def apply(self, node: Node) -> None:
        for name, value in self.fields.items():
            setattr(node, name, value)
        for key, variable in self.variables.items():
            node.variables.pop(key, None)  # its place in the order is that of its last line
            node.variables[key] = variable


def _variables(statement: Statement) -> Setting:
    target = Words(statement, quotes=False).take("a node")
    text = statement.rest[len(target) :].strip()
    first, *others = text.split(None, 1) or [""]
    append = {"APPEND": True, "PREPEND": False}.get(first.upper())
    if append is None or not others or others[0].startswith("="):
        append, others = None, [text]
    found = [Variable(*pair, append, statement.place) for pair in pairs(others[0])]
    return Setting(target, variables={each.name.lower(): each for each in found})


def _script(statement: Statement) -> Setting:
    """A HOLD script sets no field."""
    if (
        len(statement.rest) > limits.SCRIPT_LENGTH
        or statement.rest.count("$") > limits.SCRIPT_MACROS
    ):
        raise TooLarge(
            f"A SCRIPT line may have at most {limits.SCRIPT_LENGTH:,} characters and"
            f" {limits.SCRIPT_MACROS} macros. Have the script read a file."
        )
    words, defer, debug = Words(statement, quotes=False), None, None
    if words.option("DEFER"):
        defer = words.number("an exit code"), words.number("a number of seconds", 0)
    if words.option("DEBUG"):
        debug = words.take("a file"), words.one_of("STDOUT", "STDERR", "ALL")
    stage, target = words.one_of("PRE", "POST", "HOLD"), words.take("a node")
    script = Script([words.take("a program"), *words.others()], statement.place, defer, debug)
    return Setting(target, {} if stage == "HOLD" else {stage.lower(): script})


def _retry(words: Words) -> dict[str, object]:
    retries = words.number("a count", 0)
    unless = words.number("an exit code") if words.option("UNLESS-EXIT") else None
    return {"retries": retries, "unless_exit": unless}


def _abort(words: Words) -> dict[str, object]:
    code = words.number("an exit code")
    returned = words.number("an exit code", 0) if words.option("RETURN") else None
    return {"abort_on": code, "abort_return": returned}


_FIELDS: dict[str, Callable[[Words], dict[str, object]]] = {
    "RETRY": _retry,
    "ABORT-DAG-ON": _abort,
    "PRE_SKIP": lambda words: {"pre_skip": words.number("an exit code", 1)},
    "PRIORITY": lambda words: {"priority": words.number("a priority")},
    "CATEGORY": lambda words: {"category": words.take("a category")},
    "DONE": lambda words: {"done": True},
}
KEYWORDS = ("VARS", "SCRIPT", *_FIELDS)
NOT_FOR_FINAL = ("RETRY", "ABORT-DAG-ON", "PRIORITY", "CATEGORY", "DONE")


def read(statement: Statement) -> Setting:
    """Raises Mistake."""
    if statement.keyword == "VARS":
        return _variables(statement)
    if statement.keyword == "SCRIPT":
        return _script(statement)
    words = Words(statement)
    setting = Setting(words.take("a node"), _FIELDS[statement.keyword](words))
    words.end()
    return setting
