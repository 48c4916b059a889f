"""Roost: a batch system for a lab's Windows and Linux machines."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from roost.client import Client, RoostError, Unreachable, WaitTimeout

__version__ = "0.1.0"
__all__ = ["Client", "RoostError", "Unreachable", "WaitTimeout"]


def __getattr__(name: str) -> Any:
    """The client loads when first named, so the agent and the portal do not pay for it."""
    if name not in __all__:
        raise AttributeError(f"module 'roost' has no attribute {name!r}")
    from roost import client

    return getattr(client, name)
