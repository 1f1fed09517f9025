"""The methods of a study: labels, settings, sweeps, and the command's changes to them."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from simstudy.config.catalog import Catalog
from simstudy.errors import InputError, unknown
from simstudy.limits import MAX_METHODS
from simstudy.methods.base import Method
from simstudy.methods.registry import build, describe, merged
from simstudy.study.planning.grid import combinations
from simstudy.study.planning.overrides import Overrides


@dataclass(frozen=True)
class Entry:
    label: str
    #: `method: name`, and the settings that differ from that method's own.
    spec: dict[str, Any]
    #: The settings that are still to be swept, by their path.
    sweep: dict[tuple[str, ...], list[Any]]

    @property
    def name(self) -> str:
        return self.spec["method"]


def read_entries(listed: Any) -> list[Entry]:
    """Each item is a name, or a mapping with `method`, and optionally `label` and `sweep`."""
    entries = []
    for item in listed if isinstance(listed, list) else [listed]:
        spec = dict(item) if isinstance(item, Mapping) else {"method": item}
        if not isinstance(spec.get("method"), str):
            raise InputError(
                f"methods: cannot read {item!r}; an item is a name, "
                "or a mapping such as {method: aft_bart_np, label: small, trees: 50}"
            )
        label, sweep = str(spec.pop("label", spec["method"])), spec.pop("sweep", {})
        if not isinstance(sweep, Mapping) or not all(isinstance(v, list) for v in sweep.values()):
            raise InputError(f"method.{label}.sweep must give a list of values for each setting")
        entries.append(Entry(label, spec, {tuple(str(k).split(".")): v for k, v in sweep.items()}))
    return entries


def select(by_point: list[list[Entry]], words: Overrides) -> list[list[Entry]]:
    """Apply `methods=`: a label that the study has narrows it, and anything else is added."""
    if "methods" not in words.top:
        return by_point
    items = [
        i for value in words.top["methods"] for i in (value if isinstance(value, list) else [value])
    ]
    if not items:
        raise InputError("methods is empty; name at least one, such as methods=[cox]")
    known = {entry.label for entries in by_point for entry in entries}
    selected: list[list[Entry]] = [[] for _ in by_point]
    for item in items:
        for chosen, entries in zip(selected, by_point, strict=True):
            if isinstance(item, str) and item in known:
                chosen += [entry for entry in entries if entry.label == item]
            else:
                chosen += read_entries([item])
    return selected


def check_addressed(entries: list[Entry], words: Overrides) -> None:
    known = dict.fromkeys(key for entry in entries for key in (entry.label, entry.name))
    for path in words.method:
        if path[0] not in known:
            raise unknown("label", path[0], known, f"method.{'.'.join(path)}")


def expand(entries: list[Entry], labels: set[str], words: Overrides) -> list[Entry]:
    """Apply `method.LABEL.SETTING=`, and make one entry for each point of a sweep.

    LABEL is one of the study's `labels`, or else the name of a method, meaning all its entries.
    """
    expanded: dict[str, Entry] = {}
    for entry in entries:
        axes = entry.sweep | {
            path[1:]: values
            for path, values in words.method.items()
            if path[0] == (entry.label if path[0] in labels else entry.name)
        }
        for changes in combinations(axes, f"method.{entry.label}"):
            spec = _changed(entry.spec, changes)
            swept = [
                f"{'.'.join(path)}={_spelling(spec, path, value, words.catalog)}"
                for path, value in changes.items()
                if len(axes[path]) > 1 or path in entry.sweep
            ]
            label = f"{entry.label}[{','.join(swept)}]" if swept else entry.label
            if expanded.setdefault(label, Entry(label, spec, {})).spec != spec:
                raise InputError(f"two methods are labelled {label!r}; give one another `label`")
            if len(expanded) > MAX_METHODS:
                raise InputError(f"the study has over {MAX_METHODS:,} methods, which is the limit")
    return list(expanded.values())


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

    if str(whole := _whole(value)) != str(value):
        with suppress(InputError):
            return str(whole if settings(whole) == settings(value) else value)
    return str(value)


def _whole(value: Any) -> Any:
    if isinstance(value, list):
        return [_whole(item) for item in value]
    return int(value) if isinstance(value, float) and value % 1 == 0 and value < 1e16 else value
