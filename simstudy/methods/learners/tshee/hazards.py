"""Discrete-time hazards, learned as a classification of one row per subject and period."""

from dataclasses import dataclass

import numpy as np

from simstudy.cohort import Flags, Floats, Ints
from simstudy.methods.base import Classifier, Probabilities
from simstudy.methods.classifiers.logistic import log_odds
from simstudy.methods.classifiers.super_learner import SuperLearner


@dataclass(frozen=True)
class Spells:
    """Subject i is at risk in the first `length[i]` of `periods` periods.

    `ended[i]` says that what the hazard describes happened in the last of them.
    """

    length: Ints
    ended: Flags
    periods: int

    def take(self, rows: Flags) -> "Spells":
        return Spells(self.length[rows], self.ended[rows], self.periods)

    def rows(self) -> tuple[Ints, Ints, Flags]:
        """The subject, period and outcome of each period at risk."""
        subject, period = np.nonzero(np.arange(self.periods) < self.length[:, None])
        return subject, period, self.ended[subject] & (period == self.length[subject] - 1)

    def censoring(self) -> "Spells":
        """The spells at risk of censoring, whose period j is the moment before our period j."""
        length = self.length + ~self.ended
        return Spells(
            np.minimum(length, self.periods), ~self.ended & (length <= self.periods), self.periods
        )


def discretise(time: Floats, event: Flags, bins: int) -> tuple[Floats, Spells]:
    """The right edges of at most `bins` periods, and everyone's spell at risk of the event.

    The edges are event times. They lie closer in rank towards the end, where times thin out.
    """
    times = np.sort(time[event])
    edges = np.unique(times)
    if len(edges) > bins:
        shares = 1 - np.linspace(1, 0, bins + 1)[1:] ** 2
        edges = np.unique(np.quantile(times, shares, method="inverted_cdf"))
    # Counting everyone censored within a period as surviving it would bias its hazard down, and
    # dropping them would bias it up. They count if they were there for its middle event.
    ends = np.searchsorted(times, edges, side="right")
    middles = times[(np.append(0, ends[:-1]) + ends) // 2]
    length = np.where(
        event, np.searchsorted(edges, time) + 1, np.searchsorted(middles, time, side="right")
    )
    return edges, Spells(length, event, len(edges))


@dataclass(frozen=True)
class ArmFits(Probabilities):
    #: For the controls, then the treated.
    models: tuple[Probabilities, ...]

    def predict(self, x: Floats) -> Floats:
        result = np.empty(len(x))
        for arm, model in enumerate(self.models):
            rows = x[:, 0] == arm
            if rows.any():
                result[rows] = model.predict(x if rows.all() else x[rows])
        return result


@dataclass(frozen=True)
class PerArm(Classifier):
    """`classifier` in each arm, which the first input gives; on both where one has no rows."""

    classifier: Classifier

    def fit(self, x: Floats, label: Flags, rng: np.random.Generator) -> ArmFits:
        arms = [x[:, 0] == arm for arm in (0, 1)]
        samples = [rows if rows.any() else ~rows for rows in arms]
        return ArmFits(tuple(self.classifier.fit(x[rows], label[rows], rng) for rows in samples))


@dataclass(frozen=True)
class Hazards:
    model: Probabilities
    #: (2, periods): the log odds of each arm's crude hazard.
    crude: Floats

    @classmethod
    def fit(
        cls,
        learner: SuperLearner,
        x: Floats,
        treatment: Flags,
        spells: Spells,
        rng: np.random.Generator,
    ) -> "Hazards":
        subject, period, outcome = spells.rows()
        arm = treatment[subject].astype(np.intp)
        cell, size = arm * spells.periods + period, 2 * spells.periods
        crude = log_odds(np.bincount(cell, outcome, size), np.bincount(cell, minlength=size))
        crude = crude.reshape(2, -1)
        inputs = _inputs(crude, arm, period, x[subject])
        return cls(learner.fit_grouped(inputs, outcome, subject, rng), crude)

    def predict(self, x: Floats, arm: int, periods: int) -> Floats:
        """The hazard under `arm` in the first `periods` periods, as (n, periods)."""
        period = np.tile(np.arange(periods), len(x))
        inputs = _inputs(self.crude, np.full(len(period), arm), period, x.repeat(periods, axis=0))
        return self.model.predict(inputs).reshape(len(x), periods)


def _inputs(crude: Floats, arm: Ints, period: Ints, x: Floats) -> Floats:
    # Periods differ in width, so the hazard is a ragged function of the period's number. The
    # crude hazard carries that shape, and leaves the learners a smooth remainder.
    return np.column_stack([arm, period, crude[arm, period], x])
