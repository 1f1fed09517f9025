"""The logistic and Cox likelihoods, in the form that the penalised regression asks for.

`columns` is (p, n), in the cohort's order. Coefficients come in blocks of p.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial

import numpy as np

from simstudy.cohort import Flags, Floats, Ints
from simstudy.curves import HazardCurves
from simstudy.methods.classifiers import logistic
from simstudy.methods.learners.cox import Baseline, RiskSets
from simstudy.methods.regression.newton import Evaluation, Objective

#: The sign with which each arm gets the second block of a Cox model's coefficients.
SIGNS = (-1.0, 1.0)


class Likelihood(ABC):
    #: The number of coefficients for each column.
    blocks: int
    #: The count that limits how much can be learnt: events, or the subjects of the smaller arm.
    events: int

    @abstractmethod
    def objective(self, columns: Floats) -> Objective: ...

    @abstractmethod
    def residuals(self, columns: Floats, coefficients: Floats) -> Floats:
        """Each subject's observed minus expected count."""


class Assignment(Likelihood):
    """logit P(treated | x), with the intercept profiled out."""

    blocks = 1

    def __init__(self, treated: Flags) -> None:
        self.treated = treated
        self.events = int(min(treated.sum(), (~treated).sum()))

    def intercept(self, logit: Floats) -> float:
        odds = np.exp(np.clip(logit, -300.0, 300.0))
        return float(np.log(logistic.odds_multiplier(odds, self.treated, np.ones(len(odds)))))

    def propensity(self, columns: Floats, coefficients: Floats) -> Floats:
        logit = coefficients @ columns
        return logistic.probability(logit + self.intercept(logit))

    def residuals(self, columns: Floats, coefficients: Floats) -> Floats:
        return self.treated - self.propensity(columns, coefficients)

    def objective(self, columns: Floats) -> Objective:
        stacked = np.vstack([np.ones(len(self.treated)), columns])

        def evaluate(coefficients: Floats) -> Evaluation:
            point = np.append(self.intercept(coefficients @ columns), coefficients)
            value, whole = logistic.likelihood(stacked, self.treated, point)

            def derivatives() -> tuple[Floats, Floats]:
                gradient, information = whole()
                shared = np.outer(information[0, 1:], information[0, 1:]) / information[0, 0]
                return gradient[1:], information[1:, 1:] - shared

            return value, derivatives

        return evaluate


class StratifiedCox(Likelihood):
    """A baseline hazard for each arm, and log hazard ratios β - δ (control) and β + δ (treated)."""

    blocks = 2

    def __init__(self, time: Floats, event: Flags, treated: Flags) -> None:
        self.event, self.events = event, int(event.sum())
        #: For each arm with an event: its risk sets, and its subjects in their order.
        self.strata: dict[int, tuple[RiskSets, Ints]] = {}
        for arm in (0, 1):
            rows = np.flatnonzero(treated == arm)
            if event[rows].any():
                sets = RiskSets(time[rows], event[rows], "efron")
                self.strata[arm] = sets, rows[sets.order]

    @staticmethod
    def slopes(coefficients: Floats, arm: int) -> Floats:
        """The arm's log hazard ratios, along the last axis."""
        common, difference = np.split(coefficients, 2, axis=-1)
        return common + SIGNS[arm] * difference

    def arms(
        self, columns: Floats, coefficients: Floats
    ) -> Iterator[tuple[int, RiskSets, Ints, Floats]]:
        """Each stratum's arm, risk sets and subjects, and everyone's log risk under that arm."""
        for arm, (sets, rows) in self.strata.items():
            yield arm, sets, rows, self.slopes(coefficients, arm) @ columns

    def baselines(self, columns: Floats, coefficients: Floats) -> list[Baseline]:
        """Each arm's baseline hazard; it stays at zero for an arm without events."""
        baselines = [Baseline(np.empty(0), np.empty(0), 0.0, np.inf)] * 2
        for arm, sets, rows, log_risk in self.arms(columns, coefficients):
            baselines[arm] = sets.baseline(log_risk[rows])
        return baselines

    def curves(self, columns: Floats, coefficients: Floats) -> list[HazardCurves]:
        """Everyone's curves under each arm."""
        return [
            baseline.curves(self.slopes(coefficients, arm) @ columns)
            for arm, baseline in enumerate(self.baselines(columns, coefficients))
        ]

    def residuals(self, columns: Floats, coefficients: Floats) -> Floats:
        result = self.event.astype(np.float64)
        for _, sets, rows, log_risk in self.arms(columns, coefficients):
            result[rows] -= sets.expected(log_risk[rows])
        return result

    def objective(self, columns: Floats) -> Objective:
        p = len(columns)
        parts = {
            arm: partial(sets.likelihood, columns.take(rows, axis=1))
            for arm, (sets, rows) in self.strata.items()
        }

        def evaluate(coefficients: Floats) -> Evaluation:
            found = {arm: part(self.slopes(coefficients, arm)) for arm, part in parts.items()}

            def derivatives() -> tuple[Floats, Floats]:
                gradient, information = np.zeros((2, p)), np.zeros((2, p, 2, p))
                for arm, (_, own) in found.items():
                    score, curvature = own()
                    signs = np.array([1.0, SIGNS[arm]])
                    gradient += signs[:, None] * score
                    information += np.outer(signs, signs)[:, None, :, None] * curvature[:, None]
                return gradient.ravel(), information.reshape(2 * p, 2 * p)

            return sum(value for value, _ in found.values()), derivatives

        return evaluate
