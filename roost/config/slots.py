"""Divides a machine into slots: SLOT_TYPE_n, NUM_SLOTS_TYPE_n and NUM_SLOTS."""

import re
from dataclasses import dataclass, field
from fractions import Fraction

from roost import classad
from roost.protocol import AdText, Device, Slot
from roost.submit.findings import shown

from . import attributes
from .resources import Extras
from .table import KB, MB, Table, amount

MAX_SLOTS = 1024
MAX_SHARES_CHARACTERS = 4000
_TYPE = re.compile(r"(?:NUM_SLOTS_TYPE|SLOT_TYPE)_([1-9]\d{0,3})", re.I)
_FRACTION = re.compile(r"(\d{1,9}(?:\.\d{1,20})?)\s*(?:%|/\s*([1-9]\d{0,8}))")
_BETWEEN_SHARES = re.compile(r"[,\n](?![^(]*\))|(?<=[\w%])\s+(?=[A-Za-z]\w*\s*=(?![=?!]))")
_SPELLINGS = {"cpus": "cpus", "cores": "cpus", "memory": "memory", "ram": "memory", "disk": "disk"}
_SPELLINGS |= {"swap": "swap", "virtualmemory": "swap"}
_UNITS = {"memory": MB, "disk": KB}
_WORDS = {"cpus": "cores", "memory": "MB of memory", "disk": "KB of disk"}

Share = int | Fraction | None  # an amount, a part of the whole, or an even part of what is left


@dataclass
class SlotType:
    setting: str  # the name to blame
    number: int
    count: int
    static: bool
    shares: dict[str, Share] = field(default_factory=dict)  # by lower-cased resource
    otherwise: Fraction | None = None
    wishes: dict[str, classad.Expr] = field(default_factory=dict)  # which devices it takes


def read_slots(table: Table, sizes: dict[str, int], extras: Extras, known: bool) -> list[Slot]:
    """`sizes` has cpus, memory and disk. Unless the hardware is `known`, any amount may fit."""
    totals = sizes | {
        name.lower(): len(stock) if isinstance(stock, list) else stock
        for name, stock in extras.items()
    }
    types = _read_types(table, totals, known)
    kinds = [kind for kind in types for _ in range(kind.count)]
    amounts = {name: _divide(table, kinds, name, total, known) for name, total in totals.items()}
    common = attributes.policy(table) | attributes.published(table)
    slots = [
        Slot(
            id=index + 1,
            cpus=amounts["cpus"][index],
            memory_mb=amounts["memory"][index],
            disk_kb=amounts["disk"][index],
            static=kind.static,
            ad=_own_ad(table, index + 1, kind.number, common),
            resources={},
            devices={},
        )
        for index, kind in enumerate(kinds)
    ]
    for name, stock in extras.items():
        _hand_out(table, name, stock, list(zip(slots, kinds, amounts[name.lower()], strict=True)))
    return slots


def _own_ad(table: Table, number: int, type_number: int, common: AdText) -> AdText:
    prefixes = (f"SLOT{number}_", f"SLOT_TYPE_{type_number}_")
    ad = attributes.policy(table, prefixes) | attributes.published(table, prefixes)
    own = {name: text for name, text in ad.items() if common.get(name) != text}
    return {"SlotTypeID": str(type_number), **own}


def _read_types(table: Table, totals: dict[str, int], known: bool) -> list[SlotType]:
    numbers = sorted({int(match[1]) for match in table.defined(_TYPE)})
    counted = any(table.has(f"NUM_SLOTS_TYPE_{number}") for number in numbers)
    types = []
    for number in numbers:
        shares, counter = f"SLOT_TYPE_{number}", f"NUM_SLOTS_TYPE_{number}"
        count = table.number(counter) if counted else int(table.has(shares))
        static = not table.switch(f"{shares}_PARTITIONABLE")
        kind = SlotType(shares if table.has(shares) else counter, number, count, static)
        if len(text := table.text(shares)) > MAX_SHARES_CHARACTERS:
            table.refuse(shares, f"may hold at most {MAX_SHARES_CHARACTERS:,} characters.")
            continue
        for part in _BETWEEN_SHARES.split(text):
            _read_share(table, kind, part.strip(), totals, known)
        if count:
            types.append(kind)
        elif not table.has(counter) and table.has(shares):
            table.warn(shares, f'makes no slot. Add "{counter} = 1".')
    table.text("NUM_SLOTS")  # older files state it beside the types
    types = types or [_without_types(table, totals["cpus"])]
    if sum(kind.count for kind in types) > MAX_SLOTS:
        table.refuse(types[-1].setting, f"makes too many slots. The most is {MAX_SLOTS}.")
        return []
    return types


