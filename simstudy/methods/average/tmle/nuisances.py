"""The targeted estimator's models of treatment, censoring and outcome, fitted to one cohort."""

from dataclasses import dataclass

import numpy as np

from simstudy.cohort import Cohort, Floats
from simstudy.curves import HazardCurves
from simstudy.estimands import Estimand
from simstudy.methods.average.tmle.covariates import MAX_COLUMNS, reduced, resistant
from simstudy.methods.average.tmle.likelihoods import Assignment, StratifiedCox
from simstudy.methods.average.tmle.regression import Regression, regress
from simstudy.methods.nuisance import transforms


@dataclass(frozen=True)
class Nuisances:
    """Nothing that happens after the horizon enters them."""

    propensity: Floats
    #: Everyone's curves of the event and of censoring, under (control, treated).
    survival: list[HazardCurves]
    censoring: list[HazardCurves]
    #: The outcome model and its fit, whose error is part of the estimate's.
    hazard: StratifiedCox
    outcome: Regression

    @classmethod
    def of(cls, cohort: Cohort, estimand: Estimand) -> "Nuisances":
        time, event, treated = cohort.time, cohort.event, cohort.treatment
        assignment = Assignment(treated)
        hazard = StratifiedCox(time, event & (time <= estimand.at), treated)
        dropout = StratifiedCox(*transforms.censoring_data(time, event, estimand), treated)
        covariates = resistant(cohort.x)
        if len(covariates) > MAX_COLUMNS:
            models = assignment, hazard, dropout
            residuals = [model.residuals(covariates[:0], np.empty(0)) for model in models]
            covariates = reduced(covariates, residuals)
        treatment, censoring = regress(assignment, covariates), regress(dropout, covariates)
        # Where weights are capped the outcome model must adjust instead, so it gets their terms.
        outcome = regress(
            hazard, covariates, tuple(dict.fromkeys(treatment.terms + censoring.terms))
        )
        return cls(
            assignment.propensity(treatment.columns, treatment.coefficients),
            hazard.curves(outcome.columns, outcome.coefficients),
            dropout.curves(censoring.columns, censoring.coefficients),
            hazard,
            outcome,
        )
