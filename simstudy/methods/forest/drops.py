"""The leaves' Kaplan-Meier curves, stored as their drops, and the curves of a forest."""

import math
from dataclasses import dataclass, replace

import numpy as np

from simstudy.cohort import Flags, Floats, Ints, Rows
from simstudy.compiled import kernel
from simstudy.curves import Curves
from simstudy.methods.forest.growing import Array
from simstudy.methods.forest.trees import Leaves

#: Probabilities are whole multiples of 1 / UNIT. Their sums are then exact, so a mean of curves
#: never rises, and is zero where they all are.
UNIT = 1 << 30


@dataclass(frozen=True)
class Drops:
    """Rows `starts[k]:starts[k + 1]` of `steps` are leaf k's drops, as (time index, size)."""

    starts: Ints
    steps: Ints

    @classmethod
    def of(cls, leaves: Leaves, time: Ints, event: Flags) -> "Drops":
        """`time` is an index that never falls as the times rise, and tells events' times apart.

        A subject counts as at risk at the time of its index.
        """
        starts = np.empty(len(leaves.starts), np.uint32)
        steps = np.empty((len(leaves.members), 2), np.uint32)
        index, flags = time.astype(np.int32), event.astype(np.uint8)
        _product_limit(leaves.starts, leaves.members, index, flags, starts, steps)
        return cls(starts, steps[: starts[-1]])

    def tally(
        self,
        leaves: Ints,
        column: Ints,
        columns: int,
        shift: Ints | None = None,
        weight: Floats | None = None,
    ) -> Floats:
        """Add up the drops in each subject's `leaves`, as (n, columns) in units of 1 / UNIT.

        A drop at time index j counts `weight[j]` times, in column `column[j] - shift[subject]` or
        the nearest that there is.
        """
        n = leaves.shape[1]
        totals = np.zeros((n, columns))
        _tally(
            self.starts,
            self.steps,
            np.ascontiguousarray(leaves),
            column.astype(np.int32),
            np.zeros(n, np.int32) if shift is None else shift.astype(np.int32),
            np.ones(len(column)) if weight is None else weight.astype(np.float64),
            totals,
        )
        return totals


@dataclass(frozen=True)
class ForestCurves(Curves):
    """Each subject's mean of the curves in its `leaves`, which is (trees, n) with -1 for none.

    An estimand costs a visit or two to each of those leaves, however many `times` there are.
    """

    times: Floats
    drops: Drops
    leaves: Ints
    #: UNIT times the number of each subject's leaves.
    mass: Floats
    last_time: float = np.inf

    def take(self, rows: Rows) -> "ForestCurves":
        return replace(self, leaves=self.leaves[:, rows], mass=self.mass[rows])

    def survival(self, times: Floats) -> Floats:
        passed = np.atleast_2d(np.searchsorted(self.times, times, side="right"))
        out = np.empty((len(self.mass), passed.shape[1]))
        # A block of subjects is evaluated at all the times that any of them asks for.
        size = 256 if len(passed) > 1 else max(256, (1 << 19) // max(passed.shape[1], 1))
        for start in range(0, len(out), size):
            rows = slice(start, start + size)
            wanted = passed[rows] if len(passed) > 1 else passed
            asked = np.zeros(len(self.times) + 1, dtype=bool)
            asked[wanted] = True
            column = np.cumsum(asked)
            fallen = self.drops.tally(self.leaves[:, rows], column, column[-1] + 1)
            np.cumsum(fallen, axis=1, out=fallen)
            out[rows] = np.take_along_axis(fallen, column[wanted] - 1, axis=1)
        out /= self.mass[:, None]
        return np.subtract(1.0, out, out=out)

    def quantile(self, probability: float) -> Floats:
        # Rounding leaves each leaf's curve within one unit; a mean that near has reached the level.
        needed = np.maximum(self.mass * (probability - 1 / UNIT), 1.0)[:, None]
        # Find the stretch of `width` times in which a curve crosses, and then the time within it.
        index = np.arange(len(self.times))
        width = math.isqrt(len(index)) + 1
        fallen = self.drops.tally(self.leaves, index // width, width)
        first = width * np.count_nonzero(np.cumsum(fallen, axis=1, out=fallen) < needed, axis=1)
        fallen = self.drops.tally(self.leaves, index, width, shift=first)
        first += np.count_nonzero(np.cumsum(fallen, axis=1, out=fallen) < needed, axis=1)
        return np.append(self.times, np.inf)[np.minimum(first, len(index))]

    def rmst(self, horizon: float) -> Floats:
        lost = np.maximum(horizon - self.times, 0.0)
        total = self.drops.tally(self.leaves, np.zeros(len(lost), np.int32), 1, weight=lost)
        return np.maximum(horizon - total[:, 0] / self.mass, 0.0)


@kernel()
def _product_limit(
    bounds: Array, members: Array, time: Array, event: Array, starts: Array, steps: Array
) -> None:
    count = 0
    for leaf in range(len(bounds) - 1):
        starts[leaf] = count
        rows = members[bounds[leaf] : bounds[leaf + 1]]
        survival, level, tied, at_risk = 1.0, UNIT, 0, len(rows)
        for k in range(len(rows) - 1, -1, -1):
            tied += event[rows[k]]
            if k == 0 or time[rows[k - 1]] != time[rows[k]]:
                survival *= (at_risk - tied) / at_risk
                lower = int(survival * UNIT + 0.5)
                steps[count, 0], steps[count, 1] = time[rows[k]], level - lower
                count += tied > 0
                level, tied, at_risk = lower, 0, k
    starts[len(bounds) - 1] = count


@kernel()
def _tally(
    starts: Array,
    steps: Array,
    leaves: Array,
    column: Array,
    shift: Array,
    weight: Array,
    totals: Array,
) -> None:
    last = totals.shape[1] - 1
    for tree in range(leaves.shape[0]):
        for i in range(leaves.shape[1]):
            if leaves[tree, i] >= 0:
                leaf, offset = np.uint32(leaves[tree, i]), shift[i]
                for k in range(starts[leaf], starts[leaf + np.uint32(1)]):
                    time = steps[k, 0]
                    place = np.uint64(min(max(column[time] - offset, 0), last))
                    totals[i, place] += steps[k, 1] * weight[time]
