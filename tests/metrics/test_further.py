"""Built-in metrics against SciPy, scikit-learn and closed forms, and the door they come through."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import r2_score

from simstudy.config.catalog import Catalog
from simstudy.errors import FitError, InputError
from simstudy.metrics import registry
from simstudy.metrics.metric import has_failed
from simstudy.metrics.scoring import Kept, score_fit

RAMP = np.arange(5.0)


def score(spec, **given):
    return registry.build(Catalog(), spec).score({"estimate": RAMP, "truth": RAMP - 1} | given)


@pytest.mark.parametrize("seed", range(20))
def test_they_match_other_libraries_in_any_order_of_rows(seed):
    rng = np.random.default_rng(seed)
    n, digits = rng.integers(10, 300), seed % 3  # rounding makes ties
    truth = rng.normal(size=n).round(digits)
    estimate = (rng.normal() * truth + rng.normal(size=n)).round(digits)
    best, regret = truth.clip(0).mean(), abs(truth[(estimate > 0) != (truth > 0)]).sum() / n
    expected = {
        "calibration_slope": stats.linregress(estimate, truth).slope,
        "rank_correlation": stats.spearmanr(estimate, truth).statistic,
        "relative_pehe": (1 - r2_score(truth, estimate)) ** 0.5,
        "policy_value": best - regret,
    }
    for rows in (slice(None), rng.permutation(n)):
        found = {name: score(name, estimate=estimate[rows], truth=truth[rows]) for name in expected}
        assert found == pytest.approx(expected)


def test_what_a_constant_effect_leaves_undefined():
    flat = (RAMP * 1e3 + 0.3) - RAMP * 1e3  # constant but for rounding
    assert np.ptp(flat) > 0
    assert score("calibration_slope", truth=flat) == 0
    assert score("relative_pehe", estimate=np.full(5, 1.0)) == 1
    for name in ("calibration_slope", "rank_correlation"):
        assert score(name, estimate=flat) == "the estimated effect is constant"
    for name in ("relative_pehe", "rank_correlation"):
        assert score(name, truth=flat) == "the true effect is constant"

    def pearson(estimate, truth):
        return np.corrcoef(estimate, truth)[0, 1]

    assert score(pearson, truth=np.zeros(5)) == "the true effect is constant"


@pytest.mark.parametrize("effect", [0, 2.8])
def test_rejection_rates_are_the_size_and_the_power_of_a_z_test(effect):
    z, critical = effect + stats.norm.ppf((np.arange(400) + 0.5) / 400), stats.norm.ppf(0.975)
    power = stats.norm.sf(critical - effect) + stats.norm.cdf(-critical - effect)
    metric = registry.build(Catalog(), "rejection_rate")
    # The p-value comes first, whatever the interval says.
    by_p = [metric.score({"p_value": p, "lower": 1, "upper": 2}) for p in 2 * stats.norm.sf(abs(z))]
    by_interval = [metric.score({"lower": e - critical, "upper": e + critical}) for e in z]
    assert by_p == by_interval and np.mean(by_p) == pytest.approx(power, abs=1 / 400)
    assert metric.score({"lower": z - critical, "upper": z + critical}) == np.mean(by_p)


def test_another_level_needs_a_p_value():
    strict = {"metric": "rejection_rate", "label": "strict", "level": 0.01}
    assert score(strict, p_value=0.03) == 0 and score(strict, p_value=0.003) == 1
    assert "only at level 0.05" in score(strict, lower=1.0, upper=2.0)
    assert "neither" in score("rejection_rate")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda: 1 / 0, "raised ZeroDivisionError"),
        (lambda: exit(3), "raised SystemExit"),
        (lambda: np.ones(5), "shape (5,)"),
        (lambda: None, "returned None, not a number"),
        (lambda: "0.5", "not a number"),
        (lambda: np.nan, "returned nan"),
        (lambda: np.inf, "returned inf"),
    ],
)
def test_a_failure_names_the_function_and_the_cause(body, cause):
    def mine(estimate, truth):
        return body()

    assert has_failed(found := score(mine)) and "mine" in found and cause in found


def test_a_missing_input_or_a_fit_error_is_no_failure():
    def needs(estimate, lower):
        raise FitError("nobody is over 80")

    def copes(estimate, truth, lower=None):
        return (estimate - truth).mean() if lower is None else 7

    assert score(needs) == "the method gives no interval"
    assert score(needs, lower=RAMP) == "nobody is over 80"
    assert (score(copes), score(copes, lower=RAMP)) == (1, 7)


def test_a_metric_cannot_alter_what_others_see():
    def vandal(estimate, truth, x, propensity):
        estimate *= 0
        truth[:] = propensity[:] = 0
        x["a"] *= 0
        return 0

    def witness(estimate, truth, x, propensity):
        return (estimate + truth + x.a + propensity).sum()

    metrics = registry.build_all(Catalog(), [vandal, witness], "individual")
    subjects = {"x": pd.DataFrame({"a": RAMP}), "propensity": RAMP.copy()}
    found = score_fit(metrics, {}, Kept.of(RAMP, None, None, RAMP), subjects)
    assert list(found.values()) == [0, 40]


def test_effects_beyond_single_precision_keep_their_value():
    assert Kept.of(np.array([1e60, 1.0]), None, None, RAMP[:2]).named()["estimate"][0] == 1e60


def pehe(estimate, truth):
    return 0


def misspelt(estimate, truth, propensty):
    return 0


@pytest.mark.parametrize(
    ("specs", "message"),
    [
        ("calibration", "did you mean 'calibration_slope'"),
        (lambda estimate, truth: 0, "needs a name"),
        (pehe, "a built-in one is"),
        (misspelt, "did you mean 'propensity'"),
        (3, "a name or a function"),
        ({"metric": "rejection_rate", "levl": 0.1}, "did you mean 'level'"),
        (["rejection_rate", {"metric": "rejection_rate", "level": 0.1}], "two metrics"),
        ("rank_correlation", "needs target=individual"),
    ],
)
def test_a_metric_that_cannot_work_is_refused(specs, message):
    with pytest.raises(InputError, match=message):
        registry.build_all(Catalog(), specs, "average")
