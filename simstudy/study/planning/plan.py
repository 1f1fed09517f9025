"""From a `Study` to a checked plan. Every input error surfaces here, before any work."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from simstudy.config.catalog import Catalog
from simstudy.errors import InputError, unknown
from simstudy.estimands import Estimand
from simstudy.limits import MAX_FITS
from simstudy.methods import apply, registry
from simstudy.methods.base import Method
from simstudy.methods.identity import Code, code_of
from simstudy.metrics.metric import Metric
from simstudy.metrics.registry import build_all
from simstudy.scenarios.scenario import Scenario, Template
from simstudy.settings import construct
from simstudy.streams import digest
from simstudy.study.columns import RESERVED
from simstudy.study.planning import entries, grid
from simstudy.study.planning.choices import Choices
from simstudy.study.planning.options import (
    BLOCK_KEYS,
    OPTION_KEYS,
    SIZE_KEYS,
    Options,
    SampleSizes,
    Target,
)
from simstudy.study.planning.specs import as_json, keywords_of, method_name
from simstudy.study.planning.study import Study

_FILE_KEYS = (*BLOCK_KEYS, *OPTION_KEYS, "metrics", "exhibits", "blocks")
#: The default of `replications` where it is the limit on the way to a target error.
_MOST_REPLICATIONS = 1000
_DEFAULT_METHODS = {
    "individual": ["aft_weibull", "cox", "aft_bart_np"],
    "average": ["km", "gformula", "aiptw_aipcw"],
}


@dataclass(frozen=True)
class Condition:
    """A scenario with an estimand: what the tables call one scenario."""

    template: Template
    scenario: Scenario
    estimand: Estimand
    #: What the template was made from.
    source: Any = None
    #: The id under which a run folder knows it, where its cohort's file has moved since.
    stored_id: str | None = None

    @cached_property
    def id(self) -> str:
        return self.stored_id or condition_id(self.template, self.scenario.settings, self.estimand)

    @property
    def cohort_file(self) -> str | None:
        """The path as it was typed, for a scenario that is built from a cohort."""
        key = self.template.file_setting
        return self.scenario.settings[key] if key else None


def condition_id(template: Template, settings: dict[str, Any], estimand: Estimand) -> str:
    return digest(template.name, settings, estimand.kind, estimand.at)[:12]


@dataclass(frozen=True)
class LabelledMethod:
    """A method with its settings, under a label."""

    label: str
    #: Keys its random streams.
    name: str
    spec: dict[str, Any]
    method: Method
    #: That of `code`, unless the run's folder knows the same code by an older one.
    fingerprint: str
    code: Code

    @classmethod
    def build(cls, catalog: Catalog, label: str, spec: dict[str, Any]) -> "LabelledMethod":
        name, method = method_name(spec["method"], catalog), registry.build(catalog, spec, Method)
        code = code_of(name, method, catalog)
        return cls(label, name, spec, method, code.fingerprint, code)

    @cached_property
    def config(self) -> dict[str, Any]:
        """The spec as a run folder stores it."""
        return as_json(self.spec)


@dataclass(frozen=True)
class Series:
    """The replications of one method in one condition."""

    condition: Condition
    labelled: LabelledMethod
    replications: int
    bootstrap: int

    @cached_property
    def id(self) -> int:
        """Names all that the results depend on within a run, so a stale one is never found."""
        condition, labelled = self.condition, self.labelled
        key = (
            condition.id,
            condition.scenario.fingerprint,
            labelled.label,
            labelled.fingerprint,
            self.bootstrap,
        )
        return int(digest(*key)[:13], 16)


@dataclass(frozen=True)
class Plan:
    study: str | None
    description: str
    target: Target
    options: Options
    series: tuple[Series, ...]
    catalog: Catalog
    #: Those that are added to the standard ones.
    metrics: tuple[Metric, ...] = ()
    #: The words of the command, or with `python` the keywords of the call.
    words: tuple[str, ...] = ()
    python: bool = False
    #: What the study's file asks of its report.
    exhibits: dict[str, Any] = field(default_factory=dict)

    @property
    def conditions(self) -> list[Condition]:
        return list({series.condition.id: series.condition for series in self.series}.values())

    @property
    def resamples(self) -> int:
        """The most bootstrap resamples that a fit may take."""
        return max(series.bootstrap for series in self.series)

    @property
    def folder(self) -> Path:
        if self.options.out:
            return Path(self.options.out).expanduser()
        seed, test_n = self.options.seed, self.options.test_n
        tested = f"-test{test_n}" if test_n else ""
        if self.study:
            return Path("runs", self.study + ("" if seed == 1 else f"-seed{seed}") + tested)
        design = digest(seed, self.target, sorted(series.id for series in self.series))
        name = re.sub(r"[<>]", "", self.series[0].condition.template.name)  # as in <lambda>
        return Path("runs", f"{name}{tested}-{design[:8]}")


class Probed(NamedTuple):
    """A user's scenario function, whose columns only a call can show."""

    template: Template
    settings: dict[str, Any]
    estimand: Estimand


