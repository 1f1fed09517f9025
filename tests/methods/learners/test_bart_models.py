"""The BART models: calibration on their own prior, identities, and agreement with AFTrees."""

import numpy as np
import pytest
from scipy import optimize, special

from simstudy.cohort import Sample
from simstudy.curves import ShiftPosterior
from simstudy.estimands import MEDIAN, Estimand
from simstudy.methods.effects import credible_interval
from simstudy.methods.learners.bart.aft import sample_posterior
from simstudy.methods.learners.bart.bins import Bins
from simstudy.methods.learners.bart.chain import Chain
from simstudy.methods.learners.bart.noise import MixtureNoise, NormalNoise
from simstudy.methods.learners.bart.trees import FOUR_MOVES, GROW_AND_PRUNE, Trees
from tests.support import REFERENCES, effects, method, reference, rms

STEP, LEAF_SD, KAPPA, TREES, COMPONENTS = 2.0**-15, 0.2, 0.15, 8, 20
ESTIMANDS = (MEDIAN, Estimand("rmst", 1.5), Estimand("survival", 1.0))


def prior_tree(rng, x, rules, rows, open_cuts, depth=0):
    """Leaves drawn from the tree prior, or None where a leaf is too small."""
    usable = [j for j, cuts in enumerate(open_cuts) if len(cuts)]
    grow = rules.base / (1 + depth) ** 2 * (rules.small if len(rows) < 5 else 1)
    if not usable or rng.random() > grow:
        return [rows] if len(rows) >= rules.least else None
    j = rng.choice(usable)
    at = rng.integers(len(open_cuts[j]))
    left = x[rows, j] < open_cuts[j][at]
    sides = [
        prior_tree(
            rng, x, rules, rows[side], [*open_cuts[:j], cuts, *open_cuts[j + 1 :]], depth + 1
        )
        for side, cuts in ((left, open_cuts[j][:at]), (~left, open_cuts[j][at + 1 :]))
    ]
    return None if None in sides else sides[0] + sides[1]


def coverage_on_own_prior(rng, mixture, censor_at, n=120):
    """Draw a function, an error law and data from the prior; give the three coverages."""
    x = np.column_stack([rng.random((n, 2)), rng.integers(2, size=n)])
    bins, rules, f = Bins.of(x), FOUR_MOVES if mixture else GROW_AND_PRUNE, np.zeros(n)
    for _ in range(TREES):
        while (leaves := prior_tree(rng, x, rules, np.arange(n), list(bins.cuts))) is None:
            pass
        for rows in leaves:
            f[rows] += rng.normal(0, LEAF_SD)
    sigma, weights, means = np.sqrt(3 * KAPPA / rng.chisquare(3)), np.ones(1), np.zeros(1)
    noise = NormalNoise(n, 0.5 / STEP, KAPPA / STEP**2)
    if mixture:
        sticks = np.append(rng.beta(1, rng.gamma(2, 10), COMPONENTS - 1), 1)
        weights = sticks * np.append(1, np.cumprod(1 - sticks[:-1]))
        means = rng.normal(0, np.sqrt(KAPPA), COMPONENTS)
        means -= weights @ means
        start = rng.normal(0, 1.1 / STEP, COMPONENTS)
        noise = MixtureNoise(n, 0.5 / STEP, KAPPA / STEP**2, KAPPA / STEP**2, start, 1 / STEP)
    y = f + rng.choice(means, n, p=weights) + sigma * rng.normal(size=n)
    limit = rng.normal(censor_at, 0.5, n)

    trees = Trees(bins, x, TREES, rules, LEAF_SD / STEP)
    # Grow and prune alone mix slowly: with 600 draws they cover 92.5%.
    chain = Chain(burn_in=200, draws=600) if mixture else Chain(burn_in=1000, draws=3000)
    model = sample_posterior(chain, rng, np.minimum(y, limit), y <= limit, trees, noise, STEP, 0.0)

    def survival(log_time, f):
        return special.ndtr((np.asarray(f)[..., None] + means - log_time) / sigma) @ weights

    nodes, areas = special.roots_sh_legendre(40)
    truths = (
        np.exp(f + optimize.brentq(lambda q: survival(q, 0.0) - 0.5, -9, 9)),
        sum(
            1.5 * area * survival(np.log(1.5 * t), f) for t, area in zip(nodes, areas, strict=True)
        ),
        survival(0.0, f),
    )
    posterior = ShiftPosterior(model.location(x), model.error)
    intervals = (credible_interval(posterior.draws(estimand)) for estimand in ESTIMANDS)
    return [
        np.mean((low <= t) & (t <= high)) for t, (low, high) in zip(truths, intervals, strict=True)
    ]


