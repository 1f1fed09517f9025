"""Standard laws for the error W of log T = location + scale * W."""

from abc import ABC, abstractmethod

import numpy as np
from scipy import special

from simstudy.cohort import Floats


class Law(ABC):
    @abstractmethod
    def survival(self, u: Floats) -> Floats:
        """P(W > u)."""

    @abstractmethod
    def quantile(self, probability: Floats | float) -> Floats:
        """The inverse of W's distribution function."""

    @abstractmethod
    def restricted(self, u: Floats, scale: Floats) -> Floats:
        """E min(exp(scale (W - u)), 1): RMST over the horizon, when W = u at the horizon."""

    @abstractmethod
    def likelihood(self, u: Floats, events: int) -> tuple[float, Floats, Floats]:
        """The log likelihood of W = u for the first `events` and of W > u for the rest,
        with its first and negated second derivative in each."""


class _Normal(Law):
    """Lognormal times."""

    def survival(self, u: Floats) -> Floats:
        return special.ndtr(-u)

    def quantile(self, probability: Floats | float) -> Floats:
        return special.ndtri(probability)

    def restricted(self, u: Floats, scale: Floats) -> Floats:
        return special.ndtr(-u) + np.exp(scale * (scale / 2 - u) + special.log_ndtr(u - scale))

    def likelihood(self, u: Floats, events: int) -> tuple[float, Floats, Floats]:
        seen, censored = u[:events], u[events:]
        log_survival, constant = special.log_ndtr(-censored), 0.5 * np.log(2 * np.pi)
        hazard = np.exp(-0.5 * censored**2 - constant - log_survival)
        return (
            float(log_survival.sum() - seen @ seen / 2 - events * constant),
            -np.concatenate([seen, hazard]),
            np.concatenate([np.ones(events), hazard * (hazard - censored)]),
        )


class _Extreme(Law):
    """The minimum extreme value law: Weibull times with shape 1 / scale."""

    def survival(self, u: Floats) -> Floats:
        return np.exp(-np.exp(np.minimum(u, 700.0)))

    def quantile(self, probability: Floats | float) -> Floats:
        return np.log(-np.log1p(-np.asarray(probability)))

    def restricted(self, u: Floats, scale: Floats) -> Floats:
        u, scale = np.broadcast_arrays(u, scale)
        hazard = np.exp(np.minimum(u, 700.0))
        share = np.empty(u.shape)
        # Two forms of one function: the incomplete gamma underflows at a small hazard.
        low = hazard < 1e-3 + scale / 10
        s, h = scale[low], hazard[low]
        share[low] = np.exp(-h) * special.hyp1f1(1.0, 1 + s, h)
        s, h = scale[~low], hazard[~low]
        share[~low] = np.exp(special.gammaln(1 + s) - s * u[~low]) * special.gammainc(s, h)
        return share

    def likelihood(self, u: Floats, events: int) -> tuple[float, Floats, Floats]:
        hazard = np.exp(u)
        first = -hazard
        first[:events] += 1
        return float(u[:events].sum() - hazard.sum()), first, hazard


class _Logistic(Law):
    """Log-logistic times with shape 1 / scale."""

    def survival(self, u: Floats) -> Floats:
        return special.expit(-u)

    def quantile(self, probability: Floats | float) -> Floats:
        return special.logit(probability)

    def restricted(self, u: Floats, scale: Floats) -> Floats:
        # The integral of scale * exp(scale (w - u)) S(w) up to u, in three stretches of w.
        # SciPy's 2F1 is reliable only up to w = 0, and beyond w = 36 S(w) is exp(-w).
        past = np.maximum(u, 0.0)
        middle = np.minimum(past, 36.0)
        share = np.exp(-scale * past) * special.hyp2f1(1.0, scale, 1 + scale, -np.exp(u - past))
        for node, weight in zip(*special.roots_sh_legendre(48), strict=True):
            w = middle * node
            share += weight * middle * scale * np.exp(scale * (w - past)) * special.expit(-w)
        far = past - middle
        peak = np.maximum(-scale * far - middle, -past)
        return share + scale * far * np.exp(peak) * special.exprel(-np.abs(scale - 1) * far)

    def likelihood(self, u: Floats, events: int) -> tuple[float, Floats, Floats]:
        log_survival = -np.maximum(u, 0) - np.log1p(np.exp(-np.abs(u)))
        failed = -np.expm1(log_survival)
        first, second = -failed, failed * (1 - failed)
        first[:events] += 1 - failed[:events]
        second[:events] *= 2
        return float(log_survival.sum() + (u + log_survival)[:events].sum()), first, second


NORMAL: Law = _Normal()
EXTREME: Law = _Extreme()
LOGISTIC: Law = _Logistic()