#: Finds out those columns ahead of the planner, given the study's name too.
Probe: TypeAlias = Callable[[list[Probed], str | None, Options, Catalog], None]


def make_plan(study: Study, probe: Probe | None = None) -> Plan:
    choices = Choices.of(study)
    catalog, name = choices.catalog, choices.single("study")
    where = f"study {name}" if name is not None else ""
    file = catalog.load("study", str(name)) if name is not None else {}
    for key in file:
        if key not in _FILE_KEYS:
            raise unknown("key", key, _FILE_KEYS, where)
    if not isinstance(exhibits := file.get("exhibits", {}), dict):
        raise InputError(f"{where}: exhibits must be a mapping")
    options = _options(file, choices)
    points = grid.points(grid.blocks(file, where, catalog), choices)
    for key in {key for point in points for key in point.settings} & RESERVED:
        raise InputError(f"a scenario's setting cannot be called {key!r}: a result column is")

    wanted = (
        [options.target]
        if options.target
        else [p.template.study_defaults.get("target") for p in points]
    )
    stated = construct(Options, {"target": max(wanted, key=lambda t: t == "average")}, "").target
    target: Target = stated or "individual"
    methods = _methods(points, choices, _DEFAULT_METHODS[target])
    for labelled in (c for listed in methods for c in listed):
        if not labelled.method.capabilities.individual:
            if options.target == "individual":
                raise InputError(
                    f"{labelled.label} gives only an average effect; use target=average"
                )
            target = "average"
    if options.test_n and target == "average":
        raise InputError("test_n scores individual effects; drop it for the average effect")
    specs = choices.listed("metrics") if "metrics" in choices.top else file.get("metrics")
    metrics = tuple(build_all(catalog, specs, target))

    # The quick checks of every point come before the first calibration, which is slower.
    asked = _requests(points, methods, choices, options)
    functions = {
        condition: Probed(point.template, point.settings, estimand)
        for (condition, _), (point, estimand, *_) in asked.items()
        if point.template.process.code
    }
    if probe and functions:
        probe(list(functions.values()), name, options, catalog)
    visible: dict[str, tuple[str, ...]] = {}
    for (condition, label), (point, estimand, labelled, _) in asked.items():
        if condition not in visible:
            visible[condition] = point.template.visible(point.settings, estimand)
        try:
            apply.check(labelled.method, estimand, visible[condition], new=bool(options.test_n))
        except InputError as error:
            raise InputError(f"{label}: {error}") from None

    conditions: dict[str, Condition] = {}
    series = []
    for (condition, _), (point, estimand, labelled, sizes) in asked.items():
        if condition not in conditions:
            conditions[condition] = Condition(
                point.template,
                point.template.build(estimand, **point.settings),
                estimand,
                point.source,
            )
        bootstrap = sizes.bootstrap if target == "average" else 0
        series.append(Series(conditions[condition], labelled, sizes.replications, bootstrap))
    _check_scenarios(series, options)
    description = str(file.get("description") or "")
    words, python = study._words or keywords_of(study), not study._words
    return Plan(
        name, description, target, options, tuple(series), catalog, metrics, words, python, exhibits
    )


