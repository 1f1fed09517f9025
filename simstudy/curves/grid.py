"""Curves given by their values on a grid of times."""

from dataclasses import dataclass, replace

import numpy as np

from simstudy.cohort import Floats, Rows
from simstudy.curves.base import Curves


@dataclass(frozen=True)
class GridCurves(Curves):
    """Survival curves on a grid. Each starts at S(0) = 1, and keeps its last value beyond it.

    Parameters
    ----------
    times : ndarray of shape (k,)
        The grid, in increasing order.
    values : ndarray of shape (n, k)
        Each subject's S at those times, never rising along a row.
    last_time : float, optional
        The end of follow-up, which stands in for a quantile that a curve never reaches.
    linear : bool, default False
        Whether straight lines join the points, in place of right-continuous steps.
    """

    times: Floats
    values: Floats
    last_time: float = np.inf
    linear: bool = False

    def take(self, rows: Rows) -> "GridCurves":
        return replace(self, values=self.values[rows])

    def _at_knot(self, knot: np.ndarray) -> Floats:
        """S at knots counted from time zero; `knot` is (n, m) or (1, m)."""
        if not len(self.times):
            return np.ones((len(self.values), knot.shape[1]))
        values = np.take_along_axis(self.values, np.maximum(knot - 1, 0), axis=1)
        return np.where(knot > 0, values.astype(np.float64), 1.0)

    def survival(self, times: Floats) -> Floats:
        times = np.atleast_2d(times)
        left = np.searchsorted(self.times, times, side="right")
        at_left = self._at_knot(left)
        if not self.linear:
            return at_left
        knots = np.append(0.0, self.times)
        right = np.minimum(left + 1, len(self.times))
        width = knots[right] - knots[left]
        along = np.clip((times - knots[left]) / np.where(width > 0, width, 1.0), 0.0, 1.0)
        return at_left + along * (self._at_knot(right) - at_left)

    def quantile(self, probability: float) -> Floats:
        # A product such as 5/6 * 4/5 * 3/4 must count as having reached one half.
        level = 1 - probability + 64 * float(np.finfo(self.values.dtype).eps)
        above = np.count_nonzero(self.values > level, axis=1)
        reached = np.append(self.times, np.inf)[above]
        if not self.linear:
            return reached
        high, low = self._at_knot(np.minimum(above[:, None] + [0, 1], len(self.times))).T
        along = np.minimum((high - (1 - probability)) / np.where(high > low, high - low, 1.0), 1.0)
        start = np.append(0.0, self.times)[above]
        return np.where(np.isfinite(reached), start + along * (reached - start), np.inf)

    def rmst(self, horizon: float) -> Floats:
        inside = int(np.searchsorted(self.times, horizon))
        widths = np.diff(self.times[:inside], prepend=0.0, append=horizon)
        if self.linear:
            heights = (widths[:-1] + widths[1:]) / 2
            ends = (widths[0] + widths[-1] * self.survival(np.array([horizon]))[:, 0]) / 2
            return ends + self.values[:, :inside] @ heights
        return widths[0] + self.values[:, :inside] @ widths[1:]
