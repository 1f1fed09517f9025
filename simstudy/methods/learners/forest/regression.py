"""The honest regression forest of Athey, Tibshirani and Wager (2019), for a binary label."""

from dataclasses import dataclass

import numpy as np

from simstudy.cohort import Flags, Floats, Ints
from simstudy.identifiers import identified
from simstudy.methods.base import Classifier, Probabilities
from simstudy.methods.learners.forest.trees import (
    GrownTrees,
    Score,
    Share,
    blocks,
    forest_mean,
    grow,
    honest_plan,
)
from simstudy.settings import Count


@dataclass(frozen=True)
class ForestProbabilities(Probabilities):
    trees: GrownTrees
    #: The share of ones in each leaf.
    shares: Floats

    def predict(self, x: Floats, training: Ints | None = None) -> Floats:
        """Given `training`, x[i] is that training row, and is predicted out of bag."""
        out = np.empty(len(x))
        for rows in blocks(len(x)):
            leaves = self.trees.route(x[rows], None if training is None else training[rows])
            out[rows] = forest_mean(leaves, self.shares)
        return out


@identified("methods.forest.regression.ProbabilityForest")
@dataclass(frozen=True)
class ProbabilityForest(Classifier):
    """P(label | x) is the mean, over honest trees, of the share of ones in x's leaf.

    Each tree draws half the rows. Half of those choose its splits, by Gini impurity (for two
    classes, least squares), and the rest fill its leaves.
    """

    trees: Count = 2000
    #: The mean of the Poisson number of covariates tried at a node; by default min(p, √p + 20).
    mtry: Count | None = None
    #: A node of this many rows or fewer is not split.
    nodesize: Count = 5
    #: The least share of its parent's rows that a child holds.
    alpha: Share = 0.05

    def fit(self, x: Floats, label: Flags, rng: np.random.Generator) -> ForestProbabilities:
        ones = np.ones(len(x))
        rule = Score(label * ones, ones, ones > 0, self.alpha, exposure=ones, balance=0)
        plan = honest_plan(self.trees, x.shape[1], self.mtry, self.nodesize)
        trees, leaves = grow(x, rule, plan, rng)
        return ForestProbabilities(trees, leaves.means(rule.numerator))
