"""The methods of a study: labels, settings, sweeps, and the command's changes to them."""

import inspect
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from simstudy.config.catalog import Catalog
from simstudy.errors import InputError, unknown
from simstudy.limits import MAX_METHODS
from simstudy.methods.base import Component, Method
from simstudy.methods.components import settings_of
from simstudy.methods.registry import build, describe, merged
from simstudy.study.planning.choices import Choices, Listed, as_list, leaves
from simstudy.study.planning.grid import combinations
from simstudy.study.planning.specs import as_json, method_name


@dataclass(frozen=True)
class Entry:
    label: str
    #: The method's own name, without its module.
    name: str
    #: `method: name`, and the settings that differ from that method's own.
    spec: dict[str, Any]
    #: The settings that are still to be swept, by their path.
    sweep: dict[tuple[str, ...], list[Any]]


def read_entries(listed: Any, catalog: Catalog) -> list[Entry]:
    """Each item is a method, or a mapping with `method`, and optionally `label` and `sweep`."""
    entries = []
    for item in as_list(listed):
        spec = dict(item) if isinstance(item, Mapping) else {"method": item}
        method = spec.get("method")
        if not isinstance(method, str | Component) and not callable(method):
            raise InputError(
                f"methods: cannot read {item!r}; an item is a name, a function, "
                "or a mapping such as {method: aft_bart_np, label: small, trees: 50}"
            )
        name = method_name(method, catalog)
        label, sweep = str(spec.pop("label", name)), spec.pop("sweep", {})
        if not isinstance(sweep, Mapping) or not all(isinstance(v, list) for v in sweep.values()):
            raise InputError(f"method.{label}.sweep must give a list of values for each setting")
        axes = {tuple(str(key).split(".")): values for key, values in sweep.items()}
        entries.append(Entry(label, name, spec, axes))
    return entries


def select(by_point: list[list[Entry]], choices: Choices) -> list[list[Entry]]:
    """Apply `methods=`: a label that the study has narrows it, and anything else is added."""
    if "methods" not in choices.top:
        return by_point
    if not (items := choices.listed("methods")):
        raise InputError("methods is empty; name at least one, such as methods=[cox]")
    known = {entry.label for entries in by_point for entry in entries}
    selected: list[list[Entry]] = [[] for _ in by_point]
    for item in items:
        for chosen, entries in zip(selected, by_point, strict=True):
            if isinstance(item, str) and item in known:
                chosen += [entry for entry in entries if entry.label == item]
            else:
                chosen += read_entries([item], choices.catalog)
    return selected


def check_addressed(entries: list[Entry], choices: Choices) -> None:
    known = dict.fromkeys(key for entry in entries for key in (entry.label, entry.name))
    for path in choices.method:
        if path[0] not in known:
            raise unknown("label", path[0], known, f"method.{'.'.join(path)}")


def expand(entries: list[Entry], labels: set[str], choices: Choices) -> list[Entry]:
    """Apply `method.LABEL.SETTING=`, and make one entry for each point of a sweep.

    LABEL is one of the study's `labels`, or else the name of a method, meaning all its entries.
    """
    expanded: dict[str, Entry] = {}
    for entry in entries:
        given = {path: [value] for path, value in _lists(entry.spec)} | {
            path[1:]: values
            for path, values in choices.method.items()
            if path[0] == (entry.label if path[0] in labels else entry.name)
        }
        axes = entry.sweep | _axes(entry.spec, given, choices.catalog)
        for changes in combinations(axes, f"method.{entry.label}"):
            spec = _changed(entry.spec, changes)
            swept = [
                f"{'.'.join(path)}={_spelling(spec, path, value, choices.catalog)}"
                for path, value in changes.items()
                if len(axes[path]) > 1 or path in entry.sweep
            ]
            label = f"{entry.label}[{','.join(swept)}]" if swept else entry.label
            if expanded.setdefault(label, Entry(label, entry.name, spec, {})).spec != spec:
                raise InputError(f"two methods are labelled {label!r}; give one another `label`")
            if len(expanded) > MAX_METHODS:
                raise InputError(f"the study has over {MAX_METHODS:,} methods, which is the limit")
    return list(expanded.values())


def _lists(spec: dict[str, Any]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """The lists that Python gave among a method's settings, those of nested methods included."""
    for path, value in leaves(spec):
        if isinstance(value, Listed):
            yield path, value
        elif isinstance(value, dict):
            yield from (((*path, *inner), item) for inner, item in _lists(value))


def _axes(
    spec: dict[str, Any], given: dict[tuple[str, ...], list[Any]], catalog: Catalog
) -> dict[tuple[str, ...], list[Any]]:
    """Sweep over each list from Python, except a flat one for a setting that takes a list."""
    lists = {path: v[0] for path, v in given.items() if isinstance(v[0], Listed) and v[0]}
    first = _changed(spec, {path: lists.get(path, v)[0] for path, v in given.items()})
    return given | {
        path: values
        for path, values in lists.items()
        if any(isinstance(value, list) for value in values) or not _takes_list(first, path, catalog)
    }


def _takes_list(spec: dict[str, Any], path: tuple[str, ...], catalog: Catalog) -> bool:
    """Whether a setting has a list by default, or makes one of the single value in `spec`."""
    for variant in (spec, _without(spec, path)):
        with suppress(InputError):
            value: Any = build(catalog, variant, Method)
            for key in path:
                value = _settings(value).get(key)
            if isinstance(value, list | tuple | np.ndarray):
                return True
    return False


def _settings(value: Any) -> Mapping[str, Any]:
    """Those of a component, a dataclass or a mapping. A function's include its defaults."""
    if not hasattr(value, "__dict__"):
        return value if isinstance(value, Mapping) else {}
    if (settings := settings_of(value)).keys() != {"function", "settings"}:
        return settings
    parameters = inspect.signature(settings["function"]).parameters
    return {key: parameter.default for key, parameter in parameters.items()} | settings["settings"]


def _without(spec: dict[str, Any], path: tuple[str, ...]) -> dict[str, Any]:
    key, *inner = path
    rest = {other: value for other, value in spec.items() if other != key}
    return rest | {key: _without(spec[key], tuple(inner))} if inner else rest


def _changed(spec: dict[str, Any], changes: dict[tuple[str, ...], Any]) -> dict[str, Any]:
    for path, value in changes.items():
        for key in reversed(path):
            value = {key: value}
        spec = merged(spec, value)
    return spec


def _spelling(spec: dict[str, Any], path: tuple[str, ...], value: Any, catalog: Catalog) -> str:
    """A value in a label. 100.0 is written 100, unless the method tells the two apart."""

    def settings(choice: Any) -> str:
        return json.dumps(describe(build(catalog, _changed(spec, {path: choice}), Method)))

    if callable(value) or isinstance(value, Component):
        return method_name(value, catalog)
    if str(whole := _whole(value)) != str(value):
        with suppress(InputError):
            return str(whole if settings(whole) == settings(value) else value)
    return str(as_json(value))


def _whole(value: Any) -> Any:
    if isinstance(value, list):
        return [_whole(item) for item in value]
    return int(value) if isinstance(value, float) and value % 1 == 0 and value < 1e16 else value
