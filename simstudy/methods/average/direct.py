"""Estimators that average a transformed outcome, or the outcome model's predictions."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from simstudy.cohort import ARMS, Cohort, Floats
from simstudy.errors import FitError
from simstudy.identifiers import identified
from simstudy.methods.average.estimator import Estimator, WithCensoring, WithOutcome, WithTreatment
from simstudy.methods.nuisance.crossfit import CrossFit
from simstudy.methods.nuisance.models import Treatment


def _arm_weights(fits: CrossFit) -> Floats:
    """The inverse of the share of each subject's arm: a trial's treatment weights."""
    share = len(fits.fitter.arms[1]) / len(fits.cohort)
    return np.where(fits.cohort.treatment, 1 / share, 1 / (1 - share))


def _means(fits: CrossFit, values: Floats, weight: Floats, normalised: bool) -> list[float]:
    """Each arm's weighted sum, over the arm's total weight or else over n."""
    means = []
    for name, rows in zip(ARMS, fits.fitter.arms, strict=True):
        if not weight[rows].any():
            raise FitError(f"every subject of the {name} arm is censored")
        total = weight[rows].sum() if normalised else len(values)
        means.append(float(weight[rows] @ values[rows] / total))
    return means


@identified("methods.average.direct.Naive")
@dataclass(frozen=True)
class Naive(Estimator):
    """Discards the censored. It is biased under any censoring, and serves as a warning."""

    def arm_values(self, fits: CrossFit) -> list[float]:
        return _means(fits, fits.restricted.value, 1.0 * fits.cohort.event, normalised=True)

    def variance(self, fits: CrossFit) -> float:
        kept = [fits.restricted.value[rows[fits.cohort.event[rows]]] for rows in fits.fitter.arms]
        if min(map(len, kept)) < 2:
            raise FitError("an arm has only one event, which gives no standard error")
        return sum(float(y.var(ddof=1)) / len(y) for y in kept)


@identified("methods.average.direct.Ipcw")
@dataclass(frozen=True)
class Ipcw(WithCensoring):
    """Weighs each known outcome by 1 / G(U). Needs a trial and a right censoring model."""

    #: Whether each arm's weights are scaled to sum to one.
    normalised: bool = True

    def arm_values(self, fits: CrossFit) -> list[float]:
        treatment = self.model(Treatment)
        weight = fits.treatment_weights(treatment) if treatment else _arm_weights(fits)
        weight = weight * fits.censoring_weights(self.censoring)
        _, known, value = fits.restricted
        return _means(fits, value, known * weight, self.normalised)


@identified("methods.average.direct.IptwIpcw")
@dataclass(frozen=True)
class IptwIpcw(Ipcw, WithTreatment):
    """Weighs each known outcome by w / G(U). Needs right treatment and censoring models."""


@identified("methods.average.direct.BuckleyJames")
@dataclass(frozen=True)
class BuckleyJames(WithOutcome):
    """Imputes E[y | T > U] for the censored. Needs a trial and a right outcome model."""

    def arm_values(self, fits: CrossFit) -> list[float]:
        return _means(fits, fits.buckley_james_outcome(self.outcome), _arm_weights(fits), True)


@identified("methods.average.direct.IptwBuckleyJames")
@dataclass(frozen=True)
class IptwBuckleyJames(WithOutcome, WithTreatment):
    """Weighs the imputed outcomes by w. Needs right treatment and outcome models."""

    #: Whether each arm's weights are scaled to sum to one.
    normalised: bool = False

    def arm_values(self, fits: CrossFit) -> list[float]:
        imputed = fits.buckley_james_outcome(self.outcome)
        return _means(fits, imputed, fits.treatment_weights(self.treatment), self.normalised)


@identified("methods.average.direct.Aipcw")
@dataclass(frozen=True)
class Aipcw(WithOutcome, WithCensoring):
    """The arms' means of Y_DR. Needs a trial, and a right outcome or censoring model."""

    def arm_values(self, fits: CrossFit) -> list[float]:
        transformed = fits.doubly_robust_outcome(self.outcome, self.censoring)
        return _means(fits, transformed, _arm_weights(fits), True)


@identified("methods.average.direct.GFormula")
@dataclass(frozen=True)
class GFormula(WithOutcome):
    """The mean over all subjects of mu(x, 1) - mu(x, 0). Needs a right outcome model."""

    def arm_values(self, fits: CrossFit) -> list[float]:
        return fits.outcome_means(self.outcome).mean(axis=1).tolist()

    def estimate(self, fits: CrossFit) -> float:
        control, treated = fits.outcome_means(self.outcome)
        return float(np.mean(treated - control))


@identified("methods.average.direct.AiptwAipcw")
@dataclass(frozen=True)
class AiptwAipcw(WithOutcome, WithCensoring, WithTreatment):
    """The mean of mu(x, 1) - mu(x, 0) ± w (Y_DR - mu(x, own arm)), with + for the treated.

    Needs a right outcome model, or else right treatment and censoring models both.
    """

    #: The influence function's variance assumes that all three models are right.
    se: Literal["influence", "bootstrap"] = "influence"

    def residual_coefficients(self, cohort: Cohort) -> int:
        outcome = self.outcome
        in_sample = outcome.plain and outcome.splits == 1 and not outcome.pooled
        return len(outcome.columns(cohort)[1]) if self.se == "influence" and in_sample else 0

    def _scores(self, fits: CrossFit) -> Floats:
        return fits.pseudo_outcome(self.treatment, self.outcome, self.censoring, floor=0)

    def arm_values(self, fits: CrossFit) -> list[float]:
        y = fits.doubly_robust_outcome(self.outcome, self.censoring)
        weight = fits.treatment_weights(self.treatment)
        return [
            float(mean.mean() + weight[rows] @ (y - mean)[rows] / len(y))
            for mean, rows in zip(fits.outcome_means(self.outcome), fits.fitter.arms, strict=True)
        ]

    def estimate(self, fits: CrossFit) -> float:
        return float(self._scores(fits).mean())

    def variance(self, fits: CrossFit) -> float | None:
        if self.se == "bootstrap":
            return None
        return float(self._scores(fits).var(ddof=1)) / len(fits.cohort)
