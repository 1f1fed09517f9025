"""Whole survival curves from their values at a few knots, for methods that estimate only those."""

from dataclasses import dataclass

import numpy as np

from simstudy.cohort import Flags, Floats
from simstudy.curves import GridCurves
from simstudy.methods.learners.cox import RiskSets

#: Steps are at this many quantiles of the event times. They include every time that holds more
#: than one in so many events.
_MOST_STEPS = 512


@dataclass(frozen=True)
class Interpolation:
    """Straight lines between the `knots` where time is continuous, and steps where it has ties.

    A tie shows that the curves jump, and a line would move part of each jump to earlier times.
    The fall between two knots is then shared among the event times as in the pooled curve.
    """

    knots: Floats
    #: The times of the steps, and the share of its interval's fall that is yet to come after each.
    steps: Floats | None = None
    remaining: Floats | None = None

    @classmethod
    def of(cls, knots: Floats, time: Floats, event: Flags) -> "Interpolation":
        ordered = np.sort(time)
        if not np.isin(ordered[1:][ordered[1:] == ordered[:-1]], time[event]).any():
            return cls(knots)
        events = np.sort(time[event & (time <= knots[-1])])
        ranks = np.linspace(0, len(events) - 1, min(len(events), _MOST_STEPS)).astype(np.intp)
        steps = np.union1d(events[ranks], knots)
        pooled = RiskSets(time, event, "efron").baseline(np.zeros(len(time))).curves(np.zeros(1))
        at_knots, interval = np.append(1.0, pooled.survival(knots)), np.searchsorted(knots, steps)
        high, low = at_knots[interval], at_knots[interval + 1]
        remaining = (pooled.survival(steps)[0] - low) / np.where(high > low, high - low, 1.0)
        return cls(knots, steps, remaining)

    def curves(self, values: Floats, last_time: float) -> GridCurves:
        """`values` is (n, knots), and never rises along a row."""
        if self.steps is None or self.remaining is None:
            return GridCurves(self.knots, values, last_time, linear=True)
        interval = np.searchsorted(self.knots, self.steps)
        falls = -np.diff(values, axis=1, prepend=1.0)
        stepped = values[:, interval] + falls[:, interval] * self.remaining
        return GridCurves(self.steps, stepped, last_time)
