"""The average-effect estimators: agreement with R, identities, and the choice of nuisances."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simstudy.cohort import Cohort
from simstudy.curves import HazardCurves
from simstudy.errors import FitError, InputError
from simstudy.estimands import MEDIAN, Estimand
from simstudy.methods.base import Classifier, CurveMethod, Probabilities
from simstudy.methods.context import Context
from simstudy.methods.nuisance import quadrature
from simstudy.methods.nuisance.crossfit import CrossFit
from simstudy.methods.nuisance.product_limit import at_risk_uncensored
from simstudy.scenarios.scenario import load
from tests.average_support import MODELS, RMST, SURVIVAL, average, confounded, every_model
from tests.support import method

DATA = Path(__file__).parents[2] / "data"
MARGINAL = {"learner": "saturated", "covariates": []}
PAIR = {"learner": "saturated", "covariates": ["confounder", "shared"]}
both_estimands = pytest.mark.parametrize("estimand", [RMST, SURVIVAL], ids=str)
with_and_without_ties = pytest.mark.parametrize("tied", [False, True])


@pytest.mark.parametrize("row", list(pd.read_csv(DATA / "r_average.csv").itertuples()))
def test_agrees_with_r_survival(row):
    d = pd.read_csv(DATA / "r_average_cohort.csv")
    time = d.time.to_numpy() if row.times == "exact" else np.ceil(d.time.to_numpy())
    names = ("x1", "x2", "x3", "x4")
    flags = d[["treatment", "event"]].to_numpy().T == 1
    cohort = Cohort(d[list(names)].to_numpy(), flags[0], time, flags[1], names)
    result = average(row.method, cohort, Estimand(row.estimand, float(row.horizon)))
    # Both sides stop their Newton steps at a relative gain of 1e-9.
    assert result.estimate == pytest.approx(row.estimate, abs=1e-6)
    if row.method == "km":
        assert result.se == pytest.approx(row.se, rel=1e-9)


@both_estimands
@with_and_without_ties
@pytest.mark.parametrize("name", [name for name in MODELS if MODELS[name]])
def test_with_models_that_ignore_covariates_every_estimator_is_kaplan_meier(name, tied, estimand):
    cohort = confounded(tied=tied)
    result = average(name, cohort, estimand, **every_model(name, **MARGINAL))
    assert result.estimate == pytest.approx(average("km", cohort, estimand).estimate, abs=1e-10)


@both_estimands
@with_and_without_ties
@pytest.mark.parametrize(
    "name", ["iptw_ipcw", "iptw_ipcw_km", "iptw_bj", "gformula", "aiptw_aipcw"]
)
def test_saturated_estimators_are_the_stratified_kaplan_meier(name, tied, estimand):
    cohort = confounded(1500, tied=tied)
    cell = 2 * cohort.x[:, 0] + cohort.x[:, 1]
    strata = [cohort.take(cell == value) for value in np.unique(cell)]
    expected = sum(len(part) * average("km", part, estimand).estimate for part in strata) / 1500
    result = average(name, cohort, estimand, **every_model(name, **PAIR))
    assert result.estimate == pytest.approx(expected, abs=1e-10)
    assert result.diagnostics["empty_cells"] == 0


@both_estimands
@with_and_without_ties
def test_the_influence_function_gives_greenwoods_variance_without_covariates(tied, estimand):
    cohort = confounded(tied=tied)
    result = average("aiptw_aipcw", cohort, estimand, **every_model("aiptw_aipcw", **MARGINAL))
    # The two differ only in dividing by n - 1 or by n.
    greenwood = average("km", cohort, estimand).se
    assert result.se * np.sqrt(399 / 400) == pytest.approx(greenwood, rel=1e-9)


@with_and_without_ties
def test_cox_censoring_weights_without_covariates_leave_kaplan_meier_alone(tied):
    cohort = confounded(tied=tied)
    result = average("ipcw_km", cohort, censoring={"covariates": []})
    assert result.estimate == pytest.approx(average("km", cohort).estimate, abs=1e-8)


@pytest.mark.parametrize("name", ["naive", "km", "ipcw", "ipcw_km", "bj", "aipcw"])
def test_without_censoring_the_trial_estimators_are_a_difference_of_means(name):
    cohort = replace(confounded(tied=True), event=np.ones(400, bool))
    y = np.minimum(cohort.time, 10)
    expected = y[cohort.treatment].mean() - y[~cohort.treatment].mean()
    assert average(name, cohort).estimate == pytest.approx(expected, abs=1e-9)


def test_direct_weighting_and_its_diagnostics_follow_their_formulas():
    cohort, truth = load("variable_inclusion", n=400).draw(1, 1)
    z, u = cohort.treatment, np.minimum(cohort.time, 10)
    known = cohort.event | (u == 10)
    g = np.where(z, *(truth.censoring[arm].survival(u[:, None])[:, 0] for arm in (1, 0)))
    e = np.where(z, truth.propensity, 1 - truth.propensity)
    weight = 1 / np.maximum(e, 0.2) / np.maximum(g, 0.5)
    v = known * weight
    models = {
        "treatment": {"learner": "truth", "floor": 0.2},
        "censoring": {"learner": "truth", "floor": 0.5},
    }
    capped = np.count_nonzero((e < 0.2) | (g < 0.5))
    with pytest.warns(RuntimeWarning, match=f"caps the weight of {capped} of 400 subjects"):
        plain = average("iptw_ipcw", cohort, truth=truth, normalised=False, **models)
        result = average("iptw_ipcw", cohort, truth=truth, **models)
    assert plain.estimate == pytest.approx(np.mean(np.where(z, v, -v) * u))
    means = [np.average(u[arm], weights=v[arm]) for arm in (~z, z)]
    assert result.estimate == pytest.approx(means[1] - means[0])
    sizes = [v[arm].sum() ** 2 / np.sum(v[arm] ** 2) for arm in (~z, z)]
    at_end = np.where(z, *(truth.censoring[arm].value(SURVIVAL) for arm in (1, 0)))
    assert result.diagnostics == pytest.approx(
        {
            "effective_control": sizes[0],
            "effective_treated": sizes[1],
            "effective_sample_size": min(sizes),
            "largest_weight": weight.max(),
            "unfollowed": np.mean(at_end < 0.5),
            "floored": np.mean((e < 0.2) | (g < 0.5)),
        }
    )
    assert 0 < result.diagnostics["floored"] < 1


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 10**6), st.sampled_from([1e-12, 1e-3, 0.3]), st.sampled_from([0, 1, 30]))
def test_cox_sums_match_the_whole_matrix(seed, floor, spread):
    rng, n, times = np.random.default_rng(seed), 40, np.arange(12.0)
    curves = HazardCurves(times, np.cumsum(rng.exponential(0.2, 12)), rng.normal(0, spread, n))
    time, weight = rng.choice(times, n), rng.exponential(1, n)
    matrix = (time[:, None] >= times) / np.maximum(curves.survival(times - 0.5), floor)
    # The power series and the interpolation are good to 1e-9 and 1e-7.
    fast = at_risk_uncensored(times, time, weight, curves, floor)
    np.testing.assert_allclose(fast, weight @ matrix, rtol=1e-8, atol=1e-14 / floor)
    areas = curves.survival(times[:10]).sum(axis=1)
    np.testing.assert_allclose(quadrature.means(curves, n, RMST), areas, atol=1e-6)


@pytest.mark.parametrize("name", MODELS)
def test_units_order_and_the_naming_of_arms_do_not_matter(name):
    cohort = confounded(tied=True)
    changed = replace(cohort, time=cohort.time * 365.25, treatment=~cohort.treatment)
    changed = changed.take(np.random.default_rng(1).permutation(400))
    result = average(name, changed, Estimand("rmst", 3652.5))
    assert -result.estimate / 365.25 == pytest.approx(average(name, cohort).estimate, abs=1e-6)


@pytest.mark.parametrize("name", MODELS)
def test_a_horizon_beyond_follow_up_is_refused_with_one_that_works(name):
    cohort = confounded()
    largest = float(min(cohort.arm(arm).time.max() for arm in (0, 1)))
    with pytest.raises(FitError, match=f"largest horizon that works is {largest!r}"):
        average(name, cohort, Estimand("rmst", largest + 1e-9))
    assert np.isfinite(average(name, cohort, Estimand("rmst", largest)).estimate)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "naive"])
def test_an_arm_without_events_survives_to_the_horizon(name):
    cohort = confounded()
    cohort = replace(
        cohort, x=cohort.x[:, :0], names=(), time=np.where(cohort.treatment, 11.0, cohort.time),
        event=cohort.event & ~cohort.treatment,
    )  # fmt: skip
    # A Cox curve without covariates is exp(-Nelson-Aalen), slightly above Kaplan-Meier.
    expected = average("km", cohort).estimate
    assert average(name, cohort).estimate == pytest.approx(expected, abs=0.05)


def test_terms_are_the_columns_that_they_compute():
    cohort = load("interaction", n=400).draw(1, 1)[0]
    x1, x2, x3, _ = cohort.x.T
    by_hand = replace(cohort, x=np.column_stack([x3, x1**2, x1 * x2]), names=("a", "b", "c"))
    models = every_model("aiptw_aipcw", covariates=["x3"], terms=["x1^2", "x1*x2"])
    estimand = Estimand("rmst", 1.0)
    result = average("aiptw_aipcw", cohort, estimand, **models)
    assert result == average("aiptw_aipcw", by_hand, estimand)


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        ({"covariates": ["confunder"]}, InputError, "did you mean 'confounder'"),
        ({"terms": ["shared*age"]}, InputError, "outcome model: unknown covariate 'age'"),
        ({"terms": ["shared*"]}, InputError, "cannot read the formula"),
        ({"terms": ["log(shared)"]}, FitError, "outcome model: the term 'log.shared.' is infinite"),
        ({"learner": "logistic"}, InputError, "'logistic' .* cannot be used here"),
        ({"learner": "tshee", "pooled": True}, InputError, "cannot be pooled"),
        ({"learner": "truth"}, InputError, "needs a simulated cohort"),
        ({"fold": 5}, InputError, "did you mean 'folds'"),
    ],
)
def test_a_bad_nuisance_setting_is_named(model, error, message):
    with pytest.raises(error, match=message):
        average("gformula", confounded(), outcome=model)


def test_a_quantile_is_refused():
    with pytest.raises(InputError, match="rmst or survival"):
        average("km", confounded(), MEDIAN)


def test_only_a_method_that_uses_the_truth_is_an_oracle():
    assert method("aipcw", censoring={"learner": "truth"}).oracle
    assert not method("aipcw", censoring={"learner": "saturated"}).oracle


def test_saturated_models_refuse_continuous_covariates_and_count_empty_cells():
    continuous = load("voinot_linear", n=200).draw(1, 1)[0]
    with pytest.raises(FitError, match="share their covariates with nobody"):
        average("gformula", continuous, outcome={"learner": "saturated"})
    cohort = confounded()
    cohort = cohort.take(~(cohort.treatment & (cohort.x[:, :2] > 0).all(axis=1)))
    with pytest.warns(RuntimeWarning, match="nobody to learn from in 1 of"):
        assert average("gformula", cohort, outcome=PAIR).diagnostics["empty_cells"] == 1


class Memoriser(Classifier, Probabilities):
    """Gives 0.9 for a row that it was fitted to, and 0.5 for any other."""

    def __init__(self, seen=()):
        self.seen = seen

    def fit(self, x, label, rng):
        return Memoriser(x[:, 0])

    def predict(self, x):
        return np.where(np.isin(x[:, 0], self.seen), 0.9, 0.5)


def test_a_flexible_learner_never_predicts_for_its_own_subjects_even_in_a_resample():
    cohort = load("voinot_linear", n=200).draw(1, 1)[0]
    fitted = average("iptw_bj", cohort, bootstrap=5, treatment={"learner": Memoriser()})
    constant = {"learner": "truth"}  # one half, in this trial
    truth = load("voinot_linear", n=200).draw(1, 1)[1]
    assert fitted == average("iptw_bj", cohort, bootstrap=5, truth=truth, treatment=constant)
    leaky = average("iptw_bj", cohort, treatment={"learner": Memoriser(), "folds": 1})
    assert leaky.diagnostics["largest_weight"] == pytest.approx(10)


def test_a_cross_fitted_survival_model_leaves_its_subject_out():
    cohort = confounded(40)
    time = np.append(cohort.time[:-2], [11.0, 11.0])
    treated = np.append(cohort.treatment[:-2], [False, True])
    cohort = replace(cohort, time=time, treatment=treated)
    # With as many folds as subjects, the folds are known.
    result = average("gformula", cohort, outcome=MARGINAL | {"folds": 40})
    left_out = [
        method("km").average(cohort.take(np.arange(40) != i), RMST, Context((1,))).estimate
        for i in range(40)
    ]
    assert result.estimate == pytest.approx(np.mean(left_out), abs=1e-10)


@pytest.mark.parametrize(
    "model",
    [
        {"learner": "aft_weibull"},
        {"learner": "cox", "folds": 3},
        {"learner": {"method": "rsf", "trees": 30, "nodesize": 15}, "folds": 2},
        {"learner": {"method": "rsf", "trees": 60, "nodesize": 15}, "folds": 1},
    ],
    ids=str,
)
@pytest.mark.parametrize("name", ["iptw_ipcw_km", "aiptw_aipcw"])
def test_other_learners_serve_as_nuisances(name, model):
    cohort = confounded(1500)
    cox = average("aiptw_aipcw", cohort)
    models = {role: model for role in MODELS[name] if role != "treatment"}
    # On one cohort, two consistent estimates differ by less than their sampling error.
    assert abs(average(name, cohort, **models).estimate - cox.estimate) < cox.se


class BothArms(CurveMethod):
    """A learner in each arm, behind the interface of a method that needs both arms at once."""

    def __init__(self, learner):
        self.learner = learner

    def fit_arms(self, cohort, context):
        return self.learner.fit_arms(cohort, context)


@with_and_without_ties
@pytest.mark.parametrize("folds", [1, 3])
def test_a_method_that_fits_both_arms_serves_as_a_nuisance(folds, tied):
    cohort = confounded(800, tied=tied)
    direct, wrapped = (
        average("aipcw", cohort, **every_model("aipcw", learner=learner, folds=folds))
        for learner in ("cox", BothArms(method("cox")))
    )
    assert (wrapped.estimate, wrapped.diagnostics) == (direct.estimate, direct.diagnostics)


def test_a_method_that_fits_both_arms_keeps_its_predictions_out_of_bag():
    cohort, forest = confounded(), method("rsf", trees=300, nodesize=1, mtry=6)
    cohort = replace(cohort, x=np.random.default_rng(1).random((400, 6)))
    model = method("gformula", outcome={"learner": BothArms(forest), "folds": 1}).outcome
    fits = CrossFit(cohort, RMST, Context((1,)))
    own = np.where(fits.cohort.treatment, *fits.outcome_means(model)[::-1])
    # The covariates are noise. In bag, a subject's prediction would follow their own time.
    assert np.corrcoef(own, fits.restricted.value)[0, 1] < 0.25
