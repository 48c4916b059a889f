"""Pages in a real Chromium, which fail their test on any error in the console."""

import re

from tests.e2e.processes import DEADLINE_SECONDS

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--no-proxy-server"]


class Pages:
    """Call it for a page in a fresh browser profile; options go to Playwright's `new_context`."""

    def __init__(self, browser):
        self._browser = browser
        self._contexts = []
        self._errors = []
        self._expected = []

    def __call__(self, **options):
        context = self._browser.new_context(**options)
        context.set_default_timeout(DEADLINE_SECONDS * 1000 / 2)
        context.on("console", self._note)
        context.on("weberror", lambda event: self._errors.append(str(event.error)))
        self._contexts.append(context)
        return context.new_page()

    def _note(self, message):
        if message.type == "error":
            self._errors.append(f"{message.text} ({message.location['url']})")

    def allow_errors(self, *patterns):
        """Errors that this test causes on purpose, as regular expressions."""
        self._expected += patterns

    def close(self):
        errors = [
            error
            for error in self._errors
            if not any(re.search(pattern, error) for pattern in self._expected)
        ]
        for context in self._contexts:
            context.close()
        assert not errors, f"The console has errors: {errors}"
