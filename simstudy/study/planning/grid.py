"""Expand a study's file and a command's overrides into scenarios, each with its estimands."""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from simstudy.config.catalog import Catalog
from simstudy.errors import InputError, unknown
from simstudy.estimands import Estimand
from simstudy.limits import MAX_SCENARIOS
from simstudy.scenarios.model import choose
from simstudy.scenarios.scenario import Template
from simstudy.settings import estimand_from, rounded
from simstudy.study.planning.choices import Choices, as_list, parted
from simstudy.study.planning.options import BLOCK_KEYS, ESTIMAND_KEYS


@dataclass(frozen=True)
class Point:
    """A scenario at checked settings, and the block of the study that asks for it."""

    template: Template
    settings: dict[str, Any]
    block: dict[str, Any]
    #: What the template was made from: a name, or a mapping with a function or files.
    source: Any


def combinations(axes: Mapping[Any, list[Any]], what: str) -> Iterator[dict[Any, Any]]:
    count = math.prod(map(len, axes.values()))
    if not count:
        raise InputError(f"{what} sweeps over an empty list")
    check_count(count, what)
    return (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))


def check_count(count: int, what: str) -> None:
    if count > MAX_SCENARIOS:
        raise InputError(f"{what} makes {count:,} combinations; the limit is {MAX_SCENARIOS:,}")


def blocks(study: Mapping[str, Any], where: str, catalog: Catalog) -> list[dict[str, Any]]:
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
        sources = [parted(scenario, catalog)[0] for scenario in (shared, own)]
        same = None in sources or sources[0] == sources[1]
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


def template_of(catalog: Catalog, source: Any) -> Template:
    """The scenario that a name, `module.function`, a function or a mapping stands for."""
    if isinstance(source, Mapping):
        return Template.of(catalog, source)
    dotted = isinstance(source, str) and "." in source and source not in catalog.files("scenario")
    if dotted or callable(source):
        return Template.of(catalog, {"function": source})
    return Template.load(catalog, str(source))


class _Templates:
    """Reads each source once, and sees to it that a name has one meaning."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._read: list[tuple[Any, Template]] = []

    def __call__(self, source: Any) -> Template:
        for known, template in self._read:
            if known == source:
                return template
        template = template_of(self._catalog, source)
        if any(other.name == template.name and other != template for _, other in self._read):
            raise InputError(f"two scenarios are called {template.name!r}; give one a `name`")
        self._read.append((source, template))
        return template


def _sources(stated: Any, catalog: Catalog) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Each scenario that is named, with the settings that are given beside it."""
    for item in as_list(stated):
        if not isinstance(item, Mapping):
            yield item, {}
            continue
        sources, settings = parted(item, catalog)
        if sources is None:
            raise InputError("each scenario of a list needs a `name`, a `function` or `files`")
        for source in as_list(sources):
            yield source, settings


def points(study_blocks: list[dict[str, Any]], choices: Choices) -> list[Point]:
    catalog, template = choices.catalog, _Templates(choices.catalog)
    chosen = list(_sources(_flatten("name", choices.top.get("scenario", [])), catalog))
    found: list[Point] = []
    for block in study_blocks:
        named, stated = parted(block["scenario"], catalog)
        for source, own in chosen if named is None else _sources(named, catalog):
            made, own = template(source), own if named is not None else {}
            axes = {key: _axis(key, value, made.lists) for key, value in (stated | own).items()}
            for changes in combinations(axes, "the study"):
                found.append(Point(made, made.settings(changes), block, source))
            check_count(len(found), "the study")
    if not found:
        raise InputError("name a study or a scenario, such as study=quick or scenario=hu2021")

    if chosen:
        asked = []
        for source, own in chosen:
            other = template(source)
            its = [point for point in found if point.template.name == other.name]
            its = its or [Point(other, other.settings({}), study_blocks[0], source)]
            asked += _narrowed(its, {key: [value] for key, value in own.items()})
        found = asked
    return _narrowed(found, choices.scenario)


def _narrowed(candidates: list[Point], settings: dict[str, list[Any]]) -> list[Point]:
    lists = {key for point in candidates for key in point.template.lists}
    axes = {key: _flatten(key, values, lists) for key, values in settings.items()}
    narrowed: list[Point] = []
    for changes in combinations(axes, "the sweep"):
        narrowed += _nearest(candidates, changes)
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


def estimands(point: Point, choices: Choices) -> list[Estimand]:
    """The command's keys come first, then the study's, then the scenario's own."""

    def values(key: str, settings: Mapping[str, Any]) -> list[Any]:
        if key in choices.top:
            return _flatten(key, choices.top[key])
        own = (
            point.block[key] if key in point.block else point.template.default(key, point.settings)
        )
        return _flatten(key, [choose(own, settings, key)])

    found = []
    for name in values("estimand", point.settings):
        axes = {key: values(key, point.settings | {"estimand": name}) for key in ESTIMAND_KEYS[1:]}
        found += [estimand_from(name, **at) for at in combinations(axes, "the estimand")]
    if "horizon" in choices.top and all(estimand.horizon is None for estimand in found):
        raise InputError("a horizon needs estimand=rmst or estimand=survival")
    if "quantile" in choices.top and "quantile" not in values("estimand", point.settings):
        raise InputError("quantile= needs estimand=quantile")
    return list(dict.fromkeys(found))
