"""Reads ROOST_* variables, and refuses a bad value by its name. An empty one counts as unset."""

import ipaddress
import logging
import math
import os
import zoneinfo
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import urlsplit

import environ

from portal.refusals import Refusal

T = TypeVar("T")
# Without them, a server that has vanished holds a thread for a quarter of an hour, or for good.
_NOTICING_A_DEAD_LINK = {
    "connect_timeout": 10,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 5,
    "tcp_user_timeout": 15_000,
}


def read(name: str, default: T, parse: Callable[[str], T], expected: str) -> T:
    text = os.environ.get(name, "").strip()
    try:
        return parse(text) if text else default
    except (ValueError, LookupError, OSError):
        # The value stays out of the message: it may hold a password.
        raise Refusal(f"The variable {name} must be {expected}.") from None


def positive_number(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def origin(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.path.strip("/"):
        raise ValueError(text)
    if parts.port == 0:  # reading it also refuses one that is no number
        raise ValueError(text)
    return f"{parts.scheme}://{parts.netloc.lower()}"


def postgresql(text: str) -> dict[str, Any]:
    if urlsplit(text).scheme not in ("postgres", "postgresql"):
        raise ValueError(text)
    given = environ.Env.db_url_config(text)
    options = {**_NOTICING_A_DEAD_LINK, "options": "", **given.get("OPTIONS", {})}
    return {**given, "OPTIONS": options, "CONN_HEALTH_CHECKS": True}


def redis_server(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("redis", "rediss") or not parts.hostname or parts.port == 0:
        raise ValueError(text)
    if not os.environ.get("ROOST_DATABASE_URL"):
        raise Refusal("ROOST_REDIS_URL is for a production portal: set ROOST_DATABASE_URL too.")
    return text


def networks(text: str) -> list[str]:
    return [str(ipaddress.ip_network(each)) for each in text.replace(",", " ").split()]


def mail_server(text: str) -> dict[str, Any]:
    parts = urlsplit(text)
    if parts.scheme not in ("smtp", "smtp+tls", "smtp+ssl") or not parts.hostname:
        raise ValueError(text)
    return dict(environ.Env.email_url_config(text))


def log_format(text: str) -> str:
    if text.lower() not in ("plain", "json"):
        raise ValueError(text)
    return text.lower()


def log_level(text: str) -> int:
    return logging.getLevelNamesMapping()[text.upper()]


def time_zone(text: str) -> str:
    return zoneinfo.ZoneInfo(text).key
