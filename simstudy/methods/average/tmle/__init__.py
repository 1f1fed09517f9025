"""The targeted maximum likelihood estimator of an average effect, the default for real cohorts."""

from dataclasses import dataclass

import numpy as np

from simstudy.cohort import ARMS, Cohort, Floats
from simstudy.curves import HazardCurves
from simstudy.errors import FitError
from simstudy.estimands import Estimand
from simstudy.methods.average import transforms
from simstudy.methods.average.tmle.covariates import MAX_COLUMNS, reduced, resistant
from simstudy.methods.average.tmle.interval import difference_interval
from simstudy.methods.average.tmle.likelihoods import SIGNS, Assignment, StratifiedCox
from simstudy.methods.average.tmle.regression import Regression, regress
from simstudy.methods.average.tmle.targeting import EventTimes, Targeted, target
from simstudy.methods.base import Average, Method
from simstudy.methods.context import Context
from simstudy.settings import Positive

#: The fewest subjects of an arm for which the interval has been checked.
SMALLEST_ARM = 5


@dataclass(frozen=True)
class TmleFit:
    """The estimate and, in the cohort's order, what each subject contributes to it."""

    average: Average
    #: The estimand under (control, treated).
    arms: tuple[float, float]
    #: Doubly robust scores: their mean is the estimate, and their mean given x the effect at x.
    scores: Floats
    propensity: Floats
    #: The bounded inverse chance of the subject's own arm.
    weights: Floats


@dataclass(frozen=True)
class Tmle(Method):
    """The difference in RMST or in survival at a horizon, between two targeted survival curves.

    It needs a right outcome model, or else right treatment and censoring models both. All three
    are penalised regressions, with whichever nonlinear terms the data demand. Each arm's
    value is a mean of survival probabilities, so it cannot leave the estimand's range. Without
    covariates it is the Kaplan-Meier estimate. Nothing in it is random.
    """

    #: No weight exceeds a typical one by more than this times the root of the arm's size.
    weight_bound: Positive = 0.5

    def check(self, estimand: Estimand, names: tuple[str, ...]) -> None:
        transforms.check_estimand(estimand)

    def average(self, cohort: Cohort, estimand: Estimand, context: Context) -> Average:
        return self.fit(cohort, estimand, context).average

    def fit(self, cohort: Cohort, estimand: Estimand, context: Context) -> TmleFit:
        self.check(estimand, cohort.names)
        what = ["tmle", self.weight_bound, estimand.kind, estimand.at]
        return context.shared(what, lambda _: self._fit(cohort, estimand))

    def _fit(self, cohort: Cohort, estimand: Estimand) -> TmleFit:
        n, treated = len(cohort), cohort.treatment
        arms = [np.flatnonzero(treated == arm) for arm in (0, 1)]
        for name, rows in zip(ARMS, arms, strict=True):
            if len(rows) < SMALLEST_ARM:
                raise FitError(
                    f"the {name} arm has {len(rows)} of the {SMALLEST_ARM} subjects that an "
                    "interval needs; merge it with another level, or collect more"
                )
        time = np.minimum(cohort.time, estimand.at)
        event = cohort.event & (cohort.time <= estimand.at)
        assignment, hazard = Assignment(treated), StratifiedCox(time, event, treated)
        dropout = StratifiedCox(
            *transforms.censoring_data(cohort.time, cohort.event, estimand), treated
        )
        covariates = resistant(cohort.x)
        if len(covariates) > MAX_COLUMNS:
            empty = covariates[:0], np.empty(0)
            covariates = reduced(
                covariates, [model.residuals(*empty) for model in (assignment, hazard, dropout)]
            )
        treatment, censoring = regress(assignment, covariates), regress(dropout, covariates)
        # A term that the weights need does harm if the outcome model lacks it and they are capped.
        needed = tuple(dict.fromkeys(treatment.terms + censoring.terms))
        outcome = regress(hazard, covariates, needed)

        propensity = assignment.propensity(treatment.columns, treatment.coefficients)
        curves = _curves(hazard, outcome), _curves(dropout, censoring)
        targeted, weights, sizes = [], np.empty(n), np.empty(2)
        for arm, rows in enumerate(arms):
            chance = propensity if arm else 1 - propensity
            bound = max(self.weight_bound * np.sqrt(len(rows)), 1.0)
            follow_up = EventTimes.of(time[rows], event[rows])
            targeted.append(
                target(follow_up, rows, curves[0][arm], curves[1][arm], chance, bound, estimand)
            )
            weights[rows] = own = 1 / np.maximum(chance[rows], chance.mean() / bound)
            sizes[arm] = own.sum() ** 2 / (own @ own)

        means = np.array([arm.value.mean() for arm in targeted])
        covariance = _covariance(targeted, hazard, outcome)
        scale = estimand.at if estimand.kind == "rmst" else 1.0
        lower, upper = difference_interval(
            np.clip(means / scale, 0.0, 1.0), covariance / scale**2, sizes
        )
        se = np.sqrt(max(covariance.trace() - 2 * covariance[0, 1], 0.0))
        diagnostics = {f"effective_{name}": float(sizes[arm]) for arm, name in enumerate(ARMS)}
        diagnostics |= {
            "effective_sample_size": float(sizes.min()),
            "largest_weight": float(max(t.weight[r].max() for t, r in zip(targeted, arms))),
            "floored": float(np.mean(targeted[0].capped | targeted[1].capped)),
            "unfollowed": float(
                sum(
                    np.sum(transforms.reaching_horizon(c.take(r), estimand) < transforms.FLOOR)
                    for c, r in zip(curves[1], arms)
                )
                / n
            ),
        }
        average = Average(
            float(means[1] - means[0]), float(se), scale * lower, scale * upper, diagnostics
        )
        control, active = (arm.value + n * arm.correction for arm in targeted)
        return TmleFit(
            average, (float(means[0]), float(means[1])), active - control, propensity, weights
        )


