"""Grow a forest under a split rule, and find the leaves that subjects fall in."""

import math
from dataclasses import dataclass
from typing import Annotated, TypeAlias

import numpy as np

from simstudy.cohort import Flags, Floats, Ints
from simstudy.compiled import kernel
from simstudy.errors import FitError
from simstudy.methods.learners.forest import growing
from simstudy.methods.learners.forest.growing import Array
from simstudy.settings import Range

#: Subjects to route at once. They share the cost of visiting a node, and take 4 bytes a tree each.
#: With a power of two, one subject's leaves would all compete for the same few cache lines.
BLOCK = 8208

#: The part of its parent that each child must hold.
Share: TypeAlias = Annotated[float, Range(0, 0.5, open=True)]


@dataclass(frozen=True)
class LogRank:
    """Split where the log-rank statistic is largest, among `cuts` random values per covariate.

    Each child needs events to the number of `share` times its parent's rows.
    """

    time: Floats | Ints
    event: Flags
    cuts: int
    share: float = 0.0


@dataclass(frozen=True)
class Score:
    """Split where sum(numerator) / sum(denominator) differs most, among all cuts.

    With residuals ρ = numerator - denominator × the node's ratio, the criterion is the sum over
    the children of (Σρ)² / size. Each child needs rows with `event` to the number of `share` times
    its parent's rows. With `balance`, it also needs that many rows below the parent's mean
    `exposure`, as many at or above it, and `share` of the parent's sum of squares about it.
    """

    numerator: Floats
    denominator: Floats
    event: Flags
    share: float
    exposure: Floats
    balance: int


@dataclass(frozen=True)
class GrowthSettings:
    """How many trees to grow, and on what."""

    trees: int
    #: The share of the rows that a tree draws, without replacement.
    fraction: float
    #: The covariates tried at a node: this many or, with `poisson`, this many on average.
    mtry: int
    #: The smallest node that may split.
    smallest: int
    poisson: bool = False
    #: Half of a tree's rows choose its splits, and the other half fill its leaves.
    honest: bool = False
    #: This many consecutive trees draw the same rows.
    group: int = 1


def honest_plan(
    trees: int, p: int, mtry: int | None, nodesize: int, group: int = 1
) -> GrowthSettings:
    """The sampling of Athey, Tibshirani and Wager's generalised random forests."""
    mtry = min(p, mtry or math.ceil(math.sqrt(p) + 20))
    return GrowthSettings(trees, 0.5, mtry, nodesize + 1, poisson=True, honest=True, group=group)


@dataclass(frozen=True)
class Leaves:
    """The training rows in each leaf of a forest: `members[starts[k]:starts[k + 1]]` in leaf k.

    Under the log-rank rule they run from the latest time to the earliest.
    """

    starts: Ints
    members: Ints

    def means(self, values: Floats) -> Floats:
        """Each leaf's mean of the training rows' `values`."""
        means = np.empty(len(self.starts) - 1)
        _leaf_means(self.starts, self.members, np.array(values, dtype=np.float64), means)
        return means


@dataclass(frozen=True)
class GrownTrees:
    #: Each covariate's sorted distinct values in the training sample.
    levels: tuple[Floats, ...]
    roots: Ints
    nodes: Ints
    #: (trees, rows / 8): a bit for each training row that a tree drew.
    drawn: Ints

    def route(self, x: Floats, training: Ints | None = None) -> Ints:
        """The leaf of each row of `x` in each tree, as (trees, n).

        Where x[i] is training row `training[i]` (not -1), the trees that drew it give -1. If every
        tree drew it, none is left out.
        """
        ranks = np.zeros((len(self.levels), len(x)), np.uint32)
        for j, levels in enumerate(self.levels):
            ranks[j] = np.searchsorted(levels, x[:, j])
        own = np.full(len(x), -1) if training is None else np.array(training, dtype=np.int64)
        everywhere = np.bitwise_and.reduce(self.drawn, axis=0)
        own[(everywhere[own >> 3] >> (own & 7)) & 1 == 1] = -1
        leaves = np.full((len(self.roots), len(x)), -1, np.int32)
        work = np.empty((5, len(x) + 1), np.uint32)
        growing.route(self.roots, self.nodes, self.drawn, ranks, own, work, leaves)
        return leaves


