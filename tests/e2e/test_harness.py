"""The fixtures' own checks can fail."""

import sys

import pytest

from tests.e2e.browsers import Pages
from tests.e2e.harness import Pool
from tests.e2e.processes import wait_until


def test_a_pool_fails_when_a_process_dies_by_itself():
    def use_pool():
        with Pool() as pool:
            process = pool.spawn("brief", [sys.executable, "-c", "print('last words')"])
            wait_until(lambda: not process.is_running)

    with pytest.raises(AssertionError, match=r"brief died:\s+last words"):
        use_pool()


def test_a_pool_fails_when_a_process_logs_a_traceback():
    with pytest.raises(AssertionError, match="logged a traceback"), Pool() as pool:
        pool.spawn("crash", [sys.executable, "-c", "1 / 0"]).wait()


@pytest.mark.parametrize("script", ["console.error('oops')", "throw new Error('oops')"])
def test_a_page_fails_on_an_error_in_the_console(browser, script):
    pages = Pages(browser)
    pages().set_content(f"<script>{script}</script>")
    with pytest.raises(AssertionError, match="oops"):
        pages.close()
