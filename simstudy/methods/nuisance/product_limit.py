"""The weighted product-limit estimator, behind every Kaplan-Meier curve of this package."""

from dataclasses import dataclass

import numpy as np

from simstudy.cohort import Flags, Floats, Ints
from simstudy.curves import Curves, GridCurves
from simstudy.estimands import Estimand
from simstudy.methods.nuisance.quadrature import blocks, inverse_survival, totals


@dataclass(frozen=True)
class LifeTable:
    """The weight that fails, and that is at risk, at each event time; each is (groups, times)."""

    times: Floats
    deaths: Floats
    at_risk: Floats

    @classmethod
    def of(
        cls,
        time: Floats,
        event: Flags,
        weight: Floats | None = None,
        group: Ints | int = 0,
        groups: int = 1,
    ) -> "LifeTable":
        """A subject censored at an event's time is still at risk of it."""
        times = np.unique(time[event])
        shape = groups, len(times) + 1
        place = group * shape[1] + np.searchsorted(times, time, side="right")
        weight = np.ones(len(time)) if weight is None else weight
        deaths, leaving = (
            np.bincount(place, w, shape[0] * shape[1])
            .reshape(shape)[:, 1:]
            .astype(float, copy=False)
            for w in (weight * event, weight)
        )
        return cls(times, deaths, _from_the_end(leaving))

    def curves(self) -> GridCurves:
        hazard = self.deaths / np.where(self.deaths > 0, self.at_risk, 1.0)
        return GridCurves(self.times, np.maximum(1 - hazard, 0.0).cumprod(axis=1))

    def greenwood(self, estimand: Estimand) -> float:
        """The estimand's variance, for one unweighted group without events past the horizon."""
        survival, deaths, at_risk = self.curves().values[0], self.deaths[0], self.at_risk[0]
        if estimand.kind == "rmst":
            ahead = _from_the_end(survival * np.diff(self.times, append=estimand.at))
        else:
            ahead = survival[-1:]
        # Where everyone at risk fails, nothing lies ahead and the term is zero.
        return float(np.sum(ahead**2 * deaths / (at_risk * np.maximum(at_risk - deaths, 1))))


def _from_the_end(values: Floats) -> Floats:
    return np.cumsum(values[..., ::-1], axis=-1)[..., ::-1]


def at_risk_uncensored(
    times: Floats, time: Floats, weight: Floats, censoring: Curves, floor: float
) -> Floats:
    """At each of `times`, the sum of weight / max(G(t), floor) over the subjects at risk."""
    edges, last = np.append(0.0, times), np.searchsorted(times, time, side="right")
    result = np.zeros(len(edges))
    for rows in blocks(len(time), (censoring, len(edges))):
        table, stop = inverse_survival(censoring.take(rows), edges, last[rows], floor)
        result += totals(table, weight[rows], stop)
        floored = weight[rows] * (stop < last[rows]) / floor
        leaving, entering = (np.bincount(at, floored, len(edges)) for at in (last[rows], stop))
        result += _from_the_end(np.subtract(leaving, entering, dtype=np.float64))
    return result[1:]