def _without_types(table: Table, cpus: int) -> SlotType:
    count = table.number("NUM_SLOTS")
    if count > cpus:
        table.warn("NUM_SLOTS", f"is above the cores on offer, so there are {cpus} slots.")
    return SlotType("NUM_SLOTS", 1, min(count, cpus) or 1, static=bool(count))


def _read_share(
    table: Table, kind: SlotType, text: str, totals: dict[str, int], known: bool
) -> None:
    text, _, wish = text.partition(":")
    word, _, value = (part.strip().lower() for part in text.rpartition("="))
    meant = (name for spelling, name in _SPELLINGS.items() if spelling.startswith(word))
    name = word if word in totals else next(meant, word)
    share: Share = None
    match = _FRACTION.fullmatch(value)
    # "$(MEMORY) / 2" is a sum, and no fraction.
    if match and not (word and match[2] and Fraction(match[1]) > int(match[2])):
        share = Fraction(match[1]) / int(match[2] or 100)
    elif word and (number := amount(value, _UNITS.get(name))) is not None:
        share = int(number)
        table.doubt_fraction(kind.setting, value, share, _UNITS.get(name))
    elif value != "auto" and text:
        example = '"cpus=2, memory=25%", "1/4" or "auto"'
        table.refuse(kind.setting, f"cannot hold {shown(text)}. Write shares such as {example}.")
        return
    if not word:
        kind.otherwise = share if isinstance(share, Fraction) else kind.otherwise
    elif name in totals:
        kind.shares[name] = share
    elif known and name != "swap" and isinstance(share, int) and share:
        table.refuse(kind.setting, f"asks for {shown(word)}, and the machine has none.")
    try:
        if wish:
            kind.wishes[name] = classad.parse(wish)
    except classad.ParseError as error:
        table.refuse(kind.setting, f"has a constraint that is not an expression: {error.reason}.")


def _divide(table: Table, kinds: list[SlotType], name: str, total: int, known: bool) -> list[int]:
    shares = [kind.shares.get(name, kind.otherwise) for kind in kinds]
    least = min(total, int(name in ("cpus", "memory")))
    amounts = [
        max(int(share * total if isinstance(share, Fraction) else share or 0), least)
        for share in shares
    ]
    needed, parts = 0, Fraction()
    for kind, share, each in zip(kinds, shares, amounts, strict=True):
        needed += each
        parts += share if isinstance(share, Fraction) else 0
        if parts > 1 or (known and needed > total):
            unit = _WORDS.get(name, name)
            has = f"{sum(amounts):,} {unit}, and the machine offers {total:,}"
            excess = has if known else f"over 100% of the {name}"
            table.refuse(kind.setting, f"does not fit: the slots need {excess}.")
            return amounts
    even = [index for index, share in enumerate(shares) if share is None]
    each, odd = divmod(max(total - needed, 0), len(even) or 1)
    for position, index in enumerate(even):
        amounts[index] += each + (name not in _UNITS and position < odd)
    return amounts


def _hand_out(
    table: Table, name: str, stock: int | list[Device], takers: list[tuple[Slot, SlotType, int]]
) -> None:
    if isinstance(stock, int):
        for slot, _, count in takers:
            slot.resources[name] = count
        return
    left = list(stock)
    # Slots that want particular devices choose first.
    for slot, kind, count in sorted(takers, key=lambda each: name.lower() not in each[1].wishes):
        wish = kind.wishes.get(name.lower())
        suitable = [each for each in left if not wish or wish.holds(classad.Ad.from_text(each.ad))]
        if wish and len(suitable) < count:
            table.refuse(
                kind.setting, f"needs {count} {name} with{wish}; {len(suitable)} are left."
            )
        slot.devices[name] = suitable[:count]
        left = [each for each in left if each not in slot.devices[name]]
