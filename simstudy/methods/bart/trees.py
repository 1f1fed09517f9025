"""A sum of trees while it is sampled, and the draws that it leaves for prediction."""

from dataclasses import dataclass

import numpy as np

from simstudy.cohort import Floats, Ints
from simstudy.compiled import kernel
from simstudy.methods.bart.bins import Bins
from simstudy.methods.bart.sweep import COUNT, NODES, Rules, State, sweep, write_terms

#: As the BART package: grow and prune only, and at least five subjects in a leaf.
GROW_AND_PRUNE = Rules(base=0.95, least=5, small=1.0, change=0.0, swap=0.0)
#: As the AFTrees package: all four moves, and splits of small nodes made unlikely.
FOUR_MOVES = Rules(base=0.95, least=1, small=0.001, change=0.4, swap=0.1)

#: Fixed-point steps across the range of the response.
RESOLUTION = 2.0**18


class Trees:
    """`count` trees on the rows of `x`, with leaf values in fixed-point steps."""

    def __init__(self, bins: Bins, x: Floats, count: int, rules: Rules, leaf_sd: float) -> None:
        binned = bins(x)
        trees = np.zeros((count + 1, NODES, 7), dtype=np.int32)
        trees[:, 0, COUNT] = len(x)
        leaf = np.zeros((count + 1, binned.shape[1]), dtype=np.uint8)
        leaf[:, len(x) :] = NODES
        scratch = np.zeros((3, NODES), dtype=np.int64), np.zeros((2, NODES))
        self.state = State(binned, bins.counts, trees, leaf, *scratch)
        self.bins, self.rules, self.leaf_sd = bins, rules, float(leaf_sd)
        self._buffer = np.empty((4 * count, 4), dtype=np.int32)
        self._constants: list[int] = []
        self._terms: list[Ints] = []

    def padded(self, values: Floats) -> Ints:
        """`values` rounded into a residual vector of the length that `update` needs."""
        residual = np.zeros(self.state.leaf.shape[1], dtype=np.int32)
        residual[: len(values)] = np.rint(values)
        return residual

    def update(self, rng: np.random.Generator, residual: Ints, sigma: float) -> None:
        sweep(rng, self.state, self.rules, residual, sigma, self.leaf_sd)

    def keep(self) -> None:
        """Store the current sum of trees as a draw."""
        constant, used = write_terms(self.state, self._buffer)
        if used > len(self._buffer):
            self._buffer = np.empty((2 * used, 4), dtype=np.int32)
            return self.keep()
        self._constants.append(constant)
        self._terms.append(self._buffer[:used].copy())

    def draws(self, step: float, centre: float = 0.0) -> "TreeDraws":
        """The kept draws, in units where one fixed-point step is `step`, plus `centre`."""
        starts = np.cumsum([0, *map(len, self._terms)])
        constants = centre + step * np.array(self._constants, dtype=np.float64)
        return TreeDraws(self.bins, np.concatenate(self._terms), starts, constants, step)


@dataclass(frozen=True)
class TreeDraws:
    bins: Bins
    terms: Ints
    starts: Ints
    constants: Floats
    step: float

    def __call__(self, x: Floats) -> Floats:
        """The function at each row of `x` in each draw, as (n, draws) float32."""
        values = np.empty((len(x), len(self.constants)), dtype=np.float32)
        _evaluate(self.bins(x), self.terms, self.starts, self.constants, self.step, values)
        return values


_TILE = 16  # draws per cache line of the result


@kernel()
def _evaluate(
    bins: Ints, terms: Ints, starts: Ints, constants: Floats, step: float, values: Floats
) -> None:
    variables, padded = bins.shape
    sums = np.empty((_TILE, padded), dtype=np.int32)
    inside = np.ones(padded, dtype=np.uint8)
    # Two steps in three come from a root, and depend on one variable: those share one look-up.
    jumps = np.zeros((variables, 128), dtype=np.int32)
    touched = np.zeros(variables, dtype=np.bool_)
    for first in range(0, len(constants), _TILE):
        tile = min(_TILE, len(constants) - first)
        for d in range(tile):
            total, alone = sums[d], True
            total[:] = 0
            for row in range(starts[first + d], starts[first + d + 1]):
                variable, height = terms[row, 0], terms[row, 3]
                low, width = np.uint8(terms[row, 1]), np.uint8(terms[row, 2] - terms[row, 1])
                column = bins[variable]
                if alone and height:
                    jumps[variable, low] += height
                    touched[variable] = True
                elif height:
                    for i in range(padded):
                        hit = np.uint8(inside[i] & (np.uint8(column[i] - low) <= width))
                        total[i] += height & np.int32(-np.int32(hit))
                else:
                    fresh = np.uint8(alone)
                    for i in range(padded):
                        inside[i] = (inside[i] | fresh) & (np.uint8(column[i] - low) <= width)
                alone = height != 0
            for variable in range(variables):
                if touched[variable]:
                    table, column = jumps[variable], bins[variable]
                    for b in range(1, len(table)):
                        table[b] += table[b - 1]
                    for i in range(padded):
                        total[i] += table[column[i]]
                    table[:] = 0
                    touched[variable] = False
        for i in range(len(values)):
            for d in range(tile):
                values[i, first + d] = constants[first + d] + step * sums[d, i]
