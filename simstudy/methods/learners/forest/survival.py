"""The random survival forest of Ishwaran, Kogalur, Blackstone and Lauer (2008)."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from simstudy.cohort import Floats, Ints, Sample
from simstudy.errors import FitError
from simstudy.identifiers import identified
from simstudy.methods.base import Learner, Model
from simstudy.methods.learners.forest.drops import UNIT, Drops, ForestCurves
from simstudy.methods.learners.forest.trees import (
    BLOCK,
    GrownTrees,
    GrowthSettings,
    LogRank,
    count,
    grow,
)
from simstudy.settings import Count, Range


@dataclass(frozen=True)
class SurvivalForestModel(Model):
    trees: GrownTrees
    drops: Drops
    #: The distinct event times.
    times: Floats
    last_time: float
    block: int = 2 * BLOCK

    def predict(self, x: Floats) -> ForestCurves:
        return self.predict_own(x, np.full(len(x), -1))

    def predict_own(self, x: Floats, training: Ints) -> ForestCurves:
        leaves = self.trees.route(x, training)
        mass = float(UNIT) * count(leaves)
        return ForestCurves(self.times, self.drops, leaves, mass, self.last_time)


@identified("methods.forest.survival.SurvivalForest")
@dataclass(frozen=True)
class SurvivalForest(Learner):
    """S(t|x) is the mean, over trees with log-rank splits, of the Kaplan-Meier curve in x's leaf.

    A training subject's own prediction uses only the trees that did not draw it.
    """

    trees: Count = 1000
    #: Covariates tried at a node: a number, p/3 rounded, or √p rounded up.
    mtry: Literal["third", "sqrt"] | Count = "third"
    #: A node needs twice this many rows to split. Its children may be of any size.
    nodesize: Count = 3
    #: Random cuts tried for each covariate.
    nsplit: Count = 10
    #: The share of the rows that each tree draws, without replacement.
    fraction: Annotated[float, Range(0.01, 1)] = 0.632

    def fit(self, sample: Sample, rng: np.random.Generator) -> SurvivalForestModel:
        if not sample.event.any():
            raise FitError(f"no events among its {len(sample)} subjects")
        p = sample.x.shape[1]
        rules = {"third": max(1, round(p / 3)), "sqrt": math.ceil(math.sqrt(p))}
        mtry = rules[self.mtry] if isinstance(self.mtry, str) else self.mtry
        plan = GrowthSettings(self.trees, self.fraction, mtry, smallest=2 * self.nodesize)
        trees, leaves = grow(sample.x, LogRank(sample.time, sample.event, self.nsplit), plan, rng)
        times = np.unique(sample.time[sample.event])
        latest = np.searchsorted(times, sample.time, side="right") - 1
        drops = Drops.of(leaves, latest, sample.event)
        return SurvivalForestModel(trees, drops, times, float(sample.time.max()))
