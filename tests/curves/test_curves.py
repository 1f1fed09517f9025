"""Each family's estimands against SciPy's distributions and plain numerical integration."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

from simstudy.curves import EXTREME, LOGISTIC, NORMAL, GridCurves, HazardCurves, ShiftCurves
from simstudy.curves.families import Fixed, Moved, Poisson, Uniform
from simstudy.curves.mixture import MixtureDraws
from simstudy.methods.effects import credible_interval

quick = settings(derandomize=True, deadline=None, max_examples=60)
LAWS = [
    (EXTREME, lambda loc, s: stats.weibull_min(1 / s, scale=np.exp(loc))),
    (NORMAL, lambda loc, s: stats.lognorm(s, scale=np.exp(loc))),
    (LOGISTIC, lambda loc, s: stats.fisk(1 / s, scale=np.exp(loc))),
]


def area(survival, horizon, breaks=()):
    """∫ S up to the horizon, on the log scale, where even extreme shapes are smooth."""
    top = np.log(horizon)
    points = [b for b in breaks if top - 40 < b < top]
    return integrate.quad(
        lambda y: survival(np.exp(y)) * np.exp(y),
        top - 40,
        top,
        points=points,
        limit=400,
        epsabs=1e-11,
    )[0]


@quick
@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # SciPy's own overflow in the far tail
@given(
    st.sampled_from(LAWS),
    st.floats(-4, 4),
    st.floats(0.03, 12),
    st.floats(0.01, 30),
    st.floats(0.01, 0.99),
)
def test_shift_curves_match_scipy(pair, location, scale, horizon, probability):
    curves, law = ShiftCurves(pair[0], np.array([location]), scale), pair[1](location, scale)
    assert curves.quantile(probability)[0] == pytest.approx(law.ppf(probability), rel=1e-9)
    assert curves.survival(np.array([0, horizon]))[0] == pytest.approx(
        [1, 1 - law.cdf(horizon)], abs=1e-9
    )
    expected = area(lambda t: 1 - law.cdf(t), horizon, location + scale * np.array([-8, 0, 8]))
    assert curves.rmst(horizon)[0] == pytest.approx(expected, abs=1e-7 * horizon)


@quick
@given(st.floats(0, 300), st.floats(0.1, 400), st.floats(0.001, 0.999))
def test_poisson_curves_match_sums_of_probabilities(mean, horizon, probability):
    curves, counts = Poisson(np.array([mean])), np.arange(1000)
    mass = stats.poisson.pmf(counts, mean)
    assert curves.rmst(horizon)[0] == pytest.approx(mass @ np.minimum(counts, horizon))
    assert curves.survival(np.array([horizon]))[0, 0] == pytest.approx(
        mass[counts > horizon].sum(), abs=1e-9
    )
    assert curves.quantile(probability)[0] == np.argmax(np.cumsum(mass) >= probability)


@pytest.mark.parametrize("horizon", [0.5, 2.0, 9.0])
@pytest.mark.parametrize(
    ("base", "median"), [(Uniform(np.array([2.0])), 1), (Fixed(np.array([2.0])), 2)]
)
def test_moved_times(base, median, horizon):
    curves = Moved(base, np.array([1.0]), 3.0)
    assert curves.quantile(0.5)[0] == 1 + 3 * median
    expected = area(lambda t: curves.survival(np.array([t]))[0, 0], horizon, np.log([1, 7]))
    assert curves.rmst(horizon)[0] == pytest.approx(expected)


@quick
@given(st.integers(0, 10**6), st.floats(0.01, 12), st.floats(0.05, 0.95))
def test_hazard_and_step_curves_match_a_dense_table(seed, horizon, probability):
    rng = np.random.default_rng(seed)
    times, baseline = np.sort(rng.uniform(0, 10, 30)), np.cumsum(rng.exponential(0.05, 30))
    log_risk = rng.normal(0, 2, 20)
    table = np.exp(-np.outer(np.exp(log_risk), baseline))
    widths = np.diff(np.minimum([*times, np.inf], horizon))
    first = [
        next((t for t, s in zip(times, row, strict=True) if s <= 1 - probability), np.inf)
        for row in table
    ]
    for curves in (HazardCurves(times, baseline, log_risk), GridCurves(times, table)):
        np.testing.assert_allclose(
            curves.rmst(horizon), min(times[0], horizon) + table @ widths, atol=1e-8 * horizon
        )
        np.testing.assert_array_equal(curves.quantile(probability), first)
        np.testing.assert_allclose(curves.survival(times), table)


@quick
@given(st.integers(0, 10**6), st.floats(0.01, 12))
def test_linear_curves_match_interpolation(seed, horizon):
    rng = np.random.default_rng(seed)
    times, values = np.sort(rng.uniform(0, 10, 6)), np.cumprod(rng.uniform(0.7, 1, 6))
    curves = GridCurves(times, values[None], linear=True)

    def line(t):
        return np.interp(t, [0, *times], [1, *values])

    assert curves.survival(np.array([horizon]))[0, 0] == pytest.approx(line(horizon))
    assert curves.rmst(horizon)[0] == pytest.approx(area(line, horizon, np.log(times)))
    median = curves.quantile(0.5)[0]
    assert line(median) == pytest.approx(0.5) if values[-1] <= 0.5 else median == np.inf


@quick
@given(st.integers(0, 10**6), st.floats(0.05, 4))
def test_tabulated_mixtures_match_their_component_sums(seed, sigma):
    rng = np.random.default_rng(seed)
    weights, means = rng.dirichlet(np.full(6, 0.5), 3), rng.normal(size=(3, 6))
    mixture = MixtureDraws(weights, means, np.full(3, sigma))
    gap = rng.normal(0, 2 + 3 * sigma, (50, 3))
    u = (gap[..., None] - means) / sigma
    np.testing.assert_allclose(
        mixture.survival(gap), (weights * special.ndtr(-u)).sum(-1), atol=2e-5
    )
    np.testing.assert_allclose(
        mixture.restricted(gap), (weights * NORMAL.restricted(u, sigma)).sum(-1), atol=2e-5
    )
    below = weights * special.ndtr((mixture.quantile(0.3)[:, None] - means) / sigma)
    np.testing.assert_allclose(below.sum(axis=1), 0.3, atol=2e-5)


@pytest.mark.parametrize("count", [2, 41, 1000])
def test_credible_intervals_are_numpys_quantiles(count):
    draws = np.random.default_rng(count).normal(size=(5, count))
    np.testing.assert_allclose(
        credible_interval(draws.copy()), np.quantile(draws, [0.025, 0.975], axis=1)
    )