def _curves(model: StratifiedCox, fit: Regression) -> list[HazardCurves]:
    """Everyone's curves under each arm; they stay at one for an arm without events."""
    curves = [HazardCurves(np.empty(0), np.empty(0), np.zeros(fit.columns.shape[1]))] * 2
    for arm, sets, rows, log_risk in model.arms(fit.columns, fit.coefficients):
        curves[arm] = sets.baseline(log_risk[rows]).curves(log_risk)
    return curves


def _covariance(targeted: list[Targeted], model: StratifiedCox, fit: Regression) -> Floats:
    """The covariance of the arms' estimates, from each subject's influence on them.

    Where the weights are wrong or capped, the estimates lean on the outcome model. So the error
    of its coefficients counts too, with the prior's share standing for the bias of shrinking them.
    """
    n = fit.columns.shape[1]
    gradient = np.array([
        np.kron([1.0, SIGNS[arm]], fit.columns @ part.sensitivity)
        for arm, part in enumerate(targeted)
    ])  # fmt: skip
    direction = gradient @ fit.covariance
    residual = np.array([part.left_out for part in targeted])
    for arm, sets, rows, log_risk in model.arms(fit.columns, fit.coefficients):
        columns, expected = fit.columns[:, rows], sets.expected(log_risk[rows])
        projected = model.slopes(direction, arm) @ columns
        residual[:, rows] += sets.score_residuals(projected, log_risk[rows])
        columns -= (columns @ expected / expected.sum())[:, None]
        own = model.slopes(model.slopes(fit.covariance, arm).T, arm)
        leverage = expected * np.einsum("ji,ji->i", columns, own @ columns)
        residual[:, rows] /= np.maximum(1 - leverage, 0.5)
    influence = residual + np.array([part.value - part.value.mean() for part in targeted]) / n
    return influence @ influence.T + (direction * fit.penalty) @ direction.T
