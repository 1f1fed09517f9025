"""A sum of trees while it is sampled, and the draws that it leaves for prediction."""

import math
from dataclasses import dataclass

import numpy as np

from simstudy.cohort import Flags, Floats, Ints
from simstudy.compiled import kernel
from simstudy.methods.learners.bart.bins import CUTS, Bins
from simstudy.methods.learners.bart.source import Source
from simstudy.methods.learners.bart.sweep import NODE, NODES, Rules, State, sweep, write_terms

#: As the BART package: grow and prune only, and at least five subjects in a leaf.
GROW_AND_PRUNE = Rules(base=0.95, least=5, small=1.0, change=0.0, swap=0.0)
#: As the AFTrees package: all four moves, and splits of small nodes made unlikely.
FOUR_MOVES = Rules(base=0.95, least=1, small=0.001, change=0.4, swap=0.1)

#: Fixed-point steps across the range of the response.
RESOLUTION = 2.0**18


class Trees:
    """`count` trees on the rows of `x`, with leaf values in fixed-point steps.

    A priori, a split picks a variable with c cuts in proportion to c ** -`cut_penalty`.
    With a `basis` in [-1, 1], the response's mean is each subject's basis times the sum of trees.
    """

    def __init__(
        self,
        bins: Bins,
        x: Floats,
        count: int,
        rules: Rules,
        leaf_sd: float,
        cut_penalty: float = 0,
        basis: Floats | None = None,
    ) -> None:
        binned, weights = bins(x), np.power(bins.counts, -float(cut_penalty))
        trees = np.zeros((count + 1, NODES), dtype=NODE)
        trees["count"][:, 0] = trees["mass"][:, 0] = len(x)
        self.basis = None
        if basis is not None:
            self.basis = np.zeros(binned.shape[1], dtype=np.float32)
            self.basis[: len(x)] = basis
            trees["mass"][:, 0] = basis @ basis
        leaf = np.zeros((count + 1, binned.shape[1]), dtype=np.uint8)
        leaf[:, len(x) :] = NODES
        scratch = np.zeros((3, NODES), dtype=np.int64), np.zeros((2, NODES))
        self.state = State(binned, bins.counts, weights / weights.sum(), trees, leaf, *scratch)
        self.bins, self.rules, self.leaf_sd = bins, rules, float(leaf_sd)
        self._buffer = np.empty((4 * count, 4), dtype=np.int32)
        self._constants: list[int] = []
        self._terms: list[Ints] = []

    def padded(self, values: Floats) -> Ints:
        """`values` rounded into a residual vector of the length that `update` needs."""
        residual = np.zeros(self.state.leaf.shape[1], dtype=np.int32)
        residual[: len(values)] = np.rint(values)
        return residual

    def update(self, source: Source, residual: Ints, sigma: float) -> None:
        sweep(source, self.state, self.rules, residual, self.basis, sigma, self.leaf_sd)

    def keep(self) -> None:
        """Store the current sum of trees as a draw."""
        constant, used = write_terms(self.state, self._buffer)
        if used > len(self._buffer):
            self._buffer = np.empty((2 * used, 4), dtype=np.int32)
            return self.keep()
        self._constants.append(constant)
        self._terms.append(self._buffer[:used].copy())

    def draws(self, step: float, centre: Floats | float = 0.0) -> "TreeDraws":
        """The kept draws, in units where one fixed-point step is `step`, plus `centre`."""
        starts = np.cumsum([0, *map(len, self._terms)])
        constants = centre + step * np.array(self._constants, dtype=np.float64)
        return TreeDraws(self.bins, np.concatenate(self._terms), starts, constants, step)


class ScaledTrees(Trees):
    """Trees that learn `leaf_sd`, under a half-Cauchy prior whose scale is its first value.

    The prior is cut off at 2.5 times that scale, so that the trees cannot run after an outlier.
    """

    _scale: float | None = None

    def update(self, source: Source, residual: Ints, sigma: float) -> None:
        super().update(source, residual, sigma)
        self._scale = self._scale or self.leaf_sd
        proposed = _draw_leaf_sd(source, self.state, self.leaf_sd, self._scale)
        if proposed <= 2.5 * self._scale:
            self.leaf_sd = proposed


