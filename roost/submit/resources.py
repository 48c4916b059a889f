"""A job's requests: cores, memory, disk and GPUs."""

import re
from collections.abc import Callable, Container
from typing import Any

from roost import classad

from . import conversions as to
from .findings import Mistake, shown
from .templates import split_outside_parentheses
from .values import Values

MEMORY_COMMANDS = (
    *("request_memory", "retry_request_memory"),
    *("retry_request_memory_increase", "retry_request_memory_max"),
)
DISK_COMMANDS = ("request_disk", "retry_request_disk")
DEFAULT_MEMORY_MB = 128
_MOST_RETRY_SIZES = 100
# A word that is not spelt like an attribute of a job or a machine.
_PLAIN_WORD = re.compile(r"(?!(?:total|request)|(?:cpus|memory|disk|gpus)$)[a-z_]+")
_GPU_BOUNDS = (
    ("gpus_minimum_capability", "Capability", ">=", to.expression),
    ("gpus_maximum_capability", "Capability", "<=", to.expression),
    ("gpus_minimum_memory", "GlobalMemoryMb", ">=", to.megabytes),
    ("gpus_minimum_runtime", "MaxSupportedVersion", ">=", to.cuda_version),
    ("cuda_version", "MaxSupportedVersion", ">=", to.cuda_version),
)


def _request(values: Values, command: str) -> str:
    text = values.get(command)
    return "" if text.lower() == "undefined" else text


def amount_problem(text: str, macros: Container[str] = ()) -> str | None:
    """Why no machine could ever grant a request with this expression."""
    if text.isdecimal():
        return None
    parsed = classad.parse(text)
    value = parsed.evaluate()
    if isinstance(value, int | float):
        return f"{shown(text)} is below zero." if value < 0 else None
    if _PLAIN_WORD.fullmatch(text) and f"my.{text}" not in macros:
        return f"{shown(text)} is not a number. For a macro's value, write $({text[:60]})."
    if parsed.references.all:
        return None
    return f"{shown(text)} is not a number. Write one, without quotes."


def _amount(values: Values, text: str) -> str:
    if problem := amount_problem(text, values.texts):
        values.advise("error", "bad-value", problem)
    return text


def cpus(values: Values, fields: dict[str, Any], ad: dict[str, str]) -> None:
    if text := _request(values, "request_cpus"):
        ad["RequestCpus"] = _amount(values, to.expression(text))
        fields["requests_cpus"] = True


def memory(values: Values, fields: dict[str, Any], ad: dict[str, str]) -> None:
    text = _request(values, "request_memory")
    first, *later = _sizes(text, to.megabytes) or [""]
    if first:
        ad["RequestMemory"] = _amount(values, first)
        _doubt_unit(values, text, "MB", range(1, 17), "GB")
        _doubt_unit(values, text, "MB", range(2**22, 2**63), "KB")
    later = _retry_sizes(values.get("retry_request_memory"), to.megabytes) or later
    later = later or _increases(values, first)
    if later:
        ad["RetryRequestMemory"] = _ladder(values, "RequestMemory", first, later)


def disk(values: Values, fields: dict[str, Any], ad: dict[str, str]) -> None:
    text = _request(values, "request_disk")
    first, *later = _sizes(text, to.kilobytes) or [""]
    if first:
        ad["RequestDisk"] = _amount(values, first)
        _doubt_unit(values, text, "KB", range(1, 101), "GB")
        _doubt_unit(values, text, "KB", range(101, 5001), "MB")
    if later := _retry_sizes(values.get("retry_request_disk"), to.kilobytes) or later:
        ad["RetryRequestDisk"] = _ladder(values, "RequestDisk", first, later)


