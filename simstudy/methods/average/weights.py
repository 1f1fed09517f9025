"""How extreme an estimator's inverse-probability weights are."""

import warnings

import numpy as np

from simstudy.cohort import ARMS, Flags, Floats


def describe_weights(
    weight: Floats, treated: Flags, carrying: Flags, floored: Flags
) -> dict[str, float]:
    """Kish's effective sample size of the subjects `carrying` their weight, and the extremes.

    Warns if a floor has capped any weight.
    """
    figures = {}
    for arm, name in enumerate(ARMS):
        v = weight.compress(carrying & (treated == arm))
        figures[f"effective_{name}"] = float(v.sum() ** 2 / (v @ v)) if len(v) else 0.0
    effective = sum(figures.values())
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
