"""The pieces of the targeted estimator, each against an independent calculation."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from scipy.optimize import brentq
from scipy.special import expit, logit
from scipy.stats import binomtest

from simstudy.curves import HazardCurves
from simstudy.methods.average.tmle.interval import difference_interval
from simstudy.methods.average.tmle.targeting import EventTimes, target
from simstudy.methods.learners.cox import RiskSets
from simstudy.methods.nuisance.penalised.covariates import resistant
from simstudy.methods.nuisance.penalised.likelihoods import Assignment
from simstudy.methods.nuisance.penalised.regression import regress
from simstudy.methods.nuisance.penalised.terms import Product, Step
from simstudy.methods.regression.design import Design
from tests.average_support import RMST, SURVIVAL


@pytest.mark.parametrize("estimand", [RMST, SURVIVAL], ids=str)
def test_targeting_solves_every_times_equation_and_knows_its_derivative(estimand):
    g, n, times = np.random.default_rng(0), 6000, np.arange(1.0, 9)
    outcome = HazardCurves(times, times / 9, g.normal(0, 0.7, n))
    censoring = HazardCurves(times, times / 20, g.normal(0, 0.7, n))
    assigned = g.uniform(0.2, 0.8, n)
    # The arm has the higher risks, which these weights do not repair.
    rows = np.flatnonzero(outcome.log_risk > g.normal(size=n))
    t, c = np.ceil(g.exponential(9 / outcome.risk[rows])), g.integers(1, 20, len(rows))
    time, event = np.minimum(t, c), (t <= c) & (t < 9)

    def ours(curves):
        return target(EventTimes.of(time, event), rows, curves, censoring, assigned, 99, estimand)

    survival = np.column_stack([np.ones(n), outcome.survival(times)])
    hazard = 1 - survival[:, 1:] / survival[:, :-1]
    weight = 1 / (assigned[:, None] * censoring.survival(times - 0.5))
    widths = np.array([1] * 8 + [2] if estimand == RMST else [0] * 8 + [1])

    def remainder(k):
        return widths[k] + np.cumprod(1 - hazard[:, k:], axis=1) @ widths[k + 1 :]

    def equation(shift, k):
        residual = (event & (time == times[k])) - expit(logit(hazard[rows, k]) + shift)
        return (weight[:, k] * remainder(k + 1))[rows] @ (residual * (time >= times[k]))

    for k in reversed(range(8)):
        hazard[:, k] = expit(logit(hazard[:, k]) + brentq(equation, -20, 20, (k,)))
    found = ours(outcome)
    np.testing.assert_allclose(found.value, remainder(0), rtol=1e-8)
    assert found.correction.sum() == pytest.approx(0, abs=1e-9)

    # The derivative leaves out that the remainders move, which is of second order.
    moved = ours(replace(outcome, log_risk=1.00001 * outcome.log_risk)).value
    numerical = np.mean(moved - found.value) / 1e-5
    assert found.sensitivity @ outcome.log_risk == pytest.approx(numerical, rel=0.05)


def test_merged_event_times_keep_an_uncensored_mean():
    time = np.random.default_rng(0).lognormal(size=5000)
    merged = EventTimes.of(time, np.ones(5000, bool))
    assert 50 < len(merged.times) <= 100
    assert merged.times[merged.exit - 1].mean() == pytest.approx(time.mean())


def test_cox_residuals_are_lifelines_and_the_derivatives_of_the_weighted_score():
    g = np.random.default_rng(0)
    frame = pd.DataFrame(g.normal(size=(80, 2)), columns=["a", "b"])
    frame = frame.assign(time=g.exponential(np.exp(frame.a)), event=g.random(80) < 0.7)
    peer = CoxPHFitter().fit(frame, "time", "event")
    sets = RiskSets(frame.time.to_numpy(), frame.event.to_numpy(), "efron")
    columns = frame[["a", "b"]].to_numpy()[sets.order].T
    log_risk = peer.params_.to_numpy() @ columns
    martingale = peer.compute_residuals(frame, "martingale").martingale.loc[sets.order]
    np.testing.assert_allclose(
        frame.event.to_numpy()[sets.order] - sets.expected(log_risk), martingale, atol=1e-6
    )

    def score(weight):
        risk = weight * np.exp(log_risk)
        means = np.cumsum(columns * risk, axis=1) / np.cumsum(risk)
        return (columns - means)[:, sets.events] @ weight[sets.events]

    slopes = [(score(1 + step) - score(1 - step)) / 2e-5 for step in 1e-5 * np.eye(80)]
    np.testing.assert_allclose(sets.score_residuals(columns, log_risk).T, slopes, atol=1e-6)


def test_for_two_large_binomial_arms_the_interval_is_newcombes():
    cases, sizes = np.array([12, 40]), np.array([3000, 4000])
    p = cases / sizes
    low, high = np.transpose(
        [binomtest(*pair).proportion_ci(method="wilson") for pair in zip(cases, sizes, strict=True)]
    )
    below, above = np.hypot(p[1] - low[1], high[0] - p[0]), np.hypot(high[1] - p[1], p[0] - low[0])
    found = difference_interval(p, np.diag(p * (1 - p) / sizes), sizes, sizes)
    assert found == pytest.approx((p[1] - p[0] - below, p[1] - p[0] + above), rel=1e-3)


def test_terms_are_added_where_they_are_real_and_hardly_ever_by_chance():
    g, invented = np.random.default_rng(0), 0
    for _ in range(40):
        x = g.normal(size=(800, 5))
        invented += bool(regress(Assignment(g.random(800) < expit(x[:, 0])), resistant(x)[0]).terms)
    assert invented <= 5
    x = g.normal(size=(4000, 5))
    z = g.random(4000) < expit(0.6 * x[:, 1] * x[:, 3] + 2 * (x[:, 4] > 0) - 1)
    assert {Product(1, 3), Step(4, 0.0)} <= set(regress(Assignment(z), resistant(x)[0]).terms)


def test_noise_is_shrunk_and_a_clear_predictor_is_not():
    g = np.random.default_rng(0)
    x = g.normal(size=(1500, 40))
    columns = resistant(x)[0]
    slopes = regress(Assignment(g.random(1500) < expit(x[:, 0])), columns).coefficients
    assert slopes[0] * columns[0].std() == pytest.approx(1, abs=0.2)
    # Unpenalised, each of the others would have a standard error of 0.058.
    assert slopes[1:40].std() < 0.045


def test_a_design_with_more_columns_than_rows_keeps_the_first_independent_ones():
    x = np.random.default_rng(0).normal(size=(30, 100))
    x[:, 2], x[:, 5] = 7.0, x[:, 0] - x[:, 1]
    assert Design.of(x).kept.tolist() == [j for j in range(31) if j not in (2, 5)]
