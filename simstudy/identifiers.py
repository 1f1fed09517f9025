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


class ImportPath(str):
    """The `module.name` of a class or function that is not ours."""

    #: The name alone.
    name: str


def identifier(definition: Any) -> str:
    """The identifier of a class or function; for one that has none, its import path."""
    if own := getattr(definition, "__dict__", {}).get("_identifier"):
        return own
    path = ImportPath(f"{definition.__module__}.{definition.__qualname__}")
    path.name = definition.__qualname__
    return str(path) if path.startswith("simstudy.") else path


def unlocated(value: Any) -> Any:
    """JSON-like data without the module of any import path, so that a user may move their code."""
    if isinstance(value, dict):
        return {key: unlocated(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [unlocated(item) for item in value]
    return value.name if isinstance(value, ImportPath) else value
