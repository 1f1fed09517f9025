"""Posterior draws of an error law that is a mixture of normals with one variance."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from simstudy.cohort import Floats, Ints, Rows
from simstudy.compiled import kernel
from simstudy.curves.shift import ErrorDraws, ShiftPosterior

_REACH = 6.5  # standard deviations; a normal has under 1e-10 beyond
_SURVIVAL, _RESTRICTED = 0, 1


class _Tables(NamedTuple):
    """Each draw's two functions at knots `lows + k * steps`, stored from row `starts` on."""

    lows: Floats
    steps: Floats
    starts: Ints
    values: Floats  # (2, knots, 2): the function, and its change over one step at that slope


@dataclass(frozen=True)
class MixtureDraws(ErrorDraws):
    """`weights` and `means` are (draws, components), and `sigma` is (draws,).

    Summing the components for every subject and draw would cost far more than the sampler, so
    each draw is tabulated once and interpolated by cubics, to within about 1e-5.
    """

    weights: Floats
    means: Floats
    sigma: Floats

    @cached_property
    def _tables(self) -> _Tables:
        weights = np.where(self.weights > 1e-12, self.weights, 0.0)
        means = np.where(weights > 0, self.means, np.nan)
        steps = np.minimum(self.sigma / 4, 1 / 8)
        lows = np.nanmin(means, axis=1) - _REACH * self.sigma
        knots = (np.nanmax(means, axis=1) + _REACH * self.sigma - lows) / steps
        starts = np.append(0, np.cumsum(knots.astype(np.int64) + 2))
        tables = _Tables(lows, steps, starts, np.zeros((2, starts[-1], 2)))
        _tabulate(weights, self.means, self.sigma, tables)
        return tables

    def take(self, draws: Ints) -> "MixtureDraws":
        return MixtureDraws(self.weights[draws], self.means[draws], self.sigma[draws])

    def quantile(self, probability: float) -> Floats:
        return _invert(self._tables, 1 - probability)

    def survival(self, gap: Floats) -> Floats:
        return _look_up(self._tables, _SURVIVAL, gap)

    def restricted(self, gap: Floats) -> Floats:
        return _look_up(self._tables, _RESTRICTED, gap)

    def mean_curve_quantile(self, location: Floats, probability: float) -> Floats:
        """For each row of `location`, the quantile of location + error over all draws together."""
        own, sigma = self.quantile(probability), float(np.median(self.sigma))
        return _invert_mean(self._tables, location, own, 1 - probability, sigma)


@dataclass(frozen=True)
class MeanCurvePosterior(ShiftPosterior):
    """A quantile's estimate is that of the posterior mean curve, as far as the data reach.

    The mean of the draws' quantiles would follow the few draws with a very long life.
    """

    error: MixtureDraws
    last_time: float = np.inf

    @property
    def inverts_mean_curve(self) -> bool:
        return True

    def take(self, rows: Rows) -> "MeanCurvePosterior":
        return replace(self, location=self.location[rows])

    def quantile(self, probability: float) -> Floats:
        with np.errstate(over="ignore"):
            time = np.exp(self.error.mean_curve_quantile(self.location, probability))
        return np.where(time > self.last_time, np.inf, time)


@kernel()
def _tabulate(weights: Floats, means: Floats, sigma: Floats, tables: _Tables) -> None:
    for d in range(len(sigma)):
        step, first, size = (
            tables.steps[d],
            tables.starts[d],
            tables.starts[d + 1] - tables.starts[d],
        )
        dz = step / sigma[d]
        # The density and its slope, per step. On an even grid a Gaussian obeys a recurrence.
        density, slope, decay = np.zeros(size), np.zeros(size), math.exp(-dz * dz)
        for h in range(weights.shape[1]):
            if weights[d, h] > 0:
                centre = (means[d, h] - tables.lows[d]) / step
                begin = max(0, int(centre - _REACH / dz))
                z = (begin - centre) * dz
                height = weights[d, h] * dz * math.exp(-z * z / 2) / math.sqrt(2 * math.pi)
                factor = math.exp(-z * dz - dz * dz / 2)
                for k in range(begin, min(size, int(centre + _REACH / dz) + 1)):
                    density[k] += height
                    slope[k] -= height * z * dz
                    height *= factor
                    factor *= decay
                    z += dz

        # Both integrals use the trapezoid rule with its end correction.
        survival = tables.values[_SURVIVAL, first : first + size]
        for k in range(size - 2, -1, -1):
            mass = (density[k] + density[k + 1]) / 2 + (slope[k] - slope[k + 1]) / 12
            survival[k, 0], survival[k, 1] = survival[k + 1, 0] + mass, -density[k]
        # g(u) = ∫ exp(w - u) S(w) dw up to u, so g' = S - g. It is integrated as 1 - g.
        restricted, fade, lost = (
            tables.values[_RESTRICTED, first : first + size],
            math.exp(-step),
            0.0,
        )
        restricted[0, 0] = 1.0
        for k in range(1, size):
            before, now = 1 - survival[k - 1, 0], 1 - survival[k, 0]
            bend = fade * (step * before + density[k - 1]) - (step * now + density[k])
            lost = fade * lost + step * ((fade * before + now) / 2 + bend / 12)
            restricted[k, 0], restricted[k, 1] = 1 - lost, step * (lost - now)


