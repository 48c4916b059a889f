"""Words for a demand that machines do not meet, and the nearest one that they would."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches
from functools import lru_cache, partial
from typing import NamedTuple

from roost.classad import UNDEFINED, Expr, Value, literal

from .machines import Machine, Slot
from .sizes import Request, amounts, number
from .survey import LOCAL, Demand, Kind, Survey, amount_text
from .why import Fix

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_MAX_LISTED = 4


class Advice(NamedTuple):
    message: str
    fixes: list[Fix] = []


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _quantity(name: str, amount: int) -> str:
    if name in ("memory", "disk"):
        return f"{amount_text(name, amount)} of {name}"
    noun = {"cpus": "core", "gpus": "GPU"}.get(name)
    return plural(amount, noun) if noun else f"{amount} of {name}"


def _size_fix(name: str, amount: int) -> Fix:
    unit = {"memory": "MB", "disk": "KB"}.get(name, "")
    return Fix(f"Ask for {_quantity(name, amount)}", {f"request_{name}": f"{amount}{unit}"})


def for_unmet(
    survey: Survey, request: Request, demand: Demand, kinds: Sequence[Kind], scope: str
) -> Advice:
    """`kinds` are where to look for the nearest value. `scope` follows "No machine"."""
    slots = [slot for kind in kinds for slot in kind.slots]
    if demand is LOCAL:
        return Advice("No machine runs local jobs. An admin can name one on its page.")
    if demand.expression:
        return _for_clause(survey, demand, demand.expression, slots, scope)
    if request.flexible:
        return Advice(f"On no machine{scope} do {demand.text} come to numbers that fit.")
    name = demand.command.removeprefix("request_")
    largest = max(survey.has(kind.slots[0], name) for kind in kinds)
    wish = survey.shape.require_gpus if name == "gpus" else None
    wanted = _quantity(name, amounts(request)[name]) + (f" with {wish}" if wish else "")
    if not survey.names_amounts and name in ("cpus", "memory", "disk"):
        wanted = "that many cores" if name == "cpus" else f"that much {name}"
    if not largest:
        return Advice(f"No machine{scope} has {wanted}.")
    divided = any(len(slot.machine.slots) > 1 for slot in slots)
    return Advice(
        f"No machine{scope} has {wanted}{' in one slot' if divided else ''};"
        f" the largest has {amount_text(name, largest)}.",
        [_size_fix(name, largest)],
    )


def for_more_machines(survey: Survey, request: Request, fitting: set[Machine]) -> Advice | None:
    """A size of at least half of what is asked, at which the job would have more machines."""
    unmet = survey.unmet(request)
    for name, wanted in amounts(request).items():
        near = [
            (survey.has(slot, name), slot.machine)
            for kind, failed in unmet
            if kind.trusting and [each.command for each in failed] == [f"request_{name}"]
            for slot in kind.slots
            if slot.machine not in fitting
        ]
        best = max((amount for amount, _ in near), default=0)
        if best and 2 * best >= wanted:
            if name == "memory" and best >= 4096:
                best -= best % 1024  # machines of one model differ by a few megabytes
            more = len({machine for amount, machine in near if amount >= best})
            size = amount_text(name, best) if name == "memory" else _quantity(name, best)
            message = f"At {size}, {plural(more, 'more machine')} would fit."
            return Advice(message, [_size_fix(name, best)])
    return None


def _for_clause(
    survey: Survey, demand: Demand, clause: Expr, slots: list[Slot], scope: str
) -> Advice:
    own = demand.command == "requirements"
    told = f"No machine{scope} meets {clause}"
    told += "." if own else ", which its program or its files need."
    dropped = [_rewritten(survey, demand, None)] if own else []
    if quoted := _with_quotes(survey, clause, slots):
        fixes = [_rewritten(survey, demand, quoted)] if own else []
        return Advice(f"{told} Text needs double quotes: {quoted}.", fixes + dropped)
    if unknown := _unknown_name(survey, clause) or _unreadable_data_set(clause, slots):
        return Advice(f"{told} {unknown}", dropped)
    compared = _compared(survey, clause)
    if compared is None:
        return Advice(told, dropped)
    side, operator, wanted = compared
    shape = survey.shape
    values = [shape.effort.run(partial(side.evaluate, shape.ad, slot.empty_ad)) for slot in slots]
    found, nearest = _nearest(side, operator, wanted, values)
    if not found and isinstance(wanted, str):
        found = _unquoted_setting(side, wanted, slots)
    fixes = [_rewritten(survey, demand, nearest)] if own and nearest else []
    return Advice(f"{told} {found}".strip(), fixes + dropped)


def _with_quotes(survey: Survey, clause: Expr, slots: list[Slot]) -> str | None:
    """`OpSys == LINUX` as it was meant, if a machine has that text."""
    left, operator, right = clause.comparison() or (clause, "", clause)
    if operator not in ("==", "=?=") or not left.text.replace(".", "").isidentifier():
        return None
    shape = survey.shape
    for slot in slots:
        value = shape.effort.run(partial(left.evaluate, shape.ad, slot.empty_ad))
        if isinstance(value, str) and value.lower() == right.text.lower():
            return f"{left} {operator} {literal(value)}"
    return None


def _unquoted_setting(side: Expr, wanted: str, slots: list[Slot]) -> str:
    """`Room = B12` in a machine's configuration reads an attribute B12, and is undefined."""
    name = side.text.rpartition(".")[2]
    for slot in slots:
        found = slot.empty_ad.lookup(name)
        if found is not None and str(found).lower() == wanted.lower():
            return (
                f"On {slot.machine.name}, {name} lacks its quotes: it should be {literal(wanted)}."
            )
    return ""


