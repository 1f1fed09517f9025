"""The targeted estimator's models of treatment, censoring and outcome, fitted to one cohort."""

from dataclasses import dataclass

from simstudy.cohort import Cohort, Floats
from simstudy.curves import HazardCurves
from simstudy.estimands import Estimand
from simstudy.methods.nuisance import transforms
from simstudy.methods.nuisance.penalised.covariates import resistant
from simstudy.methods.nuisance.penalised.likelihoods import Assignment, StratifiedCox
from simstudy.methods.nuisance.penalised.regression import Regression, regress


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
        covariates, _ = resistant(cohort.x, assignment, hazard, dropout)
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
