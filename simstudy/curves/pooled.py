"""The posterior draws of several models as one set, read off a clock that may tick."""

from dataclasses import dataclass, replace

import numpy as np

from simstudy.cohort import Floats, Ints, Rows
from simstudy.curves.base import Posterior
from simstudy.estimands import Estimand


@dataclass(frozen=True)
class PooledPosterior(Posterior):
    """`source` gives, for each draw, the member that it comes from."""

    members: tuple[Posterior, ...]
    source: Ints

    def take(self, rows: Rows) -> "PooledPosterior":
        return replace(self, members=tuple(member.take(rows) for member in self.members))

    def draws(self, estimand: Estimand) -> Floats:
        pooled = np.hstack([member.draws(estimand) for member in self.members])
        return pooled.take(np.argsort(np.argsort(self.source, kind="stable")), axis=1)

    def survival(self, times: Floats) -> Floats:
        curves = [member.survival(times) for member in self.members]
        return np.minimum(np.average(curves, axis=0, weights=np.bincount(self.source)), 1.0)


@dataclass(frozen=True)
class TickingPosterior(Posterior):
    """T is the first of the `ticks` at or after a latent time less `offset`.

    Past the last tick, nothing is known about the clock, and it runs smoothly.
    """

    latent: Posterior
    ticks: Floats
    offset: float
    last_time: float = np.inf

    @property
    def inverts_mean_curve(self) -> bool:
        return self.latent.inverts_mean_curve

    def take(self, rows: Rows) -> "TickingPosterior":
        return replace(self, latent=self.latent.take(rows))

    def survival(self, times: Floats) -> Floats:
        return self.latent.survival(last_tick(self.ticks, self.offset, times))

    def quantile(self, probability: float) -> Floats:
        if self.inverts_mean_curve:
            return self._next_tick(self.latent.quantile(probability))
        return super().quantile(probability)

    def _next_tick(self, latent: Floats) -> Floats:
        time = latent - self.offset
        tick = self.ticks[np.searchsorted(self.ticks[:-1], time)]
        return np.where(time > self.ticks[-1], time, tick)

    def draws(self, estimand: Estimand) -> Floats:
        if estimand.kind == "quantile":
            return self._next_tick(self.latent.draws(estimand)).astype(np.float32)
        end = min(estimand.at, self.ticks[-1])
        if estimand.kind == "survival":
            return self._survival_draws(estimand.at)
        starts = np.append(0.0, self.ticks[(self.ticks > 0) & (self.ticks < end)])
        area = self._survival_draws(0.0) * 0
        for start, width in zip(starts, np.diff(starts, append=end), strict=True):
            area += float(width) * self._survival_draws(start)
        if estimand.at > end:
            area += self.latent.draws(Estimand("rmst", estimand.at + self.offset))
            area -= self.latent.draws(Estimand("rmst", end + self.offset))
        return area

    def _survival_draws(self, time: float) -> Floats:
        latent = float(last_tick(self.ticks, self.offset, np.array(time)))
        with np.errstate(divide="ignore"):  # before the first tick, the log time is -inf
            return self.latent.draws(Estimand("survival", latent))


def last_tick(ticks: Floats, offset: float, times: Floats) -> Floats:
    """The latent time that has passed exactly when T > `times`; 0 before the first tick."""
    passed = np.append(0.0, ticks + offset)[np.searchsorted(ticks, times, side="right")]
    return np.where(times > ticks[-1], times + offset, passed)
