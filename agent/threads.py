"""Blocking work, off the event loop."""

import asyncio
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from roost.threads import in_background

P = ParamSpec("P")
T = TypeVar("T")


async def in_thread(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Like asyncio.to_thread, but a stalled transfer cannot keep the process from exiting."""
    return await asyncio.wrap_future(in_background(work, *args, **kwargs))
