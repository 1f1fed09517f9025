"""The average-effect scenarios have the true values that were worked out without our code."""

import numpy as np
import pytest

from simstudy.estimands import Estimand
from simstudy.scenarios.scenario import load

DEPENDENT = {"dependent_censoring": True}

# scenario, settings, horizon, RMST difference, time, survival difference
EFFECTS = [
    ("voinot_linear", {}, 25, 7.124, 25, 0.122),
    ("interaction", {}, 1, 0.206, 1, 0.075),
    ("interaction", {"version": 2025}, 0.5, 0.257, 0.5, 0.687),
    ("nonlinear", {}, 2, 0.248, 2, 0.152),
    ("cui", {"setting": 1}, 1.5, 0.085, 0.8, 0.060),
    ("cui", {"setting": 2}, 2, 0.011, 1.2, 0.009),
    ("cui", {"setting": 3}, 15, 0.726, 10, 0.059),
    ("cui", {"setting": 4}, 3, 0.210, 2, 0.050),
]

# scenario, settings, horizon, and the shares treated, censored, and censored before the horizon
SHARES = [
    ("voinot_linear", {}, 25, 0.5, 0.409, 0.343),
    ("voinot_linear", DEPENDENT, 25, 0.5, 0.688, 0.643),
    ("voinot_linear", DEPENDENT | {"censoring_effect": -0.2}, 25, 0.5, 0.666, None),
    ("voinot_linear", {"design": "obs"}, 25, 0.443, 0.398, 0.332),
    ("voinot_linear", DEPENDENT | {"design": "obs"}, 25, 0.443, 0.670, 0.625),
    ("interaction", {}, 1, 0.576, 0.500, 0.426),
    ("interaction", {"version": 2025}, 0.5, 0.588, 0.553, 0.397),
    ("nonlinear", {}, 2, 0.485, 0.401, 0.200),
    ("variable_inclusion", {}, 10, 0.5, None, 0.297),
    ("cui", {"setting": 1}, 1.5, 0.5, None, 0.057),
    ("cui", {"setting": 2}, 2, 0.5, None, 0.172),
    ("cui", {"setting": 3}, 15, 0.5, None, 0.078),
    ("cui", {"setting": 4}, 3, 0.385, None, 0.197),
]


@pytest.fixture
def fewer_points(monkeypatch):
    """An eighth of the Sobol points is ample for three decimals."""
    monkeypatch.setattr("simstudy.scenarios.population._AVERAGE_BLOCKS", 2)


@pytest.mark.parametrize(("name", "settings", "horizon", "rmst", "time", "survival"), EFFECTS)
def test_true_effects(name, settings, horizon, rmst, time, survival, fewer_points):
    effect = load(name, **settings).sampler.average_effect
    # Rounding to three decimals, and 1e-4 for the reference's own integration.
    assert effect(Estimand("rmst", horizon)) == pytest.approx(rmst, abs=6e-4)
    assert effect(Estimand("survival", time)) == pytest.approx(survival, abs=6e-4)


def test_the_linear_effect_matches_gauss_hermite_quadrature():
    z, weight = np.polynomial.hermite_e.hermegauss(60)
    rate = 0.01 * np.exp(2 + z)
    exact = 10 + np.average((np.exp(-25 * rate) - np.exp(-15 * rate)) / rate, weights=weight)
    assert exact == pytest.approx(7.124435, abs=1e-6)
    scenario = load("voinot_linear", design="obs", **DEPENDENT)
    assert scenario.average_effect(Estimand("rmst", 25)) == pytest.approx(exact, abs=1e-4)


def test_the_variable_inclusion_effect_matches_the_exact_sum(fewer_points):
    w, v, p = np.meshgrid(*[[-1, 1]] * 3)
    rates = [0.1 * np.exp(0.4 * w + 0.6 * v + 0.8 * p - 0.5 * arm) for arm in (0, 1)]
    control, treated = (np.mean(-np.expm1(-10 * rate) / rate) for rate in rates)
    effect = load("variable_inclusion").sampler.average_effect(Estimand("rmst", 10))
    assert effect == pytest.approx(treated - control, abs=1e-9)
    assert effect == pytest.approx(0.996, abs=5e-4)


@pytest.mark.parametrize(("name", "settings", "horizon", "treated", "censored", "early"), SHARES)
def test_shares_treated_and_censored(name, settings, horizon, treated, censored, early):
    cohort = load(name, n=60_000, **settings).draw(1, 1)[0]
    lost = ~cohort.event
    drawn = cohort.treatment, lost, lost & (cohort.time < horizon)
    for flags, share in zip(drawn, (treated, censored, early), strict=True):
        if share is not None:  # within four binomial standard errors
            assert abs(flags.mean() - share) < 4 * np.sqrt(share * (1 - share) / len(flags))


def test_cuis_correlated_covariates_are_uniform_with_a_gaussian_copula():
    x = load("cui", n=20_000, correlation=0.5).draw(1, 1)[0].x
    lag = np.abs(np.subtract.outer(np.arange(15), np.arange(15)))
    # Standard errors are at most 0.007 for a correlation and 0.0035 for a quartile.
    np.testing.assert_allclose(np.corrcoef(x.T), 6 / np.pi * np.arcsin(0.5**lag / 2), atol=0.03)
    np.testing.assert_allclose(np.quantile(x, 0.25, axis=0), 0.25, atol=0.014)
