"""Names for built-in classes that stay the same wherever the classes live.

An identifier enters fingerprints and random streams, so it must never change. It is an arbitrary
unique text: one that looks like a module's path says nothing about where its class is.
"""

from collections.abc import Callable
from typing import Any, TypeVar

C = TypeVar("C", bound=type)


def identified(name: str) -> Callable[[C], C]:
    """Give a class its identifier. A subclass does not inherit it."""

    def decorate(cls: C) -> C:
        setattr(cls, "_identifier", f"simstudy.{name}")  # noqa: B010
        return cls

    return decorate


def identifier(definition: Any) -> str:
    """The identifier of a class or function; for one that has none, its import path."""
    own = getattr(definition, "__dict__", {}).get("_identifier")
    return own or f"{definition.__module__}.{definition.__qualname__}"
