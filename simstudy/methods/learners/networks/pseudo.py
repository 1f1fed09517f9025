"""Pseudo-outcomes D whose conditional mean is S(t|x) (Steingrimsson and Morrison, 2020).

With m(u, x) = S̃(t|x) / S̃(u|x) from a nuisance model, a_c the censoring hazard at c given x,
G(u) = Π_{c ≤ u} (1 - a_c), and C = 1 for a subject censored by t,

    D = 1(Y > t) / G(t) + C m(Y, x) / G(Y) - Σ m(c, x) a_c / G(c),

summed over the times c <= t at which the subject could have been censored. This is doubly robust.
With every a_c = 0 it is the Buckley–James outcome 1(Y > t) + C m(Y, x).
"""

from dataclasses import dataclass

import numpy as np

from simstudy.cohort import Floats, Ints, Sample
from simstudy.methods.base import Model
from simstudy.methods.learners.cox import RiskSets
from simstudy.methods.learners.networks.censoring import CensoringCurves

#: The nuisance curves are read at about this many censoring times, which keeps the cost linear.
RUNS = 64


@dataclass(frozen=True)
class PseudoOutcomeInputs:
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
    def of(cls, model: Model, sample: Sample, horizons: Floats) -> "PseudoOutcomeInputs":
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


def pseudo_outcomes(
    sample: Sample, nuisance: PseudoOutcomeInputs, censoring: CensoringCurves
) -> Floats:
    """D for each subject and horizon, given G at `nuisance.times`."""
    times, edges, horizons = nuisance.times, nuisance.edges, nuisance.horizons
    faced = np.where(
        sample.event,
        np.searchsorted(times, sample.time),
        np.searchsorted(times, sample.time, side="right"),
    )
    # The increments of 1/G are a_c / G(c).
    at_edges, at_exit = censoring.weights(edges), censoring.weights(faced[:, None])
    low, high = at_edges[:, :-1], at_edges[:, 1:]
    weights = np.zeros((len(sample), len(edges)))  # of m in each run, after a column of zeros
    weights[:, 1:] = low - np.clip(at_exit, low, high)
    lost = np.flatnonzero(~sample.event & (sample.time <= horizons[-1]))
    weights[lost, np.searchsorted(edges, faced[lost])] += at_exit[lost, 0]
    weights[:, 1:] /= nuisance.at_runs

    passed = np.searchsorted(times, horizons, side="right")
    sums = np.cumsum(weights, axis=1, out=weights)[:, np.searchsorted(edges, passed)]
    observed = (sample.time[:, None] > horizons) * censoring.weights(passed)
    return observed + nuisance.at_horizons * sums
