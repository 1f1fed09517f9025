"""The penalised regressions as learners, which predict for subjects that they have not seen."""

from dataclasses import dataclass

import numpy as np

from simstudy.cohort import ARMS, Cohort, Flags, Floats
from simstudy.curves import HazardCurves
from simstudy.errors import FitError
from simstudy.identifiers import identified
from simstudy.methods.base import ArmModels, Classifier, CurveMethod, Model, Probabilities
from simstudy.methods.classifiers.logistic import probability
from simstudy.methods.context import Context
from simstudy.methods.learners.cox import Baseline
from simstudy.methods.nuisance.penalised.covariates import ResistantScaling, resistant
from simstudy.methods.nuisance.penalised.likelihoods import Assignment, Likelihood, StratifiedCox
from simstudy.methods.nuisance.penalised.regression import Regression, regress
from simstudy.methods.nuisance.penalised.terms import Term


@dataclass(frozen=True)
class Basis:
    """Turns (n, p) covariates into the (columns, n) of a fitted regression."""

    scaling: ResistantScaling
    #: Each term, with its mean in the training sample.
    terms: tuple[tuple[Term, float], ...]

    def __call__(self, x: Floats) -> Floats:
        covariates = self.scaling(x)
        terms = (term.column(covariates) - mean for term, mean in self.terms)
        return np.vstack([covariates, *terms])


def _fit(likelihood: Likelihood, x: Floats, treated: Flags) -> tuple[Basis, Regression]:
    for arm, name in enumerate(ARMS):
        if not (treated == arm).any():
            raise FitError(f"{name} arm: no subjects to fit to")
    covariates, scaling = resistant(x, likelihood)
    fit = regress(likelihood, covariates)
    return Basis(scaling, tuple((t, float(t.column(covariates).mean())) for t in fit.terms)), fit


@dataclass(frozen=True)
class PenalisedProbabilities(Probabilities):
    basis: Basis
    coefficients: Floats
    intercept: float

    def predict(self, x: Floats) -> Floats:
        return probability(self.intercept + self.coefficients @ self.basis(x))


@identified("methods.nuisance.PenalisedLogistic")
@dataclass(frozen=True)
class PenalisedLogistic(Classifier):
    """Logistic regression with shrunken coefficients and the nonlinear terms that the data need."""

    def fit(self, x: Floats, label: Flags, rng: np.random.Generator) -> PenalisedProbabilities:
        likelihood = Assignment(label)
        basis, fit = _fit(likelihood, x, label)
        intercept = likelihood.intercept(fit.coefficients @ fit.columns)
        return PenalisedProbabilities(basis, fit.coefficients, intercept)


@dataclass(frozen=True)
class PenalisedCoxModel(Model):
    basis: Basis
    coefficients: Floats
    baseline: Baseline
    block: int = 1 << 16

    def predict(self, x: Floats) -> HazardCurves:
        return self.baseline.curves(self.coefficients @ self.basis(x))


@identified("methods.nuisance.PenalisedCox")
@dataclass(frozen=True)
class PenalisedCox(CurveMethod):
    """A Cox model stratified by arm, whose two sets of coefficients are shrunk toward each other.

    The curves of an arm without events stay at one.
    """

    def fit_arms(self, cohort: Cohort, context: Context) -> ArmModels:
        likelihood = StratifiedCox(cohort.time, cohort.event, cohort.treatment)
        basis, fit = _fit(likelihood, cohort.x, cohort.treatment)
        baselines = likelihood.baselines(fit.columns, fit.coefficients)
        control, treated = (
            PenalisedCoxModel(basis, likelihood.slopes(fit.coefficients, arm), baseline)
            for arm, baseline in enumerate(baselines)
        )
        return ArmModels(control, treated)
