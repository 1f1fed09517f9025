"""A penalised regression that always has a maximum, and finds its own nonlinear terms.

The covariates' coefficients have a t prior whose scale is estimated from the data (empirical
Bayes). So noise is shrunk hard in a small cohort, while a clear predictor is left almost free.
"""

from dataclasses import dataclass

import numpy as np

from simstudy.cohort import Floats, Ints
from simstudy.errors import FitError
from simstudy.methods.nuisance.penalised.likelihoods import Likelihood
from simstudy.methods.nuisance.penalised.terms import Term, candidates, expanded, screened
from simstudy.methods.regression.newton import Objective, Optimum, maximise, penalised

#: For each block, the prior scale that counts as one observed coefficient.
_SCALES = (0.25, 0.1)
#: The prior's degrees of freedom, and the widest standard deviation that it may take.
_FREEDOM, _WIDEST = 3.0, 3.0
#: Terms are tested this many at a time. A model has at most one for so many events.
_SHORTLIST, _EVENTS_PER_TERM, _MAX_TERMS = 12, 15, 30


@dataclass(frozen=True)
class Regression:
    #: The covariates and then the terms, as (columns, n).
    columns: Floats
    terms: tuple[Term, ...]
    coefficients: Floats
    penalty: Floats
    #: The inverse of the penalised information.
    covariance: Floats


def regress(likelihood: Likelihood, covariates: Floats, terms: tuple[Term, ...] = ()) -> Regression:
    """Fit the (p, n) `covariates` and `terms`, adding terms while score tests demand it."""
    fit = _fit(likelihood, covariates, terms, None)
    most = min(likelihood.events // _EVENTS_PER_TERM, _MAX_TERMS)
    while (room := most - len(fit.terms)) > 0:
        if not (more := _demanded(likelihood, covariates, fit)[:room]):
            break
        fit = _fit(likelihood, covariates, (*fit.terms, *more), fit)
    return fit


def _padded(values: Floats, blocks: int, size: int, fill: float) -> Floats:
    """Coefficients or penalties, with `fill` for the terms that have been added."""
    result = np.full((blocks, size), fill)
    result[:, : len(values) // blocks] = values.reshape(blocks, -1)
    return result.ravel()


def _fit(
    likelihood: Likelihood,
    covariates: Floats,
    terms: tuple[Term, ...],
    earlier: Regression | None,
) -> Regression:
    columns, blocks = expanded(covariates, terms), likelihood.blocks
    if not len(columns):
        return Regression(columns, (), np.empty(0), np.empty(0), np.empty((0, 0)))
    objective = likelihood.objective(columns)
    point = _padded(earlier.coefficients if earlier else np.empty(0), blocks, len(columns), 0.0)
    # Covariates and terms, in each block, have a scale of their own.
    block, term = np.divmod(np.arange(len(point)), len(columns))
    group = block + blocks * (term >= len(covariates))
    guess = np.resize(_SCALES[:blocks], group.max() + 1) ** 2
    penalty = 1 / guess[group]
    for _ in range(2):
        optimum, penalty = _maximum(objective, penalty, point)
        point, penalty = _empirical_bayes(optimum, penalty, group, guess)
    optimum, penalty = _maximum(objective, penalty, point)
    return Regression(columns, terms, optimum.point, penalty, np.linalg.inv(optimum.information))


def _maximum(objective: Objective, penalty: Floats, start: Floats) -> tuple[Optimum, Floats]:
    """A covariate that orders all events can overflow the risks; the penalty then rises."""
    for _ in range(20):
        try:
            return maximise(penalised(objective, penalty), start), penalty
        except FitError:
            penalty, start = 10 * penalty, np.zeros_like(start)
    return maximise(penalised(objective, penalty), start), penalty


def _empirical_bayes(
    optimum: Optimum, penalty: Floats, group: Ints, guess: Floats
) -> tuple[Floats, Floats]:
    """New coefficients and penalties, from the quadratic approximation at `optimum`.

    A t prior is a normal one whose precision has a random multiplier. The multipliers take an EM
    step, and each group's variance the fixed-point step of MacKay (1992).
    """
    information = optimum.information - np.diag(penalty)
    score = optimum.information @ optimum.point
    multiplier = np.ones(len(penalty))
    for _ in range(12):
        covariance = np.linalg.inv(information + np.diag(penalty))
        point, variance = covariance @ score, covariance.diagonal()
        determined = np.bincount(group, 1 - penalty * variance)
        scale = ((np.bincount(group, multiplier * point**2) + guess) / (determined + 1))[group]
        multiplier = (_FREEDOM + 1) / (_FREEDOM + (point**2 + variance) / scale)
        penalty = np.maximum(multiplier / scale, _WIDEST**-2)
    return point, penalty


def _demanded(likelihood: Likelihood, covariates: Floats, fit: Regression) -> list[Term]:
    """The terms that pass a score test, each given the model and those before it.

    The threshold rises with the number of candidates, so that chance adds one to few models.
    """
    blocks, size = likelihood.blocks, len(fit.columns)
    threshold = 2 * np.log(candidates(len(covariates)) + 1) + 2
    residuals = likelihood.residuals(fit.columns, fit.coefficients)
    shortlist = [t for t in screened(covariates, residuals, threshold / 2) if t not in fit.terms]
    del shortlist[_SHORTLIST:]
    if not shortlist:
        return []

    columns = expanded(covariates, (*fit.terms, *shortlist))
    point = _padded(fit.coefficients, blocks, len(columns), 0.0)
    gradient, information = likelihood.objective(columns)(point)[1]()
    old = np.flatnonzero(np.arange(len(point)) % len(columns) < size)
    new = np.arange(size, len(columns))
    cross = information[np.ix_(new, old)]
    # One is added to each variance, so that a term that the model already spans scores nothing.
    score = gradient[new]
    variance = information[np.ix_(new, new)] - cross @ fit.covariance @ cross.T + np.eye(len(new))
    chosen = []
    while (statistic := score**2 / variance.diagonal()).max() > threshold:
        at = int(statistic.argmax())
        chosen.append(shortlist[at])
        slope = variance[at] / variance[at, at]
        score, variance = score - slope * score[at], variance - np.outer(slope, variance[at])
        variance[at, at] = 1.0
    return chosen
