"""`aft_bcf` and `stack`, and the parts of `stack` against slow and obvious versions."""

import itertools

import numpy as np
import pytest
from scipy import optimize, stats

from simstudy.cohort import Cohort
from simstudy.curves import EXTREME, LOGISTIC, NORMAL, ShiftPosterior
from simstudy.curves.shift import ScaledDraws
from simstudy.curves.warped import WarpedPosterior
from simstudy.estimands import MEDIAN, Estimand
from simstudy.methods.learners.stack import selection
from simstudy.methods.learners.stack.arm import WARP_COSINES, Arm, ArmLikelihood
from simstudy.methods.learners.stack.method import loo_likelihood, stacking_weights
from simstudy.methods.learners.stack.terms import Factor, Form, Part, Term, Variables
from simstudy.scenarios.scenario import load
from tests.support import effects, rms

LAWS = [(EXTREME, stats.gumbel_l), (NORMAL, stats.norm), (LOGISTIC, stats.logistic)]


@pytest.mark.parametrize(("law", "peer"), LAWS)
def test_the_likelihood_is_scipys_and_its_gradient_is_its_slope(law, peer):
    rng = np.random.default_rng(0)
    x, y, event = rng.normal(size=(90, 2)), 0.6 * rng.normal(size=90), rng.random(90) < 0.7
    terms = [Term(Part.LOCATION), Term(Part.LOCATION, (Factor(0, Form.LINEAR),)), Term(Part.SCALE)]
    terms += [Term(Part.SCALE, (Factor(1, Form.LINEAR),))]
    terms += [Term(Part.WARP, (), k) for k in range(WARP_COSINES)]
    likelihood = ArmLikelihood(Arm(Variables.of(x), x, y, event), law, terms)
    lines = stats.zscore(x)

    def unwarped(theta):
        fitted = peer(theta[0] + theta[1] * lines[:, 0], np.exp(theta[2] + theta[3] * lines[:, 1]))
        return np.where(event, fitted.logpdf(y), fitted.logsf(y)).sum()

    first, second = np.pad(0.1 * rng.normal(size=(2, 4)), ((0, 0), (0, WARP_COSINES)))
    gain = likelihood(first)[0] - likelihood(second)[0]
    assert gain == pytest.approx(unwarped(first) - unwarped(second))

    theta = 0.1 * rng.normal(size=len(terms))
    likelihood.blur = likelihood.spread(theta + 0.05 * rng.normal(size=(50, len(terms))))
    slope = optimize.approx_fprime(theta, lambda point: likelihood(point)[0], 1e-7)
    np.testing.assert_allclose(likelihood(theta)[1]()[0], slope, atol=1e-3)


