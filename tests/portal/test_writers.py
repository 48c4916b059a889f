"""Writers from many threads queue, and none fails."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.contrib.sessions.backends.db import SessionStore
from django.db import IntegrityError, connection, transaction
from django.db.models import F

from portal import db
from portal.accounts.models import ApiToken, User
from portal.pool.models import UserShare
from portal.sqlite.base import writers
from portal.sqlite.fair_lock import FairLock
from tests.e2e.processes import wait_until


def on_own_connection(function):
    def run(*arguments):
        try:
            return function(*arguments)
        finally:
            connection.close()

    return run


@pytest.fixture
def threads():
    with ThreadPoolExecutor(8) as executor:
        yield executor


def test_the_lock_goes_to_waiters_in_order_of_arrival_and_not_back_to_its_holder(threads):
    lock, order = FairLock(), []

    def take(name):
        assert lock.acquire(60)
        order.append(name)
        lock.release()

    lock.acquire(0)
    for number in range(5):
        threads.submit(take, number)
        wait_until(lambda number=number: lock.waiting == number + 1)
    lock.release()
    take("first holder")
    assert order == [0, 1, 2, 3, 4, "first holder"]


def test_a_waiter_that_gives_up_is_not_handed_the_lock():
    lock = FairLock()
    lock.acquire(0)
    assert not lock.acquire(0.001)
    lock.release()
    assert lock.acquire(0)


@pytest.mark.django_db(transaction=True)
def test_transactions_lone_writes_and_sessions_all_get_their_turn(threads):
    token = ApiToken.objects.create(user=User.objects.create(username="alice"), name="")

    @on_own_connection
    def work(number):
        for turn in range(10):
            with db.write(), db.write():
                row = ApiToken.objects.select_for_update().get()
                ApiToken.objects.update(name=row.name + "x")
            User.objects.create(username=f"user-{number}-{turn}")
            User.objects.update(email=F("username"))
            SessionStore().create()

    list(threads.map(work, range(6)))
    token.refresh_from_db()
    assert token.name == "x" * 60
    assert User.objects.count() == 61


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(
    "write",
    [
        lambda: User.objects.create(username="alice"),
        lambda: User.objects.update(email=""),
        lambda: SessionStore().create(),
        lambda: SessionStore.clear_expired(),
    ],
    ids=["insert", "update", "session", "delete"],
)
def test_djangos_own_writes_queue_on_sqlite_and_reads_do_not(threads, write):
    with db.write():
        writing = threads.submit(on_own_connection(write))
        wait_until(lambda: writers.waiting or writing.done())
        assert writing.done() == (connection.vendor != "sqlite")
        threads.submit(on_own_connection(User.objects.count)).result(60)
    writing.result(60)


@pytest.mark.django_db(transaction=True)
def test_the_lock_is_free_after_a_rollback_a_failed_commit_and_a_closed_connection():
    def is_free():
        if free := writers.acquire(0):
            writers.release()
        return free

    with pytest.raises(ZeroDivisionError), db.write():
        User.objects.create(username=1 / 0)
    assert is_free()
    with pytest.raises(IntegrityError), db.write():
        UserShare.objects.bulk_create(
            [UserShare(user_id=404)]
        )  # a foreign key is checked at the commit
    assert is_free()
    with db.write():
        connection.close()
    assert is_free()

    seen = []
    with db.write():
        assert is_free() == (connection.vendor != "sqlite")
        transaction.on_commit(lambda: seen.append(is_free()))
    assert seen == [True]


@pytest.mark.django_db
def test_commits_are_durable():
    expected = {
        "sqlite": {"PRAGMA journal_mode": "wal", "PRAGMA synchronous": 2},
        "postgresql": {"SHOW synchronous_commit": "on"},
    }
    with connection.cursor() as cursor:
        for question, answer in expected[connection.vendor].items():
            cursor.execute(question)
            assert cursor.fetchone() == (answer,)


@pytest.mark.django_db(transaction=True)
def test_in_thread_runs_orm_code_off_the_event_loop():
    def add(name):
        return User.objects.create(username=name).username, threading.current_thread()

    name, thread = asyncio.run(db.in_thread(add, name="alice"))
    assert name == "alice"
    assert thread is not threading.current_thread()
