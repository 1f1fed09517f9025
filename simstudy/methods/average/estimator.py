"""What the average-effect estimators have in common: checks, standard errors and diagnostics."""

import warnings
from abc import abstractmethod
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from simstudy.cohort import Cohort, Floats
from simstudy.estimands import Estimand
from simstudy.methods.base import Average, Method, Support
from simstudy.methods.bootstrap import bootstrap
from simstudy.methods.capabilities import AT_HORIZON, declares
from simstudy.methods.context import Context
from simstudy.methods.nuisance import transforms
from simstudy.methods.nuisance.crossfit import CrossFit
from simstudy.methods.nuisance.models import Censoring, Nuisance, Outcome, Treatment

N = TypeVar("N", bound=Nuisance)


@declares(estimands=AT_HORIZON)
@dataclass(frozen=True)
class Estimator(Method):
    """Estimates the difference, treated minus control, in RMST or in survival at a horizon.

    `arm_values`, `estimate` and `variance` take the nuisances of the cohort sorted by time, from
    `CrossFit.by_time`. Other packages call the methods that take the cohort.
    """

    @abstractmethod
    def arm_values(self, fits: CrossFit) -> list[float]:
        """The estimand under (control, treated)."""

    def estimate(self, fits: CrossFit) -> float:
        control, treated = self.arm_values(fits)
        return treated - control

    def variance(self, fits: CrossFit) -> float | None:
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
            return self.estimate(CrossFit(cohort, estimand, context).by_time())

        self.check(estimand, cohort.names)
        fits = CrossFit(cohort, estimand, context).by_time()
        estimate, diagnostics = float(self.estimate(fits)), self.diagnostics(fits)
        if (variance := self.variance(fits)) is not None:
            return Average.normal(estimate, float(np.sqrt(variance)), diagnostics)
        small = all(model.plain for model in self.nuisances)
        return Average.resampled(
            estimate, bootstrap(statistic, cohort, context, share=small), diagnostics
        )

    def weights(self, fits: CrossFit) -> tuple[Floats, Floats]:
        """Each subject's treatment and censoring weight, either of them 1 without its model."""
        treatment, censoring = self.model(Treatment), self.model(Censoring)
        ones = np.ones(len(fits.cohort))
        return (
            fits.treatment_weights(treatment) if treatment else ones,
            fits.censoring_weights(censoring) if censoring else ones,
        )

    def support_in(self, cohort: Cohort, estimand: Estimand, context: Context) -> Support:
        fits = CrossFit(cohort, estimand, context)
        return Support(self.arm_values(fits.by_time()), *self.weights(fits))

    def diagnostics(self, fits: CrossFit) -> dict[str, float]:
        treatment, censoring = self.model(Treatment), self.model(Censoring)
        figures = fits.describe_weights(treatment, censoring) if treatment or censoring else {}
        if by_cell := [model for model in self.nuisances if model.learner == "saturated"]:
            figures["empty_cells"] = float(empty := max(map(fits.fitter.empty_cells, by_cell)))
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
