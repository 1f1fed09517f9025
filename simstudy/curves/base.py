"""What every family of survival curves offers."""

from abc import ABC, abstractmethod

import numpy as np

from simstudy.cohort import Floats, Rows
from simstudy.estimands import Estimand


class Curves(ABC):
    """One survival curve S(t) = P(T > t) for each of n subjects."""

    #: The last time that the data support. A quantile beyond it is not identified.
    last_time: float = np.inf

    @abstractmethod
    def take(self, rows: Rows) -> "Curves":
        """The curves of some subjects."""

    @abstractmethod
    def survival(self, times: Floats) -> Floats:
        """S at `times`, as (n, k). `times` is (k,) for all subjects, or (n, k) for each."""

    @abstractmethod
    def quantile(self, probability: float) -> Floats:
        """inf{t: S(t) <= 1 - probability}, as (n,); infinite where the curve stays above."""

    @abstractmethod
    def rmst(self, horizon: float) -> Floats:
        """The area under S from 0 to `horizon`, as (n,)."""

    def value(self, estimand: Estimand) -> Floats:
        if estimand.kind == "quantile":
            return self.quantile(estimand.at)
        if estimand.kind == "rmst":
            return self.rmst(estimand.at)
        return self.survival(np.array([estimand.at]))[:, 0]


class Posterior(Curves):
    """Curves with posterior draws. A point estimate is the mean of its draws."""

    @property
    def inverts_mean_curve(self) -> bool:
        """Whether `quantile` is instead that of the mean curve, and infinite past `last_time`."""
        return False

    @abstractmethod
    def take(self, rows: Rows) -> "Posterior": ...

    @abstractmethod
    def draws(self, estimand: Estimand) -> Floats:
        """The estimand in each draw, as (n, draws)."""

    def quantile(self, probability: float) -> Floats:
        return self.draws(Estimand("quantile", probability)).mean(axis=1, dtype=np.float64)

    def rmst(self, horizon: float) -> Floats:
        return self.draws(Estimand("rmst", horizon)).mean(axis=1, dtype=np.float64)
