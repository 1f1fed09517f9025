"""What theory predicts of the average-effect estimators, on a few large cohorts."""

from functools import cache
from itertools import product

import numpy as np
import pytest

from simstudy.estimands import Estimand
from simstudy.scenarios.scenario import load
from tests.average_support import RMST, average

TRUTH = 0.996  # of variable_inclusion
PAIR = ["confounder", "shared"]

# Mean and standard deviation in the stored results of Voinot et al. at n = 8,000: a trial with
# independent and with dependent censoring, then the same under confounding. The truth is 7.124.
PUBLISHED = {
    "naive": [(8.80, 0.19), (10.69, 0.29), (9.09, 0.19), (11.07, 0.27)],
    "km": [(7.12, 0.18), (7.56, 0.24), (7.61, 0.18), (7.91, 0.26)],
    "ipcw": [(7.12, 0.18), (7.29, 0.59), (7.60, 0.18), (7.62, 0.63)],
    "ipcw_km": [(7.12, 0.18), (7.24, 0.45), (7.60, 0.18), (7.65, 0.55)],
    "bj": [(7.11, 0.18), (7.13, 0.24), (7.61, 0.18), (7.62, 0.29)],
    "iptw_km": [(7.11, 0.16), (7.55, 0.23), (7.09, 0.80), (7.25, 0.98)],
    "iptw_ipcw": [(7.10, 0.15), (7.28, 0.57), (7.08, 0.82), (7.00, 1.35)],
    "iptw_ipcw_km": [(7.10, 0.15), (7.23, 0.44), (7.09, 0.79), (7.03, 1.18)],
    "iptw_bj": [(7.10, 0.15), (7.12, 0.22), (6.95, 1.92), (6.66, 1.75)],
    "gformula": [(7.10, 0.14), (7.12, 0.23), (7.11, 0.20), (7.12, 0.32)],
    "gformula_pooled": [(5.73, 0.15), (7.27, 0.19), (5.75, 0.23), (7.16, 0.30)],
    "aiptw_aipcw": [(7.10, 0.15), (7.12, 0.36), (7.12, 0.69), (6.79, 1.56)],
}


@pytest.mark.parametrize("column", range(4))
def test_the_consistency_matrix(column):
    design, dependent = list(product(("rct", "obs"), (False, True)))[column]
    scenario = load("voinot_linear", n=8000, design=design, dependent_censoring=dependent)
    estimates = {name: [] for name in PUBLISHED}
    for replication in range(1, 7):
        cohort, memo = scenario.draw(1, replication)[0], {}
        for name, values in estimates.items():
            values.append(average(name, cohort, Estimand("rmst", 25.0), memo=memo).estimate)
    for name, values in estimates.items():
        mean, sd = PUBLISHED[name][column]
        # The Monte Carlo errors of our six replications and of their hundred, 3.5 times.
        assert abs(np.mean(values) - mean) < 3.5 * sd * np.sqrt(1 / 6 + 1 / 100), name


@cache
def large():
    return *load("variable_inclusion", n=200_000).draw(1, 1), {}


def saturated(**covariates):
    cohort, _, memo = large()
    models = {role: {"learner": "saturated", "covariates": v} for role, v in covariates.items()}
    return average("aiptw_aipcw", cohort, memo=memo, **models)


def common(covariates):
    return saturated(treatment=covariates, censoring=covariates, outcome=covariates)


@pytest.mark.parametrize(("e", "g", "s"), list(product((True, False), repeat=3)))
def test_aiptw_aipcw_needs_the_outcome_model_or_both_of_the_others(e, g, s):
    treatment, censoring, outcome = (PAIR if right else [] for right in (e, g, s))
    result = saturated(treatment=treatment, censoring=censoring, outcome=outcome)
    assert (abs(result.estimate - TRUTH) < 3.5 * result.se) == (s or (e and g))


@pytest.mark.parametrize(
    ("added", "bound"),
    [
        ([], 59.9),
        (["precision"], 44.9),
        (["instrument"], 78.7),
        (["dropout"], 63.1),
        (["noise"], 59.9),
    ],
)
def test_saturated_models_attain_the_efficiency_bound_of_their_covariates(added, bound):
    # A variance of 200,000 scores with a kurtosis below 10 has a relative error below 0.7%.
    assert 200_000 * common(PAIR + added).se ** 2 == pytest.approx(bound, rel=0.02)


@pytest.mark.parametrize(
    ("covariates", "limit"),
    [(["confounder"], 1.142), (["shared"], 0.689), (["shared", "instrument"], 0.614)],
)
def test_leaving_out_a_needed_covariate_gives_the_predicted_bias(covariates, limit):
    result = common(covariates)
    assert abs(result.estimate - limit) < 3.5 * result.se


def test_the_true_curves_give_the_true_effect():
    cohort, truth = load("nonlinear", n=50_000).draw(1, 1)
    estimand, oracle = Estimand("rmst", 2.0), {"learner": "truth"}
    plug_in = average("gformula", cohort, estimand, truth=truth, outcome=oracle)
    assert plug_in.estimate == pytest.approx(truth.effect(estimand).mean())
    for right in (["outcome"], ["treatment", "censoring"]):
        result = average(
            "aiptw_aipcw", cohort, estimand, truth=truth, **dict.fromkeys(right, oracle)
        )
        assert abs(result.estimate - 0.248) < 3.5 * result.se


@pytest.mark.parametrize("estimand", [RMST, Estimand("survival", 10.0)], ids=str)
def test_aiptw_aipcw_covers_where_positivity_is_good(estimand):
    scenario = load("variable_inclusion", n=600)
    truth = scenario.average_effect(estimand)
    results = [average("aiptw_aipcw", scenario.draw(1, k)[0], estimand) for k in range(1, 151)]
    # Three binomial standard errors below 95%, and three of a standard deviation's.
    assert np.mean([r.lower < truth < r.upper for r in results]) > 0.896
    spread = np.std([r.estimate for r in results], ddof=1)
    assert np.mean([r.se for r in results]) == pytest.approx(spread, rel=0.18)
