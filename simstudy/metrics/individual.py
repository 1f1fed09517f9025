"""How well individual effects are estimated (Hu, Ji & Li, 2021, section 3)."""

from collections.abc import Mapping

import numpy as np

from simstudy.cohort import Floats, Ints
from simstudy.errors import FitError
from simstudy.metrics.monte_carlo import (
    Summary,
    mean,
    ratio_of_means,
    root_mean_square,
    standard_deviation,
)

SUBCLASSES = 50
#: What `score` gives for a group of subjects; the last two only where there are intervals.
SCORES = ("pehe", "bias", "truth", "regret", "coverage", "width")


def subclasses(propensity: Floats) -> Ints:
    """Groups 0 to 49 at the quantiles of the propensity. Equal propensities share a group."""
    cuts = np.quantile(propensity, np.arange(1, SUBCLASSES) / SUBCLASSES, method="inverted_cdf")
    return np.searchsorted(cuts, propensity, side="left")


@np.errstate(all="ignore")
def score(
    effect: Floats, lower: Floats | None, upper: Floats | None, truth: Floats, group: Ints
) -> tuple[dict[str, float], Floats]:
    """One replication's SCORES over all subjects, and by group as (groups, scores)."""
    error = effect - truth
    terms = [error**2, error, truth, np.abs(truth) * ((effect > 0) != (truth > 0))]
    if lower is not None and upper is not None:
        terms += [(lower <= truth) & (truth <= upper), upper - lower]
    sums = np.column_stack([np.bincount(group, term) for term in terms])
    overall, by_group = sums.sum(axis=0) / len(group), sums / np.bincount(group)[:, None]
    overall[0], by_group[:, 0] = np.sqrt(overall[0]), np.sqrt(by_group[:, 0])
    if not np.isfinite(overall[0]):
        raise FitError(
            f"the estimated effects are too large to score, up to {abs(effect).max():.3g}"
        )
    return dict(zip(SCORES, overall.tolist(), strict=False)), by_group


def summarise_groups(scores: Mapping[str, Floats]) -> dict[str, Summary]:
    """From each of the SCORES, as (replications, ...), to the metrics of a group of subjects."""
    return {
        "bias": mean(scores["bias"]),
        "relative_bias": ratio_of_means(scores["bias"], scores["truth"]),
        "rmse": root_mean_square(scores["pehe"]),
        "regret": mean(scores["regret"]),
        "coverage": mean(scores["coverage"]),
        "width": mean(scores["width"]),
    }


def summarise(scores: Mapping[str, Floats]) -> dict[str, Summary]:
    """The metrics over all subjects."""
    return {
        "pehe": mean(scores["pehe"]),
        "pehe_sd": standard_deviation(scores["pehe"]),
        **summarise_groups(scores),
        "unreached": mean(scores["unreached"]),
    }
