"""Logistic regression, and the Bernoulli likelihood that the other logistic models build on."""

from dataclasses import dataclass

import numpy as np

from simstudy.cohort import Flags, Floats
from simstudy.methods.base import Classifier, Probabilities
from simstudy.methods.design import Design
from simstudy.methods.newton import Evaluation, maximise


def probability(logit: Floats) -> Floats:
    """The inverse logit, kept 1e-13 inside (0, 1) so that an inverse weight is always finite."""
    return 1 / (1 + np.exp(-np.clip(logit, -30.0, 30.0)))


def likelihood(columns: Floats, label: Flags, coefficients: Floats) -> Evaluation:
    """The Bernoulli log likelihood of logits `coefficients @ columns`; columns is (p, n)."""
    logit = coefficients @ columns
    size = np.abs(logit)
    odds = np.exp(-size)  # of the less likely label, so it cannot overflow
    total = 1 + odds

    def derivatives() -> tuple[Floats, Floats]:
        unlikely = odds / total
        residual = label - (0.5 + np.copysign(0.5 - unlikely, logit))
        weighted = columns * np.sqrt(unlikely / total)
        return columns @ residual, weighted @ weighted.T

    return -float(size @ (label != (logit > 0)) + np.log(total).sum()), derivatives


def with_intercept(columns: Floats) -> Floats:
    """(p, n) columns under a row of ones, each one contiguous."""
    stacked = np.ones((len(columns) + 1, columns.shape[1]))
    stacked[1:] = columns
    return stacked


def marginal_logit(label: Flags) -> float:
    """The log odds of the label, with half a case added to each side to keep them finite."""
    cases = np.count_nonzero(label)
    return float(np.log((cases + 0.5) / (len(label) - cases + 0.5)))


@dataclass(frozen=True)
class LogisticModel(Probabilities):
    design: Design
    #: The intercept, then one for each of the design's standardised columns.
    coefficients: Floats

    def predict(self, x: Floats) -> Floats:
        return probability(self.coefficients[0] + self.design.combine(x, self.coefficients[1:]))


@dataclass(frozen=True)
class Logistic(Classifier):
    """logit P(label = 1 | x) = α + x'β, by maximum likelihood.

    Where the covariates separate the labels the maximum lies at infinity. The fitted
    probabilities still converge, and their limit is returned.
    """

    def fit(self, x: Floats, label: Flags, rng: np.random.Generator) -> LogisticModel:
        design = Design.of(x)
        columns = with_intercept(design(x).T)
        start = np.append(marginal_logit(label), np.zeros(len(columns) - 1))
        optimum = maximise(lambda point: likelihood(columns, label, point), start)
        return LogisticModel(design, optimum.point)
