"""The settings of probe scripts (STARTD_CRON_*) and of data sets."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath, PureWindowsPath

from roost.submit.findings import Mistake, shown
from roost.submit.quoting import split_arguments, split_environment

from .table import NAME, Table

MAX_PROBES = 64
MAX_DATASETS = 64
MODES = ("periodic", "waitforexit", "oneshot", "ondemand")
_DATASET = re.compile(r"DATASET_(\w+)", re.I | re.A)


@dataclass(frozen=True)
class Probe:
    name: str
    program: str
    arguments: list[str]
    environment: dict[str, str]
    directory: str
    mode: str  # one of MODES
    period: float
    prefix: str
    kill: bool  # end a run that is still going when the next is due
    rerun: bool  # a one-shot runs again when the configuration changes
    slots: list[int]  # empty: all


def read_probes(table: Table) -> list[Probe]:
    names = list({name.lower(): name for name in table.words("STARTD_CRON_JOBLIST")}.values())
    if len(names) > MAX_PROBES:
        table.refuse("STARTD_CRON_JOBLIST", f"may list at most {MAX_PROBES} probes.")
        return []
    table.text("STARTD_CRON_AUTOPUBLISH")  # a changed value always is
    return [probe for name in names if (probe := _probe(table, name))]


def _probe(table: Table, name: str) -> Probe | None:
    stem = f"STARTD_CRON_{name}_"
    if not table.has(f"{stem}EXECUTABLE"):
        problem = f'lists {name}. Add a line "{stem}EXECUTABLE = PATH".'
        table.warn("STARTD_CRON_JOBLIST", problem, "no-value")
        return None
    mode = table.plain(f"{stem}MODE").lower() or "periodic"
    if mode not in MODES:
        table.refuse(f"{stem}MODE", "must be Periodic, WaitForExit, OneShot or OnDemand.")
    period = table.seconds(f"{stem}PERIOD")
    if mode == "periodic" and not period:
        table.warn(f"{stem}EXECUTABLE", f'runs every 5 minutes. Add "{stem}PERIOD = 30s".')
    prefix = table.plain(f"{stem}PREFIX")
    if prefix and not NAME.fullmatch(prefix):
        table.refuse(f"{stem}PREFIX", f"must be the start of a name, and not {shown(prefix)}.")
    slots = table.words(f"{stem}SLOTS")
    if not all(re.fullmatch(r"\d{1,5}", each) for each in slots):
        table.refuse(f"{stem}SLOTS", "must list the slots' numbers.")
        return None
    setting = f"{stem}ARGS"
    try:
        text = table.text(setting)
        arguments = split_arguments(text) if text.startswith('"') else text.split()
        setting = f"{stem}ENV"
        environment = split_environment(table.text(setting))
    except Mistake as mistake:
        table.refuse(setting, f"cannot be read. {mistake}")
        return None
    return Probe(
        name=name,
        program=table.plain(f"{stem}EXECUTABLE"),
        arguments=arguments,
        environment=environment,
        directory=table.plain(f"{stem}CWD"),
        mode=mode,
        period=period or (300 if mode == "periodic" else 0),
        prefix=prefix,
        kill=table.switch(f"{stem}KILL"),
        rerun=table.switch(f"{stem}RECONFIG_RERUN"),
        slots=list(map(int, slots)),
    )


def read_datasets(table: Table) -> dict[str, str]:
    """Paths by name."""
    found: dict[str, str] = {}
    for match in table.defined(_DATASET):
        if not (path := table.plain(match[0])):
            continue
        if not (PurePosixPath(path).is_absolute() or PureWindowsPath(path).is_absolute()):
            table.refuse(match[0], f"must be a full path, and not {shown(path)}.")
        elif len(found) >= MAX_DATASETS:
            table.refuse(match[0], f"is one too many. At most {MAX_DATASETS} may be defined.")
            break
        found[match[1]] = path
    return found