@kernel(forceinline=True, _nrt=False)
def _cubic(table: Floats, knot: int, s: float) -> float:
    rise = table[knot + 1, 0] - table[knot, 0]
    bend = (1 - s) * (table[knot, 1] - rise) - s * (table[knot + 1, 1] - rise)
    return table[knot, 0] + s * (rise + (1 - s) * bend)


@kernel()
def _look_up(tables: _Tables, which: int, gap: Floats) -> Floats:
    table, result = tables.values[which], np.empty(gap.shape, dtype=np.float32)
    # Draws in tiles, so that their tables stay in the cache while the subjects go by.
    for tile in range(0, gap.shape[1], 16):
        for i in range(len(gap)):
            for d in range(tile, min(tile + 16, gap.shape[1])):
                position = (gap[i, d] - tables.lows[d]) / tables.steps[d]
                last = tables.starts[d + 1] - tables.starts[d] - 1
                if not position > 0:
                    value = 1.0
                elif position < last:
                    knot = int(position)
                    value = _cubic(table, tables.starts[d] + knot, position - knot)
                else:  # S is zero from here on, so g only decays
                    value = table[tables.starts[d] + last, 0]
                    value *= math.exp((last - position) * tables.steps[d])
                result[i, d] = min(max(value, 0.0), 1.0)
    return result


@kernel()
def _invert(tables: _Tables, level: float) -> Floats:
    table, roots = tables.values[_SURVIVAL], np.empty(len(tables.lows))
    for d in range(len(roots)):
        low, high = 0.0, tables.starts[d + 1] - tables.starts[d] - 1.0
        for _ in range(44):
            middle = (low + high) / 2
            if _cubic(table, tables.starts[d] + int(middle), middle - int(middle)) > level:
                low = middle
            else:
                high = middle
        roots[d] = tables.lows[d] + high * tables.steps[d]
    return roots


@kernel()
def _invert_mean(
    tables: _Tables, location: Floats, own: Floats, level: float, sigma: float
) -> Floats:
    """Solve mean_d S_d(u - location[i, d]) = `level` for u, where S_d(own[d]) = `level`.

    Halley's method starts at the mean of the draws' own roots, and bisects between the least and
    the greatest of them where it would stray. Its error is cubic in its step, so one under a tenth
    of `sigma` is the last, and leaves about 1e-4. That takes one pass for most subjects.
    """
    table, roots = tables.values[_SURVIVAL].reshape(-1), np.empty(len(location))
    draws, rates = len(own), 1 / tables.steps
    first, last = tables.starts[:-1], np.diff(tables.starts) - 1.0
    for i in range(len(location)):
        row, low, high, u = location[i], np.inf, -np.inf, 0.0
        for d in range(draws):
            root = row[d] + own[d]
            low, high, u = min(low, root), max(high, root), u + root
        u /= draws
        for attempt in range(100):
            excess, slope, curvature = -level * draws, 0.0, 0.0
            for d in range(draws):
                position = (u - row[d] - tables.lows[d]) * rates[d]
                if not position > 0:
                    excess += 1.0
                elif position < last[d]:
                    knot = np.int64(position)
                    s, at = position - knot, np.uint64(2 * (first[d] + knot))
                    value, start = table[at], table[at + np.uint64(1)]
                    rise = table[at + np.uint64(2)] - value
                    cube = start + table[at + np.uint64(3)] - 2 * rise
                    square = rise - start - cube
                    excess += value + s * (start + s * (square + s * cube))
                    slope += (start + s * (2 * square + 3 * s * cube)) * rates[d]
                    curvature += (square + 3 * s * cube) * rates[d] ** 2
            if excess > 0:
                low = u
            else:
                high = u
            newton = -excess / slope
            step = newton / (1 + newton * curvature / slope)
            if max(abs(newton), abs(step)) < sigma / 10:
                u += step
                break
            u = u + step if attempt < 8 and low < u + step < high else (low + high) / 2
            if high - low < 1e-6:
                break
        roots[i] = u
    return roots
