"""The censoring transformations: outcomes whose conditional mean is that of the uncensored one.

`time` and `event` are (n,). `outcome` holds the same subjects' curves S(t) = P(T > t), and
`censoring` their curves Sc(t) = P(C > t), each under the subject's own arm. G(t) = Sc(t-).
The estimand is RMST or survival at a horizon. At equal times, events precede censorings.

Sums are exact for step curves, to about 1e-7 under proportional hazards. A curve without jumps is
integrated over 200 cells, or 50 if it is a mean over posterior draws.
"""

from typing import NamedTuple

import numpy as np

from simstudy.cohort import Flags, Floats, Ints
from simstudy.curves import Curves
from simstudy.errors import InputError
from simstudy.estimands import Estimand
from simstudy.methods.nuisance.quadrature import (
    ConditionalMeans,
    Grid,
    Interpolant,
    blocks,
    integrals,
    inverse_survival,
    just_before,
)

#: Sc is raised to this wherever it is lower, so that no censoring weight exceeds 1,000.
FLOOR = 0.001


class Restricted(NamedTuple):
    #: U: follow-up, cut at the horizon.
    time: Floats
    #: D: whether the outcome is known, through an event or by reaching the horizon.
    known: Flags
    #: y: min(T, horizon), or whether T > horizon. It has a meaning only where it is known.
    value: Floats


def check_estimand(estimand: Estimand) -> None:
    if estimand.horizon is None:
        raise InputError(
            f"this method cannot estimate a difference in the {estimand.name}; "
            "choose the estimand rmst or survival, with a horizon"
        )


def restrict(time: Floats, event: Flags, estimand: Estimand) -> Restricted:
    cut = np.minimum(time, estimand.at)
    survived = (time > estimand.at) | ((time == estimand.at) & ~event)
    value = cut if estimand.kind == "rmst" else survived.astype(np.float64)
    return Restricted(cut, event | (time >= estimand.at), value)


def censoring_data(time: Floats, event: Flags, estimand: Estimand) -> tuple[Floats, Flags]:
    """The times and indicators to which a model of censoring is fitted.

    A subject whose event ties with a censoring was no longer at risk of it, and so leaves an
    instant earlier. That makes a time of zero negative: such a subject is never at risk.
    """
    cut, known, _ = restrict(time, event, estimand)
    censored = np.append(np.sort(cut[~known]), np.inf)
    tied = known & (censored[np.searchsorted(censored, cut)] == cut)
    return np.where(tied, just_before(cut), cut), ~known


def uncensored(time: Floats, censoring: Curves, estimand: Estimand) -> Floats:
    """G(U), before any floor. The floor binds for the subjects for whom this is below it."""
    before = just_before(np.minimum(time, estimand.at))
    return censoring.survival(before[:, None])[:, 0].astype(np.float64)


def reaching_horizon(censoring: Curves, estimand: Estimand) -> Floats:
    """G(horizon): each subject's chance of remaining uncensored to the end."""
    return censoring.survival(just_before(np.array([float(estimand.at)])))[:, 0]


def ipcw(
    time: Floats, event: Flags, censoring: Curves, estimand: Estimand, floor: float = FLOOR
) -> Floats:
    """D y / G(U)."""
    _, known, value = restrict(time, event, estimand)
    return known * value / np.maximum(uncensored(time, censoring, estimand), floor)


def buckley_james(time: Floats, event: Flags, outcome: Curves, estimand: Estimand) -> Floats:
    """D y + (1 - D) Q(U), where Q(t) = E[y | T > t]."""
    cut, known, result = restrict(time, event, estimand)
    censored = np.flatnonzero(~known)
    outcome, grid = outcome.take(censored), Grid.of(outcome, estimand.at)
    for block in blocks(len(censored), (outcome, len(grid.times))):
        means = ConditionalMeans.of(outcome.take(block), len(block), grid, estimand)
        result[censored[block]] = means.own(cut[censored[block]])
    return result


def doubly_robust(
    time: Floats,
    event: Flags,
    outcome: Curves,
    censoring: Curves,
    estimand: Estimand,
    floor: float | Floats = FLOOR,
) -> Floats:
    """Y_BJ / G(U), less the integral of Q d(1 / Sc) over times before U.

    Its conditional mean is right if either set of curves is. Each subject may have their own floor.
    """
    cut, known, value = restrict(time, event, estimand)
    weight = 1 / np.maximum(uncensored(time, censoring, estimand), floor)
    grid = Grid.of(outcome, estimand.at)
    edges, inside = _cells(outcome, grid, Grid.of(censoring, estimand.at))
    last = np.searchsorted(edges, cut, side="right") - 1

    result = np.empty(len(time))
    sizes = (outcome, max(len(grid.times), len(edges))), (censoring, len(edges))
    for rows in blocks(len(time), *sizes):
        means = ConditionalMeans.of(outcome.take(rows), len(rows), grid, estimand)
        q = means.common(inside)
        least = floor[rows] if isinstance(floor, np.ndarray) else floor
        w, stop = inverse_survival(censoring.take(rows), edges, last[rows], least)
        imputed = np.where(known[rows], value[rows], means.own(cut[rows]))
        result[rows] = augmented(imputed, weight[rows], q, w, stop)
    return result


def augmented(
    imputed: Floats, weight: Floats, q: Interpolant, w: Interpolant, stop: Ints
) -> Floats:
    """The doubly robust transformation, from Y_BJ, 1 / G(U), and tables over cells of time.

    `q` is Q in each cell and `w` is 1 / Sc at its start. In the cell `stop`, follow-up ends or
    the floor is reached.
    """
    return imputed * weight - (integrals(q, w, stop) + q.at(stop) * (weight - w.at(stop)))


def _cells(outcome: Curves, of_outcome: Grid, of_censoring: Grid) -> tuple[Floats, Floats]:
    """The starts of the cells for the integral of Q d(1 / Sc), and where to take Q in each.

    The integral is exact over the steps of either curve, so the coarser one serves. The exception
    is an outcome curve that reaches zero, beyond which Q rises with t.
    """
    horizon = of_outcome.times[-1:]
    if of_censoring.steps and (
        len(of_censoring.times) <= len(of_outcome.times)
        or (of_outcome.steps and not outcome.survival(just_before(horizon)).all())
    ):
        return of_censoring.times[:-1], of_censoring.times[:-1]
    return of_outcome.times[:-1], of_outcome.middles[:-1]
