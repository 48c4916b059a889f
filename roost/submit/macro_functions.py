"""`$INT()`, `$Fnx()` and the other functions of the macro language."""

import math
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from roost import classad

from . import paths
from .findings import Mistake, shown
from .templates import split_outside_parentheses

if TYPE_CHECKING:
    from .macros import Scope

_PRINTF = re.compile(
    r"((?:[^%]|%%)*)%([-+ #0]*)(\d{0,3}(?:\.\d{0,3})?)(?:ll?|h)?([A-Za-z])((?:[^%]|%%)*)"
)
_NAME = re.compile(r"[^\W\d]\w*")
_WHOLE = re.compile(r"\s*[-+]?[0-9]{1,18}\s*")
_FRACTION = re.compile(r"\s*[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?\s*")


def call(scope: "Scope", function: str, arguments: str) -> str:
    try:
        if function[0] == "F":
            return _file_parts(scope, arguments, function[1:])
        return _FUNCTIONS[function](scope, arguments)
    except _Unusable as problem:
        text = shown(f"${function}({arguments})")
        raise Mistake("macro-function", f"In {text}, {problem}") from None


class _Unusable(Exception):
    """The rest of a sentence about a call's arguments."""


def number(text: str) -> int | float | None:
    """What a number or an expression with no names comes to. A boolean counts as 0 or 1."""
    if _WHOLE.fullmatch(text):
        return int(text)
    value = float(text) if _FRACTION.fullmatch(text) else _evaluate(text)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return int(value) if isinstance(value, int) else None


def _evaluate(text: str) -> classad.Value | None:
    try:
        return classad.parse(text).evaluate()
    except classad.ParseError:
        return None


def _operand(scope: "Scope", text: str) -> str:
    """The macro of this name or, if there is none, the text itself."""
    value = scope.value(text.strip().lower())
    return scope.expand(text.strip()) if value is None else value


def _text(scope: "Scope", text: str, *, dots: bool = False) -> str:
    """An operand that is rarely meant as itself. Without `dots`, a.txt is a file's name."""
    name = text.strip().lower()
    value = scope.value(name)
    if value is None and _NAME.fullmatch(name.replace(".", "_") if dots else name):
        scope.undefined_operand(name)
    return scope.expand(text.strip()) if value is None else value


def _plain(text: str) -> str:
    if "(" in text:
        raise _Unusable(
            f"parentheses and macros cannot be nested. Define a macro first, as in "
            f'"n = {text.strip()[:40]}", and give its bare name, n.'
        )
    return text


def _number(scope: "Scope", text: str) -> int | float:
    operand = _operand(scope, _plain(text))
    scope.work += len(operand) >> 2
    value = number(operand)
    if value is None and operand == text.strip() and _NAME.fullmatch(operand):
        raise _Unusable(f"{shown(operand)} is not a number, and no macro has that name.")
    if value is None:
        raise _Unusable(f"{shown(operand)} is not a number or a calculation with numbers.")
    return value


def _printf(layout: str, value: int | float | str, conversions: str) -> str:
    match = _PRINTF.fullmatch(layout)
    if not match or match[4] not in conversions:
        raise _Unusable(f"{shown(layout)} is not a format with one %{conversions[0]} in it.")
    before, flags, width, conversion, after = match.groups()
    if isinstance(value, int) and value < 0 and conversion in "uoxX":
        value %= 2**32
    text = f"%{flags}{width}{conversion}" % value
    if conversion == "o":
        text = text.replace("0o", "0")
    return before.replace("%%", "%") + text + after.replace("%%", "%")


def _int(scope: "Scope", arguments: str) -> str:
    item, comma, layout = _plain(arguments).partition(",")
    value = int(_number(scope, item))
    return _printf(layout, value, "diuoxX") if comma else str(value)


def _real(scope: "Scope", arguments: str) -> str:
    item, comma, layout = _plain(arguments).partition(",")
    return _printf(layout if comma else "%.16G", float(_number(scope, item)), "feEgGF")


def _string(scope: "Scope", arguments: str) -> str:
    item, *layout = split_outside_parentheses(arguments, ",", 1)
    text = _operand(scope, item)
    scope.work += len(text) >> 2
    value = _evaluate(text)
    return _printf(layout[0] if layout else "%s", value if isinstance(value, str) else text, "s")


def _eval(scope: "Scope", arguments: str) -> str:
    text = _operand(scope, arguments)
    scope.work += len(text) >> 2
    value = _evaluate(text)
    return "" if value is None else classad.to_string(value)


