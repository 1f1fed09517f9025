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
from simstudy.methods.classifiers.logistic import intercept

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
    #: The same with each residual enlarged by its leverage, as if the subject were left out.
    left_out: Floats
    #: The derivative of the estimate in the subject's log risk, with the targeting repeated.
    sensitivity: Floats
    #: At the subject's last event time at risk: their weight, and whether the bound capped it.
    weight: Floats
    capped: Flags


def target(
    follow_up: EventTimes,
    rows: Ints,
    outcome: HazardCurves,
    censoring: HazardCurves,
    assigned: Floats,
    bound: float,
    estimand: Estimand,
) -> Targeted:
    """`rows` are the arm's subjects. The curves, and the chance of the arm, are everyone's.

    No weight exceeds `bound` times that of a subject with the average chance of being in the arm
    and uncensored at that time.
    """
    times, n = follow_up.times, len(assigned)
    widths = np.diff(times, prepend=0.0, append=estimand.at)
    if estimand.kind == "survival":
        widths = np.append(np.zeros(len(times)), 1.0)
    hazard = np.diff(_cumulative(outcome, follow_up.ends, "right"), prepend=0.0)
    dropout = _cumulative(censoring, times, "left")
    # Those who stay longest come first, and the other arm last, so that risk sets are prefixes.
    exit_, event = np.zeros(n, dtype=np.intp), np.zeros(n, dtype=bool)
    exit_[rows], event[rows] = follow_up.exit, follow_up.event
    order = np.argsort(-exit_, kind="stable")
    exit_, event, assigned = exit_[order], event[order], assigned[order]
    risk, dropout_risk = outcome.risk[order], censoring.risk[order]
    at_risk = np.searchsorted(-exit_, -np.arange(len(times) + 1), side="left")

    def subjects(k: int, remainder: Floats) -> tuple[Floats, Flags, Floats, Floats, Flags]:
        """For those at risk at time k: logit hazards, events, clever covariates and weights."""
        m = at_risk[k]
        chance = assigned[:m] * np.exp(-dropout[k] * dropout_risk[:m])
        weight = 1 / np.maximum(chance, floors[k])
        clever = weight * np.maximum(remainder[:m], 1e-9 * remainder[:m].max() + 1e-200)
        return _odds(hazard[k] * risk[:m]), event[:m] & (exit_[:m] == k + 1), clever, weight, chance

    floors = np.array([assigned @ np.exp(-d * dropout_risk) for d in dropout]) / (n * bound)
    floors = np.maximum(floors, 1e-50)
    shifts, value = np.empty(len(times)), np.full(n, widths[-1])
    for k in reversed(range(len(times))):
        odds, events, clever, _, _ = subjects(k, value)
        shifts[k] = np.exp(intercept(np.log(odds), events, clever))
        value = widths[k] + value / (1 + shifts[k] * _odds(hazard[k] * risk))

    demand, sensitivity = _derivatives(value, risk, hazard, shifts, widths)
    correction, left_out, weights, capped = (
        np.zeros(n),
        np.zeros(n),
        1 / assigned,
        np.zeros(n, bool),
    )
    remainder = np.full(at_risk[0], widths[-1])
    for k in reversed(range(len(times))):
        odds, events, clever, weight, chance = subjects(k, remainder)
        m, own = len(odds), slice(at_risk[k + 1], at_risk[k])
        survive = 1 / (1 + shifts[k] * odds)
        supply = clever * survive * survive * shifts[k] * odds
        gain = demand[k] / supply.sum()
        term = gain * clever * (1 - survive - events)
        correction[:m] += term
        left_out[:m] += term / np.maximum(1 - supply / supply.sum(), 0.5)
        sensitivity[:m] += gain * supply * _slope(odds)
        weights[own], capped[own] = weight[own], chance[own] < floors[k]
        remainder = widths[k] + remainder / (1 + shifts[k] * _odds(hazard[k] * risk[: at_risk[0]]))
    back = np.argsort(order)
    return Targeted(*(v[back] for v in (value, correction, left_out, sensitivity, weights, capped)))


def _cumulative(curves: HazardCurves, times: Floats, side: str) -> Floats:
    return np.append(0.0, curves.baseline)[np.searchsorted(curves.times, times, side=side)]


def _odds(hazard: Floats) -> Floats:
    return np.expm1(np.clip(hazard, 1e-30, 30.0))


def _slope(odds: Floats) -> Floats:
    """The derivative of the logit hazard in the log risk."""
    return np.log1p(odds) * (1 + 1 / odds)


def _derivatives(
    value: Floats, risk: Floats, hazard: Floats, shifts: Floats, widths: Floats
) -> tuple[Floats, Floats]:
    """Minus the mean value's derivative in each shift, and its derivative in each log risk."""
    n = len(value)
    demand, sensitivity = np.zeros(len(hazard)), np.zeros(n)
    alive, ahead = np.ones(n), value.copy()
    for k, shift in enumerate(shifts):
        odds = _odds(hazard[k] * risk)
        survive = 1 / (1 + shift * odds)
        ahead -= alive * widths[k]
        change = np.maximum(ahead, 0.0) * (1 - survive) / n
        demand[k] = change.sum()
        sensitivity -= change * _slope(odds)
        alive *= survive
    return demand, sensitivity
