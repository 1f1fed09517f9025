"""The PyMC adapter."""

import importlib.util
import pickle
import signal
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simstudy.curves import EXTREME, ShiftPosterior
from simstudy.curves.shift import ScaledDraws
from simstudy.errors import FitError
from simstudy.estimands import MEDIAN, Estimand
from simstudy.methods.adapters.posterior import Rescaled, SurvivalDraws
from simstudy.methods.adapters.pymc import split_rhat
from simstudy.methods.context import Context
from simstudy.scenarios.scenario import load
from tests.support import effects, method, rms

needs_pymc = pytest.mark.skipif(not importlib.util.find_spec("pymc"), reason="an extra")
TINY = {"draws": 20, "tune": 20, "chains": 1, "check_convergence": False}


@pytest.fixture(scope="module")
def cohort():
    return load("hu2021", n=400, heterogeneity="ii").draw(1, 1)[0]


@needs_pymc
def test_bayes_weibull_agrees_with_maximum_likelihood(cohort, capfd):
    from lifelines import WeibullAFTFitter
    from pandas import DataFrame

    models = method("bayes_weibull", draws=150, tune=150).fit_arms(cohort, Context((1,)))
    assert capfd.readouterr() == ("", "")
    ours = pickle.loads(pickle.dumps(models)).effects(cohort.x, MEDIAN)
    width, likeliest = ours.upper - ours.lower, effects("aft_weibull", cohort).effect
    # An interval spans four posterior deviations, and the prior is worth a small part of one.
    assert rms((ours.effect - likeliest) / width) < 0.1

    arm = cohort.arm(1)
    data = DataFrame(arm.x, columns=arm.names).assign(T=arm.time, E=arm.event)
    errors = WeibullAFTFitter().fit(data, "T", "E").standard_errors_["lambda_"][list(arm.names)]
    spread = models.treated.draws["beta"][1:].std(axis=1) / arm.x.std(axis=0)
    np.testing.assert_allclose(spread, errors, rtol=0.3)  # deviations from 300 dependent draws


@needs_pymc
def test_the_seed_fixes_the_chain_in_any_unit_of_time(cohort):
    def median(unit, seed):
        sample = replace(cohort.arm(0), time=cohort.arm(0).time * unit)
        model = method("bayes_weibull", **TINY).fit(sample, np.random.default_rng(seed))
        return model.predict(cohort.x).value(MEDIAN) / unit

    expected = median(1, 1)
    np.testing.assert_allclose(median(365.25, 1), expected)
    assert (median(1, 2) != expected).all()


@needs_pymc
def test_unconverged_chains_are_a_failed_fit(cohort):
    with pytest.raises(FitError, match=r"raise (tune|target_accept)"):
        effects("bayes_weibull", cohort, draws=10, tune=1)


@needs_pymc
@pytest.mark.parametrize("at", [3, 70])  # in the first chain's tuning, and the last one's draws
def test_ctrl_c_stops_a_fit_at_once(cohort, monkeypatch, at):
    import pymc as pm

    step, steps = pm.NUTS.step, []

    def interrupted(self, point):
        steps.append(point)
        if len(steps) == at:
            signal.raise_signal(signal.SIGINT)
        return step(self, point)

    monkeypatch.setattr(pm.NUTS, "step", interrupted)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            effects("bayes_weibull", cohort, **TINY | {"chains": 2})
    finally:
        assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert len(steps) == at


def test_split_rhat_sees_chains_that_disagree_or_drift():
    chains = np.random.default_rng(1).normal(size=(2, 4000, 3))
    chains[1, :, 1] += 1
    chains[:, 2000:, 2] += 1
    # Four half-chain means of 0, 0, 1 and 1 have variance 1/3.
    np.testing.assert_allclose(split_rhat(chains), np.sqrt([1, 4 / 3, 4 / 3]), atol=0.02)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(0, 1000), st.floats(0.01, 0.99), st.floats(0.1, 5), st.floats(1e-3, 1e3))
def test_any_formula_in_any_unit_gives_the_closed_forms(seed, probability, horizon, unit):
    rng = np.random.default_rng(seed)
    location, scale = rng.normal(0, 0.5, size=(6, 5)), rng.uniform(0.3, 2, size=5)
    exact = ShiftPosterior(location + np.log(unit), ScaledDraws(EXTREME, scale)).take(slice(1, 4))
    formula = SurvivalDraws(lambda t, a, b: np.exp(-((t / a) ** b)), np.exp(location), 1 / scale)
    ours, horizon = Rescaled(formula, unit).take(slice(1, 4)), horizon * unit
    for kind, at in (("quantile", probability), ("rmst", horizon), ("survival", horizon)):
        # Bisection stops at one part in a million.
        np.testing.assert_allclose(*(c.draws(Estimand(kind, at)) for c in (ours, exact)), rtol=2e-6)
    for times in (np.array([0, horizon]), horizon * rng.random((3, 2))):
        np.testing.assert_allclose(ours.survival(times), exact.survival(times))


def test_a_quantile_that_a_curve_never_reaches_is_infinite():
    cured = SurvivalDraws(lambda t, share: share + (1 - share) * np.exp(-t), np.array([[0.6, 0.0]]))
    np.testing.assert_allclose(cured.draws(MEDIAN), [[np.inf, np.log(2)]], rtol=2e-6)
