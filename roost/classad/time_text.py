"""Instants and spans of time, to and from text."""

import re
import time
from datetime import UTC, datetime, timedelta

from .limits import LimitExceeded
from .values import AbsTime, RelTime, truncate

DAY = 86_400
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_INSTANT = re.compile(
    r"\D*+(\d{4})" + r"(?:\D*+(\d\d?+))?+" * 5 + r"\D*+",  # year, month, day, hour, minute, second
    re.ASCII,
)
_ZONE = re.compile(r"(?:Z|([-+])(\d\d):?(\d\d))\Z", re.ASCII | re.IGNORECASE)
_SPAN = re.compile(
    r"""(-?+) (?:(\d++)[+d])?+ (?:(\d++)(?:h|:(?=\d++[:m])))?+ (?:(\d++)[:m])?+
        (?:(\d++\.?+\d*+|\.\d++)s?+)?+""",
    re.ASCII | re.IGNORECASE | re.VERBOSE,
)


def local_offset(seconds: int) -> int:
    try:
        return time.localtime(seconds).tm_gmtoff
    except (OverflowError, OSError, ValueError):
        return 0


def calendar_of(instant: AbsTime) -> time.struct_time:
    """The date and the time of day, at the instant's own offset."""
    try:
        return (_EPOCH + timedelta(seconds=instant.seconds + instant.offset)).timetuple()
    except OverflowError:
        raise LimitExceeded from None


def instant_text(instant: AbsTime) -> str:
    hours, minutes = divmod(abs(instant.offset) // 60, 60)
    zone = f"{'+' if instant.offset > 0 else '-'}{hours:02}:{minutes:02}"
    return "{}-{:02}-{:02}T{:02}:{:02}:{:02}".format(*calendar_of(instant)[:6]) + zone


def span_parts(seconds: float) -> tuple[int, int, int, int]:
    """Whole days, hours, minutes and seconds, without the sign."""
    days, rest = divmod(abs(truncate(seconds)), DAY)
    return days, rest // 3600, rest // 60 % 60, rest % 60


def span_text(seconds: float) -> str:
    days, *clock = span_parts(seconds)
    while not days and len(clock) > 1 and not clock[0]:
        del clock[0]
    text = ":".join(f"{part:02}" for part in clock)
    return "-" * (seconds < 0) + (f"{days}+{text}" if days else text)


def read_instant(text: str) -> AbsTime | None:
    """As in C's mktime(), a field past its range carries over into the next."""
    text = text.strip()
    zone = _ZONE.search(text)
    fields = _INSTANT.fullmatch(text[: zone.start()] if zone else text)
    if not fields:
        return None
    year, month, day, hour, minute, second = (int(field or 0) for field in fields.groups())
    year, month = divmod(year * 12 + (month - 1 if fields[2] else 0), 12)
    if not 1 <= year <= 9999:
        return None
    days = (datetime(year, month + 1, 1, tzinfo=UTC) - _EPOCH).days + day - 1
    clock = days * DAY + hour * 3600 + minute * 60 + second
    if zone:
        offset = int(f"{zone[1]}1") * (int(zone[2]) * 3600 + int(zone[3]) * 60) if zone[1] else 0
    else:
        offset = local_offset(clock - local_offset(clock))
    return AbsTime(clock - offset, offset)


def read_span(text: str) -> RelTime | None:
    found = _SPAN.fullmatch(text.replace(" ", ""))
    if not found:
        return None
    days, hours, minutes, seconds = (float(field or 0) for field in found.groups()[1:])
    total = days * DAY + hours * 3600 + minutes * 60 + seconds
    return RelTime(-total if found[1] else total)
