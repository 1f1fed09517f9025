"""The built-in metrics that a study adds by name. Each is a function as a user would write it."""

import numpy as np

from simstudy.cohort import Floats
from simstudy.errors import FitError
from simstudy.metrics.metric import is_constant


def _varying(effects: Floats, which: str) -> Floats:
    if is_constant(effects):
        raise FitError(f"the {which} effect is constant")
    return effects


def calibration_slope(estimate: Floats, truth: Floats) -> float:
    """The least-squares slope of the true effect on the estimate.

    It is 0 for a constant truth, and undefined for a constant estimate.

    Parameters
    ----------
    estimate, truth : arrays of shape (n,)
        Each subject's estimated and true effect.
    """
    centred = _varying(estimate, "estimated") - estimate.mean()
    if is_constant(truth):
        return 0.0
    return float(np.sum(centred * (truth - truth.mean())) / np.sum(centred**2))


def _centred_ranks(values: Floats) -> Floats:
    # scipy.stats takes longer to import than a worker does to start.
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts + len(values)) / 2)[level]


def rank_correlation(estimate: Floats, truth: Floats) -> float:
    """Spearman's correlation, with mean ranks for ties. It is undefined if either is constant.

    Parameters
    ----------
    estimate, truth : arrays of shape (n,)
        Each subject's estimated and true effect.
    """
    true = _centred_ranks(_varying(truth, "true"))
    estimated = _centred_ranks(_varying(estimate, "estimated"))
    return float(true @ estimated / np.sqrt((true @ true) * (estimated @ estimated)))


def policy_value(estimate: Floats | float, truth: Floats | float) -> float:
    """The mean gain from treating where the estimate is positive, over treating nobody.

    Parameters
    ----------
    estimate, truth : arrays of shape (n,), or numbers
        The estimated and the true effect, of each subject or on average.
    """
    return float(np.mean(np.where(np.greater(estimate, 0), truth, 0.0)))


def relative_pehe(estimate: Floats, truth: Floats) -> float:
    """PEHE over the true effect's standard deviation. It is undefined for a constant truth.

    Giving everyone the true average effect scores 1.

    Parameters
    ----------
    estimate, truth : arrays of shape (n,)
        Each subject's estimated and true effect.
    """
    return float(np.sqrt(np.mean((estimate - truth) ** 2) / _varying(truth, "true").var()))


def rejection_rate(
    lower: Floats | float | None = None,
    upper: Floats | float | None = None,
    p_value: float | None = None,
    level: float = 0.05,
) -> float:
    """Whether the fit rejects: by its p-value, or else by a 95% interval that excludes zero.

    With an interval for each subject, it is the share of them that exclude zero.

    Parameters
    ----------
    lower, upper : arrays of shape (n,), or numbers, optional
        The 95% interval.
    p_value : float, optional
        The method's own p-value.
    level : float, default 0.05
        The largest p-value that rejects. Intervals serve only at 0.05.
    """
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, not {level}")
    if p_value is not None:
        if not 0 <= p_value <= 1:
            raise FitError("the method's p-value lies outside [0, 1]")
        return float(p_value <= level)
    if lower is None or upper is None:
        raise FitError("the method gives neither a p-value nor an interval")
    if level != 0.05:
        raise FitError("the method gives no p-value, and its interval tests only at level 0.05")
    return float(np.mean(np.greater(lower, 0) | np.less(upper, 0)))
