"""What the average-effect estimators have in common: checks, standard errors and diagnostics."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from simstudy.cohort import ARMS, Cohort
from simstudy.errors import InputError
from simstudy.estimands import Estimand
from simstudy.methods.average.fits import Fits
from simstudy.methods.average.nuisances import Censoring, Nuisance, Outcome, Treatment
from simstudy.methods.base import Average, Method
from simstudy.methods.bootstrap import bootstrap
from simstudy.methods.context import Context

N = TypeVar("N", bound=Nuisance)


@dataclass(frozen=True)
class Estimator(Method):
    """Estimates the difference, treated less control, in RMST or in survival at a horizon."""

    @abstractmethod
    def estimate(self, fits: Fits) -> float: ...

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
        if estimand.horizon is None:
            raise InputError(
                f"this method cannot estimate a difference in the {estimand.name}; "
                "choose the estimand rmst or survival, with a horizon"
            )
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

    def diagnostics(self, fits: Fits) -> dict[str, float]:
        figures = {}
        treatment, censoring = self.model(Treatment), self.model(Censoring)
        if treatment or censoring:
            weight = fits.censoring_weights(censoring)
            if treatment:
                weight = weight * fits.weights(treatment)
            # Under censoring weights, those with a known outcome stand for everyone.
            carried = weight * fits.restricted.known if censoring else weight
            for name, rows in zip(ARMS, fits.arms, strict=True):
                v = carried[rows]
                figures[f"effective_{name}"] = float(v.sum() ** 2 / (v @ v)) if v.any() else 0.0
            figures["effective_sample_size"] = sum(figures.values())
            figures["largest_weight"] = float(weight.max())
            floored = np.zeros(len(weight), dtype=bool)
            if treatment:
                floored |= fits.assigned(treatment) < treatment.floor
            if censoring:
                floored |= fits.uncensored(censoring) < censoring.floor
                # Such subjects are mostly censored long before the floor can bind.
                unfollowed = fits.reaching_horizon(censoring) < censoring.floor
                figures["unfollowed"] = float(unfollowed.mean())
            figures["floored"] = float(floored.mean())
        if by_cell := [model for model in self.nuisances if model.learner == "saturated"]:
            figures["empty_cells"] = float(max(map(fits.empty_cells, by_cell)))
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
