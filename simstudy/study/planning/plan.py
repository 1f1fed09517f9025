"""From a command's words to a checked plan. Every input error surfaces here, before any work."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from simstudy.config.catalog import Catalog
from simstudy.errors import InputError, unknown
from simstudy.estimands import Estimand
from simstudy.limits import MAX_FITS
from simstudy.methods import registry
from simstudy.methods.base import IndividualMethod, Method
from simstudy.methods.identity import Code, code_of
from simstudy.scenarios.scenario import Scenario, Template
from simstudy.settings import construct
from simstudy.streams import digest
from simstudy.study.columns import RESERVED
from simstudy.study.planning import entries, grid
from simstudy.study.planning.options import (
    BLOCK_KEYS,
    ESTIMAND_KEYS,
    OPTION_KEYS,
    SIZE_KEYS,
    Options,
    SampleSizes,
    Target,
)
from simstudy.study.planning.overrides import Overrides

RUN_KEYS = ("study", "scenario", "methods", *ESTIMAND_KEYS, *SIZE_KEYS, *OPTION_KEYS)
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
    #: The id under which a run folder knows it, where its cohort's file has moved since.
    stored_id: str | None = None

    @cached_property
    def id(self) -> str:
        return self.stored_id or condition_id(self.template, self.scenario.settings, self.estimand)

    @property
    def cohort_file(self) -> str | None:
        """The path as it was typed, for a scenario that is built from a cohort."""
        return None if type(self.template) is Template else self.scenario.settings["cohort"]


def condition_id(template: Template, settings: dict[str, Any], estimand: Estimand) -> str:
    return digest(template.name, settings, estimand.kind, estimand.at)[:12]


@dataclass(frozen=True)
class LabelledMethod:
    """A method with its settings, under a label."""

    label: str
    spec: dict[str, Any]
    method: Method
    #: That of `code`, unless the run's folder knows the same code by an older one.
    fingerprint: str
    code: Code

    config = property(lambda self: self.spec)

    @classmethod
    def build(cls, catalog: Catalog, label: str, spec: dict[str, Any]) -> "LabelledMethod":
        method = registry.build(catalog, spec, Method)
        code = code_of(spec["method"], method, catalog)
        return cls(label, spec, method, code.fingerprint, code)


@dataclass(frozen=True)
class Series:
    """The replications of one method in one condition."""

    condition: Condition
    labelled: LabelledMethod
    replications: int
    bootstrap: int

    cell = property(lambda self: self.condition)
    contender = property(lambda self: self.labelled)

    @cached_property
    def id(self) -> int:
        """Names all that the results depend on within a run, so a stale one is never found."""
        condition, labelled = self.condition, self.labelled
        key = (
            condition.id,
            condition.scenario.law,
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
    metrics: tuple[Any, ...] = ()
    words: tuple[str, ...] = ()
    python: bool = False

    cells = property(lambda self: self.conditions)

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
        seed = self.options.seed
        if self.study:
            return Path("runs", self.study + ("" if seed == 1 else f"-seed{seed}"))
        design = digest(seed, self.target, sorted(series.id for series in self.series))
        return Path("runs", f"{self.series[0].condition.template.name}-{design[:8]}")


def make_plan(words: Overrides) -> Plan:
    name = words.single("study")
    where = f"study {name}" if name is not None else ""
    study = words.catalog.load("study", str(name)) if name is not None else {}
    for key in study:
        if key not in (*BLOCK_KEYS, *OPTION_KEYS, "blocks"):
            raise unknown("key", key, (*BLOCK_KEYS, *OPTION_KEYS, "blocks"), where)
    options = _options(study, words)
    points = grid.points(grid.blocks(study, where), words)
    for key in {key for point in points for key in point.settings} & RESERVED:
        raise InputError(f"a scenario's setting cannot be called {key!r}: a result column is")

    wanted = (
        [options.target]
        if options.target
        else [p.template.study_defaults.get("target") for p in points]
    )
    target = construct(Options, {"target": max(wanted, key=lambda t: t == "average")}, "").target
    methods = _methods(points, words, _DEFAULT_METHODS[target or "individual"])
    for labelled in (c for listed in methods for c in listed):
        if not isinstance(labelled.method, IndividualMethod):
            if options.target == "individual":
                raise InputError(
                    f"{labelled.label} gives only an average effect; use target=average"
                )
            target = "average"

    # The quick checks of every point come before the first calibration, which is slower.
    asked: dict[tuple[str, str], tuple[grid.Point, Estimand, LabelledMethod, SampleSizes]] = {}
    for point, listed in zip(points, methods, strict=True):
        room = {"replications": _MOST_REPLICATIONS} if options.target_mcse else {}
        sizes = construct(SampleSizes, room | _stated(SIZE_KEYS, point.block, words), "")
        for estimand in grid.estimands(point, words):
            condition = condition_id(point.template, point.settings, estimand)
            for labelled in listed:
                before = asked.setdefault(
                    (condition, labelled.label), (point, estimand, labelled, sizes)
                )
                if (before[2].fingerprint, before[3].bootstrap) != (
                    labelled.fingerprint,
                    sizes.bootstrap,
                ):
                    raise InputError(
                        f"two blocks give {labelled.label!r} different settings in one scenario"
                    )
                if sizes.replications > before[3].replications:
                    asked[condition, labelled.label] = (point, estimand, labelled, sizes)
            if len(asked) > MAX_FITS // 100:
                raise InputError(
                    f"the study has over {MAX_FITS // 100:,} pairs of scenario and method"
                )
    grid.check_count(len({condition for condition, _ in asked}), "the study")
    if (fits := sum(item[3].replications for item in asked.values())) > MAX_FITS:
        raise InputError(f"the study has {fits:,} fits; the limit is {MAX_FITS:,}")
    visible: dict[str, tuple[str, ...]] = {}
    for (condition, label), (point, estimand, labelled, _) in asked.items():
        if condition not in visible:
            visible[condition] = point.template.visible(point.settings)
        try:
            labelled.method.check(estimand, visible[condition])
        except InputError as error:
            raise InputError(f"{label}: {error}") from None

    conditions: dict[str, Condition] = {}
    series = []
    for (condition, _), (point, estimand, labelled, sizes) in asked.items():
        if condition not in conditions:
            conditions[condition] = Condition(
                point.template, point.template.build(**point.settings), estimand
            )
        bootstrap = sizes.bootstrap if target == "average" else 0
        series.append(Series(conditions[condition], labelled, sizes.replications, bootstrap))
    description = str(study.get("description") or "")
    return Plan(name, description, target or "individual", options, tuple(series), words.catalog)


def _options(study: dict[str, Any], words: Overrides) -> Options:
    # The command's choice of where to run comes before the study's.
    if {"jobs", "scheduler"} & words.top.keys():
        study = {key: value for key, value in study.items() if key not in ("jobs", "scheduler")}
    options = construct(Options, _stated(OPTION_KEYS, study, words), "")
    if "min_replications" in words.top and options.target_mcse is None:
        raise InputError("min_replications needs a target error, such as target_mcse=0.01")
    return options


def _stated(keys: tuple[str, ...], config: dict[str, Any], words: Overrides) -> dict[str, Any]:
    return {k: words.single(k, config.get(k)) for k in keys if k in words.top or k in config}


def _methods(
    points: list[grid.Point], words: Overrides, default: list[str]
) -> list[list[LabelledMethod]]:
    """The methods of each point. Points of one block share them."""
    blocks = {id(point.block): point.block for point in points}
    listed = [entries.read_entries(block.get("methods") or default) for block in blocks.values()]
    listed = entries.select(listed, words)
    every = [entry for of_block in listed for entry in of_block]
    entries.check_addressed(every, words)
    labels = {entry.label for entry in every}
    built = {
        key: [
            LabelledMethod.build(words.catalog, entry.label, entry.spec)
            for entry in entries.expand(of_block, labels, words)
        ]
        for key, of_block in zip(blocks, listed, strict=True)
    }
    return [built[id(point.block)] for point in points]
