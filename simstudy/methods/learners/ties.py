"""Continuous, positive latent times behind times that are heavily tied or zero."""

from dataclasses import dataclass

import numpy as np

from simstudy.cohort import Flags, Floats
from simstudy.curves import Posterior
from simstudy.curves.pooled import TickingPosterior, last_tick
from simstudy.errors import FitError

_MOST_TICKS = 100


@dataclass(frozen=True)
class Clock:
    """A clock ticks if events fall on at most 100 times, with two or more on each on average.

    An event then happened somewhere in the stretch that ends at its tick, and is given a uniform
    time there. `offset` makes room for the stretch before an event at time zero.
    """

    ticks: Floats | None
    offset: float = 0.0

    @classmethod
    def of(cls, time: Floats, event: Flags) -> "Clock":
        if np.ptp(time) == 0:
            raise FitError(f"all {len(time)} times are equal, so their spread cannot be estimated")
        ticks = np.unique(time[event])
        if len(ticks) > min(_MOST_TICKS, np.count_nonzero(event) / 2):
            return cls(None)
        return cls(ticks, 0.0 if ticks[0] else float(time[time > 0].min()))

    def moves(self, time: Floats) -> bool:
        return self.ticks is not None or not time.all()

    def latent(self, time: Floats, event: Flags, rng: np.random.Generator) -> Floats:
        back = rng.random(len(time))
        if self.ticks is None:
            first = time[time > 0].min()
            return np.where(time > 0, time, first * np.where(event, 1 - back, 0.01))
        gaps = np.diff(self.ticks + self.offset, prepend=0.0)
        gaps[0] = gaps[:2].min()
        moved = last_tick(self.ticks, self.offset, time)
        moved[event] -= back[event] * gaps[np.searchsorted(self.ticks, time[event])]
        # Censoring before the first tick says nothing, like censoring before any event.
        return np.where(moved > 0, moved, moved[event].min() / 2)

    def read(self, latent: Posterior) -> Posterior:
        if self.ticks is None:
            return latent
        return TickingPosterior(latent, self.ticks, self.offset, latent.last_time - self.offset)
