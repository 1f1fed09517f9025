"""Summaries over replications, each with its Monte Carlo standard error.

Replications run along the first axis, and NaN marks one that has no value. With fewer than two
values the error is NaN. Ratios and roots use the delta method.
"""

from typing import NamedTuple

import numpy as np

from simstudy.cohort import Floats


class Summary(NamedTuple):
    value: Floats
    mcse: Floats


@np.errstate(all="ignore")
def mean(values: Floats) -> Summary:
    values = np.asarray(values, dtype=np.float64)
    count = np.count_nonzero(~np.isnan(values), axis=0)
    centre = np.nansum(values, axis=0) / count
    variance = np.nansum((values - centre) ** 2, axis=0) / np.where(count > 1, count - 1, np.nan)
    return Summary(centre, np.sqrt(variance / count))


@np.errstate(all="ignore")
def _root(summary: Summary) -> Summary:
    root = np.sqrt(summary.value)
    return Summary(root, np.where(summary.mcse == 0, 0.0, summary.mcse / (2 * root)))


@np.errstate(all="ignore")
def root_mean_square(values: Floats) -> Summary:
    return _root(mean(np.square(values, dtype=np.float64)))


@np.errstate(all="ignore")
def standard_deviation(values: Floats) -> Summary:
    """Its error comes from the fourth moment, so heavy tails do not make it look precise."""
    count = np.count_nonzero(~np.isnan(values), axis=0)
    squares = (values - mean(values).value) ** 2 * count / np.where(count > 1, count - 1, np.nan)
    variance = mean(squares)
    # The second term is all that is left of the exact formula when the squares are equal.
    mcse = np.sqrt(variance.mcse**2 + 2 * variance.value**2 / (count * (count - 1.0)))
    return _root(Summary(variance.value, mcse))


@np.errstate(all="ignore")
def ratio_of_means(numerator: Floats, denominator: Floats) -> Summary:
    below = mean(denominator).value
    ratio = mean(numerator).value / np.where(below == 0, np.nan, below)
    return Summary(ratio, mean(numerator - ratio * denominator).mcse / np.abs(below))
