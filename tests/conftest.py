import os
import signal

import pytest
from django.db import connection

from portal.accounts.models import User
from portal.dispatch import questions
from portal.jobs import invariants
from portal.production import asking
from tests import programs
from tests.e2e import browsers
from tests.e2e.harness import Pool
from tests.e2e.stack import Stack

_DATABASE_FIXTURES = {"db", "transactional_db"}
_SLOW_FIXTURES = {
    *("unstarted_pool", "shared_pool", "bare_pool", "pool_template", "stack_template"),
    *("browser", "built", "wine"),
}
_ON_STACK = os.environ.get("ROOST_TEST_STACK")  # "disk" or "s3"


def pytest_configure(config):
    # A shell ignores Ctrl+C for a background job, and every process of a test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for marker in (
        "postgres: also runs on PostgreSQL, as every test with a database in this process does",
        "stack: also runs on the production stack in scripts/test",
        "embedded: tests `roost up` itself, so it is skipped on the production stack",
        "sqlite_only: uses the database, but is left out of the run on PostgreSQL",
        "breaks_invariants: leaves the database inconsistent on purpose",
    ):
        config.addinivalue_line("markers", marker)


def _uses_database(test):
    return test.get_closest_marker("django_db") or _DATABASE_FIXTURES & set(test.fixturenames)


def pytest_itemcollected(item):
    if _uses_database(item) and not item.get_closest_marker("sqlite_only"):
        item.add_marker("postgres")
    if _ON_STACK and (item.get_closest_marker("embedded") or "bare_pool" in item.fixturenames):
        item.add_marker(pytest.mark.skip('tests "roost up"'))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """The slow files go first, so that no core stands idle at the end."""
    slow = {item.path for item in items if _SLOW_FIXTURES.intersection(item.fixturenames)}
    items.sort(key=lambda item: item.path not in slow)


# The database of this process


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup, django_db_blocker):
    yield
    # The portal's threads keep their connections, and PostgreSQL drops no database in use.
    if connection.vendor == "postgresql":
        with django_db_blocker.unblock(), connection.cursor() as cursor:
            cursor.execute(
                "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity"
                " WHERE datname = current_database() AND pid <> pg_backend_pid()"
            )


@pytest.fixture(autouse=True)
def _invariants_hold(request):
    test = request.node
    checked = _uses_database(test) and not test.get_closest_marker("breaks_invariants")
    if checked:
        request.getfixturevalue("db")  # so that the database is emptied after the check
    yield
    if checked:
        assert invariants.check() == []


@pytest.fixture(scope="session", autouse=True)
def _questions_can_travel():
    """In production they cross between processes, which only their declared types survive."""

    def checked(question, parts_of=questions.parts_of):
        name, arguments = parts_of(question)
        for key, value in arguments.items():
            asking.decode(name, key, asking.encode(value))
        return name, arguments

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(questions, "parts_of", checked)
        yield


@pytest.fixture
def alice(db):
    return User.objects.create(username="alice", password="!")


@pytest.fixture
def bob(db):
    return User.objects.create(username="bob", password="!")


@pytest.fixture
def admin(db):
    return User.objects.create(username="admin", password="!", is_admin=True)


# Real processes


@pytest.fixture(scope="session")
def pool_template():
    with Pool() as template:
        template.prepare()
        yield template


@pytest.fixture(scope="session")
def stack_template():
    with Stack() as template:
        template.prepare()
        yield template


def _new_pool(request):
    """ROOST_TEST_STACK puts the production stack in the place of `roost up`."""
    if not _ON_STACK:
        return Pool(request.getfixturevalue("pool_template"))
    stack = Stack(request.getfixturevalue("stack_template"))
    if _ON_STACK == "s3":
        stack.environment |= request.getfixturevalue("stacks_s3").environment
    return stack


@pytest.fixture(scope="module")
def stacks_s3(tmp_path_factory):
    from tests.seaweed import Seaweed

    with Seaweed(tmp_path_factory.mktemp("s3")) as s3:
        yield s3


@pytest.fixture
def bare_pool():
    """No data folder yet, as before a first start."""
    with Pool() as pool:
        yield pool


@pytest.fixture
def unstarted_pool(request):
    """For a test that calls `start_portal` with options of its own."""
    with _new_pool(request) as pool:
        yield pool


@pytest.fixture
def pool(unstarted_pool):
    """A running portal with the user "admin", and no machines."""
    unstarted_pool.start_portal()
    return unstarted_pool


@pytest.fixture(scope="module")
def shared_pool(request):
    """As `pool`, but one for all the tests of a file."""
    with _new_pool(request) as pool:
        pool.start_portal()
        yield pool


@pytest.fixture(scope="session")
def wine():
    """A Windows of its own for this test process: see tests/wine.py."""
    from tests.wine import booted

    with booted() as windows:
        yield windows


# The browser


@pytest.fixture(scope="module")
def browser():
    """One for a file, not a session: while Playwright runs, it owns this thread's event loop."""
    from playwright.sync_api import expect, sync_playwright

    chromium = programs.require("chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=30_000)
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")
        with playwright.chromium.launch(executable_path=chromium, args=browsers.FLAGS) as browser:
            yield browser


@pytest.fixture
def new_page(browser):
    pages = browsers.Pages(browser)
    yield pages
    pages.close()


@pytest.fixture
def page(new_page):
    """Ask for it after `pool`, so that the page closes before its portal stops."""
    return new_page()
