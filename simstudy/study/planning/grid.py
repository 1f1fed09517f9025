"""Expand a study's file and a command's overrides into scenarios, each with its estimands."""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from simstudy.errors import InputError, unknown
from simstudy.estimands import Estimand
from simstudy.limits import MAX_SCENARIOS
from simstudy.scenarios.model import choose
from simstudy.scenarios.scenario import Template
from simstudy.settings import estimand_from, rounded
from simstudy.study.planning.options import BLOCK_KEYS, ESTIMAND_KEYS
from simstudy.study.planning.overrides import Overrides


@dataclass(frozen=True)
class Point:
    """A scenario at checked settings, and the block of the study that asks for it."""

    template: Template
    settings: dict[str, Any]
    block: dict[str, Any]


def combinations(axes: Mapping[Any, list[Any]], what: str) -> Iterator[dict[Any, Any]]:
    count = math.prod(map(len, axes.values()))
    if not count:
        raise InputError(f"{what} sweeps over an empty list")
    check_count(count, what)
    return (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))


def check_count(count: int, what: str) -> None:
    if count > MAX_SCENARIOS:
        raise InputError(f"{what} makes {count:,} combinations; the limit is {MAX_SCENARIOS:,}")


def blocks(study: Mapping[str, Any], where: str) -> list[dict[str, Any]]:
    """The study's blocks, each completed from its top level."""
    top = {key: value for key, value in study.items() if key in BLOCK_KEYS}
    listed = study.get("blocks") or [{}]
    if not isinstance(listed, list) or not all(isinstance(block, Mapping) for block in listed):
        raise InputError(f"{where}: blocks must be a list, with `key: value` lines in each item")
    completed = []
    for block in listed:
        for key in block:
            if key not in BLOCK_KEYS:
                raise unknown("key", key, BLOCK_KEYS, f"{where}, in a block")
        shared, own = (_scenario_of(part, where) for part in (top, block))
        same = own.get("name", shared.get("name")) == shared.get("name") or "name" not in shared
        completed.append(rounded({**top, **block, "scenario": shared | own if same else own}))
    return completed


def _scenario_of(block: Mapping[str, Any], where: str) -> dict[str, Any]:
    scenario = block.get("scenario") or {}
    if not isinstance(scenario, Mapping | str | list):
        raise InputError(f"{where}: scenario must be a name, or a `name:` with settings")
    return dict(scenario) if isinstance(scenario, Mapping) else {"name": scenario}


def _axis(key: str, value: Any, lists: Collection[str] = ()) -> list[Any]:
    """A list sweeps, except that a flat list of hidden covariates, or for `lists`, is one value."""
    if not isinstance(value, list):
        return [value]
    if key in lists and key != "hidden":
        return value if any(isinstance(item, list) for item in value) else [value]
    flat = all(isinstance(item, str) and item != "none" and "+" not in item for item in value)
    return [value] if key == "hidden" and flat else value


def _flatten(key: str, values: list[Any], lists: Collection[str] = ()) -> list[Any]:
    return [item for value in values for item in _axis(key, value, lists)]


def points(study_blocks: list[dict[str, Any]], words: Overrides) -> list[Point]:
    template = cache(partial(Template.load, words.catalog))
    chosen = _flatten("name", words.top.get("scenario", []))
    found: list[Point] = []
    for block in study_blocks:
        stated = dict(block["scenario"])
        for name in _axis("name", stated.pop("name", chosen)):
            axes = {k: _axis(k, value, template(str(name)).lists) for k, value in stated.items()}
            for changes in combinations(axes, "the study"):
                found.append(
                    Point(template(str(name)), template(str(name)).settings(changes), block)
                )
            check_count(len(found), "the study")
    if not found:
        raise InputError("name a study or a scenario, such as study=quick or scenario=hu2021")

    if chosen:
        named = []
        for other in (template(str(name)) for name in chosen):
            named += [point for point in found if point.template.name == other.name] or [
                Point(other, other.settings({}), study_blocks[0])
            ]
        found = named
    lists = {key for point in found for key in point.template.lists}
    axes = {key: _flatten(key, values, lists) for key, values in words.scenario.items()}
    narrowed: list[Point] = []
    for changes in combinations(axes, "the sweep"):
        narrowed += _nearest(found, changes)
        check_count(len(narrowed), "the sweep")
    return narrowed


def _nearest(candidates: list[Point], changes: dict[str, Any]) -> list[Point]:
    """Apply overrides to the points that they change least.

    So a value that the study has narrows it to that value, and a new one replaces the axis.
    """
    able = [point for point in candidates if changes.keys() <= point.settings.keys()]
    moved, distances = [], []
    for point in able or candidates:
        settings = point.template.settings(point.settings | changes)
        moved.append(replace(point, settings=settings))
        distances.append(sum(settings.get(key) != point.settings.get(key) for key in changes))
    least = min(distances)
    return [point for point, distance in zip(moved, distances, strict=True) if distance == least]


def estimands(point: Point, words: Overrides) -> list[Estimand]:
    """The command's keys come first, then the study's, then the scenario's own."""

    def values(key: str, settings: Mapping[str, Any]) -> list[Any]:
        default = point.template.default(key, point.settings)
        stated = words.top.get(key) or [choose(point.block.get(key, default), settings, key)]
        return _flatten(key, stated)

    found = []
    for name in values("estimand", point.settings):
        axes = {key: values(key, point.settings | {"estimand": name}) for key in ESTIMAND_KEYS[1:]}
        found += [estimand_from(name, **at) for at in combinations(axes, "the estimand")]
    if "horizon" in words.top and all(estimand.horizon is None for estimand in found):
        raise InputError("a horizon needs estimand=rmst or estimand=survival")
    if "quantile" in words.top and "quantile" not in values("estimand", point.settings):
        raise InputError("quantile= needs estimand=quantile")
    return list(dict.fromkeys(found))
