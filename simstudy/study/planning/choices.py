"""The values of each key of a `Study`, as plain lists, whichever way its author wrote them."""

import os
from collections.abc import Iterable, Iterator, KeysView, Mapping, ValuesView
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from simstudy.config.catalog import Catalog
from simstudy.errors import InputError
from simstudy.limits import MAX_SCENARIOS
from simstudy.settings import rounded
from simstudy.study.planning.options import ESTIMAND_KEYS
from simstudy.study.planning.study import Study, Sweep, stated

_SEQUENCES = (list, tuple, range, np.ndarray, pd.Series, pd.Index, KeysView, ValuesView)


class Listed(list[Any]):
    """A list from Python. As a method's setting it sweeps, unless that setting takes a list."""


@dataclass
class Choices:
    """Each key's values; there are several where it is swept."""

    catalog: Catalog
    top: dict[str, list[Any]] = field(default_factory=dict)
    #: The settings that hold for every scenario.
    scenario: dict[str, list[Any]] = field(default_factory=dict)
    #: By (label, setting, nested setting, ...).
    method: dict[tuple[str, ...], list[Any]] = field(default_factory=dict)

    @classmethod
    def of(cls, study: Study) -> "Choices":
        given = stated(study)
        choices = cls(Catalog.at(given.pop("config_dir", None)))
        given = {key: plain(value) for key, value in given.items()}
        if isinstance(scenario := given.get("scenario"), dict):
            source, settings = parted(given.pop("scenario"), choices.catalog)
            given |= {"scenario": source} if source is not None else {}
            for key in settings.keys() & ESTIMAND_KEYS:
                raise InputError(f"{key} is no setting of a scenario; give it beside `scenario`")
            choices.scenario = {key: _values(value) for key, value in settings.items()}
        elif scenario == []:
            raise InputError("scenario is empty; name at least one")
        for label, settings in _mapping(given.pop("method", {})).items():
            for path, value in leaves(_mapping(settings)):
                choices.method[str(label), *path] = _values(value)
        if isinstance(methods := given.get("methods"), dict) and "method" not in methods:
            given["methods"] = [_labelled(label, item) for label, item in methods.items()]
        choices.top = {key: _values(value) for key, value in given.items()}
        return choices

    def single(self, key: str, default: Any = None) -> Any:
        values = self.top.get(key, [default])
        if len(values) > 1:
            raise InputError(f"{key} takes one value, so it cannot hold a comma")
        return values[0]

    def listed(self, key: str) -> list[Any]:
        """The items of a key such as `methods`, for which a sweep and a list mean the same."""
        return [item for value in self.top[key] for item in as_list(value)]


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def plain(value: Any) -> Any:
    """Python's and NumPy's containers, numbers and paths, as a command's words would give them."""
    if isinstance(value, Sweep):
        return value
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray) and not value.ndim:
        return plain(value[()])
    if isinstance(value, _SEQUENCES):
        if len(items := list(islice(value, MAX_SCENARIOS + 1))) > MAX_SCENARIOS:
            raise InputError(f"a list or a sweep can hold at most {MAX_SCENARIOS:,} values")
        return Listed(map(plain, items))
    if isinstance(value, Iterator | set):
        raise InputError(f"give values as a list, and not as a {type(value).__name__}")
    if isinstance(value, np.generic):  # 0.1 in single precision is still 0.1
        value = float(str(value)) if isinstance(value, np.floating) else value.item()
    return os.fspath(value) if isinstance(value, os.PathLike) else rounded(value)


def parted(scenario: Mapping[str, Any], catalog: Catalog) -> tuple[Any, dict[str, Any]]:
    """A scenario's mapping as its source, or None if it has none, and its settings."""
    settings = dict(scenario)
    name = settings.pop("name", None)
    # A scenario's file may have a setting that is called `function` or `files`.
    filed = name is not None and all(str(n) in catalog.files("scenario") for n in as_list(name))
    for key in ("function", "files"):
        items = as_list(settings.get(key))
        if all(callable(i) or (isinstance(i, str) and "." in i and not filed) for i in items):
            del settings[key]
            return [{key: i} | ({} if name is None else {"name": name}) for i in items], settings
    return name, settings


def leaves(settings: Mapping[Any, Any]) -> Iterable[tuple[tuple[str, ...], Any]]:
    """Each value in nested settings, by its path. A mapping that names a method is one value."""
    for key, value in settings.items():
        path = tuple(str(key).split("."))
        if isinstance(value, dict) and value and "method" not in value:
            yield from (((*path, *inner), item) for inner, item in leaves(value))
        else:
            yield path, value


def _values(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Sweep) else [value]


def _mapping(value: Any) -> dict[Any, Any]:
    if not isinstance(value, dict):
        raise InputError(
            "method= changes settings, as in method={'rsf': {'trees': 100}}; did you mean methods=?"
        )
    return value


def _labelled(label: Any, item: Any) -> dict[str, Any]:
    return (item if isinstance(item, dict) else {"method": item}) | {"label": label}
