"""Tries roles.txt on the routes that Django serves. Each request is rolled back."""

import json
import re
from typing import NamedTuple

import pytest
from django.conf import settings
from django.db import connection, transaction
from django.test import Client
from django.urls import URLResolver, get_resolver, resolve

from tests.access.table import ROLES, ROWS, USERS
from tests.access.world import MARKUP, SECRET

DJANGOS = [row for row in ROWS if row.is_djangos]
METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
WRITE = re.compile(r'(?:INSERT (?:OR \w+ )?INTO|UPDATE|DELETE FROM) "?(\w+)')
WAYS_IN = re.compile("accounts_[a-z]+|pool_join.*|notices_webhook")
CACHES = ("answers_", "django_session", "space_term")  # which a mere look may fill


class Answer(NamedTuple):
    cell: str
    body: str
    is_markup: bool
    written: set[str]  # tables


class Visitor:
    def __init__(self, world, role, *, token=None, by_session=False):
        self.world, self.client = world, Client(enforce_csrf_checks=by_session)
        self.session, self.by_session = world.sessions.get(role), by_session
        self.token = token or world.tokens.get(role)

    def ask(self, row, **headers):
        path, query, body = row.filled(self.world.names)
        self.client.cookies.clear()
        if self.session and (self.by_session or not row.is_api):
            self.client.cookies[settings.SESSION_COOKIE_NAME] = self.session
        elif self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        if token := headers.get("X-CSRFToken"):
            self.client.cookies[settings.CSRF_COOKIE_NAME] = token
        written = set()

        def note(execute, sql, *rest):
            if (found := WRITE.match(sql)) and not found[1].startswith(CACHES):
                written.add(found[1])
            return execute(sql, *rest)

        with transaction.atomic(), connection.execute_wrapper(note):
            response = self._send(row, f"{path}?{query}", body or "{}", headers)
            content = b"".join(response) if response.streaming else response.content
            transaction.set_rollback(True)
        is_markup = bool(re.search("html|svg", response.get("Content-Type", "")))
        return Answer(_cell(response), content.decode(errors="replace"), is_markup, written)

    def _send(self, row, address, body, headers):
        if row.method == "POST" and not row.is_api:
            return self.client.post(address, json.loads(body), headers=headers)
        body = "" if row.method == "GET" else body
        return self.client.generic(row.method, address, body, "application/json", headers=headers)


def _cell(response):
    if response.status_code == 401 or response.get("Location", "").startswith("/sign-in/?"):
        return "-"
    return "yes" if response.status_code < 400 else str(response.status_code)


def routes(patterns, prefix=""):
    for each in patterns:
        route = prefix + str(each.pattern).removeprefix("^" if prefix else "")
        if isinstance(each, URLResolver):
            yield from routes(each.url_patterns, route)
        else:
            yield route, each.callback


def listed(world):
    """By route, a row for each of its methods."""
    found = {}
    for row in DJANGOS:
        found.setdefault(resolve(row.filled(world.names)[0]).route, {}).setdefault(row.method, row)
    return found


def api_methods(view):
    if not hasattr(view, "cls"):
        return set()
    offered = getattr(view, "actions", None) or dir(view.cls)
    return {method for method in METHODS if method.lower() in offered}


def test_every_route_and_method_is_in_the_table(world):
    known = listed(world)
    missing = [
        f"{','.join(api_methods(view) - set(known.get(route, ()))) or 'GET or POST'} /{route}"
        for route, view in routes(get_resolver().url_patterns)
        if route not in known or api_methods(view) - set(known[route])
    ]
    assert not missing, "Add to tests/access/roles.txt:\n" + "\n".join(missing)


@pytest.mark.parametrize("role", ROLES)
def test_each_role_may_do_what_the_table_says_and_sees_no_secret_or_markup(world, role):
    visitor, faults, saw_secret, saw_text = Visitor(world, role), [], False, False
    for row in DJANGOS:
        answer = visitor.ask(row)
        if answer.cell != row.cells[role]:
            said = re.sub(r"<[^>]*>|\s", " ", answer.body).split()
            faults.append(f"{row}: {answer.cell}, not {row.cells[role]}: {' '.join(said)[-200:]}")
        if answer.cell != "yes" and answer.written:
            faults.append(f"{row} is refused, and writes to {answer.written}")
        if role != "owner" and SECRET in answer.body:
            faults.append(f"{row} shows the owner's secret")
        if answer.is_markup and MARKUP in answer.body:
            faults.append(f"{row} takes a user's text for markup")
        saw_secret |= SECRET in answer.body
        saw_text |= "&lt;x-evil&gt;" in answer.body
    assert not faults, "\n".join(faults)
    assert (saw_secret, saw_text) == (role == "owner", role in USERS)


def test_a_page_asked_with_an_unlisted_method_changes_and_shows_nothing_more(world):
    visitors, faults = {role: Visitor(world, role) for role in USERS}, []
    for rows in listed(world).values():
        row = rows.get("GET") or next(iter(rows.values()))
        for method in () if row.is_api else {"GET", "POST", "PUT"} - set(rows):
            asked = row._replace(method=method)
            is_a_browsers = method in ("GET", "POST")
            if is_a_browsers and visitors[row.allowed].ask(asked).written - {"audit_entry"}:
                faults.append(f"{asked} changes something")
            if row.cells["other"] != "yes" and visitors["other"].ask(asked).cell == "yes":
                faults.append(f"{asked} lets another user in")
    assert not faults, "\n".join(faults)


def test_no_change_is_taken_from_another_sites_page(world):
    """Neither without the token, nor with one that a neighbouring site could plant."""
    visitors = {role: Visitor(world, role, by_session=True) for role in USERS}
    planted = {"X-CSRFToken": "a" * 32, "Origin": "http://testserver:8001"}
    for row in DJANGOS:
        if row.method != "GET" and not row.path.startswith("/api/v1/login/"):  # these use no cookie
            for headers in ({}, planted):
                answer = visitors[row.allowed].ask(row, **headers)
                assert (answer.cell, answer.written) == ("403", set()), row


def test_a_reading_token_changes_nothing(world):
    tokens = {role: world.token(role, scopes=["admin"]) for role in USERS}
    visitors = {role: Visitor(world, role, token=tokens[role]) for role in USERS}
    for row in DJANGOS:
        if row.is_api and row.cells["nobody"] == "-" and row.path != "/api/v1/tokens/current/":
            answer = visitors[row.allowed].ask(row)
            assert not answer.written, row
            assert answer.cell == row.cells[row.allowed] or "missing_scope" in answer.body, row


def test_without_its_scope_an_admins_token_is_any_other_users(world):
    visitor = Visitor(world, "admin", token=world.token("admin", scopes=["write", "account"]))
    for row in DJANGOS:
        if row.is_api and row.cells["admin"] != row.cells["other"]:
            assert visitor.ask(row).cell == row.cells["other"], row


def test_without_its_scope_a_token_makes_no_way_in(world):
    tokens = {role: world.token(role, scopes=["write", "admin"]) for role in USERS}
    visitors = {role: Visitor(world, role, token=tokens[role]) for role in USERS}
    for row in DJANGOS:
        is_open = row.cells["nobody"] == "yes" or row.path == "/api/v1/tokens/current/"
        if row.is_api and row.method != "GET" and not is_open:
            written = visitors[row.allowed].ask(row).written
            assert not [table for table in written if WAYS_IN.fullmatch(table)], row