@kernel()
def _draw_leaf_sd(source: Source, state: State, leaf_sd: float, median: float) -> float:
    """A half-Cauchy scale is a mixture of inverse gammas (Makalic & Schmidt, 2016)."""
    leaves, squares, order = 0, 0.0, state.order[0]
    for tree in state.trees[:-1]:
        order[0], size = 0, 1
        while size:
            node = tree[order[size - 1]]
            if node.left:
                order[size - 1], order[size] = node.left, node.left + 1
                size += 1
            else:
                leaves, squares, size = leaves + 1, squares + float(node.value) ** 2, size - 1
    rate = source[0].standard_exponential() / (1 / median**2 + 1 / leaf_sd**2)
    variance = (rate + squares / 2) / source[0].standard_gamma((leaves + 1) / 2)
    return math.sqrt(max(variance, 16.0))  # smaller leaves would be lost to rounding


@dataclass(frozen=True)
class TreeDraws:
    bins: Bins
    terms: Ints
    starts: Ints
    constants: Floats
    step: float

    def take(self, draws: Ints) -> "TreeDraws":
        terms = [self.terms[self.starts[d] : self.starts[d + 1]] for d in draws]
        starts = np.cumsum([0, *map(len, terms)])
        return TreeDraws(self.bins, np.concatenate(terms), starts, self.constants[draws], self.step)

    def __call__(self, x: Floats) -> Floats:
        """The function at each row of `x` in each draw, as (n, draws) float32."""
        values = np.empty((len(x), len(self.constants)), dtype=np.float32)
        _evaluate(self.bins(x), self.terms, self.starts, self.constants, self.step, values)
        return values


_TILE = 16  # draws per cache line of the result


@kernel(_nrt=False)
def _add_steps(total: Ints, bins: Ints, terms: Ints, inside: Flags, jumps: Ints) -> None:
    """Add one draw's steps to `total`. Those on a single variable are only noted in `jumps`."""
    alone = True
    for row in range(len(terms)):
        column, height = bins[terms[row, 0]], terms[row, 3]
        low, high = np.uint8(terms[row, 1]), np.uint8(terms[row, 2])
        if alone and height:
            jumps[terms[row, 0], low] += height
            jumps[terms[row, 0], 0] = max(jumps[terms[row, 0], 0], low)
        else:
            for i in range(len(inside)):
                inside[i] = (inside[i] | alone) & (column[i] >= low) & (column[i] <= high)
            if height:
                for i in range(len(inside)):
                    total[i] += height & np.int32(-np.int32(inside[i]))
        alone = height != 0


@kernel(_nrt=False)
def _add_jumps(total: Ints, bins: Ints, jumps: Ints) -> None:
    """Two steps in three come from a root, so those of one variable share one table look-up."""
    for variable in range(len(bins)):
        table, column = jumps[variable], bins[variable]
        highest, table[0] = table[0], 0
        if highest == 1:  # a binary variable needs no table
            height, table[1] = table[1], 0
            for i in range(len(column)):
                total[i] += height & np.int32(-np.int32(column[i] > np.uint8(0)))
        elif highest:
            for b in range(1, len(table)):
                table[b] += table[b - 1]
            for i in range(len(column)):
                total[i] += table[column[i]]
            for b in range(len(table)):
                table[b] = 0


@kernel()
def _evaluate(
    bins: Ints, terms: Ints, starts: Ints, constants: Floats, step: float, values: Floats
) -> None:
    # The odd row length keeps the tile's rows from competing for the same cache sets.
    sums = np.zeros((_TILE, bins.shape[1] + 16), dtype=np.int32)
    inside = np.ones(bins.shape[1], dtype=np.bool_)
    # By variable and bin. No step starts at bin 0, which holds the highest bin with a step.
    jumps = np.zeros((len(bins), CUTS + 1), dtype=np.int32)
    for first in range(0, len(constants), _TILE):
        tile = constants[first : first + _TILE]
        sums.fill(0)
        for d in range(len(tile)):
            _add_steps(
                sums[d], bins, terms[starts[first + d] : starts[first + d + 1]], inside, jumps
            )
            _add_jumps(sums[d], bins, jumps)
        for i in range(len(values)):
            for d in range(len(tile)):
                values[i, np.uint32(first + d)] = tile[d] + step * sums[d, i]
