from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Barrier

import pytest
from django.db import connection
from django.db.models import F

from portal.accounts import throttle
from portal.accounts.models import Strike
from portal.refusals import Refusal

RATE = throttle.Rate("a name", 2)


@pytest.mark.django_db(transaction=True)
def test_tries_at_once_on_many_connections_gain_nothing():
    """Each thread has its own connection, as each web process has."""
    together = Barrier(8)

    def attempt(_):
        connection.ensure_connection()
        together.wait(60)
        try:
            return bool(throttle.strike(RATE))
        except Refusal:
            return False
        finally:
            connection.close()

    with ThreadPoolExecutor(8) as threads:
        assert sum(threads.map(attempt, range(8))) == RATE.most


def test_a_clock_that_is_set_back_locks_nobody_out(db):
    throttle.strike(RATE)
    throttle.strike(RATE)
    Strike.objects.update(at=F("at") + timedelta(days=30))
    assert throttle.strike(RATE)


def test_another_spelling_of_a_name_gets_no_further_tries(admin, client):
    """PostgreSQL finds "admin" under a dotless i. Where a database does not, nobody is at risk."""

    def status(name, password):
        asked = {"username": name, "password": password}
        return client.post("/api/v1/login/", asked, "application/json").status_code

    admin.set_password("the password")
    admin.save()
    assert {status("admin", "a guess") for _ in range(10)} == {403}
    assert status("ADMIN", "the password") == 429
    assert status("adm\N{LATIN SMALL LETTER DOTLESS I}n", "the password") in (403, 429)