def test_selection_samples_the_enumerated_posterior():
    class Fixed:
        def draw(self, rng, state):
            return np.full((2, 25), 0.02)

    information = np.array([[[60.0, 40], [40, 60]], [[50, 10], [10, 80]]])
    linear = np.array([[18.0, 9], [10, 1]])
    precision, total = np.zeros((2, 2, 2, 2)), np.zeros(7)
    precision[0, :, 0], precision[1, :, 1] = information
    precision, score = precision.reshape(4, 4), linear.ravel()
    for states in itertools.product(range(26), repeat=2):
        prior = np.zeros((2, 2, 2, 2))
        for j, state in enumerate(states):
            prior[:, j, :, j] = selection.ROOTS[state] @ selection.ROOTS[state].T
        spread = np.eye(4) + prior.reshape(4, 4) @ precision
        mean = np.linalg.solve(spread, prior.reshape(4, 4) @ score)
        weight = np.exp(score @ mean / 2) / np.sqrt(np.linalg.det(spread))
        total += weight * 0.02 ** np.count_nonzero(states) * np.r_[1, np.sign(states), mean]
    rng, state = np.random.default_rng(1), np.zeros(2, dtype=int)
    draws = selection.sample(rng, information, linear, Fixed(), state, 4000)
    np.testing.assert_allclose(draws.presence, total[1:3] / total[0], atol=0.02)
    np.testing.assert_allclose(draws.coefficients.mean(0).ravel(), total[3:] / total[0], atol=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_the_weights_maximise_the_log_score(seed):
    chances = np.random.default_rng(seed).gamma([[2], [2.2], [1]], size=(3, 300))
    best = optimize.minimize(
        lambda w: -np.log(w @ chances).sum(),
        np.full(3, 1 / 3),
        bounds=[(0, 1)] * 3,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
    )
    weights = stacking_weights(chances)
    assert weights.sum() == pytest.approx(1) and np.log(weights @ chances).sum() > -best.fun - 0.1


def test_loo_likelihood_are_those_of_a_normal_mean_refitted_without_the_subject():
    rng = np.random.default_rng(2)
    y = rng.normal(size=20)
    means = rng.normal(y.mean(), 20**-0.5, 40_000)

    class Mean:
        block = 7

        def predict(self, x):
            return ShiftPosterior(np.tile(means, (len(x), 1)), ScaledDraws(NORMAL, 1 + 0 * means))

    cohort = Cohort(np.zeros((20, 1)), np.arange(20) % 2 == 1, np.exp(y), np.ones(20, bool), ("x",))
    exact = stats.norm.pdf(y, (y.sum() - y) / 19, np.sqrt(1 + 1 / 19)) * 0.05 * y.std()
    np.testing.assert_allclose(loo_likelihood([Mean(), Mean()], cohort), exact, rtol=0.02)


@pytest.mark.parametrize(("law", "peer"), LAWS)
def test_warped_curves_match_quadrature(law, peer):
    knots, levels = np.array([-100, -1, 0, 0.5, 100]), np.array([-150, -1.5, 0, 0.3, 90])
    one = np.ones((1, 1), np.float32)
    curves = WarpedPosterior(law, knots, levels[:, None], 0.1 * one, 0.7 * one)
    times = np.linspace(1e-6, 3, 30_001)
    exact = peer.sf(np.interp(np.log(times), knots, levels), 0.1, 0.7)
    np.testing.assert_allclose(curves.survival(times[::3000])[0], exact[::3000], atol=1e-4)
    assert curves.rmst(3)[0] == pytest.approx(np.trapezoid(exact, times), rel=1e-3)
    assert curves.quantile(0.4)[0] == pytest.approx(times[np.argmax(exact <= 0.6)], rel=1e-3)


def test_stack_learns_a_shape_that_varies_with_covariates():
    cohort, truth = load("hu2021", n=2000, heterogeneity="ii", hazards="nph").draw(300, 1)
    found, true = effects("stack", cohort), truth.effect(MEDIAN)
    assert rms(found.effect - true) < 0.6 * rms(effects("aft_bart_np", cohort).effect - true)
    assert np.mean((found.lower < true) & (true < found.upper)) > 0.85


def test_stack_reads_whole_number_times_with_zeros():
    cohort, truth = load("nonlinear", n=2000).draw(300, 1)
    assert not cohort.time.all()
    for estimand in (Estimand("rmst", 2), Estimand("survival", 1)):
        found = effects("stack", cohort, estimand, restarts=1)
        true = truth.outcome[0].value(estimand)
        assert abs(np.mean(found.control - true)) < 0.05 * true.mean()


def test_aft_bcf_separates_a_common_time_ratio_from_confounding():
    rng = np.random.default_rng(3)
    x = rng.normal(size=(1500, 3))
    treated = rng.random(1500) < stats.norm.cdf(0.7 * x[:, 0])
    time = np.exp(-0.8 * x[:, 0] + np.abs(x[:, 1]) + 0.4 * treated + 0.5 * rng.normal(size=1500))
    end = rng.exponential(12, 1500)
    found = effects("aft_bcf", Cohort(x, treated, np.minimum(time, end), time < end, tuple("abc")))
    assert rms(np.log(found.treated / found.control) - 0.4) < 0.08


def test_a_very_early_event_is_not_mirrored_in_the_other_arm():
    cohort, truth = load("hu2021", n=500, heterogeneity="iii", hazards="nph").draw(100, 1)
    assert cohort.time.min() < 2e-4
    assert rms(effects("aft_bcf", cohort).effect - truth.effect(MEDIAN)) < 0.4
