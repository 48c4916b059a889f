"""A database that is away and a disk that is full, met by the real application and client."""

import errno
import logging
import socket
import threading
from contextlib import contextmanager

import pytest
import redis
import requests
import uvicorn
from django import db
from django.db.backends.utils import CursorWrapper

from portal import outages
from portal.accounts import actions
from portal.asgi import application
from portal.jobs.models import Batch
from portal.refusals import Refusal
from roost.client import Client
from tests.e2e.processes import wait_until

pytestmark = pytest.mark.django_db(transaction=True)


def failure(kind=db.OperationalError, **code):
    error = kind("as the driver put it")
    error.__cause__ = type("DriverError", (Exception,), code)()
    return error


AWAY, FULL = failure(pgcode=None), failure(sqlite_errorname="SQLITE_FULL")


@pytest.fixture(scope="module")
def url():
    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(application, lifespan="off", log_config=None, ws="none"))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    wait_until(lambda: server.started)
    yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    server.should_exit = True
    thread.join()


@pytest.fixture
def token(alice, monkeypatch, tmp_path):
    for name in ("XDG_CACHE_HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    return actions.create_token(alice, "test")[1]


@contextmanager
def failing(error, statements=""):
    """Gives a function that ends the outage early."""
    execute = CursorWrapper.execute

    def broken(cursor, sql, params=None):
        if sql.startswith(statements):
            raise error.with_traceback(None)
        return execute(cursor, sql, params)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(CursorWrapper, "execute", broken)
        yield patch.undo


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (AWAY, 503),
        (db.InterfaceError("connection already closed"), 503),
        (failure(db.DatabaseError, pgcode=None), 503),
        (failure(pgcode="57P01"), 503),
        (failure(pgcode="40P01"), 503),
        (failure(db.InternalError, pgcode="25006"), 503),
        (failure(sqlite_errorname="SQLITE_BUSY"), 503),
        (failure(sqlite_errorname="SQLITE_IOERR_WRITE"), 503),
        (redis.BusyLoadingError(), 503),
        (redis.ResponseError(), None),
        (FULL, 507),
        (failure(pgcode="53100"), 507),
        (OSError(errno.EDQUOT, "Disk quota exceeded"), 507),
        (failure(sqlite_errorname="SQLITE_ERROR"), None),
        (failure(db.ProgrammingError, pgcode="42P01"), None),
        (db.IntegrityError(), None),
        (FileNotFoundError(errno.ENOENT, "No such file"), None),
    ],
)
@pytest.mark.sqlite_only
def test_an_outage_is_told_from_a_bug(error, status):
    assert getattr(outages.refusal(error), "status", None) == status


@pytest.mark.parametrize(("error", "status"), [(AWAY, 503), (FULL, 507)])
def test_every_kind_of_route_names_the_outage(url, token, error, status):
    options = {"headers": {"Authorization": f"Bearer {token}"}, "timeout": 60}
    routes = ["/api/v1/batches/", "/api/v1/batches/1/wait/", f"/api/v1/blobs/{'a' * 64}"]
    with failing(error):
        answers = [requests.get(url + path, **options) for path in [*routes, "/agent/v1/blobs/x"]]
        page = requests.get(f"{url}/queue/", cookies={"roost_session": "x" * 32}, timeout=60)
    told = outages.refusal(error)
    assert [(each.status_code, each.json()) for each in answers] == [(status, told.as_json())] * 4
    assert (page.status_code, told.message.split(".")[1] in page.text) == (status, True)
    assert all(each.headers["Retry-After"] for each in [*answers, page])


@pytest.mark.parametrize(("error", "said"), [(AWAY, "does not answer"), (FULL, "disk is full")])
def test_a_submit_waits_an_outage_out_and_queues_one_batch(url, token, error, said):
    notices = []
    with failing(error, ('INSERT INTO "jobs_batch"', "INSERT INTO jobs_batch")) as mend:

        def notice(text):
            notices.append(text)
            mend()

        with Client(url, token, notice=notice) as client:
            text = "executable = /bin/true\ntransfer_executable = false\nqueue"
            submitted = client.submit(text=text)
    assert said in notices[0]
    assert [batch.pk for batch in Batch.objects.all()] == [submitted.batch]


def test_the_log_has_one_line_for_an_outage_and_a_traceback_for_a_bug():
    [handler] = [each for each in logging.getLogger().handlers if each.name == "stderr"]

    def logged(error):
        record = logging.makeLogRecord(
            {"msg": "It failed.", "exc_info": (type(error), error, None)}
        )
        assert handler.filter(record)
        return logging.Formatter().format(record)

    assert logged(FULL) == "It failed. (as the driver put it)"
    explained = Refusal("Cannot use the folder.")
    explained.__context__ = OSError(errno.ENOSPC, "No space left on device")
    assert logged(explained) == "It failed. (Cannot use the folder.)"
    assert logged(KeyError("bug")) == "It failed.\nKeyError: 'bug'"
