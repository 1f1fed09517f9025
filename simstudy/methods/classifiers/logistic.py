"""Logistic regression, and the Bernoulli likelihood that the other logistic models build on."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from simstudy.cohort import Flags, Floats
from simstudy.identifiers import identified
from simstudy.methods.base import Classifier, Probabilities
from simstudy.methods.regression.design import Design
from simstudy.methods.regression.newton import Evaluation, maximise, penalised

#: Gives separated labels a finite maximum. It moves any other fit by about 1e-8 / n.
RIDGE = 1e-8


def probability(logit: Floats) -> Floats:
    """The inverse logit, kept 1e-13 inside (0, 1) so that an inverse weight is always finite."""
    return 1 / (1 + np.exp(-np.clip(logit, -30.0, 30.0)))


def likelihood(
    columns: Floats, label: Flags, coefficients: Floats, offset: Floats | float = 0.0
) -> Evaluation:
    """The log likelihood of logits `offset + coefficients @ columns`; columns is (p, n)."""
    logit = offset + coefficients @ columns
    size = np.abs(logit)
    odds = np.exp(-size)  # of the less likely label, so it cannot overflow
    total = 1 + odds

    def derivatives() -> tuple[Floats, Floats]:
        unlikely = odds / total
        residual = label - (0.5 + np.copysign(0.5 - unlikely, logit))
        weighted = columns * np.sqrt(unlikely / total)
        return columns @ residual, weighted @ weighted.T

    return -float(size @ (label != (logit > 0)) + np.log(total).sum()), derivatives


def log_odds(cases: ArrayLike, total: ArrayLike) -> Floats:
    """The log odds of `cases` among `total`, with half added to each side to keep them finite."""
    return np.log(np.add(cases, 0.5) / (np.subtract(total, cases) + 0.5))


def odds_multiplier(odds: Floats, label: Flags, weight: Floats) -> float:
    """The factor on all `odds` that maximises the weighted likelihood; some label must be true.

    The expected weight of the cases is concave in it, so Newton's steps rise to the root.
    """
    cases = weight @ label
    if cases >= weight.sum() * (1 - 1e-12):
        return 1e45
    factor = cases / (weight @ odds)
    for _ in range(200):
        against = 1 / (1 + factor * odds)
        slope = weight * odds * against
        step = (cases - factor * slope.sum()) / (slope @ against)
        factor += step
        if abs(step) < 1e-7 * factor:
            break
    return float(factor)


def regress(columns: Floats, label: Flags, penalty: Floats | float = 0.0) -> Floats:
    """An intercept, then the coefficients of the standardised (p, n) `columns`."""
    stacked = np.ones((len(columns) + 1, len(label)))
    stacked[1:] = columns
    start, ridge = np.zeros(len(stacked)), np.full(len(stacked), RIDGE)
    start[0] = log_odds(label.sum(), len(label))
    ridge[1:] += penalty
    return maximise(penalised(partial(likelihood, stacked, label), ridge), start).point


@dataclass(frozen=True)
class LogisticModel(Probabilities):
    design: Design
    #: The intercept, then one for each of the design's standardised columns.
    coefficients: Floats

    def predict(self, x: Floats) -> Floats:
        return probability(self.coefficients[0] + self.design.combine(x, self.coefficients[1:]))


@identified("methods.classifiers.logistic.Logistic")
@dataclass(frozen=True)
class Logistic(Classifier):
    """logit P(label = 1 | x) = α + x'β, by maximum likelihood.

    Where the covariates separate the labels, the separated rows get probabilities next to 0 or 1.
    """

    def fit(self, x: Floats, label: Flags, rng: np.random.Generator) -> LogisticModel:
        design = Design.of(x)
        return LogisticModel(design, regress(design(x).T, label))
