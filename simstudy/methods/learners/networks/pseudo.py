"""Pseudo-outcomes whose conditional mean is S(t|x) (Steingrimsson and Morrison, 2020).

They are the censoring transformations of 1(T > t), at many horizons t at once. With S̃ from a
nuisance model, Q(u) = S̃(t|x) / S̃(u|x), so one table of 1 / S̃ serves every horizon. A subject
censored at t itself counts as censored by t.
"""

from dataclasses import dataclass

import numpy as np

from simstudy.cohort import Floats, Ints, Sample
from simstudy.methods.base import Model
from simstudy.methods.learners.cox import RiskSets
from simstudy.methods.learners.networks.censoring import CensoringCurves
from simstudy.methods.nuisance.quadrature import Interpolant, just_before
from simstudy.methods.nuisance.transforms import augmented

#: The nuisance curves are read at about this many censoring times, which keeps the cost linear.
RUNS = 64


@dataclass(frozen=True)
class PseudoOutcomeInputs:
    """S̃ for each subject of a sample, where the pseudo-outcomes need it.

    The distinct censoring `times` up to the last horizon are cut into short runs that straddle no
    horizon, and S̃ is read at the middle of each. A right G keeps that unbiased, as for any S̃.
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
    sample: Sample, nuisance: PseudoOutcomeInputs, censoring: CensoringCurves | None = None
) -> Floats:
    """For each subject and horizon: doubly robust given `censoring`, and else Buckley-James."""
    times, edges, horizons = nuisance.times, nuisance.edges, nuisance.horizons
    n, k = nuisance.at_horizons.shape
    # How many censoring times each subject has faced by each horizon, and the last one's run.
    exits = np.where(sample.event, just_before(sample.time), sample.time)
    faced = np.minimum.outer(*(np.searchsorted(times, t, side="right") for t in (exits, horizons)))
    run = np.maximum(np.searchsorted(edges, np.arange(len(times) + 1)) - 1, 0)[faced].ravel()

    subject = np.repeat(np.arange(n), k)
    inverse = 1 / nuisance.at_runs if len(times) else np.ones((n, 1))
    q = Interpolant(inverse[:, :, None], subject, nuisance.at_horizons.reshape(-1, 1))
    survived = (sample.time[:, None] > horizons).ravel()
    result = np.where(survived | sample.event[subject], survived, q.at(run))
    if censoring is not None:
        w = Interpolant(censoring.weights(edges)[:, :, None], subject, np.ones((n * k, 1)))
        result = augmented(result, censoring.weights(faced).ravel(), q, w, run)
    return result.reshape(n, k)
