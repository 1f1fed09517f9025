"""The honest survival forest: a product-limit curve of the neighbours that a forest weights.

Training subject i has, for x, the weight 1{i is in x's leaf} / (the leaf's size), averaged over
the trees. This is the causal survival forest's model of the outcome and of censoring.
"""

from dataclasses import dataclass

import numpy as np

from simstudy.cohort import Flags, Floats, Ints
from simstudy.curves import GridCurves
from simstudy.methods.learners.forest.drops import Drops
from simstudy.methods.learners.forest.trees import GrownTrees, GrowthSettings, LogRank, grow

#: The most times at which a curve falls. It bounds the cost of a leaf, however large.
TIMES = 100
#: Random cuts tried for each covariate; with the one drawn in reserve they fill two vectors.
_CUTS = 15


def coarsen(times: Floats, most: int) -> Floats:
    """`times` as they are or, given over `most` values, in `most` equal groups at their medians."""
    values, value, counts = np.unique(times, return_inverse=True, return_counts=True)
    if len(values) <= most:
        return times
    group = (np.cumsum(counts) - counts // 2 - 1) * most // len(times)
    sizes = np.bincount(group, counts).astype(np.intp)
    return np.sort(times)[np.cumsum(sizes) - sizes // 2 - 1][group][value]


@dataclass(frozen=True)
class Neighbours:
    trees: GrownTrees
    #: Each leaf's shares of the exits: 2j + 1 is an event at `times[j]`, and 2j + 2 a censoring
    #: from then until the next.
    exits: Drops
    times: Floats

    @classmethod
    def fit(
        cls,
        x: Floats,
        time: Floats,
        event: Flags,
        plan: GrowthSettings,
        share: float,
        rng: np.random.Generator,
    ) -> "Neighbours":
        """An event at an infinite time counts toward a child's `share` of events, and no more."""
        time, seen = time.astype(np.float64), event & np.isfinite(time)
        time[seen] = coarsen(time[seen], TIMES)
        times = np.unique(time[seen])
        exits = 2 * np.searchsorted(times, time, side="right") - seen + (event & ~seen)
        trees, leaves = grow(x, LogRank(exits, event, _CUTS, share), plan, rng)
        # Without censoring, the drops of a Kaplan-Meier curve are the shares of the rows.
        return cls(trees, Drops.of(leaves, exits, np.ones_like(event)), times)

    def predict(self, x: Floats, training: Ints | None = None) -> GridCurves:
        """Given `training`, x[i] stands for that training row, whose trees are left out."""
        kinds = 2 * len(self.times) + 2
        leaves = self.trees.route(x, training)
        exits = self.exits.tally(leaves, np.arange(kinds), np.zeros((len(x), kinds)))
        at_risk = np.cumsum(exits[:, ::-1], axis=1)[:, ::-1]
        hazard = exits[:, 1:-1:2] / np.maximum(at_risk[:, 1:-1:2], 1.0)
        return GridCurves(self.times, np.cumprod(1 - hazard, axis=1))
