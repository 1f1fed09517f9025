"""Proportional-hazards curves: S(t) = exp(-baseline(t) exp(log_risk))."""

from dataclasses import dataclass, replace

import numpy as np

from simstudy.cohort import Floats, Rows
from simstudy.curves.base import Curves

# RMST is a smooth function of the log risk alone. Cubic Hermite interpolation at this spacing
# is within 1e-8 horizons of it, at a cost that grows with subjects plus times, not their product.
_SPACING = 1 / 32


@dataclass(frozen=True)
class HazardCurves(Curves):
    """Proportional hazards: S(t) = exp(-baseline(t) exp(log_risk)).

    Parameters
    ----------
    times : ndarray of shape (k,)
        Where the baseline steps, in increasing order.
    baseline : ndarray of shape (k,)
        The cumulative baseline hazard from each of those times onwards.
    log_risk : ndarray of shape (n,)
        Each subject's log hazard ratio to the baseline.
    last_time : float, optional
        The end of follow-up, which stands in for a quantile that a curve never reaches.
    """

    times: Floats
    baseline: Floats
    log_risk: Floats
    last_time: float = np.inf

    @property
    def risk(self) -> Floats:
        """Each subject's hazard ratio to the baseline."""
        return np.exp(np.clip(self.log_risk, -300.0, 300.0))

    def take(self, rows: Rows) -> "HazardCurves":
        return replace(self, log_risk=self.log_risk[rows])

    def baseline_at(self, times: Floats, before: bool = False) -> Floats:
        """The cumulative baseline hazard.

        Parameters
        ----------
        times : ndarray
            Where it is wanted.
        before : bool, default False
            Whether to leave out a jump at the time itself.
        """
        passed = np.searchsorted(self.times, times, side="left" if before else "right")
        return np.append(0.0, self.baseline)[passed]

    def survival(self, times: Floats) -> Floats:
        return np.exp(-self.baseline_at(times) * self.risk[:, None])

    def quantile(self, probability: float) -> Floats:
        first = np.searchsorted(self.baseline, -np.log1p(-probability) / self.risk)
        return np.append(self.times, np.inf)[first]

    def rmst(self, horizon: float) -> Floats:
        steps = np.searchsorted(self.times, horizon)
        widths = np.diff(self.times[:steps], prepend=0.0, append=horizon)
        baseline = np.append(0.0, self.baseline[:steps])

        position = np.clip(self.log_risk, -300.0, 300.0) / _SPACING
        cell = np.floor(position)
        knots = np.union1d(cell, cell + 1)
        area, slope = np.empty((2, len(knots)))
        for k, knot in enumerate(knots):
            hazard = baseline * np.exp(knot * _SPACING)
            survival = np.exp(-hazard)
            area[k] = survival @ widths
            slope[k] = -_SPACING * ((survival * hazard) @ widths)

        left, s = np.searchsorted(knots, cell), position - cell
        rise = area[left + 1] - area[left]
        bend = (1 - s) * (slope[left] - rise) - s * (slope[left + 1] - rise)
        return area[left] + s * rise + s * (1 - s) * bend
