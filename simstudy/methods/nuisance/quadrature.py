"""Sums over times for every subject, without a subjects-by-times matrix.

A function of a subject's curve is written as a combination of a few tabulated functions, which a
group of subjects has in common. A running sum over times is then formed once per group. Under
proportional hazards there are only a handful of groups, so the work grows with subjects plus
times. A curve that has nothing in common with others is its own group, and is taken in blocks.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial import chebyshev

from simstudy.cohort import Floats, Ints, Rows
from simstudy.compiled import kernel
from simstudy.curves import Curves, GridCurves, HazardCurves, Posterior
from simstudy.curves.families import Fixed, Moved, Poisson
from simstudy.estimands import Estimand

#: Values in one table, unless a single group needs more.
_BLOCK_VALUES = 1 << 20
#: Cells into which time is cut for a curve without jumps. They are narrowest near time zero.
_CELLS = 200
#: The same for a posterior mean, where each time costs all the draws.
_POSTERIOR_CELLS = 50

# exp(-hazard * exp(r)) is bounded within pi/2 of the real r axis. So Chebyshev interpolation on a
# panel of this width gains a factor of 2.8 with each node, and is within 1e-7 of any such mixture.
_PANEL = 2.5
_NODES = chebyshev.chebpts1(16)
_LAGRANGE = np.linalg.inv(chebyshev.chebvander(_NODES, len(_NODES) - 1))
#: The log risks that one power series serves; its weights stay below exp(8 * terms).
_SERIES_PANEL = 8.0


@dataclass(frozen=True)
class CellCurves(Curves):
    """Subject i has the step curve `distinct` number `cell[i]`."""

    distinct: GridCurves
    cell: Ints

    def take(self, rows: Rows) -> "CellCurves":
        return CellCurves(self.distinct, self.cell[rows])

    def survival(self, times: Floats) -> Floats:
        passed = np.searchsorted(self.distinct.times, np.atleast_2d(times), side="right")
        return np.where(passed > 0, self.distinct.values[self.cell[:, None], passed - 1], 1.0)

    def quantile(self, probability: float) -> Floats:
        return self.distinct.quantile(probability)[self.cell]

    def rmst(self, horizon: float) -> Floats:
        return self.distinct.rmst(horizon)[self.cell]


@dataclass(frozen=True)
class Interpolant:
    """Subject i's function at time j is `weights[i] @ values[group[i], j]`."""

    values: Floats
    group: Ints
    weights: Floats

    def at(self, column: Ints) -> Floats:
        """Each subject's function in a column of their own."""
        _, columns, k = self.values.shape
        own = self.values.reshape(-1, k).take(self.group * columns + column, axis=0)
        return np.einsum("ik,ik->i", own, self.weights)


@dataclass(frozen=True)
class Grid:
    """Times from zero to the horizon. If `steps`, the curves jump at these times alone."""

    times: Floats
    steps: bool

    @classmethod
    def of(cls, curves: Curves, horizon: float) -> "Grid":
        jumps = _jumps(curves, horizon)
        if jumps is None:
            cells = _POSTERIOR_CELLS if isinstance(curves, Posterior) else _CELLS
            return cls(horizon * np.linspace(0.0, 1.0, cells + 1) ** 2, steps=False)
        inside = jumps[(jumps > 0) & (jumps < horizon)]
        return cls(np.concatenate([[0.0], inside, [horizon]]), steps=True)

    @property
    def middles(self) -> Floats:
        """A time inside each cell, even a cell between neighbouring floats, then the horizon."""
        start, end = self.times[:-1], self.times[1:]
        return np.append(np.minimum((start + end) / 2, just_before(end)), self.times[-1])

    def locate(self, times: Floats) -> tuple[Ints, Floats]:
        """The cell of each time before the horizon, and how far along it the time lies."""
        cell = np.searchsorted(self.times[1:-1], times, side="right")
        return cell, (times - self.times[cell]) / np.diff(self.times)[cell]


def _jumps(curves: Curves, horizon: float) -> Floats | None:
    """The increasing times at which step curves can fall; None for other curves.

    A family of step curves that is not named here lists those times as its `times`.
    """
    match curves:
        case CellCurves():
            return curves.distinct.times
        case GridCurves(linear=True) | Posterior():
            return None
        case Poisson() if horizon <= 50 * _CELLS:
            return np.arange(np.ceil(horizon), dtype=np.float64)
        case Fixed():
            return np.unique(curves.time)
        case Moved() if (base := _jumps(curves.base, horizon / curves.stretch)) is not None:
            shifts = np.unique(curves.shift)
            if len(shifts) * len(base) <= 50 * _CELLS:
                return np.unique(shifts[:, None] + curves.stretch * base)
    return getattr(curves, "times", None)


def just_before(times: Floats) -> Floats:
    return np.nextafter(times, -np.inf)


