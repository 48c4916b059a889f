"""What the REST API and the Python client say about configuration, shares and limits."""

from datetime import datetime
from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from roost.submit.findings import Finding

Standing = Literal["active", "paused", "draining", "retired"]
Uptake = Literal["applied", "refused", "pending", "offline"]


class Layer(Struct, kw_only=True):
    """Configuration for the pool, a group of machines or a machine. `version` follows `text`."""

    name: str  # "pool", "group NAME" or "machine NAME"
    group: str
    machine: int | None
    text: str
    version: str
    changed: datetime | None
    findings: list[Finding] = []  # the warnings of the edit that this answers


class LayerText(Struct, forbid_unknown_fields=True):
    """A layer's new text, and the version that it was made from."""

    text: str
    version: str


class LayerLines(Struct, forbid_unknown_fields=True):
    """Names and their values. An empty value takes the name's line away."""

    settings: dict[str, str]


class SettingRow(Struct):
    """A value in force. `origin` is a layer or a file with its line, or "default"."""

    name: str
    value: str
    origin: str


class MachineSettings(Struct):
    """A machine's configuration, as its agent last reported it.

    `state` is what became of the layers as they are now. After `refused`, the machine keeps its
    last good configuration. While `pending` or `offline`, it has not read them.
    """

    state: Uptake
    settings: list[SettingRow]
    problems: list[str]  # lines that it refused or ignored


class MachineChange(Struct, forbid_unknown_fields=True, kw_only=True):
    """What is left out stays as it is. An empty `group` is none."""

    standing: Standing | UnsetType = UNSET
    group: str | UnsetType = UNSET
    runs_local_jobs: bool | UnsetType = UNSET
    readmit: bool = False  # ends a quarantine


class ShareRow(Struct, kw_only=True):
    """`cores` and `waiting` are null while the dispatcher does not answer."""

    name: str
    weight: float
    max_cores: int | None
    usage_core_hours: float  # decayed
    usage_fraction: float  # of all users' usage
    cores: int | None
    waiting: int | None  # idle jobs


class UserShareRow(ShareRow, kw_only=True):
    """A user's claim on the pool, and their use of it."""

    groups: list[str]
    may_run_local_jobs: bool


class GroupShareRow(ShareRow, kw_only=True):
    """A group's claim on the pool, and its use of it."""

    members: list[str]


class LimitRow(Struct, kw_only=True):
    """A name in `concurrency_limits`. One that is not `defined` holds no job back."""

    name: str
    defined: bool
    max_running: int | None
    max_starts_per_second: float | None
    running: int | None
    waiting: int | None


class Sharing(Struct):
    """An admin gets every user and group. Anyone else gets their own."""

    users: list[UserShareRow]
    groups: list[GroupShareRow]
    limits: list[LimitRow]


class ShareChange(Struct, forbid_unknown_fields=True, kw_only=True):
    weight: float | UnsetType = UNSET
    max_cores: int | UnsetType | None = UNSET


class UserShareChange(ShareChange, kw_only=True):
    """What is left out stays as it is. A null `max_cores` is no cap."""

    may_run_local_jobs: bool | UnsetType = UNSET


class GroupShareChange(ShareChange, kw_only=True):
    """What is left out stays as it is. `add` and `remove` take users' names."""

    add: list[str] = []
    remove: list[str] = []


class LimitChange(Struct, forbid_unknown_fields=True, kw_only=True):
    """What is left out stays as it is. Null is no limit."""

    max_running: int | UnsetType | None = UNSET
    max_starts_per_second: float | UnsetType | None = UNSET
