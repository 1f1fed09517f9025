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
        """The curves of some subjects.

        Parameters
        ----------
        rows : indices, mask or slice
            The subjects.
        """

    @abstractmethod
    def survival(self, times: Floats) -> Floats:
        """S at some times, as (n, k).

        Parameters
        ----------
        times : ndarray of shape (k,) or (n, k)
            The same times for all subjects, or each one's own.
        """

    @abstractmethod
    def quantile(self, probability: float) -> Floats:
        """inf{t: S(t) <= 1 - probability}, as (n,); infinite where the curve stays above.

        Parameters
        ----------
        probability : float
            The share who have had the event; 0.5 gives the median.
        """

    @abstractmethod
    def rmst(self, horizon: float) -> Floats:
        """The restricted mean survival time, as (n,).

        Parameters
        ----------
        horizon : float
            The area under S is taken from 0 to this time.
        """

    def value(self, estimand: Estimand) -> Floats:
        """Each subject's estimand, as (n,).

        Parameters
        ----------
        estimand : Estimand
            A quantile, RMST or survival.
        """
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
        """The estimand in each draw, as (n, draws).

        Parameters
        ----------
        estimand : Estimand
            A quantile, RMST or survival.
        """

    def quantile(self, probability: float) -> Floats:
        return self.draws(Estimand("quantile", probability)).mean(axis=1, dtype=np.float64)

    def rmst(self, horizon: float) -> Floats:
        return self.draws(Estimand("rmst", horizon)).mean(axis=1, dtype=np.float64)
