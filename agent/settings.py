"""The agent's settings: their defaults, and their checked values."""

import math
import re
import socket
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from agent.config import Config
from agent.platforms.base import Isolation
from roost import classad
from roost.classad import Value
from roost.protocol import AdText, Setting
from roost.submit.findings import shown

DEFAULTS = {
    "NUM_CPUS": "$(DETECTED_CPUS)",
    "MEMORY": "$(DETECTED_MEMORY)",
    "DISK": "",
    "RESERVED_DISK": "64",
    "EXECUTE": "",
    "START": "true",
    "RANK": "0",
    "STARTD_ATTRS": "",
    "FILESYSTEM_DOMAIN": "$(FULL_HOSTNAME)",
    "MACHINE_MAX_VACATE_TIME": "600",
    "TRUST_ALL_USERS": "false",
    "SWITCH_ACCOUNTS": "true",
    "JOB_UID_RANGE": "70000-99999",
    "USE_CGROUPS": "true",
    "ALLOW_URL_INPUTS": "false",
    "CACHE_SIZE": "10GB",
    "PYTHON": "",
}
KB, MB = 2**10, 2**20
MAX_NUMBER = 2**50
_TRUTH = dict.fromkeys(("true", "yes", "t", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "f", "off", "0"), False
)
_SIZE = re.compile(r"(\d{1,15}(?:\.\d+)?)\s*([KMGT])(?:i?B)?", re.I)
_UIDS = re.compile(r"(\d{1,10})\s*-\s*(\d{1,10})")
_ATTRIBUTE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


@dataclass(frozen=True)
class Settings:
    cpus: int
    memory_mb: int
    disk_kb: int | None  # None: what is free
    reserved_disk_mb: int
    execute: Path | None
    start: str
    rank: str
    attributes: AdText
    file_system_domain: str
    max_vacate_seconds: int
    trust_all_users: bool
    isolation: Isolation
    allow_url_inputs: bool
    cache_mb: int
    python: str
    origin: Callable[[str], str]
    in_force: list[Setting]
    problems: list[str]


def read_settings(path: Path | None, name: str, detected: dict[str, Value]) -> Settings:
    config = Config(_predefined(name, detected) | DEFAULTS)
    if path:
        config.read(path)
    execute = _plain(config, "EXECUTE")
    return Settings(
        cpus=_number(config, "NUM_CPUS") or int(str(detected["DetectedCpus"])),
        memory_mb=_number(config, "MEMORY", MB) or int(str(detected["DetectedMemory"])),
        disk_kb=_number(config, "DISK", KB) or None,
        reserved_disk_mb=_number(config, "RESERVED_DISK", MB),
        execute=Path(execute) if execute else None,
        start=_expression(config, "START") or "true",
        rank=_expression(config, "RANK") or "0",
        attributes=_attributes(config),
        file_system_domain=_plain(config, "FILESYSTEM_DOMAIN"),
        max_vacate_seconds=_number(config, "MACHINE_MAX_VACATE_TIME"),
        trust_all_users=_switch(config, "TRUST_ALL_USERS"),
        isolation=Isolation(
            _switch(config, "SWITCH_ACCOUNTS"), _uids(config), _switch(config, "USE_CGROUPS")
        ),
        allow_url_inputs=_switch(config, "ALLOW_URL_INPUTS"),
        cache_mb=_number(config, "CACHE_SIZE", MB),
        python=_plain(config, "PYTHON"),
        origin=config.origin,
        in_force=config.in_force(),
        problems=config.problems(),
    )


def _predefined(name: str, detected: dict[str, Value]) -> dict[str, str]:
    host = socket.gethostname()
    return {
        "MACHINE_NAME": name,
        "FULL_HOSTNAME": host,
        "HOSTNAME": host.partition(".")[0],
        "OPSYS": str(detected["OpSys"]),
        "ARCH": str(detected["Arch"]),
        "DETECTED_CPUS": str(detected["DetectedCpus"]),
        "DETECTED_CORES": str(detected["DetectedCpus"]),
        "DETECTED_MEMORY": str(detected["DetectedMemory"]),
        "MINUTE": "60",
        "HOUR": "3600",
    }


def _plain(config: Config, name: str) -> str:
    text = config.text(name)
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else text


def _number(config: Config, name: str, unit: int | None = None) -> int:
    """A number or a sum, or for a size also "4GB". Nothing, as in "NAME =", is 0."""
    text = config.text(name) or "0"
    value: Value
    if unit and (size := _SIZE.fullmatch(text)):
        value = math.ceil(float(size[1]) * 1024 ** (1 + "KMGT".index(size[2].upper())) / unit)
    else:
        try:
            value = classad.evaluate(text)
        except classad.ParseError:
            value = classad.ERROR
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float)
        or not 0 <= value <= MAX_NUMBER
    ):
        example = "4096 or 4GB" if unit else "4"
        raise config.refusal(name, f"must be a number, such as {example}, and not {shown(text)}.")
    return max(int(value), 1) if value else 0


def _switch(config: Config, name: str) -> bool:
    text = config.text(name) or DEFAULTS[name]
    if text.lower() not in _TRUTH:
        raise config.refusal(name, f"must be true or false, and not {shown(text)}.")
    return _TRUTH[text.lower()]


def _expression(config: Config, name: str) -> str:
    text = config.text(name).replace("\n", " ")
    try:
        if text:
            classad.parse(text)
    except classad.ParseError as error:
        problem = f"is not an expression: {error.reason}. A string needs double quotes."
        raise config.refusal(name, problem) from None
    return text


def _attributes(config: Config) -> AdText:
    found = {}
    for name in config.text("STARTD_ATTRS").replace(",", " ").split():
        if not _ATTRIBUTE.fullmatch(name):
            raise config.refusal("STARTD_ATTRS", f"lists {shown(name)}, which is not a name.")
        found[name] = _expression(config, name)
        if not found[name]:
            raise config.refusal("STARTD_ATTRS", f'lists {name}. Add a line "{name} = VALUE".')
    return found


def _uids(config: Config) -> range:
    text = config.text("JOB_UID_RANGE")
    match = _UIDS.fullmatch(text)
    if not match or not 1000 <= int(match[1]) <= int(match[2]) < 2**31:
        problem = f"must be unused uids from 1000 up, such as 70000-99999, and not {shown(text)}."
        raise config.refusal("JOB_UID_RANGE", problem)
    return range(int(match[1]), int(match[2]) + 1)
