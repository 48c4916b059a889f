"""The built-in functions. Importing a module here registers those that it defines."""

from . import (  # noqa: F401
    contexts,
    conversions,
    job_text,
    lists,
    numbers,
    patterns,
    string_lists,
    strings,
    times,
    versions,
)
from .registry import FUNCTIONS, compile_call

__all__ = ["FUNCTIONS", "compile_call"]
