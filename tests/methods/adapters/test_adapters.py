"""The lifelines and scikit-survival adapters."""

import importlib.util
import pickle
from dataclasses import replace

import lifelines
import numpy as np
import pandas as pd
import pytest

from simstudy.errors import FitError, InputError
from simstudy.estimands import MEDIAN, Estimand
from simstudy.methods.context import Context
from simstudy.scenarios.scenario import load
from tests.support import effects, method

needs_sksurv = pytest.mark.skipif(not importlib.util.find_spec("sksurv"), reason="an extra")


@pytest.fixture(scope="module")
def cohort():
    return load("hu2021", n=300, heterogeneity="ii").draw(1, 1)[0]


@pytest.fixture(scope="module")
def sample(cohort):
    return cohort.arm(1)


def frame(sample):
    return pd.DataFrame(sample.x, columns=sample.names).assign(T=sample.time, E=sample.event)


def fitted(name, sample, **settings):
    model = method(name, **settings).fit(sample, np.random.default_rng(1))
    return pickle.loads(pickle.dumps(model))


def with_column(data, values):
    return replace(data, x=np.column_stack([data.x, values]), names=(*data.names, "extra"))


@pytest.mark.filterwarnings("ignore:Approximating using")
@pytest.mark.parametrize(
    ("model", "parameters", "fit_parameters"),
    [
        ("LogLogisticAFTFitter", {}, {}),
        ("LogNormalAFTFitter", {"penalizer": 0.1}, {}),
        ("WeibullAFTFitter", {}, {"formula": "x1 + I(x3**2)", "ancillary": "x6"}),
        ("CoxPHFitter", {}, {}),
        ("CoxPHFitter", {}, {"formula": "x1 + bs(x3, df=3)"}),
        ("CoxPHFitter", {"strata": ["x6"]}, {}),
        ("CoxPHFitter", {"baseline_estimation_method": "spline", "n_baseline_knots": 2}, {}),
        (
            "GeneralizedGammaRegressionFitter",
            {},
            {"regressors": {"mu_": "x3", "sigma_": "1", "lambda_": "1"}},
        ),
        ("PiecewiseExponentialRegressionFitter", {"breakpoints": [1.5], "penalizer": 0.1}, {}),
        ("AalenAdditiveFitter", {"coef_penalizer": 1.0}, {}),
    ],
)
def test_curves_are_those_of_lifelines(model, parameters, fit_parameters, sample):
    data = frame(sample)
    theirs = getattr(lifelines, model)(**parameters).fit(data, "T", "E", **fit_parameters)
    expected = theirs.predict_survival_function(data)[data.index].iloc[:100]
    if model == "AalenAdditiveFitter":
        expected = expected.clip(upper=1).cummin()
    settings = {"model": model, "parameters": parameters, "fit_parameters": fit_parameters}
    ours = fitted("aft_loglogistic", sample, **settings).predict(sample.x)
    # Straight lines cut the corner at a breakpoint, and the log-logistic optimiser stops early,
    # at a point that depends on whether the covariates are centred.
    atol = 5e-3 if model.startswith(("Piecewise", "LogLogistic")) else 5e-4
    np.testing.assert_allclose(ours.survival(expected.index.to_numpy()), expected.T, atol=atol)


@pytest.mark.parametrize(
    ("model", "ours"),
    [
        ("WeibullAFTFitter", "aft_weibull"),
        ("LogNormalAFTFitter", "aft_lognormal"),
        ("CoxPHFitter", "cox"),
    ],
)
def test_every_estimand_agrees_with_our_own_model(model, ours, cohort):
    cohort = replace(cohort, x=cohort.x + 50 * np.eye(10)[0])
    models = method("aft_loglogistic", model=model).fit_arms(cohort, Context((1,)))
    for estimand in (MEDIAN, Estimand("rmst", 2), Estimand("survival", 1)):
        adapted = models.effects(cohort.x, estimand)
        # lifelines' optimiser stops at about this precision.
        np.testing.assert_allclose(
            adapted.effect, effects(ours, cohort, estimand).effect, atol=1e-3
        )