def blocks(n: int, *tables: tuple[Curves, int]) -> Iterator[Ints]:
    """Split n subjects so that a table of each (curves, number of times) stays small."""
    block = np.zeros(n, dtype=np.intp)
    for curves, times in tables if n else ():
        if isinstance(curves, HazardCurves):
            log_risk = curves.log_risk
            group = ((log_risk - log_risk.min()) / _PANEL).clip(max=600).astype(np.intp)
            times *= len(_NODES)
        else:
            group = curves.cell if isinstance(curves, CellCurves) else np.arange(n)
        part = group // max(1, _BLOCK_VALUES // times)
        block = block * (part.max() + 1) + part
    return partition(block)


def partition(labels: Ints) -> Iterator[Ints]:
    """The positions that hold each distinct label."""
    if labels.any():
        order = np.argsort(labels, kind="stable")
        yield from np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
    elif len(labels):
        yield np.arange(len(labels))


def _compact(labels: Ints) -> tuple[Ints, Ints]:
    """np.unique with its inverse, for small whole numbers."""
    present = np.bincount(labels) > 0
    return np.flatnonzero(present), (np.cumsum(present) - 1)[labels]


def _panels(curves: HazardCurves, widest: float) -> tuple[Ints, Floats, Floats, float]:
    """Each subject's panel of log risks and place in it (0 to 1); panels' starts; their width."""
    log_risk = np.clip(curves.log_risk, -300.0, 300.0)
    low, span = log_risk.min(), max(float(np.ptp(log_risk)), 1e-6)
    count = int(np.ceil(span / widest))
    position = (log_risk - low) * (count / span)
    panel = np.minimum(position.astype(np.intp), count - 1)
    used, group = _compact(panel)
    return group, position - panel, low + used * (span / count), span / count


def _basis(curves: Curves, n: int) -> tuple[Curves, Ints, Floats]:
    """The curves to tabulate, a group after a group, and each subject's group and weights."""
    if isinstance(curves, HazardCurves):
        group, place, starts, width = _panels(curves, _PANEL)
        nodes = starts[:, None] + width * (_NODES + 1) / 2
        weights = chebyshev.chebvander(2 * place - 1, len(_NODES) - 1) @ _LAGRANGE
        return replace(curves, log_risk=nodes.ravel()), group, weights
    if isinstance(curves, CellCurves):
        used, group = _compact(curves.cell)
        return curves.distinct.take(used), group, np.ones((n, 1))
    return curves, np.arange(n), np.ones((n, 1))


def _survival(curves: Curves, times: Floats) -> Floats:
    """`curves.survival` at times common to all, as contiguous doubles."""
    return np.ascontiguousarray(curves.survival(times), dtype=np.float64)


def means(curves: Curves, n: int, estimand: Estimand) -> Floats:
    """`curves.value`; a Cox model's RMST comes from the same nodes as its conditional means."""
    if not isinstance(curves, HazardCurves) or estimand.kind != "rmst":
        return curves.value(estimand)
    grid = Grid.of(curves, estimand.at).times
    result = np.empty(n)
    for rows in blocks(n, (curves, len(grid))):
        nodes, group, weights = _basis(curves.take(rows), len(rows))
        areas = (nodes.survival(grid[:-1]) @ np.diff(grid)).reshape(-1, 1, len(_NODES))
        result[rows] = Interpolant(areas, group, weights).at(np.zeros_like(group))
    return result


