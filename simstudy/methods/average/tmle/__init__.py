"""The targeted maximum likelihood estimator of an average effect, the default for real cohorts."""

from dataclasses import dataclass

import numpy as np

from simstudy.cohort import ARMS, Cohort, Floats
from simstudy.errors import FitError
from simstudy.estimands import Estimand
from simstudy.identifiers import identified
from simstudy.methods.average.tmle.interval import arm_covariance, difference_interval
from simstudy.methods.average.tmle.nuisances import Nuisances
from simstudy.methods.average.tmle.targeting import EventTimes, target
from simstudy.methods.base import Average, Method
from simstudy.methods.capabilities import AT_HORIZON, declares
from simstudy.methods.context import Context
from simstudy.methods.nuisance import transforms
from simstudy.methods.nuisance.weights import WEIGHT_BOUND, effective_size, weight_bound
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


@identified("methods.average.tmle.Tmle")
@declares(estimands=AT_HORIZON, bounded=True)
@dataclass(frozen=True)
class Tmle(Method):
    """The difference in RMST or in survival at a horizon, between two targeted survival curves.

    It needs a right outcome model, or else right treatment and censoring models both. All three
    are penalised regressions, with whichever nonlinear terms the data demand. Each arm's
    value is a mean of survival probabilities, so it cannot leave the estimand's range. Without
    covariates it is the Kaplan-Meier estimate. Nothing in it is random.
    """

    #: No weight exceeds a typical one by more than this times the cube root of the arm's size.
    weight_bound: Positive = WEIGHT_BOUND

    def check(self, estimand: Estimand, names: tuple[str, ...]) -> None:
        transforms.check_estimand(estimand)

    def average(self, cohort: Cohort, estimand: Estimand, context: Context) -> Average:
        return self.fit(cohort, estimand, context).average

    def fit(self, cohort: Cohort, estimand: Estimand, context: Context) -> TmleFit:
        self.check(estimand, cohort.names)
        what = ["tmle", self.weight_bound, estimand.kind, estimand.at]
        return context.shared(what, lambda _: self._fit(cohort, estimand))

    def _fit(self, cohort: Cohort, estimand: Estimand) -> TmleFit:
        arms = [np.flatnonzero(cohort.treatment == arm) for arm in (0, 1)]
        for name, rows in zip(ARMS, arms, strict=True):
            if len(rows) < SMALLEST_ARM:
                raise FitError(
                    f"the {name} arm has {len(rows)} of the {SMALLEST_ARM} subjects that an "
                    "interval needs; merge it with another level, or collect more"
                )
        models = Nuisances.of(cohort, estimand)
        targeted, weights, unfollowed = [], np.empty(len(cohort)), 0
        for arm, rows in enumerate(arms):
            chance = models.propensity if arm else 1 - models.propensity
            bound = weight_bound(len(rows), self.weight_bound)
            follow_up = EventTimes.of(cohort.time[rows], models.hazard.event[rows])
            curves = models.survival[arm], models.censoring[arm]
            targeted.append(target(follow_up, rows, *curves, chance, bound, estimand))
            weights[rows] = 1 / np.maximum(chance[rows], chance.mean() / bound)
            followed = transforms.reaching_horizon(curves[1].take(rows), estimand)
            unfollowed += int(np.sum(followed < transforms.FLOOR))

        known = transforms.restrict(cohort.time, cohort.event, estimand).known
        sizes = np.array([effective_size(weights[rows]) for rows in arms])
        complete = np.array([effective_size(weights[rows[known[rows]]]) for rows in arms])
        diagnostics = {f"effective_{name}": float(complete[arm]) for arm, name in enumerate(ARMS)}
        diagnostics |= {
            "effective_sample_size": float(complete.min()),
            "largest_weight": float(max(weights.max(), *(arm.weight.max() for arm in targeted))),
            "floored": float(np.mean(targeted[0].capped | targeted[1].capped)),
            "unfollowed": unfollowed / len(cohort),
        }
        scale = estimand.at if estimand.kind == "rmst" else 1.0
        # Rounding alone can take a sum of widths past the horizon.
        means = np.minimum([arm.value.mean() for arm in targeted], scale)
        covariance = arm_covariance(targeted, models.hazard, models.outcome)
        lower, upper = difference_interval(means / scale, covariance / scale**2, sizes, complete)
        se = float(np.sqrt(max(covariance.trace() - 2 * covariance[0, 1], 0.0)))
        control, treated = means.tolist()
        average = Average(treated - control, se, scale * lower, scale * upper, diagnostics)
        scores = [arm.value + len(cohort) * arm.correction for arm in targeted]
        return TmleFit(
            average, (control, treated), scores[1] - scores[0], models.propensity, weights
        )