@needs_sksurv
@pytest.mark.parametrize(
    ("model", "parameters"),
    [
        ("linear_model.CoxPHSurvivalAnalysis", {"ties": "efron"}),
        ("linear_model.CoxnetSurvivalAnalysis", {"alphas": [0.02], "fit_baseline_model": True}),
        ("ensemble.GradientBoostingSurvivalAnalysis", {"n_estimators": 10, "random_state": 1}),
        ("ensemble.ComponentwiseGradientBoostingSurvivalAnalysis", {"random_state": 1}),
        ("ensemble.RandomSurvivalForest", {"n_estimators": 5, "random_state": 1}),
        ("tree.SurvivalTree", {"random_state": 1}),
    ],
)
def test_curves_are_those_of_scikit_survival(model, parameters, sample):
    from sksurv.util import Surv

    module, name = model.split(".")
    if module == "tree" or "Forest" in name or "Trees" in name:  # the others' tie rule is ours
        sample = replace(sample, time=np.ceil(sample.time * 10))
    theirs = getattr(importlib.import_module(f"sksurv.{module}"), name)(**parameters)
    theirs.fit(sample.x, Surv.from_arrays(sample.event, sample.time))
    curves = theirs.predict_survival_function(sample.x)
    ours = fitted("cox_boosted", sample, model=name, parameters=parameters).predict(sample.x)
    np.testing.assert_allclose(ours.survival(curves[0].x), [c.y for c in curves], atol=1e-9)


@needs_sksurv
@pytest.mark.parametrize(
    ("model", "parameters"),
    [
        ("FastSurvivalSVM", {}),
        ("FastSurvivalSVM", {"rank_ratio": 0.0, "fit_intercept": True}),
        ("IPCRidge", {}),
        ("ComponentwiseGradientBoostingSurvivalAnalysis", {"loss": "squared"}),
    ],
)
def test_a_model_without_curves_gets_them_from_its_score(model, parameters, sample):
    ours = fitted("cox_boosted", sample, model=model, parameters=parameters).predict(sample.x)
    cox = fitted("cox", sample).predict(sample.x)
    # All are linear scores of the same data, whichever way they point.
    assert np.corrcoef(ours.rmst(3), cox.rmst(3))[0, 1] > 0.9


@needs_sksurv
def test_the_seed_fixes_a_forest(cohort):
    settings = {"model": "RandomSurvivalForest", "parameters": {"n_estimators": 3}}
    one, again, other = (effects("cox_boosted", cohort, seed=s, **settings) for s in (1, 1, 2))
    assert (one.effect == again.effect).all() and (one.effect != other.effect).any()


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("aft_loglogistic", "LogLogisticAFTFitter"),
        ("aft_loglogistic", "CoxPHFitter"),
        pytest.param("cox_boosted", "CoxPHSurvivalAnalysis", marks=needs_sksurv),
    ],
)
def test_redundant_columns_and_the_unit_of_time_change_nothing(name, model, cohort):
    expected = effects(name, cohort, model=model).effect
    for values in (cohort.treatment, 1 - cohort.x[:, 5]):
        other = replace(with_column(cohort, values), time=cohort.time * 365)
        np.testing.assert_allclose(
            effects(name, other, model=model).effect / 365, expected, atol=1e-3
        )


def test_the_names_of_covariates_change_nothing(sample):
    odd = replace(sample, names=("a b", "T", "E", "Intercept", "x:y", "é", "1", "C", "np", "`"))
    medians = [fitted("aft_loglogistic", s).predict(s.x).value(MEDIAN) for s in (sample, odd)]
    np.testing.assert_allclose(*medians)


