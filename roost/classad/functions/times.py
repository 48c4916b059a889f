"""The clock, instants and spans of time."""

import math
import re
import time
from typing import Any

from .. import expressions
from ..limits import MAX_PATTERN, LimitExceeded
from ..scope import Run, Scope
from ..time_text import (
    DAY,
    calendar_of,
    local_offset,
    read_instant,
    read_span,
    span_parts,
    span_text,
)
from ..values import ERROR, TIMES, UNDEFINED, AbsTime, RelTime, Special, truncate
from .conversions import integer, real
from .registry import function

_WIDE_FIELD = re.compile(r"%[-_^#0]*+[0-9]{3}")


@function("time")
def seconds_now(run: Run) -> int:
    return int(time.time())


@function("currentTime")
def now(run: Run) -> AbsTime:
    return _local(seconds_now(run))


@function("timeZoneOffset")
def zone_offset(run: Run) -> RelTime:
    return RelTime(float(now(run).offset))


@function("dayTime")
def time_of_day(run: Run) -> RelTime:
    return RelTime(float(sum(now(run)) % DAY))


def _local(seconds: int) -> AbsTime:
    return AbsTime(seconds, local_offset(seconds))


@function("absTime")
def instant(run: Run, value: Any = None, offset: Any = None) -> Any:
    if value is None:
        return now(run)
    if type(value) is str and offset is None:
        run.spend(10 + len(value))
        return read_instant(value) or ERROR
    if offset is not None and type(offset) not in (int, float, RelTime):
        return ERROR
    if type(value) in (bool, str):
        return ERROR
    if isinstance(seconds := integer(run, value), Special):
        return seconds
    if offset is not None:
        return AbsTime(seconds, integer(run, offset))
    return value if type(value) is AbsTime else _local(seconds)


@function("relTime")
def span(run: Run, value: Any) -> Any:
    if type(value) is str:
        run.spend(10)
        return read_span(value) or ERROR
    if type(value) is RelTime:
        return value
    seconds = ERROR if type(value) is bool else real(run, value)
    return seconds if isinstance(seconds, Special) else RelTime(seconds)


@function("interval")
def interval(run: Run, value: Any) -> Any:
    if isinstance(seconds := integer(run, value), Special):
        return ERROR
    return "-" * (seconds < 0) + span_text(abs(seconds)).removeprefix("0")


@function("formatTime")
def format_time(run: Run, value: Any = None, layout: Any = "%c") -> Any:
    if type(layout) is not str:
        return ERROR
    if len(layout) > MAX_PATTERN or _WIDE_FIELD.search(layout):
        raise LimitExceeded
    run.spend(10 + len(layout))
    try:
        if value is None or type(value) in (int, float):
            return time.strftime(layout, time.localtime(value and truncate(value)))
        if type(value) is AbsTime:
            return time.strftime(layout, time.gmtime(value.seconds + value.offset))
    except (OverflowError, OSError, ValueError):
        pass
    return ERROR


@function("splitTime")
def split_time(run: Run, value: Any) -> Scope | Special:
    run.spend(30)
    if type(value) in (int, float):
        value = _local(truncate(value))
    if type(value) is AbsTime:
        names = ("Year", "Month", "Day", "Hours", "Minutes", "Seconds")
        fields = dict(zip(names, calendar_of(value), strict=False))
        return _record({"Type": "AbsoluteTime", **fields, "Offset": value.offset}, run)
    if type(value) is not RelTime or not math.isfinite(value.seconds):
        return UNDEFINED if value is UNDEFINED else ERROR
    parts: list[float] = [*span_parts(value.seconds)[:3], abs(value.seconds) % 60]
    if value.seconds < 0:  # the first part that is not zero carries the sign
        parts[next((index for index, part in enumerate(parts) if part), 3)] *= -1
    named = dict(zip(("Days", "Hours", "Minutes", "Seconds"), parts, strict=True))
    return _record({"Type": "RelativeTime", **named}, run)


def _record(fields: dict[str, Any], run: Run) -> Scope:
    return Scope(expressions.Ad(fields), expressions.Ad(), None, run)


def _field(name: str, of_instant: Any, of_span: int | None = None) -> None:
    @function(name)
    def get(run: Run, value: Any) -> Any:
        if type(value) not in TIMES:
            return ERROR
        if type(value) is AbsTime:
            run.spend(5)
            return of_instant(calendar_of(_local(value.seconds))) if of_instant else ERROR
        if of_span is None:
            return ERROR
        return span_parts(value.seconds)[of_span] * (-1 if value.seconds < 0 else 1)


_field("getYear", lambda date: date.tm_year)
_field("getMonth", lambda date: date.tm_mon)
_field("getDayOfYear", lambda date: date.tm_yday - 1)
_field("getDayOfMonth", lambda date: date.tm_mday)
_field("getDayOfWeek", lambda date: (date.tm_wday + 1) % 7)
_field("getDays", None, of_span=0)
_field("getHours", lambda date: date.tm_hour, of_span=1)
_field("getMinutes", lambda date: date.tm_min, of_span=2)
_field("getSeconds", lambda date: date.tm_sec, of_span=3)