@pytest.mark.parametrize("censor_at", [np.inf, 0.0], ids=["uncensored", "half censored"])
@pytest.mark.parametrize("mixture", [False, True], ids=["normal", "mixture"])
def test_intervals_cover_at_their_nominal_rate_on_the_models_own_data(mixture, censor_at):
    rng = np.random.default_rng(1)
    coverage = np.mean([coverage_on_own_prior(rng, mixture, censor_at) for _ in range(150)], axis=0)
    # The standard error is about 0.005, and 600 correlated draws lose up to 0.01 in the tails.
    np.testing.assert_allclose(coverage, 0.945, atol=0.02)


def lognormal_sample(rng, n, sigma):
    x = rng.normal(size=(n, 3))
    time = np.exp(0.5 * x[:, 0] + sigma * rng.normal(size=n))
    limit = rng.exponential(1.0, n)
    return Sample(x, np.minimum(time, limit), time <= limit, ("a", "b", "c"))


@pytest.mark.parametrize(
    ("name", "settings"), [("aft_bart_sp", {}), ("aft_bart_np", {"components": 1})]
)
def test_sigma_is_recovered_under_heavy_censoring(name, settings):
    rng = np.random.default_rng(2)
    sample = lognormal_sample(rng, 3000, 0.6)
    assert 0.58 < 1 - sample.event.mean() < 0.66
    model = method(name, draws=400, **settings).posterior(sample, rng)
    assert model.error.sigma.mean() == pytest.approx(0.6, abs=0.04)  # three standard errors
    assert not model.error.means.any()  # one centred component is a plain normal


def test_every_mixture_draw_is_a_centred_distribution():
    rng = np.random.default_rng(3)
    error = method("aft_bart_np", trees=10).posterior(lognormal_sample(rng, 200, 1.0), rng).error
    assert error.weights.shape == (1000, 200)
    np.testing.assert_allclose(error.weights.sum(axis=1), 1, atol=1e-12)
    np.testing.assert_allclose((error.weights * error.means).sum(axis=1), 0, atol=1e-12)


def test_mixture_finds_the_median_of_a_skewed_error():
    rng = np.random.default_rng(4)
    time = rng.exponential(1.0, 4000)
    sample = Sample(np.empty((4000, 0)), time, np.ones(4000, bool), ())
    median = method("aft_bart_np", trees=5).fit(sample, rng).predict(sample.x[:1]).value(MEDIAN)
    # The standard error is 0.015. A normal error would give exp(E log T) = 0.56.
    assert median[0] == pytest.approx(np.log(2), abs=0.05)


@pytest.mark.parametrize("name", REFERENCES)
def test_effects_track_aftrees(name):
    cohort, table = reference(name)
    truth = table.true_median1 - table.true_median0
    theirs = table.aft_bart_np_1 - table.aft_bart_np_0
    ours = effects("aft_bart_np", cohort).effect
    assert rms(ours - truth) <= 1.1 * rms(theirs - truth)
    assert np.corrcoef(ours, theirs)[0, 1] > 0.95


def test_aftrees_variance_of_the_means_explains_part_of_the_difference():
    cohort, table = reference("ii_ph_20")
    theirs = table.aft_bart_np_1 - table.aft_bart_np_0
    default = effects("aft_bart_np", cohort).effect
    as_theirs = effects("aft_bart_np", cohort, mean_variance="kappa_squared").effect
    assert rms(as_theirs - theirs) < 0.8 * rms(default - theirs)


def test_probit_bart_learns_a_probability():
    rng = np.random.default_rng(5)
    x = rng.normal(size=(3000, 3))
    truth = special.ndtr(np.where(x[:, 0] > 0, 0.8, -0.8) * np.sign(x[:, 1]))
    model = method("probit_bart", draws=300).fit(x, rng.random(3000) < truth, rng)
    assert rms(model.predict(x) - truth) < 0.3 * truth.std()
