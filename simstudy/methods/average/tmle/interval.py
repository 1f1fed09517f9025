"""An interval for the difference of two bounded means, which holds in small arms too.

Near a bound, an arm that happens to have few events also seems to have a small variance, so
estimate ± 1.96 SE misses too often. Each arm gets Wilson's score interval instead, at its
effective size, and the two are joined as by Newcombe (1998) and Zou & Donner (2008).
"""

import numpy as np
from scipy.special import stdtrit

from simstudy.cohort import Floats

#: The variance of one more subject, who is as likely to lie at either bound.
_PRIOR = 0.25


def difference_interval(means: Floats, covariance: Floats, sizes: Floats) -> tuple[float, float]:
    """The 95% interval of means[1] - means[0], for outcomes within [0, 1].

    `sizes` are the arms' effective numbers of subjects.
    """
    variance, binomial = covariance.diagonal(), means * (1 - means)
    # The variance over that of a binary outcome. Without events it is 1, the most that it can be.
    dispersion = (sizes**2 * variance + _PRIOR) / (sizes * binomial + _PRIOR)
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
