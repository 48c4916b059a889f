"""What the REST API and the Python client say about quotas and retention. Sizes are in bytes."""

import re
from datetime import datetime
from decimal import Decimal
from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType

MAX_QUOTA = 2**60
MAX_DAYS = 36_500
Bytes = Annotated[int, Meta(ge=0, le=MAX_QUOTA)]
Days = Annotated[int, Meta(ge=1, le=MAX_DAYS)]
_SIZE = re.compile(r"([0-9]{1,19}(?:\.[0-9]{1,9})?) *(?:([KMGTP])(?:I?B)?|B)")


def parse_size(text: str) -> int:
    """As "500 GB", where a GB is 1,024 MB. A bare number is refused: it could mean anything."""
    if match := _SIZE.fullmatch("0B" if text.strip() == "0" else text.strip().upper()):
        amount = int(Decimal(match[1]) * 1024 ** " KMGTP".index(match[2] or " "))
        if amount > MAX_QUOTA:
            raise ValueError(f'"{text[:40]}" is too large. The most is {MAX_QUOTA // 2**50}PB.')
        return amount
    raise ValueError(f'"{text[:40]}" is not a size. Write it with a unit, as 500GB or 1.5TB.')


class DamagedFile(Struct):
    sha256: str
    problem: str
    found: datetime
    name: str = ""  # for its owner
    owners: list[str] = []  # for admins


class Use(Struct):
    """Of a user or a group. `quota` is the one that applies; null for none."""

    name: str
    used: int
    quota: int | None
    by_default: bool = False


class Storage(Struct, kw_only=True):
    """The caller's. `unused` is about how much of `used` was uploaded for no batch or template."""

    used: int
    quota: int | None
    unused: int
    groups: list[Use]  # those with a quota
    retention_days: int | None
    damaged: list[DamagedFile]


class StoredBatch(Struct, kw_only=True):
    """`bytes` counts what it shares with other batches too. `warned`: it expires soon."""

    batch: int
    name: str
    bytes: int
    finished: datetime | None
    expires: datetime | None
    warned: bool
    kept: bool


class Keeping(Struct, forbid_unknown_fields=True):
    kept: bool


class Deleting(Struct, forbid_unknown_fields=True):
    force: bool = False


class Policy(Struct, forbid_unknown_fields=True):
    """Null: no quota, and nothing expires. What is left out stays as it is."""

    default_quota: Bytes | UnsetType | None = UNSET
    retention_days: Days | UnsetType | None = UNSET


class Quota(Struct, forbid_unknown_fields=True):
    """Null: no limit, whatever the default."""

    bytes: Bytes | None


class Everyone(Struct, kw_only=True):
    default_quota: int | None
    retention_days: int | None
    users: list[Use]
    groups: list[Use]
    damaged: list[DamagedFile]