@pytest.mark.parametrize("options", [{}, {"formula": "x1 + extra"}])
def test_a_level_without_events_is_a_failed_fit(options, cohort):
    with pytest.raises(FitError, match="coefficient of extra is infinite"):
        effects("aft_loglogistic", with_column(cohort, ~cohort.event), fit_parameters=options)


def test_a_librarys_error_is_a_failed_fit_of_one_line(cohort):
    zero = replace(cohort, time=np.where(np.arange(len(cohort)) < 9, 0.0, cohort.time))
    with pytest.raises(FitError, match=r"^control arm: LogLogistic.*non-positive durations[^\n]*$"):
        effects("aft_loglogistic", zero, parameters={"penalizer": 0.1})


@needs_sksurv
def test_a_warning_of_no_convergence_is_a_failed_fit(cohort):
    with pytest.raises(FitError, match="did not converge"):
        effects("cox_boosted", cohort, model="CoxPHSurvivalAnalysis", parameters={"n_iter": 1})


@pytest.mark.parametrize("model", ["CoxnetSurvivalAnalysis", "MinlipSurvivalAnalysis"])
def test_no_convergence_is_a_failed_fit_in_any_wording(model, sample):
    pytest.importorskip("sksurv")
    small = sample.take(slice(60))
    assert fitted("cox_boosted", small, model=model).predict(small.x).rmst(0.5).min() > 0
    with pytest.raises(FitError, match=rf"{model} failed \(ConvergenceWarning"):
        fitted("cox_boosted", small, model=model, parameters={"max_iter": 1})


def test_lifelines_stopping_short_is_a_failed_fit(cohort):
    short = {"fit_options": {"max_steps": 1}}
    with pytest.raises(FitError, match="failed to converge"):
        effects("aft_loglogistic", cohort, model="CoxPHFitter", fit_parameters=short)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "WeibulAFTFitter"}, "did you mean 'WeibullAFTFitter'"),
        ({"model": "KaplanMeierFitter"}, "not a regression"),
        ({"model": "CoxTimeVaryingFitter"}, "not a regression"),
        ({"model": "nowhere.Fitter"}, "cannot import nowhere"),
        ({"parameters": {"penaliser": 1}}, "did you mean 'penalizer'"),
        ({"model": "CoxPHFitter", "parameters": {"penaliser": 1}}, "did you mean 'penalizer'"),
        ({"parameters": {"penalizer": "high"}}, "penalizer must be a number"),
        ({"model": "PiecewiseExponentialRegressionFitter"}, "breakpoints"),
        ({"fit_parameters": {"formla": "x1"}}, "did you mean 'formula'"),
        ({"fit_parameters": {"formula": "x1 + (x2"}}, "cannot read the formula"),
        ({"fit_parameters": {"formula": "time ~ x1"}}, "only its right side"),
    ],
)
def test_a_mistake_in_lifelines_settings_is_found_before_any_fit(settings, message):
    with pytest.raises(InputError, match=message):
        method("aft_loglogistic", **settings)


@pytest.mark.parametrize("formula", ["sex + agee", "sex + cr(agee, df=3)", "np.log(agee):C(sex)"])
def test_a_misspelt_covariate_is_found_before_any_fit(formula):
    learner = method("aft_loglogistic", fit_parameters={"formula": formula})
    learner.check(MEDIAN, ("agee", "sex"))
    with pytest.raises(InputError, match="did you mean 'age'"):
        learner.check(MEDIAN, ("age", "sex"))


@needs_sksurv
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "RandomSurvivalForrest"}, "did you mean 'RandomSurvivalForest'"),
        ({"parameters": {"n_estimator": 5}}, "did you mean 'n_estimators'"),
        ({"parameters": {"n_estimators": -5}}, "n_estimators.*-5"),
    ],
)
def test_a_mistake_in_scikit_survival_settings_is_found_before_any_fit(settings, message):
    with pytest.raises(InputError, match=message):
        method("cox_boosted", **settings)
