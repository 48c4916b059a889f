"""Puts values that databases refuse into each place of each route's request."""

import json
import logging
import random
import re
from collections import Counter
from urllib.parse import parse_qsl, urlencode

import pytest
from django.conf import settings
from django.db import transaction
from django.test import Client

from tests.access.table import ROWS

# Incompressible, since PostgreSQL's limit on an index's row counts after compression.
LONG = random.Random(0).randbytes(26_000).hex()
ODD = {"NUL": "a\0b", "long": LONG, "huge": 10**30}
SEARCHED = ("search", "actor", "action", "owner", "name", "after")


def variants(value, odd):
    """With `odd` in one place at a time."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from ({**value, key: each} for each in variants(inner, odd))
    elif isinstance(value, list):
        yield from ([each] for inner in value[:1] for each in variants(inner, odd))
    elif not isinstance(value, bool):
        yield str(odd) if isinstance(value, str) else odd


def requests(row, names, odd):
    path, query, body = row.filled(names)
    if isinstance(odd, int):
        for number in re.finditer(r"(?<=[/.])\d+(?=[/.])", path):
            yield f"{path[: number.start()]}{odd}{path[number.end() :]}", body or "{}"
    for asked in variants(dict(parse_qsl(query)), odd):
        yield f"{path}?{urlencode(asked)}", "{}"
    if row.method == "GET" and path.endswith(("queue/", "batches/", "audit/", "machines/")):
        yield from ((f"{path}?{urlencode({name: odd})}", "{}") for name in SEARCHED)
    yield from ((path, json.dumps(each)) for each in variants(json.loads(body or "{}"), odd))


@pytest.mark.parametrize("kind", ODD)
def test_no_odd_value_is_an_error_of_the_portals(sealed, kind, caplog):
    client, faults, statuses = Client(raise_request_exception=False), [], Counter()
    caplog.set_level(logging.CRITICAL, "django.request")
    for row in ROWS:
        if not row.is_djangos or "hosts/" in row.path:
            continue
        for address, body in requests(row, sealed.names, ODD[kind]):
            client.cookies[settings.SESSION_COOKIE_NAME] = sealed.sessions[row.allowed]
            with transaction.atomic():
                if row.method == "POST" and not row.is_api:
                    response = client.post(address, json.loads(body))
                else:
                    response = client.generic(row.method, address, body, "application/json")
                transaction.set_rollback(True)
            statuses[response.status_code] += 1
            if response.status_code >= 500:
                error = response.exc_info and response.exc_info[1]
                faults.append(f"{row.method} {address[:70]} {body[:90]}: {str(error)[:70]}")
    assert not faults, "\n".join(faults)
    assert statuses[400] > 30 > statuses[401] + statuses[403], statuses
