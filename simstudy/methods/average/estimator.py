"""What the average-effect estimators have in common: checks, standard errors and diagnostics."""

import warnings
from abc import abstractmethod
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from simstudy.cohort import Cohort, Floats
from simstudy.estimands import Estimand
from simstudy.methods.base import Average, Method
from simstudy.methods.bootstrap import bootstrap
from simstudy.methods.context import Context
from simstudy.methods.nuisance import transforms
from simstudy.methods.nuisance.fits import Fits
from simstudy.methods.nuisance.models import Censoring, Nuisance, Outcome, Treatment
from simstudy.methods.nuisance.weights import describe_weights

N = TypeVar("N", bound=Nuisance)


@dataclass(frozen=True)
class Support:
    """What an estimate rests on. The weights are in the cohort's order."""

    #: The estimand under (control, treated).
    arm_values: list[float]
    #: Each subject's inverse chance of their own arm; 1 without a treatment model.
    treatment_weights: Floats
    #: Their inverse chance of remaining uncensored; 1 without a censoring model.
    censoring_weights: Floats


@dataclass(frozen=True)
class Estimator(Method):
    """Estimates the difference, treated minus control, in RMST or in survival at a horizon.

    The methods that take a `Fits` work in its order, and return nothing by subject. Other packages
    call those that take the cohort.
    """

    @abstractmethod
    def arm_values(self, fits: Fits) -> list[float]:
        """The estimand under (control, treated)."""

    def estimate(self, fits: Fits) -> float:
        control, treated = self.arm_values(fits)
        return treated - control

    def variance(self, fits: Fits) -> float | None:
        """The estimate's variance by a formula; None leaves it to the bootstrap."""
        return None

    @property
    def nuisances(self) -> list[Nuisance]:
        return [value for value in vars(self).values() if isinstance(value, Nuisance)]

    def model(self, kind: type[N]) -> N | None:
        """Its nuisance model of this kind, if it has one."""
        return next((model for model in self.nuisances if isinstance(model, kind)), None)

    @property
    def oracle(self) -> bool:
        return any(model.learner == "truth" for model in self.nuisances)

    def check(self, estimand: Estimand, names: tuple[str, ...]) -> None:
        transforms.check_estimand(estimand)
        for model in self.nuisances:
            model.check(names)

    def average(self, cohort: Cohort, estimand: Estimand, context: Context) -> Average:
        def statistic(cohort: Cohort, context: Context) -> float:
            return self.estimate(Fits.of(cohort, estimand, context))

        self.check(estimand, cohort.names)
        fits = Fits.of(cohort, estimand, context)
        estimate, diagnostics = float(self.estimate(fits)), self.diagnostics(fits)
        if (variance := self.variance(fits)) is not None:
            return Average.normal(estimate, float(np.sqrt(variance)), diagnostics)
        small = all(model.plain for model in self.nuisances)
        return Average.resampled(
            estimate, bootstrap(statistic, cohort, context, share=small), diagnostics
        )

    def support(self, cohort: Cohort, estimand: Estimand, context: Context) -> Support:
        fits, treatment = Fits.of(cohort, estimand, context), self.model(Treatment)
        return Support(
            self.arm_values(fits),
            fits.in_cohort_order(fits.weights(treatment) if treatment else np.ones(len(cohort))),
            fits.in_cohort_order(fits.censoring_weights(self.model(Censoring))),
        )

    def diagnostics(self, fits: Fits) -> dict[str, float]:
        figures = {}
        treatment, censoring = self.model(Treatment), self.model(Censoring)
        if treatment or censoring:
            weight = fits.censoring_weights(censoring)
            carrying, floored = np.ones(len(weight), bool), np.zeros(len(weight), bool)
            if treatment:
                weight = weight * fits.weights(treatment)
                floored |= fits.assigned(treatment) < treatment.floor
            if censoring:
                # Under censoring weights, those with a known outcome stand for everyone.
                carrying = fits.restricted.known
                floored |= fits.uncensored(censoring) < censoring.floor
                # Such subjects are mostly censored long before the floor can bind.
                unfollowed = fits.reaching_horizon(censoring) < censoring.floor
                figures["unfollowed"] = float(unfollowed.mean())
            figures |= describe_weights(weight, fits.cohort.treatment, carrying, floored)
        if by_cell := [model for model in self.nuisances if model.learner == "saturated"]:
            figures["empty_cells"] = float(empty := max(map(fits.empty_cells, by_cell)))
            if empty:
                warnings.warn(
                    f"a saturated model has nobody to learn from in {empty:,} of its pairs of a "
                    "covariate pattern and an arm; choose fewer covariates",
                    RuntimeWarning,
                    stacklevel=2,
                )
        return figures


@dataclass(frozen=True)
class WithTreatment(Estimator):
    treatment: Treatment = field(default_factory=Treatment)


@dataclass(frozen=True)
class WithCensoring(Estimator):
    censoring: Censoring = field(default_factory=Censoring)


@dataclass(frozen=True)
class WithOutcome(Estimator):
    outcome: Outcome = field(default_factory=Outcome)
