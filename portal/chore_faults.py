"""Which chores keep failing. It is kept in the data folder, which all processes share."""

import time
from contextlib import suppress
from typing import NamedTuple

import msgspec
from django.conf import settings

from portal.data_folder import DataFolder
from portal.refusals import Refusal

_LASTING_SECONDS = 60  # a fault that passes by itself needs no admin


class Fault(NamedTuple):
    first: float
    latest: float
    kind: str  # without the error's text, which may quote a user's files


def failed(chore: str, error: Exception) -> None:
    now, earlier = time.time(), _recall(chore)
    fault = Fault(min(earlier.first, now) if earlier else now, now, type(error).__name__)
    with suppress(Refusal):  # the chore must run again even if the disk is full
        DataFolder(settings.ROOST_DATA).store(_name(chore), msgspec.json.encode(fault).decode())


def worked(chore: str) -> None:
    with suppress(OSError):
        (settings.ROOST_DATA / _name(chore)).unlink()


def lasting(chore: str) -> Fault | None:
    fault = _recall(chore)
    return fault if fault and fault.latest - fault.first >= _LASTING_SECONDS else None


def _name(chore: str) -> str:
    return f"failing.{chore}"


def _recall(chore: str) -> Fault | None:
    try:
        return msgspec.json.decode(DataFolder(settings.ROOST_DATA).recall(_name(chore)), type=Fault)
    except (Refusal, ValueError, msgspec.DecodeError):
        return None
