"""The variance of the arms' estimates, and an interval that holds in small arms too.

Near a bound, an arm that happens to have few events also seems to have a small variance, so
estimate ± 1.96 SE misses too often. Each arm gets Wilson's score interval instead, at its
effective size, and the two are joined as by Newcombe (1998) and Zou & Donner (2008).
"""

import numpy as np
from scipy.special import stdtrit

from simstudy.cohort import Floats
from simstudy.methods.average.tmle.targeting import Targeted
from simstudy.methods.nuisance.penalised.likelihoods import SIGNS, StratifiedCox
from simstudy.methods.nuisance.penalised.regression import Regression

#: An arm's variance leans toward that of a binary outcome, with the weight of this many events.
_PRIOR = 0.1


def arm_covariance(targeted: list[Targeted], model: StratifiedCox, fit: Regression) -> Floats:
    """The covariance of the arms' estimates, from each subject's influence on them.

    Where the weights are wrong or capped, the estimates lean on the outcome model. So the error
    of its coefficients counts too, with the prior's share standing for the bias of shrinking them.
    """
    n = fit.columns.shape[1]
    gradient = np.array([
        np.kron([1.0, SIGNS[arm]], fit.columns @ part.sensitivity)
        for arm, part in enumerate(targeted)
    ])  # fmt: skip
    direction = gradient @ fit.covariance
    residual = np.array([part.enlarged for part in targeted])
    for arm, sets, rows, log_risk in model.arms(fit.columns, fit.coefficients):
        columns, expected = fit.columns[:, rows], sets.expected(log_risk[rows])
        projected = model.slopes(direction, arm) @ columns
        residual[:, rows] += sets.score_residuals(projected, log_risk[rows])
        columns -= (columns @ expected / expected.sum())[:, None]
        own = model.slopes(model.slopes(fit.covariance, arm).T, arm)
        leverage = expected * np.einsum("ji,ji->i", columns, own @ columns)
        residual[:, rows] /= np.sqrt(np.maximum(1 - leverage, 0.25))
    influence = residual + np.array([part.value - part.value.mean() for part in targeted]) / n
    return influence @ influence.T + (direction * fit.penalty) @ direction.T


def difference_interval(
    means: Floats, covariance: Floats, sizes: Floats, complete: Floats
) -> tuple[float, float]:
    """The 95% interval of means[1] - means[0], for outcomes within [0, 1].

    `sizes` are the arms' effective numbers of subjects, and `complete` count only those whose
    outcome is known.
    """
    variance, binomial = covariance.diagonal(), means * (1 - means)
    # The variance over that of an uncensored binary outcome; without events, the most it can be.
    dispersion = (sizes**2 * variance + _PRIOR * sizes / complete) / (sizes * binomial + _PRIOR)
    share = stdtrit(np.maximum(sizes - 1, 1), 0.975) ** 2 * dispersion / sizes
    centre = (means + share / 2) / (1 + share)
    margin = np.sqrt(share * binomial + share**2 / 4) / (1 + share)
    below, above = means - (centre - margin), centre + margin - means
    correlation = covariance[0, 1] / np.sqrt(variance.prod()) if variance.all() else 0.0

    def joined(first: float, second: float) -> float:
        return float(np.sqrt(max(first**2 + second**2 - 2 * correlation * first * second, 0.0)))

    difference = float(means[1] - means[0])
    lower = difference - joined(below[1], above[0])
    upper = difference + joined(above[1], below[0])
    return max(lower, -1.0), min(upper, 1.0)
