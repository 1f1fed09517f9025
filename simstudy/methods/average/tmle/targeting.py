"""The targeting step for one arm, and the influence of each subject on its result.

With hazards h_k at the arm's event times t_k, let R_k be the estimand's expected remainder for a
subject who survives t_k. The efficient influence function sums R_k (dN_k - h_k) / (e G(t_k)) over
time. Adding one number to every logit h_k makes the term of t_k vanish. R_k depends on later
hazards alone, so one sweep back in time solves all these equations exactly.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from simstudy.cohort import Flags, Floats, Ints
from simstudy.curves import HazardCurves
from simstudy.estimands import Estimand
from simstudy.methods.classifiers.logistic import odds_multiplier

#: Beyond this many distinct event times in an arm, neighbouring ones are merged.
MAX_TIMES = 100


@dataclass(frozen=True)
class EventTimes:
    """An arm's follow-up, on its distinct event times up to the horizon."""

    times: Floats
    #: The last original event time that each stands for.
    ends: Floats
    #: At how many of them each subject is at risk, and whether the last is their event.
    exit: Ints
    event: Flags

    @classmethod
    def of(cls, time: Floats, event: Flags) -> "EventTimes":
        """Merged events happen at their mean time, which leaves an uncensored RMST exact."""
        distinct, which, counts = np.unique(time[event], return_inverse=True, return_counts=True)
        cell, times = np.arange(len(distinct)), distinct
        if len(distinct) > MAX_TIMES:
            # Half the cuts are even in the number at risk, and half in its logarithm, so that
            # neither many subjects nor a large share of those left leave within one cell.
            at_risk = len(time) - np.searchsorted(np.sort(time), distinct)
            place = sum((v[0] - v) / (v[0] - v[-1]) for v in (at_risk, np.log(at_risk)))
            cell = np.unique(np.floor(place * (MAX_TIMES - 1) / 2), return_inverse=True)[1]
            times = np.bincount(cell, counts * distinct) / np.bincount(cell, counts)
        exit_ = np.searchsorted(times, time, side="right")
        exit_[event] = cell[which] + 1
        return cls(times, distinct[np.diff(cell, append=len(cell)) > 0], exit_, event)


class Targeted(NamedTuple):
    """For every subject of the cohort. The arm's estimate is the mean of `value`."""

    value: Floats
    #: The subject's term of the efficient influence function, over n; zero in the other arm.
    correction: Floats
    #: The same with each residual enlarged for its leverage, which fitting has taken from it.
    enlarged: Floats
    #: The derivative of the estimate in the subject's log risk, with the targeting repeated.
    sensitivity: Floats
    #: The subject's weight at their last event time at risk, and whether the bound capped it.
    weight: Floats
    capped: Flags


@dataclass(frozen=True)
class Weights:
    """The inverse chance of being in the arm and uncensored, at each of the arm's event times."""

    assigned: Floats
    risk: Floats
    #: The cumulative baseline hazard of censoring just before each time.
    baseline: Floats
    #: The least chance that a weight uses at each time.
    floors: Floats

    @classmethod
    def of(
        cls, assigned: Floats, censoring: HazardCurves, times: Floats, bound: float
    ) -> "Weights":
        """No weight exceeds `bound` times that of a subject with the average chance."""
        risk, baseline = censoring.risk, censoring.baseline_at(times, before=True)
        average = np.array([assigned @ np.exp(-at * risk) for at in baseline]) / len(risk)
        return cls(assigned, risk, baseline, np.maximum(average / bound, 1e-50))

    def at(self, k: int, count: int) -> Floats:
        """The weights of the first `count` subjects."""
        chance = self.assigned[:count] * np.exp(-self.baseline[k] * self.risk[:count])
        return 1 / np.maximum(chance, self.floors[k])


def target(
    follow_up: EventTimes,
    rows: Ints,
    outcome: HazardCurves,
    censoring: HazardCurves,
    assigned: Floats,
    bound: float,
    estimand: Estimand,
) -> Targeted:
    """`rows` are the arm's subjects. The curves, and the chance of the arm, are everyone's."""
    exit_, event = np.zeros(len(assigned), dtype=np.intp), np.zeros(len(assigned), dtype=bool)
    exit_[rows], event[rows] = follow_up.exit, follow_up.event
    order = np.argsort(-exit_, kind="stable")
    times = follow_up.times
    widths = np.diff(times, prepend=0.0, append=estimand.at)
    sweep = _Sweep(
        np.searchsorted(-exit_[order], -np.arange(len(times) + 1)),
        event[order],
        outcome.risk[order],
        np.diff(outcome.baseline_at(follow_up.ends), prepend=0.0),
        widths if estimand.kind == "rmst" else np.append(np.zeros(len(times)), 1.0),
        Weights.of(assigned[order], censoring.take(order), times, bound),
    )
    back = np.argsort(order)
    return Targeted._make(values[back] for values in sweep.influence(*sweep.solve()))