def _doubt_unit(values: Values, text: str, unit: str, doubtful: range, likely: str) -> None:
    if re.fullmatch(r"[0-9]{1,15}(\.[0-9]+)?", text) and -int(-float(text) // 1) in doubtful:
        message = (
            f'"{values.command} = {text}" asks for {text} {unit}. '
            f'If you mean {text} {likely}, write "{values.command} = {text}{likely}".'
        )
        values.advise("warning", "suspicious-unit", message)


def _sizes(text: str, convert: Callable[[str], str]) -> list[str]:
    if "," not in text:
        return [convert(text)] if text else []
    if re.fullmatch(r"\d+,(\d{1,3}|\d+\s*[A-Za-z]+)", text):
        message = f"{shown(text)} has a comma in a number. Write it like 1.5GB or 1500MB."
        raise Mistake("bad-value", message)
    if "{" in text or '"' in text:
        return [convert(text)]
    return [convert(each.strip()) for each in split_outside_parentheses(text, ",") if each.strip()]


def _retry_sizes(text: str, convert: Callable[[str], str]) -> list[str]:
    """Here a list is expected, so 256,512 is two sizes. 1,500 and 1,5GB stay doubtful."""
    return _sizes(re.sub(r"^(\d{3,}),", r"\1, ", text), convert)


def _worked_out(values: Values, text: str, name: str = "RequestMemory", current: str = "") -> int:
    command = values.command
    known = {"RequestCpus": values.get("request_cpus") or "1", name: current or "undefined"}
    values.command = command
    value = classad.parse(text).evaluate(classad.Ad.from_text(known))
    if not isinstance(value, int | float) or not 0 <= value < 2**53:
        message = f"{shown(text)} must come to a size at submit, for retries to be planned."
        raise Mistake("bad-value", message)
    return int(value)


def _increases(values: Values, first: str) -> list[str]:
    text = values.get("retry_request_memory_max")
    most = _worked_out(values, to.megabytes(text)) if text else None
    text = values.get("retry_request_memory_increase")
    if not text:
        return [str(most)] if most else []
    increase = to.megabytes(text)
    if "requestmemory" not in classad.parse(increase).references.all:
        increase = f"RequestMemory + ({increase})"
    sizes = [_worked_out(values, first) if first else DEFAULT_MEMORY_MB]
    while len(sizes) == 1 or (most and sizes[-1] < most and len(sizes) < _MOST_RETRY_SIZES):
        sizes.append(_worked_out(values, increase, current=str(sizes[-1])))
        if sizes[-1] <= sizes[-2]:
            raise Mistake("bad-value", f"{shown(text)} does not increase the memory.")
    return [*map(str, sizes[1:-1]), str(most or sizes[-1])]


def _ladder(values: Values, name: str, first: str, later: list[str]) -> str:
    sizes: list[int] = []
    for text in later:
        current = str(sizes[-1]) if sizes else first or str(DEFAULT_MEMORY_MB)
        sizes.append(int(text) if text.isdecimal() else _worked_out(values, text, name, current))
    if sizes != sorted(set(sizes)):
        raise Mistake("bad-value", "Each size must be larger than the one before it.")
    if first.isdecimal() and sizes[0] <= int(first):
        message = "A retry would ask for no more than the first try. Is a unit missing?"
        values.advise("warning", "suspicious-unit", message)
    return classad.literal([*sizes])


def gpus(values: Values, fields: dict[str, Any], ad: dict[str, str]) -> None:
    text = _request(values, "request_gpus")
    if not text:
        return
    ad["RequestGpus"] = _amount(values, to.expression(text))
    clauses, named = [], frozenset[str]()
    if own := values.get("require_gpus"):
        clauses.append(f"({to.expression(own)})")
        named = frozenset(classad.parse(own).references.all)
    for command, attribute, comparison, convert in _GPU_BOUNDS:
        if (bound := values.get(command)) and attribute.lower() not in named:
            bound = convert(bound)
            plain = bound.replace(".", "").isdecimal()
            clauses.append(f"{attribute} {comparison} {bound if plain else f'({bound})'}")
    if clauses:
        ad["RequireGpus"] = " && ".join(clauses)
