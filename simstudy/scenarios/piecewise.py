"""Times with a piecewise constant hazard: a law that can follow any fitted curve closely."""

from dataclasses import dataclass

import numpy as np
from scipy.special import exprel

from simstudy.cohort import Floats, Rows
from simstudy.curves.families import Times


@dataclass(frozen=True)
class Piecewise(Times):
    """`hazard` is (n, k): the cumulative hazard at the k `knots`, the first of which is zero.

    Beyond the last knot the hazard is `tail`, which is positive. Without one, whoever is left
    there has that time.
    """

    knots: Floats
    hazard: Floats
    tail: Floats | None

    def take(self, rows: Rows) -> "Piecewise":
        tail = None if self.tail is None else self.tail[rows]
        return Piecewise(self.knots, self.hazard[rows], tail)

    def _piece(self, left: np.ndarray) -> tuple[Floats, Floats]:
        """The cumulative hazard at the knots `left`, (n, m) or (1, m), and the rate after them."""
        last = len(self.knots) - 1
        low, high = (
            np.take_along_axis(self.hazard, at, axis=1).astype(np.float64)
            for at in (left, np.minimum(left + 1, last))
        )
        rate = (high - low) / np.append(np.diff(self.knots), 1.0)[left]
        return low, rate if self.tail is None else np.where(left == last, self.tail[:, None], rate)

    def survival(self, times: Floats) -> Floats:
        times = np.maximum(np.atleast_2d(times), 0.0)
        left = np.searchsorted(self.knots, times, side="right") - 1
        low, rate = self._piece(left)
        if self.tail is None:
            within = np.minimum(times, self.knots[-1]) - self.knots[left]
            return np.exp(-low - rate * within) * (times < self.knots[-1])
        return np.exp(-low - rate * (times - self.knots[left]))

    def quantile(self, probability: Floats | float) -> Floats:
        level = -np.log1p(-np.asarray(probability, dtype=np.float64)).reshape(-1, 1)
        left = np.count_nonzero(self.hazard[:, 1:] < level, axis=1)[:, None]
        low, rate = self._piece(left)
        return (self.knots[left] + (level - low) / np.where(rate > 0, rate, np.inf))[:, 0]

    def rmst(self, horizon: Floats | float) -> Floats:
        widths = np.append(np.diff(self.knots), 0.0 if self.tail is None else np.inf)
        area = np.zeros(len(self.hazard))
        for k, width in enumerate(widths):
            low, rate = (column[:, 0] for column in self._piece(np.array([[k]])))
            span = np.clip(horizon - self.knots[k], 0.0, width)
            area += np.exp(-low) * span * exprel(-rate * span)
        return area
