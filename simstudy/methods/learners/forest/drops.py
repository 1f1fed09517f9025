"""The leaves' Kaplan-Meier curves, stored as their drops, and the curves of a forest."""

from dataclasses import dataclass, replace

import numpy as np

from simstudy.cohort import Flags, Floats, Ints, Rows
from simstudy.compiled import kernel
from simstudy.curves import Curves
from simstudy.methods.learners.forest.growing import Array
from simstudy.methods.learners.forest.lanes import prefetch
from simstudy.methods.learners.forest.trees import Leaves

#: Probabilities are whole multiples of 1 / UNIT. Their sums are then exact, so a mean of curves
#: never rises, and is zero where they all are.
UNIT = 1 << 30
#: This many drops are copied from every leaf, needed or not: most have no more, and a loop of
#: varying length costs a mispredicted branch.
_AHEAD = 6


@dataclass(frozen=True)
class Drops:
    """`steps[starts[k]:starts[k + 1]]` are leaf k's drops, each as 2^32 × time index + size."""

    starts: Ints
    steps: Ints
    #: The most drops in any leaf.
    longest: int

    @classmethod
    def of(cls, leaves: Leaves, time: Ints, event: Flags) -> "Drops":
        """`time` is each row's time index: that of its event, or the last one it was at risk of."""
        starts = np.empty(len(leaves.starts), np.uint32)
        steps = np.zeros(len(leaves.members) + _AHEAD, np.int64)
        index, flags = time.astype(np.int32), event.astype(np.uint8)
        _product_limit(leaves.starts, leaves.members, index, flags, starts, steps)
        return cls(starts, steps[: starts[-1] + _AHEAD], int(np.diff(starts).max()))

    def _inputs(self, leaves: Ints) -> tuple[Array, Array, Array, Array]:
        room = np.empty(len(leaves) * (self.longest + 2) + _AHEAD, np.int64)
        return self.starts, self.steps, np.ascontiguousarray(leaves), room

    def tally(
        self, leaves: Ints, column: Ints, out: Floats, weight: Floats | None = None
    ) -> Floats:
        """Add the drops in subject i's `leaves` to `out[i]`, in units of 1 / UNIT, and return it.

        A drop at time index j counts `weight[j]` times, in column `column[j]`.
        """
        weight = np.ones(len(column)) if weight is None else weight.astype(np.float64)
        _tally(*self._inputs(leaves), column.astype(np.uint32), weight, out)
        return out

    def crossing(self, leaves: Ints, needed: Floats, times: int) -> Ints:
        """The time index by which each subject's drops add up to `needed`, or else `times`."""
        bits = (times.bit_length() + 1) // 2
        out, sums = np.full(len(needed), times), np.empty(1 << bits, np.int64)
        _crossing(*self._inputs(leaves), needed, bits, sums, out)
        return out


@dataclass(frozen=True)
class ForestCurves(Curves):
    """Each subject's mean of the step curves in its `leaves`: (trees, n), with -1 for none.

    An estimand costs one visit to each of those leaves, however many `times` there are.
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
        for start in range(0, len(out), 256):
            rows = slice(start, start + 256)
            wanted = passed[rows] if len(passed) > 1 else passed
            asked = np.zeros(len(self.times) + 1, dtype=bool)
            asked[wanted] = True
            column = np.cumsum(asked)
            fallen = np.zeros((len(out[rows]), column[-1] + 1))
            np.cumsum(self.drops.tally(self.leaves[:, rows], column, fallen), axis=1, out=fallen)
            out[rows] = (
                1 - np.take_along_axis(fallen, column[wanted] - 1, 1) / self.mass[rows, None]
            )
        return out

    def quantile(self, probability: float) -> Floats:
        # Rounding leaves each leaf's curve within one unit; a mean that near has reached the level.
        needed = np.maximum(self.mass * (probability - 1 / UNIT), 1.0)
        return np.append(self.times, np.inf)[
            self.drops.crossing(self.leaves, needed, len(self.times))
        ]

    def rmst(self, horizon: float) -> Floats:
        lost, total = np.maximum(horizon - self.times, 0.0), np.zeros((len(self.mass), 1))
        self.drops.tally(self.leaves, np.zeros(len(lost), np.uint32), total, weight=lost)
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
                steps[count] = (np.int64(time[rows[k]]) << 32) + level - lower
                count += tied > 0
                level, tied, at_risk = lower, 0, k
    starts[len(bounds) - 1] = count


@kernel()
def _gather(starts: Array, steps: Array, leaves: Array, room: Array) -> int:
    """Copy the drops of one subject's leaves to the start of `room`, and count them.

    Nearly every read misses the cache. Short loops let the processor wait for many at once.
    """
    used, one = room[len(room) - 2 * len(leaves) :], np.uint64(1)
    sizes, found = used[len(leaves) :], 0
    for tree in range(len(leaves)):
        used[np.uint64(found)] = leaves[tree]
        found += leaves[tree] >= 0
    for k in range(found):
        leaf = np.uint64(used[k])
        used[k], sizes[k] = starts[leaf], starts[leaf + one] - starts[leaf]
    count = np.uint64(0)
    for k in range(found):
        prefetch(steps, used[min(k + 12, found - 1)])
        prefetch(steps, used[min(k + 12, found - 1)] + _AHEAD - 1)
        start = np.uint64(used[k])
        for step in range(_AHEAD):
            room[count + np.uint64(step)] = steps[start + np.uint64(step)]
        for step in range(_AHEAD, sizes[k]):
            room[count + np.uint64(step)] = steps[start + np.uint64(step)]
        count += np.uint64(sizes[k])
    return int(np.int64(count))


@kernel()
def _tally(
    starts: Array,
    steps: Array,
    leaves: Array,
    room: Array,
    column: Array,
    weight: Array,
    out: Array,
) -> None:
    for i in range(leaves.shape[1]):
        totals = out[i]
        for k in range(_gather(starts, steps, leaves[:, i], room)):
            time = np.uint64(room[k] >> 32)
            totals[column[time]] += np.int32(room[k]) * weight[time]


@kernel()
def _crossing(
    starts: Array, steps: Array, leaves: Array, room: Array,
    needed: Array, bits: int, sums: Array, out: Array,
) -> None:  # fmt: skip
    """Find the leading `bits` of the time index from one histogram, and the rest from a second."""
    for i in range(leaves.shape[1]):
        count = _gather(starts, steps, leaves[:, i], room)
        found, fallen = 0, 0
        for shift in (32 + bits, 32):
            for digit in range(len(sums)):
                sums[digit] = 0
            for k in range(count):
                sums[np.uint64((room[k] >> shift) & (len(sums) - 1))] += np.int32(room[k])
            digit = 0
            while digit < len(sums) and fallen + sums[digit] < needed[i]:
                fallen += sums[digit]
                digit += 1
            found = (found << bits) + digit
            kept = 0
            for k in range(count):
                step = room[np.uint64(kept)] = room[k]
                kept += step >> shift == found
            count = kept
        out[i] = min(out[i], found)
