"""The laws that a scenario's event and censoring times can follow."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from simstudy.cohort import Floats, Rows
from simstudy.curves import EXTREME, LOGISTIC, NORMAL, Curves, ShiftCurves


class Times(Curves):
    """Curves that take one probability or horizon per subject, so that times can be drawn."""

    @abstractmethod
    def take(self, rows: Rows) -> "Times": ...

    @abstractmethod
    def quantile(self, probability: Floats | float) -> Floats: ...

    @abstractmethod
    def rmst(self, horizon: Floats | float) -> Floats: ...


@dataclass(frozen=True)
class Poisson(Times):
    mean: Floats

    def take(self, rows: Rows) -> "Poisson":
        return Poisson(self.mean[rows])

    @staticmethod
    def _above(count: Floats, mean: Floats) -> Floats:
        return np.where(count < 0, 1.0, special.pdtrc(np.maximum(count, 0.0), mean))

    def survival(self, times: Floats) -> Floats:
        return self._above(np.floor(np.atleast_2d(times)), self.mean[:, None])

    def quantile(self, probability: Floats | float) -> Floats:
        # Bisection over the integers, between bounds that hold for every mean.
        reach = 10 * np.sqrt(self.mean) + 40
        low, high = np.maximum(np.floor(self.mean - reach), -1.0), np.ceil(self.mean + reach)
        for _ in range(int(np.log2((high - low).max())) + 1):
            middle = np.ceil((low + high) / 2)
            reached = special.pdtr(middle, self.mean) >= probability
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        return high

    def rmst(self, horizon: Floats | float) -> Floats:
        # E[T; T <= k] = mean * P(T <= k - 1).
        whole = np.floor(np.asarray(horizon, dtype=np.float64))
        early = self.mean * (1 - self._above(whole - 1, self.mean))
        return early + horizon * self._above(whole, self.mean)


@dataclass(frozen=True)
class Uniform(Times):
    """Uniform between zero and `upper`."""

    upper: Floats

    def take(self, rows: Rows) -> "Uniform":
        return Uniform(self.upper[rows])

    def survival(self, times: Floats) -> Floats:
        return np.clip(1 - times / self.upper[:, None], 0.0, 1.0)

    def quantile(self, probability: Floats | float) -> Floats:
        return probability * self.upper

    def rmst(self, horizon: Floats | float) -> Floats:
        end = np.minimum(horizon, self.upper)
        return end - end**2 / (2 * self.upper)


@dataclass(frozen=True)
class Fixed(Times):
    """A time without chance in it; infinity stands for no censoring."""

    time: Floats

    def take(self, rows: Rows) -> "Fixed":
        return Fixed(self.time[rows])

    def survival(self, times: Floats) -> Floats:
        return (times < self.time[:, None]).astype(np.float64)

    def quantile(self, probability: Floats | float) -> Floats:
        return self.time

    def rmst(self, horizon: Floats | float) -> Floats:
        return np.minimum(horizon, self.time)


@dataclass(frozen=True)
class Moved(Times):
    """shift + stretch * T."""

    base: Times | ShiftCurves
    shift: Floats
    stretch: float = 1.0

    def take(self, rows: Rows) -> "Moved":
        return Moved(self.base.take(rows), self.shift[rows], self.stretch)

    def survival(self, times: Floats) -> Floats:
        return self.base.survival((times - self.shift[:, None]) / self.stretch)

    def quantile(self, probability: Floats | float) -> Floats:
        return self.shift + self.stretch * self.base.quantile(probability)

    def rmst(self, horizon: Floats | float) -> Floats:
        left = horizon - self.shift
        after = self.base.rmst(np.where(left > 0, left / self.stretch, 1.0))
        return np.where(left > 0, self.shift + self.stretch * after, horizon)


#: family: (its parameters, a function of them)
FAMILIES: dict[str, tuple[tuple[str, ...], Callable[..., Times | ShiftCurves]]] = {
    "weibull": (("shape", "scale"), lambda k, scale: ShiftCurves(EXTREME, np.log(scale), 1 / k)),
    "exponential": (("rate",), lambda rate: ShiftCurves(EXTREME, -np.log(rate), 1.0)),
    "lognormal": (("meanlog", "sdlog"), lambda mean, sd: ShiftCurves(NORMAL, mean, sd)),
    "loglogistic": (("shape", "scale"), lambda k, s: ShiftCurves(LOGISTIC, np.log(s), 1 / k)),
    "poisson": (("mean",), Poisson),
    "uniform": (("upper",), Uniform),
    "fixed": (("time",), Fixed),
}

#: The families whose times have no density, so that a censored share cannot be solved for.
DISCRETE = ("poisson", "fixed")
