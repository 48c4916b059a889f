"""System programs that some tests need."""

import os
import shutil

import pytest


def require(*names):
    """The path of the first of these programs that is installed. Without one, skips the test."""
    for name in names:
        if found := shutil.which(name):
            return found
    if os.environ.get("CI") == "true":
        pytest.fail(f"{names[0]} is not installed, and CI skips nothing. See scripts/test.")
    pytest.skip(f"needs the program {names[0]}")
