"""FUZZ_EXAMPLES=100 pytest -s tests/fuzz/api.py

Fuzzes each operation of the OpenAPI schema with schemathesis. Each request is rolled back.
No answer may be a server's error, or differ from the schema.
"""

import os
import sys
import traceback
from collections import Counter

import hypothesis
import pytest
import schemathesis
from django.core import signals
from django.core.wsgi import get_wsgi_application
from django.db import close_old_connections, transaction
from hypothesis import strategies
from schemathesis.core.failures import FailureGroup
from schemathesis.specs.openapi.checks import response_schema_conformance

from portal.accounts.models import User

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 100))
LEFT_OUT = ("/api/v1/webhook-hosts/", "/api/v1/schema/")


@pytest.fixture
def crashes():
    noted = []

    def note(**_):
        noted.append(f"{traceback.format_exc(-4)[-1500:]}" if sys.exception() else "")

    for each in (signals.request_started, signals.request_finished):
        each.disconnect(close_old_connections)
    signals.got_request_exception.connect(note)
    yield noted
    signals.got_request_exception.disconnect(note)
    for each in (signals.request_started, signals.request_finished):
        each.connect(close_old_connections)


def aimed(case, names):
    """Random names would end nearly every request at a 404."""
    real = {"batch": names["batch"], "proc": 1, "id": 1, "path": names["input"], **names}
    real |= {"username": "other", "name": "lab", "group": "lab", "base": names["folder"]}
    if "/folders/" in case.path:
        real["id"] = names["folder"]
    for part in (case.path_parameters, case.body):
        if isinstance(part, dict):
            known = real if part is case.path_parameters else ("folder", "base", "batch")
            part.update({name: real[name] for name in part if name in known})
    if isinstance(case.body, dict) and "ids" in case.body:
        case.body["ids"] = [str(names["batch"])]


@pytest.mark.timeout(0)
def test_the_api(sealed, crashes):
    User.objects.filter(username="owner").update(is_admin=True)
    sealed.owner.refresh_from_db()
    headers = {"Authorization": f"Bearer {sealed.token('owner')}"}
    site = get_wsgi_application()
    schema = schemathesis.openapi.from_wsgi("/api/v1/schema/?format=json", site, headers=headers)
    statuses, findings = Counter(), {}

    def send(case, is_aimed):
        if is_aimed:
            aimed(case, sealed.names)
        with transaction.atomic():
            response = case.call(headers=headers)
            transaction.set_rollback(True)
        statuses[response.status_code] += 1
        fault = crashes.pop() if crashes else ""
        try:
            case.validate_response(response, checks=[response_schema_conformance])
        except FailureGroup as group:
            fault = str(group.exceptions[0])[:600]
        if fault and (key := (case.operation.label, fault[:100])) not in findings:
            findings[key] = fault
            sent = f"{case.path_parameters} {case.query} {case.body!r}"
            print(f"FINDING {key[0]} {sent[:600]}\n{fault}", flush=True)

    for operation in (each.ok() for each in schema.get_all_operations()):
        if not operation.path.startswith(LEFT_OUT):
            cases = strategies.one_of(*map(operation_in(operation), schemathesis.GenerationMode))
            test = hypothesis.given(cases, strategies.sampled_from([True, True, False]))(send)
            SETTINGS(test)()
            print(operation.label, statuses.total(), flush=True)
    print(f"{statuses.total()} requests: {dict(statuses)}")
    assert not list(findings)


def operation_in(operation):
    return lambda mode: operation.as_strategy(generation_mode=mode)


SETTINGS = hypothesis.settings(
    max_examples=EXAMPLES,
    deadline=None,
    database=None,
    phases=[hypothesis.Phase.generate],
    suppress_health_check=list(hypothesis.HealthCheck),
)