def _unknown_name(survey: Survey, clause: Expr) -> str | None:
    ads = [slot.empty_ad for kind in survey.kinds for slot in kind.slots]
    references = clause.references
    names = references.target | {each for each in references.bare if each not in survey.shape.ad}
    for name in sorted(names - {"currenttime"}):
        if not any(name in ad for ad in ads):
            known = {each.lower(): each for ad in ads[:50] for each in ad.names()}
            start = clause.text.lower().find(name)
            near = _near(name, tuple(known))
            hint = f" Did you mean {known[near[0]]}?" if near else ""
            return f"None has the attribute {clause.text[start : start + len(name)]}.{hint}"
    return None


def _unreadable_data_set(clause: Expr, slots: list[Slot]) -> str | None:
    for name in re.findall(r"(?i)\bHasDataset_(\w+)", clause.text):
        found = {
            slot.machine.name: slot.empty_ad.find(f"hasdataset_{name.lower()}") for slot in slots
        }
        unreadable = [machine for machine, value in found.items() if value is False]
        if unreadable and True not in found.values():
            return f"On {min(unreadable)}, a job's account cannot read the path of DATASET_{name}."
    return None


@lru_cache(maxsize=32)  # a run of submits asks the same each time
def _near(name: str, known: tuple[str, ...]) -> list[str]:
    return get_close_matches(name, known, n=1, cutoff=0.75)


def _compared(survey: Survey, clause: Expr) -> tuple[Expr, str, Value] | None:
    """The machine's side of a comparison, and the operator and value that it is held to."""
    if comparison := clause.comparison():
        left, operator, right = comparison
        for side, symbol, other in (comparison, (right, _MIRRORED.get(operator, operator), left)):
            wanted = other.evaluate(survey.shape.ad)
            if wanted is not UNDEFINED and side.evaluate(survey.shape.ad) is UNDEFINED:
                return side, symbol, wanted
    return None


def _nearest(
    side: Expr, operator: str, wanted: Value, values: list[Value | None]
) -> tuple[str, str | None]:
    """What the machines have, and the closest clause that one of them meets."""
    numbers = [value for value in map(number, values) if value is not None]
    target = number(wanted)
    if numbers and target is not None and not isinstance(wanted, bool) and "!" not in operator:
        best = min(numbers, key=lambda value: abs(value - target))
        word, symbol = {">": ("largest", ">="), "<": ("smallest", "<=")}.get(
            operator[0], ("nearest", "==")
        )
        return f"The {word} value is {literal(best)}.", f"{side} {symbol} {literal(best)}"
    counts = Counter(value for value in values if isinstance(value, str) and value)
    if not counts and "" in values:
        return f"None has a {side}.", None
    if not counts or not isinstance(wanted, str):
        return "", None
    spelled = {value.lower(): value for value in counts}
    near = [
        spelled[each] for each in get_close_matches(wanted.lower()[:200], spelled, _MAX_LISTED, 0)
    ]
    listed = ", ".join(map(literal, near)) + (" and others" if len(counts) > len(near) else "")
    equality = operator in ("==", "=?=")
    return f"They have {listed}.", f"{side} == {literal(near[0])}" if equality else None


def _rewritten(survey: Survey, demand: Demand, replacement: str | None) -> Fix:
    clauses = [each for each in survey.clauses if each.command == "requirements"]
    texts = [replacement if each == demand else each.text for each in clauses]
    label = f"Require {replacement}" if replacement else f"Drop {demand.text}"
    kept = [text for text in texts if text]
    joined = " && ".join(f"({text})" for text in kept) if len(kept) > 1 else "".join(kept)
    return Fix(label, {"requirements": joined or "true"})
