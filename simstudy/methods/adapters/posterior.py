"""Posterior curves for a model whose estimands have no closed form, and a change of time unit."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import roots_sh_legendre

from simstudy.cohort import Floats, Rows
from simstudy.curves import Posterior
from simstudy.estimands import Estimand

# A quantile is sought between exp(-32) and exp(32); times are of order one.
_LOG_REACH = 32.0


class SurvivalDraws(Posterior):
    """Posterior curves from any formula for S(t). Quantiles and RMST are found numerically.

    Parameters
    ----------
    function : callable
        S(t) = function(t, *parameters), elementwise.
    *parameters : ndarray
        They broadcast to (n, draws).
    """

    def __init__(self, function: Callable[..., Floats], *parameters: Floats) -> None:
        self.function = function
        self.parameters = np.broadcast_arrays(*parameters)

    def take(self, rows: Rows) -> "SurvivalDraws":
        return SurvivalDraws(self.function, *(values[rows] for values in self.parameters))

    def _at(self, time: Floats | float) -> Floats:
        with np.errstate(over="ignore", divide="ignore"):
            return self.function(time, *self.parameters)

    def survival(self, times: Floats) -> Floats:
        return np.column_stack([self._at(t[:, None]).mean(axis=1) for t in np.atleast_2d(times).T])

    def draws(self, estimand: Estimand) -> Floats:
        if estimand.kind == "survival":
            return self._at(estimand.at)
        if estimand.kind == "rmst":
            # With t = horizon * s^3 the nodes crowd near zero, where a curve can fall steeply.
            area = np.zeros(self.parameters[0].shape)
            for s, weight in zip(*roots_sh_legendre(48), strict=True):
                area += 3 * s**2 * weight * self._at(estimand.at * s**3)
            return estimand.at * area
        level, log_time = 1 - estimand.at, np.zeros(self.parameters[0].shape)
        for step in _LOG_REACH / 2 ** np.arange(1, 26):  # bisection, to one part in a million
            log_time += np.where(self._at(np.exp(log_time)) > level, step, -step)
        return np.where(log_time < _LOG_REACH - 1e-3, np.exp(log_time), np.inf)


@dataclass(frozen=True)
class Rescaled(Posterior):
    """`curves` of time / `unit`, as curves of time."""

    curves: Posterior
    unit: float

    def take(self, rows: Rows) -> "Rescaled":
        taken = self.curves.take(rows)
        assert isinstance(taken, Posterior)
        return Rescaled(taken, self.unit)

    def survival(self, times: Floats) -> Floats:
        return self.curves.survival(times / self.unit)

    def draws(self, estimand: Estimand) -> Floats:
        if estimand.kind != "quantile":
            estimand = replace(estimand, at=estimand.at / self.unit)
        draws = self.curves.draws(estimand)
        return draws if estimand.kind == "survival" else self.unit * draws
