"""Curves that shift one error law along log time: log T = location + error."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from simstudy.cohort import Floats, Rows
from simstudy.curves.base import Curves, Posterior
from simstudy.curves.laws import EXTREME, LOGISTIC, NORMAL, Law
from simstudy.estimands import Estimand

__all__ = [
    "EXTREME",
    "LOGISTIC",
    "NORMAL",
    "ErrorDraws",
    "LogTimePosterior",
    "ScaledDraws",
    "ShiftCurves",
    "ShiftPosterior",
]


def _log(times: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(times, 0.0))


class ShiftCurves(Curves):
    """An accelerated failure time model: log T = location + scale * W.

    Parameters
    ----------
    law : Law
        That of W: `NORMAL` (lognormal T), `EXTREME` (Weibull) or `LOGISTIC` (log-logistic).
    location : ndarray of shape (n,)
        Each subject's location.
    scale : float or ndarray of shape (n,)
        Positive; one for all subjects, or one for each.
    """

    def __init__(self, law: Law, location: Floats, scale: Floats | float) -> None:
        self.law = law
        self.location = np.asarray(location, dtype=np.float64)
        self.scale = np.broadcast_to(np.asarray(scale, dtype=np.float64), self.location.shape)

    def take(self, rows: Rows) -> "ShiftCurves":
        return ShiftCurves(self.law, self.location[rows], self.scale[rows])

    def survival(self, times: Floats) -> Floats:
        return self.law.survival((_log(times) - self.location[:, None]) / self.scale[:, None])

    def quantile(self, probability: Floats | float) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(self.location + self.scale * self.law.quantile(probability))

    def rmst(self, horizon: Floats | float) -> Floats:
        u = (np.log(horizon) - self.location) / self.scale
        return horizon * self.law.restricted(u, self.scale)


class ErrorDraws(ABC):
    """The law of the error in each posterior draw. `gap` is log t - location, (n, draws)."""

    @abstractmethod
    def quantile(self, probability: float) -> Floats:
        """The error's quantile in each draw, as (draws,)."""

    @abstractmethod
    def survival(self, gap: Floats) -> Floats:
        """P(error > gap)."""

    @abstractmethod
    def restricted(self, gap: Floats) -> Floats:
        """E min(exp(error - gap), 1)."""


@dataclass(frozen=True)
class ScaledDraws(ErrorDraws):
    """Posterior draws of error = scale * W.

    Parameters
    ----------
    law : Law
        That of W: `NORMAL`, `EXTREME` or `LOGISTIC`.
    scale : ndarray of shape (draws,)
        The scale in each draw.
    """

    law: Law
    scale: Floats

    def quantile(self, probability: float) -> Floats:
        return self.scale * self.law.quantile(probability)

    def survival(self, gap: Floats) -> Floats:
        return self.law.survival(gap / self.scale)

    def restricted(self, gap: Floats) -> Floats:
        return self.law.restricted(gap / self.scale, self.scale)


class LogTimePosterior(Posterior):
    """Draws of a continuous law of log time."""

    @abstractmethod
    def survival_draws(self, log_time: Floats) -> Floats:
        """S in each draw, as (n, draws), at one log time for each subject or (1,) for all."""

    def survival(self, times: Floats) -> Floats:
        draws = map(self.survival_draws, np.atleast_2d(_log(times)).T)
        return np.column_stack([at.mean(axis=1, dtype=np.float64) for at in draws])


@dataclass(frozen=True)
class ShiftPosterior(LogTimePosterior):
    """Posterior draws of log T = location + error.

    Parameters
    ----------
    location : ndarray of shape (n, draws)
        Each subject's location in each draw.
    error : ErrorDraws
        The error's law in each draw, such as `ScaledDraws(NORMAL, sigma)`.
    """

    location: Floats
    error: ErrorDraws

    def take(self, rows: Rows) -> "ShiftPosterior":
        return ShiftPosterior(self.location[rows], self.error)

    def draws(self, estimand: Estimand) -> Floats:
        if estimand.kind == "quantile":
            log_time = self.location + self.error.quantile(estimand.at).astype(self.location.dtype)
            with np.errstate(over="ignore"):
                return np.exp(log_time, out=log_time)
        gap = float(np.log(estimand.at)) - self.location
        if estimand.kind == "rmst":
            return estimand.at * self.error.restricted(gap)
        return self.error.survival(gap)

    def survival_draws(self, log_time: Floats) -> Floats:
        return self.error.survival(log_time.astype(self.location.dtype)[:, None] - self.location)
