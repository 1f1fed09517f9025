"""How extreme an estimator's inverse-probability weights are."""

import warnings

import numpy as np

from simstudy.cohort import ARMS, Flags, Floats

WEIGHT_BOUND = 0.8


def weight_bound(size: int, factor: float = WEIGHT_BOUND) -> float:
    """How many times a typical weight the largest may be, in an arm of `size` subjects."""
    return max(factor * float(np.cbrt(size)), 1.0)


def effective_size(weight: Floats) -> float:
    """Kish's effective sample size: that of an unweighted mean with the same precision."""
    return float(weight.sum() ** 2 / (weight @ weight)) if len(weight) else 0.0


def describe_weights(
    weight: Floats, treated: Flags, carrying: Flags, floored: Flags
) -> dict[str, float]:
    """Each arm's effective size among the subjects `carrying` their weight, and the extremes.

    The effective sample size is the smaller arm's, since a sum would hide an arm that has
    collapsed. Warns if a floor has capped any weight.
    """
    sizes = [effective_size(weight.compress(carrying & (treated == arm))) for arm in (0, 1)]
    figures = {f"effective_{name}": size for name, size in zip(ARMS, sizes, strict=True)}
    effective = min(sizes)
    if count := np.count_nonzero(floored):
        warnings.warn(
            f"a floor on the chances of treatment or follow-up caps the weight of {count:,} of "
            f"{len(weight):,} subjects; the effective sample size is {effective:,.0f}",
            RuntimeWarning,
            stacklevel=2,
        )
    return figures | {
        "effective_sample_size": effective,
        "largest_weight": float(weight.max()),
        "floored": float(floored.mean()),
    }
