"""The additive logistic model, with splines of a fixed smoothness."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from simstudy.cohort import Flags, Floats
from simstudy.identifiers import identified
from simstudy.methods.base import Classifier, Probabilities
from simstudy.methods.classifiers.logistic import log_odds, probability, regress
from simstudy.methods.regression.splines import AdditiveBasis
from simstudy.settings import Range


@dataclass(frozen=True)
class GamModel(Probabilities):
    basis: AdditiveBasis
    #: The intercept, then one for each of the basis's columns.
    coefficients: Floats

    def predict(self, x: Floats) -> Floats:
        return probability(self.coefficients[0] + self.basis.combine(x, self.coefficients[1:]))


@identified("methods.classifiers.gam.LogisticGam")
@dataclass(frozen=True)
class LogisticGam(Classifier):
    """logit P(label = 1 | x) = α + Σ f_j(x_j); f_j is linear if x_j has four values or fewer."""

    #: Each spline's degrees of freedom, where 1 is a straight line.
    df: Annotated[float, Range(1, 20)] = 2.0

    def fit(self, x: Floats, label: Flags, rng: np.random.Generator) -> GamModel:
        # The penalty would shrink any further columns almost to nothing.
        basis, columns = AdditiveBasis.of(x, math.ceil(2 * self.df) + 1, min_distinct=5)
        share = float(probability(log_odds(label.sum(), len(label))))
        log_smoothing = basis.smoothing_for(self.df, len(label) * share * (1 - share))
        return GamModel(basis, regress(columns, label, basis.penalty(log_smoothing)))
