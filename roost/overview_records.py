"""What the REST API and the Python client say about the pool as a whole."""

from datetime import datetime

from msgspec import Struct


class Moment(Struct):
    """Averages over a stretch of time that begins `at`."""

    at: datetime
    cores: float
    used_cores: float
    idle_jobs: float


class UserUse(Struct):
    name: str
    attempts: int = 0
    core_hours: float = 0  # the wasted ones included
    wasted_hours: float = 0
    stored_bytes: int = 0


class Waits(Struct):
    """Jobs whose first start came within `seconds` of their submit; null is "later"."""

    seconds: int | None
    jobs: int


class Concern(Struct):
    message: str
    page: str


class Overview(Struct, kw_only=True):
    """The last `hours`. `wasted_hours` is in core-hours, by "failed", "cut_off" and "stopped"."""

    hours: int
    attention: list[Concern]
    moments: list[Moment]
    users: list[UserUse]
    waits: list[Waits]
    core_hours: float
    wasted_hours: dict[str, float]
    stored_bytes: int
    free_bytes: int
