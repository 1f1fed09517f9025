"""Stored fits that lack a metric's score, or effects that are to be kept."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from simstudy.cohort import Ints
from simstudy.errors import InputError, counted
from simstudy.metrics.metric import FAILED, Metric, has_failed
from simstudy.metrics.scoring import score_fit
from simstudy.scenarios.scenario import Scenario
from simstudy.study.columns import METRICS, message_column
from simstudy.study.execution.fit import Replication, Setup
from simstudy.study.planning.plan import Plan
from simstudy.study.storage.journal import Journal, differ
from simstudy.study.storage.kept import KeptEffects
from simstudy.study.storage.manifest import (
    Manifest,
    estimand_of,
    extended,
    metric_records,
    score_keys,
)
from simstudy.study.storage.store import Store

#: Replications that are scored between two writes.
_CHUNK = 500


def _good(journal: Journal, series: int, *within: int) -> Iterator[dict[str, Any]]:
    return (fit for fits in journal.fits(series, *within) for fit in fits if fit["status"] == "ok")


def _needs_effects(metric: Metric, fit: dict[str, Any]) -> bool:
    """Whether the row of a fit of individual effects is not enough to score it."""
    if "width" in fit:
        return metric.asks("estimate", "truth", "lower", "upper")
    return metric.asks("estimate", "truth") and not metric.requires("lower", "upper")


@dataclass(frozen=True)
class Backlog:
    """What some series of a run lack of some metrics."""

    manifest: Manifest
    journal: Journal
    kept: KeptEffects
    series: Sequence[dict[str, Any]]
    metrics: Sequence[Metric]
    #: Whether a score that failed counts as lacking.
    retry: bool = False

    @cached_property
    def _keyed(self) -> dict[int, list[Metric]]:
        """For each series, the metrics with the keys of their scores as their fingerprints."""
        records, found = metric_records(self.metrics), {}
        for item in self.series:
            keys = score_keys(records, self.manifest["scenarios"][item["scenario"]])
            found[item["id"]] = [replace(m, fingerprint=keys[m.name]) for m in self.metrics]
        return found

    def _lacking(self, series: int, fit: dict[str, Any]) -> list[Metric]:
        scores = fit.get(METRICS, {})
        return [
            metric
            for metric in self._keyed[series]
            if metric.fingerprint not in scores
            or (self.retry and has_failed(scores[metric.fingerprint]))
        ]

    def refits(self, keep: bool = False) -> dict[int, Ints]:
        """By series, the good fits whose effects are needed, and are not kept."""
        if self.manifest["target"] == "average" or not (keep or self.metrics):
            return {}
        found = defaultdict(list)
        for key in (item["id"] for item in self.series):
            for fit in _good(self.journal, key):
                needed = keep or any(_needs_effects(m, fit) for m in self._lacking(key, fit))
                if needed and not self.kept.read(key, fit):
                    found[key].append(fit["replication"])
        return {key: np.array(numbers) for key, numbers in found.items()}

    def score(self, scenario_of: Callable[[str], Scenario]) -> None:
        """Store every lacking score that needs no refit.

        A scenario is asked for only if a metric wants covariates or propensities.
        """
        members = defaultdict(list)
        for item in self.series if self.metrics else ():
            members[item["scenario"]].append(item["id"])
        scenario_of = cache(scenario_of)
        for scenario, ids in members.items():
            last = max(self.journal.replications(key).max(initial=0) for key in ids)
            for first in range(1, last + 1, _CHUNK):
                by_cohort = defaultdict(list)
                for key in ids:
                    for fit in _good(self.journal, key, first, first + _CHUNK - 1):
                        by_cohort[fit["replication"]].append((key, fit))
                scores = [
                    row
                    for fits in by_cohort.values()
                    for row in self._score_cohort(scenario, fits, scenario_of)
                ]
                self.journal.add_scores(scores)

    def _score_cohort(
        self,
        scenario: str,
        fits: list[tuple[int, dict[str, Any]]],
        scenario_of: Callable[[str], Scenario],
    ) -> Iterator[tuple[int, int, dict[str, Any]]]:
        run, drawn = self.manifest, None
        for key, fit in fits:
            metrics, kept, subjects = self._lacking(key, fit), None, None
            if run["target"] == "average":
                fit["truth"] = run["scenarios"][scenario]["truth"]
            elif metrics and not (kept := self.kept.read(key, fit)):
                metrics = [metric for metric in metrics if not _needs_effects(metric, fit)]
            if any(metric.asks("x", "propensity") for metric in metrics):
                drawn = drawn or redrawn(run, scenario, scenario_of(scenario), fit)
                subjects = drawn.described(metrics)
            if metrics:
                number = fit["replication"]
                yield key, number, score_fit(metrics, fit, kept, subjects, (run["seed"], number))

    def _failures(self) -> Iterator[tuple[Metric, str, bool]]:
        """Each metric that has failed, a sentence on that, and whether it ever gave a number."""
        for at, metric in enumerate(self.metrics):
            failed, first, worked = 0, "", False
            for series, keyed in self._keyed.items():
                for fit in _good(self.journal, series):
                    score = fit.get(METRICS, {}).get(keyed[at].fingerprint)
                    worked = worked or isinstance(score, float)
                    if has_failed(score):
                        failed, first = failed + 1, first or score.removeprefix(FAILED)
            if failed:
                yield metric, f"{metric.name} failed on {counted(failed, 'fit')}: {first}", worked

    def check(self) -> None:
        """Refuse a metric that has only ever failed."""
        for _, sentence, worked in self._failures():
            if not worked:
                raise InputError(f"{sentence}. No column was added or changed")

    def notes(self) -> list[str]:
        return [
            f"{sentence}. The column {message_column(metric.name)} has each fit's cause."
            for metric, sentence, _ in self._failures()
        ]


def redrawn(manifest: Manifest, key: str, scenario: Scenario, fit: dict[str, Any]) -> Replication:
    """The cohort and the test set of a stored fit."""
    estimand, seed = estimand_of(manifest["scenarios"][key]), manifest["seed"]
    setup = Setup(scenario, estimand, manifest["target"], seed, test_n=manifest.get("test_n"))
    replication = Replication(setup, fit["replication"])
    shares = replication.describe()
    if differ(fit, shares, *shares):
        raise InputError(
            f"the scenario {scenario.name} no longer draws the cohort of replication "
            f"{replication.number}; use the versions of the libraries that run.json lists"
        )
    return replication


def _of_plan(plan: Plan, manifest: Manifest, journal: Journal, kept: KeptEffects) -> Backlog:
    planned = {series.id for series in plan.series}
    series = [item for item in manifest["series"] if item["id"] in planned]
    return Backlog(manifest, journal, kept, series, plan.metrics, plan.options.retry_failed)


def refits(plan: Plan, journal: Journal | None) -> dict[int, Ints]:
    """By series, the good fits that the plan has to make again."""
    keep = plan.options.keep == "effects"
    if plan.target == "average" or not (journal and (keep or plan.metrics) and journal.counts()):
        return {}
    manifest = extended(None, plan)
    with closing(KeptEffects(plan.folder, manifest)) as kept:
        return _of_plan(plan, manifest, journal, kept).refits(keep)


def score_stored(store: Store, plan: Plan) -> None:
    """Give the plan's stored fits the scores that need no refit, as all of average effects do."""
    scenarios = {condition.id: condition.scenario for condition in plan.conditions}
    _of_plan(plan, store.manifest, store.journal, store.kept).score(scenarios.__getitem__)


def notes(store: Store, plan: Plan) -> list[str]:
    """What a user must know about the plan's metrics, once its fits are stored."""
    return _of_plan(plan, store.manifest, store.journal, store.kept).notes()
