"""Metrics against plain pandas, and Monte Carlo errors against the spread of repeated studies."""

import numpy as np
import pandas as pd
import pytest

from simstudy.metrics import average, individual, monte_carlo


def test_scores_match_a_plain_computation():
    rng = np.random.default_rng(1)
    d = pd.DataFrame({"e": rng.random(1000), "truth": rng.normal(size=1000)})
    d["estimate"] = d.truth + rng.normal(0.2, 1, 1000)
    group = individual.subclasses(d.e.to_numpy())
    np.testing.assert_array_equal(group, pd.qcut(d.e, 50, labels=False))
    estimate = d.estimate.to_numpy()
    overall, by_group = individual.score(
        estimate, estimate - 1, estimate + 2, d.truth.to_numpy(), group
    )

    def plain(part):
        error = part.estimate - part.truth
        wrong = np.sign(part.estimate) != np.sign(part.truth)
        regret = part.truth[wrong].abs().sum() / len(part)
        return [
            (error**2).mean() ** 0.5,
            error.mean(),
            part.truth.mean(),
            regret,
            error.between(-2, 1).mean(),
            3,
        ]

    assert list(overall.values()) == pytest.approx(plain(d))
    np.testing.assert_allclose(by_group, [plain(part) for _, part in d.groupby(group)])


def test_a_constant_propensity_gives_one_subclass():
    assert not individual.subclasses(np.full(200, 0.5)).any()


@pytest.mark.parametrize(
    "summary",
    [
        lambda a, b: monte_carlo.mean(a),
        lambda a, b: monte_carlo.root_mean_square(a),
        lambda a, b: monte_carlo.standard_deviation(a),
        lambda a, b: monte_carlo.ratio_of_means(a, a + b),
    ],
    ids=["mean", "rms", "sd", "ratio"],
)
def test_monte_carlo_errors_match_the_spread_of_repeated_studies(summary):
    rng = np.random.default_rng(2)
    values, errors = summary(rng.exponential(size=(500, 2000)), rng.normal(3, 1, (500, 2000)))
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(values.std(), rel=0.06)  # se 0.016


def test_one_replication_has_no_error_and_none_has_no_value():
    one, none = monte_carlo.mean(np.array([2.0, np.nan])), monte_carlo.mean(np.array([]))
    assert one.value == 2 and np.isnan([one.mcse, *none]).all()


def test_average_metrics():
    estimate, se = np.array([1.0, 2.0, 6.0]), np.array([1.0, 0.25, np.nan])
    fits = {"estimate": estimate, "se": se, "lower": estimate - se, "upper": estimate + se}
    found = {k: v.value for k, v in average.summarise(fits | {"truth": np.full(3, 1.5)}).items()}
    assert found == pytest.approx(
        {"estimate": 3, "bias": 1.5, "empirical_se": 7**0.5, "rmse": (20.75 / 3) ** 0.5}
        | {"model_se": 0.625, "coverage": 0.5, "width": 1.25}
    )
