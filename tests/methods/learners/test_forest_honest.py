"""The honest forests for a probability and for a survival curve."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lifelines import KaplanMeierFitter
from scipy.special import expit

from simstudy.methods.learners.forest.neighbours import TIMES, Neighbours, coarsen
from simstudy.methods.learners.forest.trees import GrowthSettings, honest_plan
from tests.support import method, rms


def test_the_probability_forest_learns_a_probability_that_is_not_monotone():
    rng = np.random.default_rng(1)
    x = rng.uniform(-1, 1, (3000, 4))
    chance = expit(4 * np.abs(x[:, 0]) - 2)
    label = rng.random(3000) < chance
    model = method("probability_forest", trees=300).fit(x[:2000], label[:2000], rng)
    predicted = pickle.loads(pickle.dumps(model)).predict(x[2000:])
    # The best logistic regression is a constant, whose error is the standard deviation.
    assert rms(predicted - chance[2000:]) < chance.std() / 3


def test_out_of_bag_a_subjects_own_label_does_not_leak():
    rng = np.random.default_rng(1)
    x, label = rng.normal(size=(2000, 3)), rng.random(2000) < 0.3
    model = method("probability_forest", trees=200).fit(x, label, rng)
    # The standard error of a correlation is 0.022.
    assert abs(np.corrcoef(model.predict(x, np.arange(2000)), label)[0, 1]) < 0.08
    assert np.corrcoef(model.predict(x), label)[0, 1] > 0.3


@pytest.mark.parametrize(("n", "p"), [(1, 2), (3, 2), (40, 0), (40, 2)])
def test_one_label_gives_certainty(n, p):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(n, p))
    assert (method("probability_forest").fit(x, np.ones(n, bool), rng).predict(x) == 1).all()


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.integers(0, 60), max_size=200), st.integers(1, 20))
def test_coarsening_keeps_the_order_and_moves_a_time_by_at_most_a_group(values, most):
    times = np.sort(np.array(values, dtype=float))
    coarse = coarsen(times, most)
    assert len(set(coarse)) <= most and set(coarse) <= set(times)
    assert (np.diff(coarse) >= 0).all()
    for old, new in zip(times, coarse, strict=True):
        assert np.sum((times > min(old, new)) & (times < max(old, new))) <= len(times) / most
    if len(set(values)) <= most:
        assert (coarse == times).all()


def test_neighbours_give_the_product_limit_curve_under_the_forest_weights():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(300, 2))
    time, event = rng.poisson(np.exp(1 + x[:, 0] / 2)).astype(float), rng.random(300) < 0.7
    model = Neighbours.fit(x, time, event, GrowthSettings(10, 1.0, 1, 30), 0.05, rng)
    leaves, at = model.trees.route(x), np.arange(8.0)
    for i in range(3):
        same = leaves == leaves[:, [i]]
        weights = (same / same.sum(axis=1, keepdims=True)).mean(axis=0)
        died, risk = ((time == at[:, None]) & event) @ weights, (time >= at[:, None]) @ weights
        expected = np.cumprod(1 - died / np.maximum(risk, 1e-300))
        # A leaf's shares are rounded to multiples of 2^-30.
        assert model.predict(x[[i]]).survival(at)[0] == pytest.approx(expected, abs=1e-7)


def test_coarse_times_leave_the_curve_within_half_a_step_of_kaplan_meier():
    rng = np.random.default_rng(1)
    survival, censoring = rng.exponential(size=(2, 5000))
    time, event, x = np.minimum(survival, censoring), survival < censoring, np.empty((5000, 0))
    curve = Neighbours.fit(x, time, event, GrowthSettings(1, 1.0, 1, 2), 0.05, rng).predict(x[:1])
    exact = KaplanMeierFitter().fit(time, event).survival_function_at_times(curve.times)
    after, before = curve.values[0], np.append(1.0, curve.values[0, :-1])
    assert len(curve.times) == TIMES
    # A step is at the median of its events, so the exact curve passes through its middle, but for
    # the chance order of its 25 events and as many censorings.
    assert np.abs((before + after) / 2 - exact.to_numpy())[:90].max() < 0.002


def test_those_who_outlive_the_horizon_let_rare_events_be_split_on():
    rng = np.random.default_rng(1)
    x = rng.random((4000, 1))
    time = np.where((x[:, 0] < 0.1) & (rng.random(4000) < 0.5), 1.0, np.inf)
    model = Neighbours.fit(x, time, np.ones(4000, bool), honest_plan(50, 1, 1, 15), 0.05, rng)
    inside = model.predict(np.linspace(0, 0.09, 50)[:, None]).survival(np.array([2.0]))
    assert inside.mean() == pytest.approx(0.5, abs=0.1)  # 4 standard errors
    assert model.predict(np.array([[0.8]])).survival(np.array([2.0])) > 0.99
