"""Pickle a user's functions by value, with the helpers and the values that they read."""

import functools
import importlib
import io
import sys
from collections.abc import Iterable
from typing import Any

import cloudpickle

from simstudy.methods.identity import Code
from simstudy.methods.live_code import is_own, library_name

_CACHED = type(functools.cache(print))


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Code):  # a worker is sent the source apart
            return Code, (value.fingerprint,)
        if isinstance(value, _CACHED) and is_own(value.__module__):  # it would go by name
            return _cached, (value.__wrapped__, value.cache_parameters())
        # A copy of NumPy's global generator, as in scipy.stats.norm, would escape a fit's seed.
        if name := library_name(value):
            return _imported, name
        return super().reducer_override(value)


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _imported(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


def dumps(value: Any, by_value: Iterable[str]) -> bytes:
    """`by_value` names the modules whose contents a worker gets as they are in memory now."""
    names = (set(by_value) & sys.modules.keys()) - cloudpickle.list_registry_pickle_by_value()
    modules = [sys.modules[name] for name in names]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        _Pickler(file := io.BytesIO()).dump(value)
        return file.getvalue()
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
