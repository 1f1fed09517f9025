"""Seed the global generators of Python, NumPy and torch for a plugin, and put them back after it.

Each fit, and each piece of work that fits share, has a `Scope`. A scope touches the generators only
once a plugin's code runs in it, so built-in methods pay nothing.
"""

import random
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from simstudy.imports import after_import
from simstudy.streams import digest

_innermost: ContextVar["Scope | None"] = ContextVar("scope", default=None)
#: The scopes of all threads that have seeded the generators, in the order in which they did.
_seeded: list["Scope"] = []
_lock = threading.Lock()


def seed_globals(*key: object) -> int:
    """Seed Python's and NumPy's generators from JSON-like values, and return the seed."""
    seed = int(digest(*key)[:8], 16)
    random.seed(seed)
    np.random.seed(seed)
    return seed


class Scope:
    """Within it, what a plugin draws from the global generators depends on `key` alone."""

    def __init__(self, *key: object) -> None:
        self._key = key
        self._seed = 0
        self._before: dict[str, Any] = {}

    def __enter__(self) -> None:
        outer = _innermost.get()
        self._token = _innermost.set(self)
        if outer and outer._before:  # the work may be a plugin's own function
            self.seed()

    def seed(self) -> None:
        if self._before:
            return
        _watch_for_torch()
        with _lock:
            self._before = {"python": random.getstate(), "numpy": np.random.get_state(legacy=False)}
            self._seed = seed_globals(*self._key)
            if hasattr(torch := sys.modules.get("torch"), "default_generator"):
                self._seed_torch(torch)
            _seeded.append(self)

    def _seed_torch(self, torch: Any) -> None:
        self._before["torch"] = torch.default_generator.get_state()
        torch.default_generator.manual_seed(self._seed)

    def __exit__(self, *_: object) -> None:
        _innermost.reset(self._token)
        if not self._before:
            return
        with _lock:
            at = _seeded.index(self)
            del _seeded[at]
            if at < len(_seeded):  # another thread began later, and will put back what we found
                _seeded[at]._before = self._before
                return
            random.setstate(self._before["python"])
            np.random.set_state(self._before["numpy"])
            if "torch" in self._before:
                sys.modules["torch"].default_generator.set_state(self._before["torch"])


@contextmanager
def seeded(*key: object) -> Iterator[None]:
    """A scope for a plugin's code, which is about to run."""
    scope = Scope(*key)
    with scope:
        scope.seed()
        yield


def current() -> Scope | None:
    """The scope of this thread's work. A thread that a plugin started shares the plugin's."""
    return _innermost.get() or next(reversed(_seeded), None)


@cache
def _watch_for_torch() -> None:
    """A plugin may import torch in the middle of its fit."""

    def catch_up(torch: ModuleType) -> None:
        with _lock:
            for scope in _seeded:
                scope._seed_torch(torch)

    after_import("torch", catch_up)
