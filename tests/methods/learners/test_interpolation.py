"""Curves between the knots of the networks and of `tshee`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lifelines import KaplanMeierFitter

from simstudy.cohort import Cohort
from simstudy.estimands import Estimand
from simstudy.methods.learners.interpolation import Interpolation
from tests.support import effects


def observed(rng, n, grain):
    time, end = (np.ceil(rng.exponential(scale, n) / grain) * grain for scale in (1, 3))
    return np.minimum(time, end), time <= end


def test_without_ties_the_knots_are_joined_by_lines():
    time, event = np.array([0.5, 1, 2, 3, 3]), np.array([1, 1, 1, 0, 0], bool)
    curves = Interpolation.of(np.array([1.0, 2]), time, event).curves(np.array([[0.6, 0.2]]), 3)
    np.testing.assert_allclose(curves.survival(np.array([0.5, 1.25, 3])), [[0.8, 0.5, 0.2]])


@pytest.mark.parametrize("grain", [0.5, 0.1, 1e-4])
def test_with_ties_a_few_points_of_kaplan_meier_give_all_of_it(grain):
    time, event = observed(np.random.default_rng(1), 5000, grain)
    knots = np.unique(np.quantile(time[event], [0.3, 0.9, 1], method="inverted_cdf"))
    peer = KaplanMeierFitter().fit(time, event)
    curves = Interpolation.of(knots, time, event).curves(peer.predict(knots).to_numpy()[None], 9)
    times = np.linspace(0, 3, 200)
    assert len(curves.times) <= 512 + len(knots)  # so one step can stand for 1/512 of the events
    np.testing.assert_allclose(curves.survival(times)[0], peer.predict(times), atol=0.006)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 10_000), st.sampled_from([1, 0.25]), st.booleans())
def test_steps_keep_the_values_at_the_knots_and_never_rise(seed, grain, from_zero):
    rng = np.random.default_rng(seed)
    time, event = observed(rng, 40, grain)
    time -= grain * from_zero
    knots = np.unique(rng.choice(time[event], 4))
    values = -np.sort(-rng.random((3, len(knots))))
    curves = Interpolation.of(knots, time, event).curves(values, time.max())
    assert (curves.survival(knots) == values).all()
    assert (np.diff(curves.values, prepend=1) <= 1e-15).all()


@pytest.mark.parametrize("name", ["tshee", "dr_dl", "bj_dl"])
def test_whole_years_give_each_arms_restricted_mean(name):
    rng = np.random.default_rng(0)
    x, treated = rng.normal(size=2000), rng.integers(0, 2, 2000) == 1
    time = np.ceil(np.exp(0.6 + 0.5 * treated + 0.4 * x + 0.6 * rng.normal(size=2000)))
    end = np.ceil(rng.exponential(15, 2000))
    cohort = Cohort(x[:, None], treated, np.minimum(time, end), time <= end, ("x",))
    found = effects(name, cohort, Estimand("rmst", 5))
    # Straight lines gave 2.15 and 3.15.
    assert (found.control.mean(), found.treated.mean()) == pytest.approx((2.63, 3.50), abs=0.05)
