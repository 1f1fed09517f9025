"""The BART methods' point estimate, tail rule and intervals."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special

from simstudy.curves.mixture import MixtureDraws
from simstudy.estimands import MEDIAN
from simstudy.methods.context import Context
from simstudy.scenarios.scenario import load
from tests.support import effects, method, rms

every_bart = pytest.mark.parametrize(
    "name", ["aft_bart_sp", "aft_bart_np", "aft_bart_np_ps", "aft_bcf"]
)
SHORT = {"trees": 30, "burn_in": 50, "draws": 100}


def short(name):
    if name == "aft_bart_np_ps":
        return {"learner": SHORT, "propensity": "logistic"}
    return SHORT | ({"propensity": "logistic"} if name == "aft_bcf" else {})


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    seed=st.integers(0, 10_000),
    draws=st.sampled_from([1, 2, 40]),
    components=st.sampled_from([1, 5]),
    sigma=st.sampled_from([0.05, 0.5, 3]),
    spread=st.sampled_from([0, 0.3, 5]),
    probability=st.sampled_from([0.02, 0.31, 0.5, 0.93]),
)
def test_the_quantile_is_where_the_mean_curve_reaches_its_level(
    seed, draws, components, sigma, spread, probability
):
    rng = np.random.default_rng(seed)
    weights, means = rng.dirichlet(np.ones(components), draws), rng.normal(size=(draws, components))
    sigmas = sigma * rng.uniform(0.7, 1.3, draws)
    location = (spread * rng.standard_t(2, (4, draws))).astype(np.float32)

    def excess(u, row):
        shares = special.ndtr((u - row[:, None] - means) / sigmas[:, None])
        return (weights * shares).sum() / draws - probability

    found = MixtureDraws(weights, means, sigmas).mean_curve_quantile(location, probability)
    for u, row in zip(found, location.astype(float), strict=True):
        exact = optimize.brentq(excess, -1e4, 1e4, args=(row,))
        # Between two modes the curve is flat, and any point of the stretch is as good.
        assert abs(u - exact) < 1e-3 * sigma or abs(excess(u, row)) < 2e-5


@every_bart
def test_a_median_past_follow_up_is_cut_and_flagged_but_its_interval_is_not(name):
    cohort = load("hu2021", n=400, heterogeneity="i").draw(1, 1)[0]
    end = np.quantile(cohort.time, np.where(cohort.treatment, 0.6, 0.5))
    cohort = replace(
        cohort, time=np.minimum(cohort.time, end), event=cohort.event & (cohort.time < end)
    )
    arms = method(name, **short(name)).fit_arms(cohort, Context((1,), name))
    found, draws = arms.effects(cohort.x, MEDIAN), []
    for arm, model, value, unreached in (
        (0, arms.control, found.control, found.control_unreached),
        (1, arms.treated, found.treated, found.treated_unreached),
    ):
        curves, last = model.predict(cohort.x), cohort.arm(arm).time.max()
        at_value = curves.survival(value[:, None])[:, 0]
        assert 0.1 < unreached.mean() < 0.9
        assert value.max() == last and (value[unreached] == last).all()
        assert (at_value[unreached] > 0.4999).all()
        np.testing.assert_allclose(at_value[~unreached], 0.5, atol=1e-4)
        draws.append(curves.draws(MEDIAN))
    limits = np.quantile(draws[1] - draws[0], [0.025, 0.975], axis=1)
    np.testing.assert_allclose([found.lower, found.upper], limits, rtol=1e-5, atol=1e-5)
    assert found.upper.max() > end.max()


@pytest.mark.parametrize("name", ["aft_bart_sp", "aft_bart_np"])
def test_one_very_early_event_wrecks_neither_the_estimates_nor_their_mean(name):
    """The cohort has a log time of -48. The mean of the draws' medians scored 101,187 and 127."""
    scenario = load("hu2021", n=5000, heterogeneity="i", hazards="nph", censoring=0.6)
    cohort, truth = scenario.draw(1, 1)
    assert np.log(cohort.time.min()) < -40
    found = effects(name, cohort)
    assert rms(found.effect - truth.effect(MEDIAN)) < 2
    assert found.posterior_se < 0.5
