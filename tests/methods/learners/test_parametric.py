"""AFT and Cox against closed forms, lifelines and R's survival."""

from dataclasses import replace

import lifelines
import numpy as np
import pandas as pd
import pytest

from simstudy.cohort import Sample
from simstudy.errors import FitError
from simstudy.estimands import MEDIAN
from tests.support import REFERENCES, effects, method, reference

RNG = np.random.default_rng(0)  # these fits use no randomness


def as_frame(sample):
    return pd.DataFrame(sample.x, columns=sample.names).assign(time=sample.time, event=sample.event)


@pytest.mark.parametrize("cohort_name", REFERENCES)
@pytest.mark.parametrize("name", ["aft_lognormal", "aft_weibull", "cox"])
def test_medians_match_r(name, cohort_name):
    cohort, table = reference(cohort_name)
    ours = effects(name, cohort)
    for arm, medians, unreached in (
        (0, ours.control, ours.control_unreached),
        (1, ours.treated, ours.treated_unreached),
    ):
        theirs = table[f"{name}_{arm}"]
        np.testing.assert_array_equal(unreached, theirs.isna())
        # The table has seven digits.
        np.testing.assert_allclose(medians[~unreached], theirs.dropna(), rtol=2e-6)
        assert (medians[unreached] == cohort.arm(arm).time.max()).all()


@pytest.mark.parametrize(
    ("name", "peer"),
    [("aft_lognormal", lifelines.LogNormalAFTFitter), ("aft_weibull", lifelines.WeibullAFTFitter)],
)
def test_aft_matches_lifelines(name, peer):
    sample = reference("iv_nph_60")[0].arm(0)
    frame, times = as_frame(sample), np.array([0.5, 1.0, 3.0])
    theirs = peer().fit(frame, "time", "event")
    curves = method(name).fit(sample, RNG).predict(sample.x)
    # lifelines stops its optimiser at about four digits.
    np.testing.assert_allclose(curves.value(MEDIAN), theirs.predict_median(frame), rtol=1e-3)
    np.testing.assert_allclose(
        curves.survival(times), theirs.predict_survival_function(frame, times).T, atol=1e-3
    )


@pytest.mark.parametrize("decimals", [9, 0], ids=["untied", "tied"])
def test_cox_coefficients_match_lifelines(decimals):
    sample = reference("ii_ph_20")[0].arm(1)
    sample = replace(sample, time=sample.time.round(decimals))
    theirs = lifelines.CoxPHFitter().fit(
        as_frame(sample), "time", "event", fit_options={"precision": 1e-12}
    )
    model = method("cox").fit(sample, RNG)
    np.testing.assert_allclose(model.coefficients / model.design.spread, theirs.params_, atol=1e-4)


def test_uncensored_lognormal_is_least_squares():
    sample = reference("ii_ph_20")[0].arm(0)
    model = method("aft_lognormal").fit(replace(sample, event=np.ones(len(sample), bool)), RNG)
    design = np.column_stack([np.ones(len(sample)), sample.x])
    beta, squares, *_ = np.linalg.lstsq(design, np.log(sample.time))
    np.testing.assert_allclose(model.predict(sample.x).location, design @ beta, atol=1e-9)
    assert model.scale**2 == pytest.approx(squares[0] / len(sample))


def test_weibull_without_covariates_solves_its_score_equation():
    sample = reference("iv_nph_60")[0].arm(0)
    model = method("aft_weibull").fit(replace(sample, x=sample.x[:, :0]), RNG)
    # Given σ, T^(1/σ) is exponential, with its mean at total time over events.
    mean = (sample.time ** (1 / model.scale)).sum() / sample.event.sum()
    assert np.exp(model.intercept / model.scale) == pytest.approx(mean, rel=1e-7)


def test_cox_without_covariates_is_nelson_aalen():
    sample = reference("ii_ph_20")[0].arm(0)
    curves = method("cox").fit(replace(sample, x=sample.x[:, :0]), RNG).predict(sample.x[:1, :0])
    expected = lifelines.NelsonAalenFitter().fit(sample.time, sample.event).predict(curves.times)
    np.testing.assert_allclose(-np.log(curves.survival(curves.times)[0]), expected)


def test_cox_coefficients_ignore_the_time_scale():
    sample = reference("ii_ph_20")[0].arm(0)
    fits = [
        method("cox").fit(replace(sample, time=t), RNG) for t in (sample.time, sample.time**3 + 1)
    ]
    np.testing.assert_allclose(fits[0].coefficients, fits[1].coefficients)


@pytest.mark.parametrize("name", ["aft_lognormal", "aft_weibull"])
def test_a_level_without_events_is_named(name):
    sample = reference("ii_ph_20")[0].arm(0)
    rare = np.zeros(len(sample))
    rare[np.flatnonzero(~sample.event)[:4]] = 1
    with pytest.raises(FitError, match="coefficient of rare is infinite"):
        method(name).fit(
            Sample(
                np.column_stack([sample.x, rare]),
                sample.time,
                sample.event,
                (*sample.names, "rare"),
            ),
            RNG,
        )
