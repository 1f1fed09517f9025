"""The default estimator of average effects: its identities, its robustness and its intervals."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lifelines import KaplanMeierFitter
from lifelines.datasets import load_rossi
from scipy.special import expit

from simstudy.cohort import Cohort
from simstudy.errors import FitError
from simstudy.estimands import Estimand
from simstudy.methods.average.tmle import Tmle
from simstudy.methods.context import Context
from simstudy.scenarios.scenario import load
from tests.average_support import RMST, SURVIVAL, average, confounded

ESTIMANDS = pytest.mark.parametrize("estimand", [RMST, SURVIVAL], ids=str)


def fit(cohort, estimand=RMST):
    return Tmle().fit(cohort, estimand, Context((1,)))


def cohort_of(x, treated, t, c):
    x = np.reshape(x, (len(t), -1)).astype(float)
    names = tuple(f"x{j}" for j in range(x.shape[1]))
    return Cohort(x, np.asarray(treated, bool), np.minimum(t, c), t <= c, names)


def figures(found):
    return np.array([found.estimate, found.se, found.lower, found.upper])


@ESTIMANDS
@pytest.mark.parametrize(("n", "tied"), [(150, False), (3000, True), (3000, False)])
def test_without_covariates_it_is_kaplan_meier(estimand, n, tied):
    cohort = replace(confounded(n, tied=tied), x=np.empty((n, 0)), names=())
    found, greenwood = fit(cohort, estimand), average("km", cohort, estimand).se
    # Only the last cohort has so many event times that they are merged.
    tolerance = 1e-9 if tied or n < 200 else greenwood / 20
    for arm, value in enumerate(found.arms):
        curve = KaplanMeierFitter().fit(cohort.arm(arm).time, cohort.arm(arm).event)
        steps = curve.survival_function_.loc[:10].iloc[:, 0]
        area = steps.to_numpy() @ np.diff(steps.index, append=10)
        wanted = area if estimand == RMST else steps.iloc[-1]
        assert value == pytest.approx(wanted, abs=tolerance)
    assert found.average.se == pytest.approx(greenwood, rel=0.03)


@ESTIMANDS
@pytest.mark.parametrize("tied", [False, True])
def test_order_units_and_coding_change_nothing(estimand, tied):
    cohort = load("interaction", n=1200).draw(1, 1)[0]
    cohort = replace(cohort, time=np.ceil(cohort.time * 10) if tied else cohort.time * 10)
    rows = np.random.default_rng(0).permutation(len(cohort))
    other = replace(cohort, x=cohort.x[:, [2, 0, 3, 1]] * [-1, 1e6, 1e-4, 3] + 50).take(rows)
    first, second = fit(cohort, estimand), fit(other, estimand)
    np.testing.assert_allclose(figures(second.average), figures(first.average), rtol=1e-6)
    np.testing.assert_allclose(second.scores, first.scores[rows], atol=1e-5)
    assert first.scores.mean() == pytest.approx(first.average.estimate)

    swapped = fit(replace(cohort, treatment=~cohort.treatment), estimand).average
    mirrored = figures(swapped)[[0, 1, 3, 2]] * [-1, 1, -1, -1]
    np.testing.assert_allclose(mirrored, figures(first.average), rtol=1e-6)


@pytest.mark.parametrize("value", [6, 99999, -1e12])
def test_one_extreme_value_barely_moves_it(value):
    g = np.random.default_rng(0)
    z = np.arange(1000) % 2
    lab = g.normal(1 + 0.2 * z, 0.25)
    cohort = cohort_of(lab, z, g.exponential(10, 1000), g.uniform(0, 40, 1000))
    clean = fit(cohort).average
    lab[0] = value
    spoilt = replace(cohort, x=lab[:, None])
    found = fit(spoilt).average
    assert abs(found.estimate - clean.estimate) < clean.se / 4
    assert found.se < 1.1 * clean.se
    assert value != 6 or abs(average("aiptw_aipcw", spoilt).estimate) > 10


@settings(max_examples=120, derandomize=True, deadline=None)
@given(
    st.integers(0, 2**32),
    st.integers(10, 80),
    st.sampled_from([0, 1, 3, 40]),
    st.sampled_from([0.0, 1.0, 50.0]),
    st.sampled_from([0.02, 1.0, 1e9]),
    st.booleans(),
    st.sampled_from(["rmst", "survival"]),
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_cohort_gets_an_answer_in_range(seed, n, p, strength, follow_up, tied, kind):
    """Heavy tails, separation, more columns than rows, and hardly any events or censoring."""
    g = np.random.default_rng(seed)
    x = g.standard_cauchy((n, p)) * (g.random((n, p)) < g.random(p))
    score = strength * np.tanh(x.sum(axis=1))
    z = np.argsort(np.argsort(score + g.logistic(size=n))) >= g.integers(5, n - 4)
    t, c = g.exponential(np.exp(score / 5)), g.exponential(follow_up * np.exp(-score / 9))
    cohort = cohort_of(x, z, *((np.floor(3 * t), np.ceil(3 * c)) if tied else (t, c)))
    horizon = max(min(cohort.time[z].max(), cohort.time[~z].max()), 1e-9)
    found, top = fit(cohort, Estimand(kind, horizon)), horizon if kind == "rmst" else 1
    result = found.average
    assert all(0 <= value <= top for value in found.arms)
    assert -top <= result.lower <= result.estimate <= result.upper <= top
    assert result.lower < result.upper and np.isfinite([result.se, *found.scores]).all()


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_covariate_that_orders_every_event_still_fits():
    x = np.linspace(0, 1, 4000)
    found = fit(cohort_of(x, np.arange(4000) % 2, 1 + 12 * x, np.inf)).average
    assert abs(found.estimate) < 0.05


def test_an_arm_without_events_has_the_horizon_and_an_interval():
    t = np.r_[np.full(50, np.inf), np.random.default_rng(0).exponential(80, 50)]
    cohort = cohort_of(np.empty(0), np.repeat([0, 1], 50), t, 90.0)
    found = fit(cohort, Estimand("rmst", 90))
    assert found.arms == pytest.approx((90, np.minimum(t[50:], 90).mean()))
    # With no events among 50, a risk of 6% cannot be ruled out (the rule of three).
    nobody = fit(replace(cohort, event=np.zeros(100, bool)), Estimand("survival", 1)).average
    assert nobody.estimate == 0 and 0.06 < nobody.upper < 0.09 and 0.06 < -nobody.lower < 0.09
    # If only 10 of each arm are followed that long, neither can one of 25%.
    time = np.where(np.arange(100) % 5, 0.5, 2.0)
    few = replace(cohort, time=time, event=np.zeros(100, bool))
    assert fit(few, Estimand("survival", 1)).average.upper > 0.25


def test_a_tiny_arm_is_refused():
    cohort = replace(confounded(), treatment=np.arange(400) < 4)
    with pytest.raises(FitError, match="treated arm has 4 of the 5"):
        fit(cohort)


@pytest.mark.parametrize("wrong", ["outcome", "weights"])
def test_it_is_doubly_robust(wrong):
    """None of its terms can follow an interaction of three covariates, or crossing hazards."""
    g, n = np.random.default_rng(1), 40_000
    x = g.normal(size=(n, 3))
    odd = np.sign(x).prod(axis=1) + x[:, 0]
    linear = wrong == "outcome"
    z = g.random(n) < expit(0.8 * (x[:, 0] if linear else odd))
    c = g.exponential(15 * np.exp(-0.6 * (x[:, 0] if linear else odd)))
    if linear:
        t0 = 5 * g.exponential(size=n) ** np.exp(0.8 * x[:, 0]) * np.exp(0.5 * odd)
    else:
        t0 = g.exponential(8 * np.exp(0.7 * x[:, 0]))
    truth = np.mean(np.minimum(1.5 * t0, 10) - np.minimum(t0, 10))
    cohort = cohort_of(x, z, np.where(z, 1.5 * t0, t0), c)
    found = fit(cohort).average
    assert abs(found.estimate - truth) < 3 * found.se
    assert abs(average("km", cohort).estimate - truth) > 6 * found.se


def test_it_finds_the_terms_that_linear_models_lack():
    scenario, estimand = load("interaction", n=6000), Estimand("rmst", 1.0)
    cohort, truth = scenario.draw(2, 1)[0], scenario.average_effect(estimand)
    found = fit(cohort, estimand).average
    assert abs(found.estimate - truth) < 3 * found.se
    assert abs(average("gformula", cohort, estimand).estimate - truth) > 4 * found.se


def test_one_confounder_is_found_among_more_columns_than_rows():
    g = np.random.default_rng(0)
    x = g.normal(size=(500, 1200))
    z = g.random(500) < expit(1.2 * x[:, 7])
    cohort = cohort_of(x, z, g.exponential(8 * np.exp(x[:, 7])), g.uniform(0, 40, 500))
    found, crude = fit(cohort).average, average("km", cohort)
    assert found.lower < 0 < found.upper < crude.estimate and crude.lower > 0


@pytest.mark.parametrize("treated", [5, 20])
def test_intervals_cover_with_a_small_arm(treated):
    """The effect is 0.39. Of 200 right intervals, fewer than 182 cover once in 170 tries."""
    covered = found = 0
    for seed in range(200):
        g = np.random.default_rng(seed)
        x, z = g.normal(size=(150, 4)), np.arange(150) < treated
        t = np.exp(1 + 0.5 * z + 0.4 * x[:, 0] - 0.3 * x[:, 1] + 0.6 * g.normal(size=150))
        result = fit(cohort_of(x, z, t, g.exponential(12, 150)), Estimand("rmst", 3)).average
        covered += result.lower < 0.39 < result.upper
        found += result.lower > 0
    assert covered >= 182
    assert treated == 5 or found > 60


def test_permuted_treatment_invents_no_effect_and_a_planted_one_is_found():
    frame, g = load_rossi(), np.random.default_rng(0)
    x = frame.drop(columns=["week", "arrest", "fin"]).to_numpy()
    time = np.where(frame.arrest, frame.week, np.inf)
    invented = found = 0
    for _ in range(150):
        rows, z = g.permutation(len(frame))[:120], np.arange(120) < 20
        null = fit(cohort_of(x[rows], z, time[rows], 52.0), Estimand("rmst", 50)).average
        invented += null.lower > 0 or null.upper < 0
    for _ in range(20):
        harmed = np.where(z, np.minimum(time[rows], g.exponential(30, 120)), time[rows])
        found += fit(cohort_of(x[rows], z, harmed, 52.0), Estimand("rmst", 50)).average.upper < 0
    assert invented <= 10 and found >= 18


def test_the_standard_error_is_right_where_weights_are_capped():
    """There the estimate leans on the outcome model, whose error the usual formula leaves out."""
    scenario, estimand = load("voinot_linear", n=200, design="obs"), Estimand("rmst", 25.0)
    found = [fit(scenario.draw(1, k)[0], estimand).average for k in range(250)]
    assert np.mean([result.diagnostics["floored"] > 0 for result in found]) > 0.9
    estimates, errors = np.transpose([figures(result)[:2] for result in found])
    # The standard deviation of 250 estimates has an error of 4.5%.
    assert errors.mean() == pytest.approx(estimates.std(), rel=0.12)