@dataclass(frozen=True)
class ConditionalMeans:
    """Q(t) = E[outcome | T > t]; where S(t) = 0 it is t for RMST, and 0 for survival."""

    table: Interpolant
    grid: Grid
    rmst: bool

    @classmethod
    def of(cls, curves: Curves, n: int, grid: Grid, estimand: Estimand) -> "ConditionalMeans":
        basis, group, weights = _basis(curves, n)
        survival = _survival(basis, grid.middles if grid.steps else grid.times)
        rmst, k = estimand.kind == "rmst", weights.shape[1]
        values = np.empty((len(survival) // k, len(grid.times), k))
        _conditional_means(survival, grid.times, grid.steps, rmst, values)
        return cls(Interpolant(values, group, weights), grid, rmst)

    def own(self, times: Floats) -> Floats:
        """Q at each subject's own time."""
        cell, along = self.grid.locate(times)
        means = self.table.at(cell)
        if not self.grid.steps:
            means += along * (self.table.at(cell + 1) - means)
        return np.maximum(means, times) if self.rmst else means

    def common(self, times: Floats) -> Interpolant:
        """Q at times that are the same for all."""
        cell, along = self.grid.locate(times)
        means = self.table.values.take(cell, axis=1)
        if not self.grid.steps:
            means += along[:, None] * (self.table.values.take(cell + 1, axis=1) - means)
        if self.rmst:
            np.maximum(means, times[:, None], out=means)
        return replace(self.table, values=means)


@kernel()
def _conditional_means(
    survival: Floats, times: Floats, steps: bool, rmst: bool, out: Floats
) -> None:
    last, k = len(times) - 1, out.shape[2]
    for row in range(len(survival)):
        s, group, node = survival[row], row // k, row % k
        tail = 0.0 if rmst else s[last]
        for j in range(last, -1, -1):
            if rmst and j < last:
                tail += (times[j + 1] - times[j]) * (s[j] if steps else (s[j] + s[j + 1]) / 2)
            out[group, j, node] = (times[j] if rmst else 0.0) + (tail / s[j] if s[j] > 0 else 0.0)


def inverse_survival(
    curves: Curves, times: Floats, last: Ints, floor: float | Floats
) -> tuple[Interpolant, Ints]:
    """1 / max(S(t-), floor) at `times`, which start at zero, and each subject's last good column.

    That is `last`, or an earlier column if the table leaves the floor to the caller: from the
    next column on, the subject's value is 1 / floor. Each subject may have a floor of their own.
    """
    if not isinstance(curves, HazardCurves):
        basis, group, weights = _basis(curves, len(last))
        values = 1 / np.maximum(_survival(basis, just_before(times)), np.min(floor))
        if isinstance(floor, np.ndarray):
            last = _last_within(values, group, 1 / floor, last)
        return Interpolant(values[:, :, None], group, weights), last

    # The power series of exp(hazard * risk) separates time from subject, and nothing cancels.
    hazard = curves.baseline_at(times, before=True)
    risk, ceiling = curves.risk, -np.log(floor)
    last = np.minimum(last, np.searchsorted(hazard, ceiling / risk, side="right") - 1)
    reach = float((hazard[last] * risk).max())
    terms = int(reach + 6 * np.sqrt(reach)) + 9  # a Poisson tail below 1e-9 is left out
    group, place, starts, width = _panels(curves, _SERIES_PANEL)
    lowest = np.minimum(np.exp(starts)[:, None] * hazard, ceiling.max())
    series = _products(lowest.ravel(), 1 / np.arange(1.0, terms)).reshape(*lowest.shape, terms)
    return Interpolant(series, group, _products(np.exp(place * width), np.ones(terms - 1))), last


@kernel()
def _last_within(values: Floats, group: Ints, most: Floats, last: Ints) -> Ints:
    """Each subject's last column, up to `last`, in which their rising values are within `most`."""
    out = last.copy()
    for i in range(len(last)):
        out[i] = min(last[i], np.searchsorted(values[group[i]], most[i], side="right") - 1)
    return out


@kernel()
def _products(x: Floats, factors: Floats) -> Floats:
    """Rows of 1, x f0, x f0 x f1, and so on."""
    out = np.empty((len(x), len(factors) + 1))
    for i in range(len(x)):
        product = out[i, 0] = 1.0
        for k in range(len(factors)):
            product *= x[i] * factors[k]
            out[i, k + 1] = product
    return out


def integrals(f: Interpolant, g: Interpolant, stop: Ints) -> Floats:
    """For each subject, the sum over j < stop of f[j] (g[j + 1] - g[j])."""
    pair = f.group * len(g.values) + g.group
    order = np.argsort(pair * g.values.shape[1] + stop)
    return _integrals(f.values, f.group, f.weights, g.values, g.group, g.weights, stop, order)


@kernel()
def _integrals(
    f: Floats, f_group: Ints, f_weights: Floats,
    g: Floats, g_group: Ints, g_weights: Floats,
    stop: Ints, order: Ints,
) -> Floats:  # fmt: skip
    rows, columns = f.shape[2], g.shape[2]
    out, running, line = np.empty(len(order)), np.empty((rows, columns)), np.empty(columns)
    p = q = -1
    j = 0
    for i in order:
        if f_group[i] != p or g_group[i] != q:
            p, q, j = f_group[i], g_group[i], 0
            running.fill(0.0)
        while j < stop[i]:
            for b in range(columns):
                line[b] = g[q, j + 1, b] - g[q, j, b]
            for a in range(rows):
                height = f[p, j, a]
                for b in range(columns):
                    running[a, b] += height * line[b]
            j += 1
        line.fill(0.0)
        for a in range(rows):
            weight = f_weights[i, a]
            for b in range(columns):
                line[b] += weight * running[a, b]
        total = 0.0
        for b in range(columns):
            total += line[b] * g_weights[i, b]
        out[i] = total
    return out


def totals(f: Interpolant, weight: Floats, last: Ints) -> Floats:
    """For each column j, the sum of weight * f[j] over the subjects whose `last` is j or later."""
    return _totals(f.values, f.group, f.weights, weight, last)


@kernel()
def _totals(f: Floats, group: Ints, weights: Floats, weight: Floats, last: Ints) -> Floats:
    groups, times, k = f.shape
    leaving, out, running = np.zeros(f.shape), np.zeros(times), np.empty(k)
    for i in range(len(last)):
        for a in range(k):
            leaving[group[i], last[i], a] += weight[i] * weights[i, a]
    for p in range(groups):
        running.fill(0.0)
        for j in range(times - 1, -1, -1):
            total = 0.0
            for a in range(k):
                running[a] += leaving[p, j, a]
                total += running[a] * f[p, j, a]
            out[j] += total
    return out
