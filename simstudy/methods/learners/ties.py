"""Continuous, positive latent times behind times that are heavily tied or zero."""

from dataclasses import dataclass

import numpy as np

from simstudy.cohort import Flags, Floats
from simstudy.curves import Posterior
from simstudy.curves.pooled import DiscreteTimePosterior, latent_time
from simstudy.errors import FitError

_MOST_EVENT_TIMES = 100


@dataclass(frozen=True)
class TimeScale:
    """Time is discrete if events fall on at most 100 times, two or more on each on average.

    An event is then censored to the interval that ends at its recorded time, and is given a
    uniform time there. `offset` makes room for the interval before an event at time zero.
    """

    #: The distinct event times; None if time is continuous.
    event_times: Floats | None
    offset: float = 0.0

    @classmethod
    def of(cls, time: Floats, event: Flags) -> "TimeScale":
        if np.ptp(time) == 0:
            raise FitError(f"all {len(time)} times are equal, so their spread cannot be estimated")
        event_times = np.unique(time[event])
        if len(event_times) > min(_MOST_EVENT_TIMES, np.count_nonzero(event) / 2):
            return cls(None)
        return cls(event_times, 0.0 if event_times[0] else float(time[time > 0].min()))

    def moves(self, time: Floats) -> bool:
        return self.event_times is not None or not time.all()

    def latent(self, time: Floats, event: Flags, rng: np.random.Generator) -> Floats:
        back = rng.random(len(time))
        if self.event_times is None:
            first = time[time > 0].min()
            return np.where(time > 0, time, first * np.where(event, 1 - back, 0.01))
        gaps = np.diff(self.event_times + self.offset, prepend=0.0)
        gaps[0] = gaps[:2].min()
        moved = latent_time(self.event_times, self.offset, time)
        moved[event] -= back[event] * gaps[np.searchsorted(self.event_times, time[event])]
        # Censoring before the first event time says nothing, like censoring before any event.
        return np.where(moved > 0, moved, moved[event].min() / 2)

    def read(self, latent: Posterior) -> Posterior:
        if self.event_times is None:
            return latent
        return DiscreteTimePosterior(
            latent, self.event_times, self.offset, latent.last_time - self.offset
        )