def _substr(scope: "Scope", arguments: str) -> str:
    name, *bounds = _plain(arguments).split(",")
    if len(bounds) not in (1, 2):
        raise _Unusable("give a macro's name, a start and perhaps a length.")
    start, *length = (int(_number(scope, each)) for each in bounds)
    if (text := scope.value(name := name.strip().lower())) is None:
        scope.undefined(name)
    rest = (text or "")[start:]
    return rest[: length[0]] if length else rest


def _list(scope: "Scope", name: str) -> list[str] | None:
    value = scope.value(name.strip().lower())
    if value is None:
        return None
    scope.work += len(value) >> 6
    return [each.strip() for each in value.split(",")]


def _choice(scope: "Scope", arguments: str) -> str:
    position, *items = split_outside_parentheses(arguments, ",")
    items = [each for each in items if each.strip()]
    index = int(_number(scope, position))
    named = _list(scope, _plain(items[0])) if len(items) == 1 else None
    if len(items) < 2 and named is None:
        raise _Unusable("give an index, and then several items or the name of a list.")
    if not 0 <= index < len(named or items):
        raise _Unusable(
            f"there is no item {index}: they count from 0 to {len(named or items) - 1}."
        )
    return named[index] if named else scope.expand(items[index].strip())


def _random_choice(scope: "Scope", arguments: str) -> str:
    items = split_outside_parentheses(arguments, ",")
    if len(items) == 1 and (named := _list(scope, items[0])):
        return named[scope.random_below(len(named))]
    return scope.expand(items[scope.random_below(len(items))].strip())


def _random_integer(scope: "Scope", arguments: str) -> str:
    bounds = arguments.split(",")
    if len(bounds) not in (2, 3) or not all(map(_WHOLE.fullmatch, bounds)):
        raise _Unusable("give two or three whole numbers: the least, the greatest and a step.")
    least, greatest, step = map(int, [*bounds, "1"][:3])
    if least > greatest or step < 1:
        raise _Unusable("the least number must come first, and the step must be at least 1.")
    return str(least + step * scope.random_below((greatest - least) // step + 1))


def _env(scope: "Scope", arguments: str) -> str:
    name, *default = split_outside_parentheses(arguments, ":", 1)
    value = scope.environment(scope.expand(name), optional=bool(default))
    if value is not None:
        return value
    return scope.expand(default[0]) if default else "UNDEFINED"


def _arg(scope: "Scope", arguments: str) -> str:
    text = _text(scope, arguments, dots=True).replace('"', '""').replace("'", "''")
    return text.replace("$$(", "$$(DOLLARDOLLAR)(")


def _file_parts(scope: "Scope", arguments: str, letters: str) -> str:
    path = _text(scope, arguments)
    if len(path) > 1 and path[0] == path[-1] and path[0] in "\"'":
        path = path[1:-1]
    if "f" in letters and not paths.is_absolute(path):
        path = paths.child(scope.directory(), path.removeprefix("./"))
    if "u" in letters:
        path = paths.forward(path)
    if set(letters) & set("pdnx"):
        path = _selected(path, letters)
    if "w" in letters:
        path = path.replace("/", "\\")
    quote = "" if "q" not in letters else "'" if "a" in letters else '"'
    return quote + path + quote


def _selected(path: str, letters: str) -> str:
    cut = path.rfind("/") + 1
    directory, name = path[:cut], path[cut:]
    dot = name.rfind(".") if name.rfind(".") > 0 else len(name)
    if "d" in letters:
        directory = "/".join(directory.split("/")[-letters.count("d") - 1 :])
    elif "p" not in letters:
        directory = ""
    if "n" in letters or (directory and "x" in letters):
        return directory + (name if "x" in letters else name[:dot])
    if "x" in letters:
        return name[dot + ("b" in letters) :]
    return directory.removesuffix("/") if "b" in letters else directory


def _basename(scope: "Scope", arguments: str) -> str:
    path, *suffix = split_outside_parentheses(arguments, ",", 1)
    name = _file_parts(scope, path, "nx")
    ending = suffix[0].strip().lower() if suffix else ""
    return name[: -len(ending)] if ending and name.lower().endswith(ending) else name


_FUNCTIONS: dict[str, Callable[["Scope", str], str]] = {
    "ARG": _arg,
    "BASENAME": _basename,
    "CHOICE": _choice,
    "DIRNAME": lambda scope, arguments: _file_parts(scope, arguments, "p"),
    "ENV": _env,
    "EVAL": _eval,
    "INT": _int,
    "RANDOM_CHOICE": _random_choice,
    "RANDOM_INTEGER": _random_integer,
    "REAL": _real,
    "STRING": _string,
    "SUBSTR": _substr,
}