def blocks(n: int) -> list[slice]:
    """Consecutive blocks of n subjects; there is always at least one."""
    return [slice(start, start + BLOCK) for start in range(0, max(n, 1), BLOCK)]


def count(leaves: Ints) -> Ints:
    """The number of trees that serve each subject, given the result of `Trees.route`."""
    return (leaves >= 0).sum(axis=0, dtype=np.int32)


def forest_mean(leaves: Ints, values: Floats) -> Floats:
    """Each subject's mean, over its `leaves`, of a value per leaf."""
    totals = np.zeros(leaves.shape[1])
    _add_leaves(leaves, values, totals)
    return totals / count(leaves)


def grow(
    x: Floats, rule: LogRank | Score, plan: GrowthSettings, rng: np.random.Generator
) -> tuple[GrownTrees, Leaves]:
    n, p = x.shape
    size = max(1, round(plan.fraction * n))
    searching = max(1, size // 2) if plan.honest else size
    capacity = plan.trees * (size - searching or size)
    if capacity >= 2**31:
        raise FitError(f"{plan.trees:,} trees are too many for {n:,} subjects; use fewer")

    levels, ranks = [], np.empty((p, n), np.uint32)
    for j in range(p):
        values, ranks[j] = np.unique(x[:, j], return_inverse=True)
        levels.append(values)
    if isinstance(rule, LogRank):
        time = np.unique(rule.time, return_inverse=True)[1]
        orders = np.argsort(-time, kind="stable")[None]
        cuts, scores, balance = rule.cuts, np.empty((0, 3)), 0
    else:
        orders = np.argsort(ranks, axis=1, kind="stable") if p else np.arange(n)[None]
        scores = np.column_stack([rule.numerator, rule.denominator, rule.exposure])
        time, cuts, balance = np.empty(0, np.intp), 0, rule.balance
    tries = rng.poisson(plan.mtry, 4096) if plan.poisson else np.array([plan.mtry])
    task = growing.Task(
        ranks=ranks,
        levels=np.array([len(values) for values in levels], dtype=np.int64),
        orders=orders.astype(np.uint32),
        logrank=isinstance(rule, LogRank),
        event=rule.event.astype(np.uint8),
        share=float(rule.share),
        time=time.astype(np.uint32),
        cuts=cuts,
        scores=scores.astype(np.float64),
        balance=balance,
        smallest=max(plan.smallest, 2),
        tries=np.maximum(tries, 1),
    )

    # Room for a leaf per row; the pages that stay untouched take no memory.
    roots, nodes = np.empty(plan.trees, np.int32), np.empty((capacity, 4), np.int32)
    starts, members = np.empty(capacity + 1, np.uint32), np.empty(capacity + 1, np.uint32)
    drawn = np.zeros((plan.trees, (n + 7) // 8), np.uint8)
    work = growing.scratch_for(task, searching)
    n_nodes, n_leaves = growing.grow(
        task, work, size, plan.group, roots, nodes, starts, members, drawn, rng
    )
    trees = GrownTrees(tuple(levels), roots, nodes[:n_nodes], drawn)
    return trees, Leaves(starts[: n_leaves + 1], members[:capacity])


@kernel()
def _leaf_means(starts: Array, members: Array, values: Array, out: Array) -> None:
    for leaf in range(len(starts) - 1):
        total = 0.0
        for k in range(starts[leaf], starts[leaf + 1]):
            total += values[members[k]]
        out[leaf] = total / (starts[leaf + 1] - starts[leaf])


@kernel()
def _add_leaves(leaves: Array, values: Array, totals: Array) -> None:
    for tree in range(len(leaves)):
        for i in range(len(totals)):
            totals[i] += values[np.uint64(max(leaves[tree, i], 0))] * (leaves[tree, i] >= 0)
