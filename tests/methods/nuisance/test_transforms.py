"""The censoring transformations, against their definitions written out as loops."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

from simstudy.curves import EXTREME, GridCurves, HazardCurves, ShiftCurves
from simstudy.curves.families import Fixed, Moved, Poisson
from simstudy.estimands import Estimand
from simstudy.methods.nuisance import quadrature, transforms
from simstudy.methods.nuisance.quadrature import CellCurves

KINDS = ("rmst", "survival")
FAMILIES = ("hazards", "grid", "cells")


def step_curves(family, rng, n, times, spread=1.5):
    """Random curves and their jump times. Curves on a grid may fall to zero."""
    jumps = np.sort(rng.choice(times, rng.integers(1, len(times)), replace=False))
    if family == "hazards":
        baseline = np.cumsum(rng.exponential(1 / len(jumps), len(jumps)))
        return HazardCurves(jumps, baseline, spread * rng.uniform(-2, 2, n)), jumps
    factors = rng.uniform(0.6, 1, (n, len(jumps))) * (rng.random((n, len(jumps))) > 0.02)
    grid = GridCurves(jumps, np.cumprod(factors, axis=1))
    return (grid if family == "grid" else CellCurves(grid, rng.integers(4, size=n))), jumps


def by_definition(time, event, outcome, censoring, jumps, estimand, floor):
    """(IPCW, Buckley-James, doubly robust) for one subject, whose curves jump only at `jumps`."""
    tau = estimand.at

    def s(t):
        return outcome.survival(np.array([t]))[0, 0]

    def sc(t):
        return max(censoring.survival(np.array([t]))[0, 0], floor)

    def q(t):
        if estimand.kind == "survival":
            return s(tau) / s(t) if s(t) else 0.0
        edges = [t, *(u for u in jumps if t < u < tau), tau]
        area = np.diff(edges) @ [s(u) for u in edges[:-1]]
        return t + area / s(t) if s(t) else t

    u, known = min(time, tau), event or time >= tau
    y = u if estimand.kind == "rmst" else float(time > tau or (time == tau and not event))
    imputed = y if known else q(u)
    correction = sum(q(t) * (1 / sc(t) - 1 / sc(t - 1e-9)) for t in jumps if t < u)
    return known * y / sc(u - 1e-9), imputed, imputed / sc(u - 1e-9) - correction


def all_three(time, event, outcome, censoring, estimand, floor=transforms.FLOOR):
    return np.column_stack(
        [
            transforms.ipcw(time, event, censoring, estimand, floor),
            transforms.buckley_james(time, event, outcome, estimand),
            transforms.doubly_robust(time, event, outcome, censoring, estimand, floor),
        ]
    )


@settings(derandomize=True, deadline=None, max_examples=80)
@given(
    st.integers(0, 10**6),
    st.sampled_from(FAMILIES),
    st.sampled_from(FAMILIES),
    st.sampled_from(KINDS),
    st.sampled_from([0.001, 0.2]),
)
def test_step_curves_with_ties_give_the_definitions(seed, first, second, kind, floor):
    rng, n, times = np.random.default_rng(seed), 10, np.arange(11.0)
    outcome, censoring = (step_curves(family, rng, n, times)[0] for family in (first, second))
    time, event = rng.choice(times, n), rng.random(n) < 0.5
    estimand = Estimand(kind, rng.choice([7.0, 7.5]))
    slow = [
        by_definition(
            time[i], event[i], outcome.take([i]), censoring.take([i]), times, estimand, floor
        )
        for i in range(n)
    ]
    # Interpolation in the log risk is within 1e-7 horizons, and a weight multiplies that.
    fast = all_three(time, event, outcome, censoring, estimand, floor)
    np.testing.assert_allclose(fast, slow, rtol=0, atol=1e-6 / floor)


@pytest.mark.parametrize("first", FAMILIES)
@pytest.mark.parametrize("second", FAMILIES)
def test_the_size_of_blocks_changes_nothing(first, second, monkeypatch):
    rng, n, times = np.random.default_rng(1), 60, np.linspace(0, 10, 30)
    outcome, censoring = (step_curves(family, rng, n, times)[0] for family in (first, second))
    data = rng.choice(times, n), rng.random(n) < 0.5, outcome, censoring, Estimand("rmst", 8)
    whole = all_three(*data, floor=0.1)
    monkeypatch.setattr(quadrature, "_BLOCK_VALUES", 50)
    np.testing.assert_allclose(all_three(*data, floor=0.1), whole, atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_without_censoring_every_transformation_is_the_outcome(kind):
    rng, n, times = np.random.default_rng(2), 30, np.arange(11.0)
    time, event, estimand = rng.choice(times, n), np.ones(n, bool), Estimand(kind, 6)
    outcome = step_curves("hazards", rng, n, times)[0]
    y = np.minimum(time, 6) if kind == "rmst" else time > 6
    for column in all_three(time, event, outcome, Fixed(np.full(n, np.inf)), estimand).T:
        np.testing.assert_allclose(column, y, atol=1e-12)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_constant_outcome_stays_that_constant(family):
    rng, n, times = np.random.default_rng(3), 200, np.arange(11.0)
    time = rng.choice(times, n)
    # Nobody fails before the horizon, so y and Q both equal it.
    outcome, censoring = Fixed(np.full(n, 9.0)), step_curves(family, rng, n, times, spread=6)[0]
    result = transforms.doubly_robust(time, time > 8, outcome, censoring, Estimand("rmst", 8))
    np.testing.assert_allclose(result, 8, atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("s_right", "g_right"), [(1, 1), (1, 0), (0, 1), (0, 0)])
def test_one_right_curve_gives_the_exact_mean_with_tied_poisson_times(kind, s_right, g_right):
    t, c = (grid.ravel() for grid in np.meshgrid(np.arange(30.0), np.arange(30.0)))
    chance, estimand = stats.poisson.pmf(t, 2.5) * stats.poisson.pmf(c, 3), Estimand(kind, 4)
    outcome = Moved(Poisson(np.full(len(t), 2.5 if s_right else 4.0)), np.zeros(len(t)))
    censoring = Poisson(np.full(len(t), 3.0 if g_right else 5.0))
    means = chance @ all_three(np.minimum(t, c), t <= c, outcome, censoring, estimand)
    truth = chance @ (np.minimum(t, 4) if kind == "rmst" else t > 4)
    assert list(abs(means - truth) < 1e-10) == [g_right, s_right, s_right or g_right]


@pytest.mark.parametrize("kind", KINDS)
def test_curves_without_jumps_agree_with_quadrature(kind):
    time, event = np.array([0.3, 1.1, 1.7, 2.5]), np.array([False, True, False, False])
    rate, dropout, tau = 0.8, 0.5, 2.0

    def q(t):
        left = np.exp(-rate * (tau - t))
        return t + (1 - left) / rate if kind == "rmst" else left

    curves = [ShiftCurves(EXTREME, np.full(4, -np.log(r)), 1.0) for r in (rate, dropout)]
    fast = transforms.doubly_robust(time, event, *curves, Estimand(kind, tau))
    for u, failed, value in zip(np.minimum(time, tau), event, fast, strict=True):
        imputed = (u if kind == "rmst" else 0) if failed else q(u)
        integral = integrate.quad(lambda t: q(t) * dropout * np.exp(dropout * t), 0, u)[0]
        # The rule is of second order, and the widest cell is 0.02.
        assert value == pytest.approx(imputed * np.exp(dropout * u) - integral, abs=2e-4)


def test_an_event_leaves_the_censoring_risk_set_before_a_tied_censoring():
    time, event = np.array([1.0, 1.0, 2.0, 3.0, 9.0]), np.array([1, 0, 1, 0, 0], bool)
    at, censored = transforms.censoring_data(time, event, Estimand("rmst", 3))
    assert list(censored) == [False, True, False, False, False]
    assert 1 - 1e-12 < at[0] < 1
    assert list(at[1:]) == [1, 2, 3, 3]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("kind", KINDS)
def test_each_subject_may_have_a_floor_of_their_own(family, kind):
    rng, n, estimand = np.random.default_rng(3), 40, Estimand(kind, 8.0)
    times = np.arange(10.0)
    (outcome, first), (censoring, second) = (step_curves(family, rng, n, times) for _ in range(2))
    time, event = rng.choice(times, n), rng.random(n) < 0.5
    floors, jumps = np.append(rng.uniform(0.3, 1, n - 1), 1.0), np.union1d(first, second)
    assert (transforms.uncensored(time, censoring, estimand) < floors).sum() > 3
    expected = [
        by_definition(
            time[i], event[i], outcome.take([i]), censoring.take([i]), jumps, estimand, floors[i]
        )[2]
        for i in range(n)
    ]
    found = transforms.doubly_robust(time, event, outcome, censoring, estimand, floors)
    np.testing.assert_allclose(found, expected, atol=1e-5)
