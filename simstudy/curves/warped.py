"""Posterior curves of a transformation model: h(log T) = location + scale * W."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from simstudy.cohort import Floats, Rows
from simstudy.compiled import kernel
from simstudy.curves.laws import Law
from simstudy.curves.shift import LogTimePosterior
from simstudy.estimands import Estimand

# W's survival function is tabulated on ±_REACH; interpolation is then within 1e-5.
_REACH, _DENSITY = 20, 128
_PANELS = 12


@cache
def _table(law: Law) -> Floats:
    points = np.arange(-_REACH * _DENSITY, _REACH * _DENSITY + 2) / _DENSITY
    return law.survival(points).astype(np.float32)


@dataclass(frozen=True)
class WarpedPosterior(LogTimePosterior):
    """h rises linearly between `knots` in log time, where it has the (knots, draws) `levels`.

    The outer knots lie beyond every time of interest. `location` and `scale` are (n, draws).
    """

    law: Law
    knots: Floats
    levels: Floats
    location: Floats
    scale: Floats

    def take(self, rows: Rows) -> "WarpedPosterior":
        return replace(self, location=self.location[rows], scale=self.scale[rows])

    def _warp(self, log_time: Floats) -> Floats:
        """h at each log time in each draw."""
        left = np.clip(np.searchsorted(self.knots, log_time) - 1, 0, len(self.knots) - 2)
        slopes = np.diff(self.levels, axis=0) / np.diff(self.knots)[:, None]
        warped = self.levels[left] + slopes[left] * (log_time - self.knots[left])[:, None]
        return warped.astype(np.float32)

    def survival_draws(self, log_time: Floats) -> Floats:
        gap = self._warp(log_time) - self.location
        return self._areas(-gap, np.zeros((1, gap.shape[1]), np.float32), np.ones(1))

    def _areas(self, location: Floats, levels: Floats, weights: Floats) -> Floats:
        return _weigh(_table(self.law), location, self.scale, levels, weights.astype(np.float32))

    def draws(self, estimand: Estimand) -> Floats:
        if estimand.kind == "quantile":
            warped = self.location + self.scale * np.float32(self.law.quantile(estimand.at))
            log_time = _unwarp(warped, self.knots, self.levels)
            with np.errstate(over="ignore"):
                return np.exp(log_time, out=log_time)
        if estimand.kind == "survival":
            return self.survival_draws(np.log([estimand.at]))
        # Two Gauss points in each panel. The knots, at the events' quantiles, end panels too.
        bends = np.exp(self.knots[1:-1][self.knots[1:-1] < np.log(estimand.at)])
        edges = np.union1d(bends, np.linspace(0, estimand.at, _PANELS + 1))
        half = np.diff(edges) / 2
        nodes = (edges[:-1] + half * (1 + np.array([[-1], [1]]) / np.sqrt(3))).ravel()
        return self._areas(self.location, self._warp(np.log(nodes)), np.tile(half, 2))


@kernel()
def _weigh(
    table: Floats, location: Floats, scale: Floats, levels: Floats, weights: Floats
) -> Floats:
    """Σ_k weights[k] P(W > (levels[k] - location) / scale), for each subject and draw."""
    total = np.zeros(location.shape, dtype=np.float32)
    rate, positions = np.empty((2, location.shape[1]), dtype=np.float32)
    middle, last = np.float32(_REACH * _DENSITY), np.float32(2 * _REACH * _DENSITY)
    for i in range(len(location)):
        row, centre = total[i], location[i]
        for d in range(len(row)):
            rate[d] = np.float32(_DENSITY) / scale[i, d]
        for k in range(len(weights)):
            level, weight = levels[k], weights[k]
            for d in range(len(row)):
                position = middle + (level[d] - centre[d]) * rate[d]
                positions[d] = min(position if position > 0 else np.float32(0), last)
            for d in range(len(row)):
                cell = np.uint32(positions[d])
                low, high = table[cell], table[cell + np.uint32(1)]
                row[d] += weight * (low + (positions[d] - np.float32(cell)) * (high - low))
    return total


@kernel()
def _unwarp(warped: Floats, knots: Floats, levels: Floats) -> Floats:
    """The inverse of each draw's h: from the first inner knot, a sum of one ramp per stretch."""
    result = np.full(warped.shape, knots[1], dtype=np.float32)
    for k in range(len(knots) - 1):
        start = levels[max(k, 1)].astype(np.float32)
        rise = (levels[k + 1] - levels[k]).astype(np.float32)
        slope = ((knots[k + 1] - knots[k]) / (levels[k + 1] - levels[k])).astype(np.float32)
        low = np.float32(0 if k else -np.inf)
        if k == 0 or k == len(knots) - 2:
            rise[:] = np.inf if k else 0
        for i in range(len(warped)):
            row, values = result[i], warped[i]
            for d in range(len(row)):
                row[d] += slope[d] * min(max(values[d] - start[d], low), rise[d])
    return result
