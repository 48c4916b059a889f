"""What a machine has to hand out besides cores, memory and disk."""

import re
from collections.abc import Sequence

from roost.protocol import Device
from roost.submit.findings import shown

from .table import Table, amount

MAX_RESOURCES = 64
MAX_DEVICES = 1024
GPUS = "GPUs"
_RESOURCE = re.compile(r"MACHINE_RESOURCE_(?!NAMES$|INVENTORY_)([A-Za-z]\w*)", re.I)
_BUILT_IN = ("cpus", "memory", "disk", "swap")

Extras = dict[str, int | list[Device]]  # a count, or what is handed out by id


def read_extras(table: Table, detected_gpus: Sequence[Device]) -> Extras:
    extras: Extras = {GPUS: list(detected_gpus)}
    only = [name.lower() for name in table.words("MACHINE_RESOURCE_NAMES")]
    for match in table.defined(_RESOURCE):
        setting, name = match[0], GPUS if match[1].lower() == "gpus" else match[1]
        if name.lower() in _BUILT_IN:
            table.refuse(setting, "cannot be a resource. Set NUM_CPUS, MEMORY or DISK.")
        elif len(extras) > MAX_RESOURCES:
            table.refuse(setting, f"is one too many. At most {MAX_RESOURCES} may be defined.")
            break
        elif (not only or name.lower() in only) and table.has(setting):
            if len(name) < 2:
                problem = "cannot be requested: a resource's name needs at least two characters."
                table.warn(setting, f"{problem} Rename it.")
            stated = _count_or_ids(table, setting)
            extras[name] = _gpus(stated, detected_gpus) if name == GPUS else stated
    for name, stock in extras.items():
        if isinstance(stock, list):
            offline = table.words(f"OFFLINE_MACHINE_RESOURCE_{name}")
            extras[name] = [device for device in stock if device.id not in offline]
    return {name: stock for name, stock in extras.items() if stock}


def _count_or_ids(table: Table, setting: str) -> int | list[Device]:
    text, ids = table.text(setting), table.words(setting)
    if (count := amount(text)) is not None:
        table.doubt_fraction(setting, text, int(count))
        return int(count)
    if len(ids) > MAX_DEVICES or not all(re.fullmatch(r"[\w/][\w./:@-]{0,199}", i) for i in ids):
        table.refuse(setting, f"must be a count or up to {MAX_DEVICES} ids, and not {shown(text)}.")
        return 0
    if len(set(ids)) < len(ids):
        table.warn(setting, "names an id twice. It is handed to one job at a time.")
    return [Device(id=each) for each in dict.fromkeys(ids)]


def _gpus(stated: int | list[Device], detected: Sequence[Device]) -> list[Device]:
    """A job finds its GPUs by id, so a count needs ids too. Those that NVML knows keep their ad."""
    if isinstance(stated, int):
        numbers = range(len(detected), min(stated, MAX_DEVICES))
        return [*detected[:stated], *(Device(id=f"CUDA{number}") for number in numbers)]
    known = {device.id: device.ad for device in detected}
    return [Device(id=device.id, ad=known.get(device.id, {})) for device in stated]


def read_variables(table: Table, extras: Extras) -> dict[str, list[str]]:
    """The further variables that name a job's ids, by resource."""
    return {
        name: [
            word for word in table.words(f"ENVIRONMENT_FOR_Assigned{name}") if word.isidentifier()
        ]
        for name in extras
    }