class _Request(NamedTuple):
    point: grid.Point
    estimand: Estimand
    labelled: LabelledMethod
    sizes: SampleSizes


def _requests(
    points: list[grid.Point],
    methods: list[list[LabelledMethod]],
    choices: Choices,
    options: Options,
) -> dict[tuple[str, str], _Request]:
    """By the condition's id and the method's label, within the limits."""
    asked: dict[tuple[str, str], _Request] = {}
    for point, listed in zip(points, methods, strict=True):
        most = point.template.replications()
        most = most or (_MOST_REPLICATIONS if options.target_mcse else None)
        room = {"replications": most} if most else {}
        sizes = construct(SampleSizes, room | _stated(SIZE_KEYS, point.block, choices), "")
        for estimand in grid.estimands(point, choices):
            condition = condition_id(point.template, point.settings, estimand)
            for labelled in listed:
                request = _Request(point, estimand, labelled, sizes)
                before = asked.setdefault((condition, labelled.label), request)
                same = before.labelled.fingerprint == labelled.fingerprint
                if not same or before.sizes.bootstrap != sizes.bootstrap:
                    raise InputError(
                        f"two blocks give {labelled.label!r} different settings in one scenario"
                    )
                if sizes.replications > before.sizes.replications:
                    asked[condition, labelled.label] = request
            if len(asked) > MAX_FITS // 100:
                raise InputError(
                    f"the study has over {MAX_FITS // 100:,} pairs of scenario and method"
                )
    grid.check_count(len({condition for condition, _ in asked}), "the study")
    if (fits := sum(item.sizes.replications for item in asked.values())) > MAX_FITS:
        raise InputError(f"the study has {fits:,} fits; the limit is {MAX_FITS:,}")
    return asked


def _check_scenarios(series: list[Series], options: Options) -> None:
    estimands = defaultdict(set)
    sizes: dict[str, tuple[Scenario, int]] = {}
    for item in series:
        key, scenario = item.condition.id, item.condition.scenario
        scenario.check_oracle(item.labelled.label, item.labelled.method)
        estimands[scenario.fingerprint].add(item.condition.estimand)
        sizes[key] = scenario, max(item.replications, sizes.get(key, (scenario, 0))[1])
    for scenario, replications in sizes.values():
        scenario.check_sizes(replications, options.test_n)
        scenario.check_estimands(sorted(estimands[scenario.fingerprint], key=str))


def _options(study: dict[str, Any], choices: Choices) -> Options:
    # The command's choice of where to run comes before the study's.
    if {"jobs", "scheduler"} & choices.top.keys():
        study = {key: value for key, value in study.items() if key not in ("jobs", "scheduler")}
    options = construct(Options, _stated(OPTION_KEYS, study, choices), "")
    if "min_replications" in choices.top and options.target_mcse is None:
        raise InputError("min_replications needs a target error, such as target_mcse=0.01")
    return options


def _stated(keys: tuple[str, ...], config: dict[str, Any], choices: Choices) -> dict[str, Any]:
    return {k: choices.single(k, config.get(k)) for k in keys if k in choices.top or k in config}


def _methods(
    points: list[grid.Point], choices: Choices, default: list[str]
) -> list[list[LabelledMethod]]:
    """The methods of each point. Points of one block share them."""
    blocks = {id(point.block): point.block for point in points}
    listed = [
        entries.read_entries(block.get("methods") or default, choices.catalog)
        for block in blocks.values()
    ]
    listed = entries.select(listed, choices)
    every = [entry for of_block in listed for entry in of_block]
    entries.check_addressed(every, choices)
    labels = {entry.label for entry in every}
    built = {
        key: [
            LabelledMethod.build(choices.catalog, entry.label, entry.spec)
            for entry in entries.expand(of_block, labels, choices)
        ]
        for key, of_block in zip(blocks, listed, strict=True)
    }
    return [built[id(point.block)] for point in points]
