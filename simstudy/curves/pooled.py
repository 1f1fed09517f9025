"""The posterior draws of several models as one set, and a posterior on discrete event times."""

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
class DiscreteTimePosterior(Posterior):
    """T is the first of the `event_times` at or after a latent time less `offset`.

    Past the last of them nothing is known of the grid, and time is continuous.
    """

    latent: Posterior
    event_times: Floats
    offset: float
    last_time: float = np.inf

    @property
    def inverts_mean_curve(self) -> bool:
        return self.latent.inverts_mean_curve

    def take(self, rows: Rows) -> "DiscreteTimePosterior":
        return replace(self, latent=self.latent.take(rows))

    def survival(self, times: Floats) -> Floats:
        return self.latent.survival(latent_time(self.event_times, self.offset, times))

    def quantile(self, probability: float) -> Floats:
        if self.inverts_mean_curve:
            return self._recorded(self.latent.quantile(probability))
        return super().quantile(probability)

    def _recorded(self, latent: Floats) -> Floats:
        time = latent - self.offset
        recorded = self.event_times[np.searchsorted(self.event_times[:-1], time)]
        return np.where(time > self.event_times[-1], time, recorded)

    def draws(self, estimand: Estimand) -> Floats:
        if estimand.kind == "quantile":
            return self._recorded(self.latent.draws(estimand)).astype(np.float32)
        end = min(estimand.at, self.event_times[-1])
        if estimand.kind == "survival":
            return self._survival_draws(estimand.at)
        starts = np.append(0.0, self.event_times[(self.event_times > 0) & (self.event_times < end)])
        area = self._survival_draws(0.0) * 0
        for start, width in zip(starts, np.diff(starts, append=end), strict=True):
            area += float(width) * self._survival_draws(start)
        if estimand.at > end:
            area += self.latent.draws(Estimand("rmst", estimand.at + self.offset))
            area -= self.latent.draws(Estimand("rmst", end + self.offset))
        return area

    def _survival_draws(self, time: float) -> Floats:
        latent = float(latent_time(self.event_times, self.offset, np.array(time)))
        with np.errstate(divide="ignore"):  # before the first event time, the log time is -inf
            return self.latent.draws(Estimand("survival", latent))


def latent_time(event_times: Floats, offset: float, times: Floats) -> Floats:
    """The latent time that has passed exactly when T > `times`; 0 before the first event time."""
    passed = np.append(0.0, event_times + offset)[np.searchsorted(event_times, times, side="right")]
    return np.where(times > event_times[-1], times + offset, passed)