@dataclass(frozen=True)
class _Sweep:
    """Subjects run from those who stay longest to the other arm, so each risk set is a prefix."""

    #: The size of the risk set at each event time, and then zero.
    at_risk: Ints
    event: Flags
    risk: Floats
    #: The baseline hazard's jump at each event time.
    hazard: Floats
    #: What surviving is worth before the first event time, and after each.
    widths: Floats
    weights: Weights

    def odds(self, k: int, count: int | None = None) -> Floats:
        """The outcome model's odds of an event at time k, for the first `count` subjects."""
        return np.expm1(np.clip(self.hazard[k] * self.risk[:count], 1e-30, 30.0))

    def risk_set(self, k: int, remainder: Floats) -> tuple[Flags, Floats, Floats]:
        """For those at risk at time k: their events, weights, and weights times remainders."""
        events = self.event[: self.at_risk[k]].copy()
        events[: self.at_risk[k + 1]] = False
        weight, own = self.weights.at(k, len(events)), remainder[: len(events)]
        # Where nobody survives a later time, nothing remains, and the weights alone decide.
        return events, weight, weight * np.maximum(own, 1e-9 * own.max() + 1e-200)

    def solve(self) -> tuple[Floats, Floats]:
        """The factor on the odds at each time, and each subject's targeted value."""
        factors, remainder = np.empty(len(self.hazard)), np.full(len(self.risk), self.widths[-1])
        for k in reversed(range(len(factors))):
            odds, (events, _, clever) = self.odds(k), self.risk_set(k, remainder)
            factors[k] = odds_multiplier(odds[: len(events)], events, clever)
            remainder = self.widths[k] + remainder / (1 + factors[k] * odds)
        return factors, remainder

    def derivatives(self, factors: Floats, value: Floats) -> tuple[Floats, Floats]:
        """The mean value's fall with each log factor, and its derivative in each log risk."""
        n = len(value)
        fall, sensitivity = np.zeros(len(factors)), np.zeros(n)
        alive, ahead = np.ones(n), value.copy()
        for k, factor in enumerate(factors):
            odds = self.odds(k)
            survive = 1 / (1 + factor * odds)
            ahead -= alive * self.widths[k]
            change = np.maximum(ahead, 0.0) * (1 - survive) / n
            fall[k] = change.sum()
            sensitivity -= change * _slope(odds)
            alive *= survive
        return fall, sensitivity

    def influence(self, factors: Floats, value: Floats) -> Targeted:
        """Linearise each time's equation, so that a residual there moves its factor."""
        fall, sensitivity = self.derivatives(factors, value)
        correction, enlarged, weights = np.zeros((3, len(value)))
        capped = np.zeros(len(value), dtype=bool)
        remainder = np.full(self.at_risk[0], self.widths[-1])
        for k in reversed(range(len(factors))):
            events, weight, clever = self.risk_set(k, remainder)
            count, odds = len(events), self.odds(k, len(remainder))
            survive = 1 / (1 + factors[k] * odds)
            remainder = self.widths[k] + remainder * survive
            odds, survive = odds[:count], survive[:count]

            residual = 1 - survive - events
            curvature = clever * survive * (survive * factors[k] * odds)
            leverage = curvature / curvature.sum()
            # The two agree where the model fits. Among a few subjects whose events it thought all
            # but impossible, the equation is flat, and its linearisation alone would explode.
            total = max(curvature.sum(), clever @ residual**2 / 2)
            term = fall[k] * (clever * residual / total)
            correction[:count] += term
            enlarged[:count] += term / np.sqrt(np.maximum(1 - leverage, 0.25))
            sensitivity[:count] += fall[k] * leverage * _slope(odds)

            leaving = slice(self.at_risk[k + 1], count)
            weights[leaving] = weight[leaving]
            capped[leaving] = weight[leaving] == 1 / self.weights.floors[k]
        return Targeted(value, correction, enlarged, sensitivity, weights, capped)


def _slope(odds: Floats) -> Floats:
    """The derivative of the logit hazard in the log risk."""
    return np.log1p(odds) * (1 + 1 / odds)
