"""The built-in functions. Importing a module here registers those that it defines."""

from .registry import FUNCTIONS, compile_call

__all__ = ["FUNCTIONS", "compile_call"]
