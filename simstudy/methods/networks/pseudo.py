"""Pseudo-outcomes D whose conditional mean is S(t|x) (Steingrimsson and Morrison, 2020).

With m(u, x) = S̃(t|x) / S̃(u|x) from a nuisance model, a_c the censoring hazard at c, G its
Kaplan–Meier curve, and C = 1 for a subject censored by t,

    D = 1(Y > t) / G(t) + C m(Y, x) / G(Y) - Σ m(c, x) a_c / G(c),

summed over the times c <= t at which the subject could have been censored. This is doubly robust.
With every a_c = 0 it is the Buckley–James outcome 1(Y > t) + C m(Y, x).
"""

from dataclasses import dataclass

import numpy as np

from simstudy.cohort import Floats, Ints, Sample
from simstudy.methods.base import Model
from simstudy.methods.cox import RiskSets

#: The nuisance curves are read at about this many censoring times, which keeps the cost linear.
RUNS = 64


@dataclass(frozen=True)
class Nuisance:
    """S̃ for each subject of a sample, where the pseudo-outcomes need it.

    The distinct censoring `times` up to the last horizon are cut into short runs that straddle no
    horizon, and S̃ is read at the middle of each. D stays unbiased when G is right, as for any S̃.
    """

    horizons: Floats
    times: Floats
    #: Where each run starts in `times`, and where the last one ends.
    edges: Ints
    at_horizons: Floats
    at_runs: Floats

    @classmethod
    def of(cls, model: Model, sample: Sample, horizons: Floats) -> "Nuisance":
        times = np.unique(sample.time[~sample.event & (sample.time <= horizons[-1])])
        even = np.arange(RUNS + 1) * len(times) // RUNS
        edges = np.union1d(even, np.searchsorted(times, horizons, side="right"))
        grid, place = np.unique(
            np.append(horizons, times[(edges[:-1] + edges[1:] - 1) // 2]), return_inverse=True
        )
        survival = np.empty((len(sample), len(grid)))
        for rows in np.split(np.arange(len(sample)), range(model.block, len(sample), model.block)):
            survival[rows] = model.predict_own(sample.x[rows], rows).survival(grid)
        # Where a subject outlives their curve, m would be 0/0; this makes it the whole sample's.
        pooled = RiskSets(sample.time, sample.event, "breslow").baseline(np.zeros(len(sample)))
        survival += 1e-9 * pooled.curves(np.zeros(1)).survival(grid)
        k = len(horizons)
        return cls(horizons, times, edges, survival[:, place[:k]], survival[:, place[k:]])


def censoring_hazard(sample: Sample, times: Floats, truncation: float) -> Floats:
    """a_c at the censoring `times`; zero once under the share `truncation` would stay at risk.

    That keeps G above `truncation`. Events precede censorings at a tie, so they are not at risk.
    """
    later = len(sample) - np.searchsorted(np.sort(sample.time), times, side="right")
    censored = np.sort(sample.time[~sample.event])
    count = np.searchsorted(censored, times, side="right") - np.searchsorted(censored, times)
    return np.where(later > truncation * len(sample), count / (count + later), 0.0)


def pseudo_outcomes(sample: Sample, nuisance: Nuisance, hazard: Floats) -> Floats:
    """D for each subject and horizon, given a_c at `nuisance.times`."""
    times, edges, horizons = nuisance.times, nuisance.edges, nuisance.horizons
    # 1/G after each number of censoring times. Its increments are a_c / G(c).
    inverse = np.append(1.0, 1 / np.cumprod(1 - hazard))
    faced = np.where(
        sample.event,
        np.searchsorted(times, sample.time),
        np.searchsorted(times, sample.time, side="right"),
    )
    low, high = inverse[edges[:-1]], inverse[edges[1:]]
    weights = np.zeros((len(sample), len(edges)))  # of m in each run, after a column of zeros
    weights[:, 1:] = low - np.clip(inverse[faced, None], low, high)
    lost = np.flatnonzero(~sample.event & (sample.time <= horizons[-1]))
    weights[lost, np.searchsorted(edges, faced[lost])] += inverse[faced[lost]]
    weights[:, 1:] /= nuisance.at_runs

    passed = np.searchsorted(times, horizons, side="right")
    sums = np.cumsum(weights, axis=1, out=weights)[:, np.searchsorted(edges, passed)]
    return (sample.time[:, None] > horizons) * inverse[passed] + nuisance.at_horizons * sums
