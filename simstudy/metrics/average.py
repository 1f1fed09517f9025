"""How well an average effect is estimated."""

from collections.abc import Mapping

import numpy as np

from simstudy.cohort import Floats
from simstudy.metrics.monte_carlo import Summary, mean, root_mean_square, standard_deviation


def summarise(fits: Mapping[str, Floats]) -> dict[str, Summary]:
    """From each replication's `estimate`, `se`, `lower`, `upper` and `truth`."""
    estimate, truth, lower, upper = (fits[key] for key in ("estimate", "truth", "lower", "upper"))
    covered = np.where(np.isnan(upper - lower), np.nan, (lower <= truth) & (truth <= upper))
    return {
        "estimate": mean(estimate),
        "bias": mean(estimate - truth),
        "empirical_se": standard_deviation(estimate),
        "rmse": root_mean_square(estimate - truth),
        "model_se": mean(fits["se"]),
        "coverage": mean(covered),
        "width": mean(upper - lower),
    }
