"""`simstudy.estimate` and `simstudy.average_effect`."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter, KaplanMeierFitter, WeibullAFTFitter
from lifelines.datasets import load_gbsg2
from lifelines.utils import restricted_mean_survival_time

import simstudy
from simstudy import DataWarning, FitError, InputError

COLUMNS = {"time": "time", "event": "cens", "treatment": "horTh"}


@pytest.fixture(scope="module")
def gbsg():
    return load_gbsg2()


def dummies(gbsg):
    return pd.get_dummies(gbsg.drop(columns="horTh"), drop_first=True, dtype=float)


def test_kaplan_meier_rmst_matches_lifelines(gbsg):
    areas = [
        restricted_mean_survival_time(KaplanMeierFitter().fit(arm.time, arm.cens), t=1825)
        for _, arm in gbsg.groupby("horTh")
    ]
    found = simstudy.average_effect(gbsg, **COLUMNS, method="km", horizon=1825)
    assert found.estimate == pytest.approx(areas[1] - areas[0])
    assert found.upper - found.lower == pytest.approx(2 * 1.959964 * found.se)


def test_default_is_doubly_robust_rmst_where_a_tenth_of_each_arm_is_followed(gbsg):
    found = simstudy.average_effect(gbsg, **COLUMNS)
    assert (found.estimand.kind, found.estimand.at) == ("rmst", 1900)
    assert (gbsg.time >= 1900).groupby(gbsg.horTh).mean().min() >= 0.1
    assert (gbsg.time >= 2000).groupby(gbsg.horTh).mean().min() < 0.1
    named = simstudy.average_effect(gbsg, **COLUMNS, method="tmle", horizon=1900)
    assert found == named


def test_a_file_gives_what_its_dataframe_gives(gbsg, tmp_path):
    gbsg.to_csv(file := tmp_path / "x.csv", index=False, encoding="utf-16")
    asked = {**COLUMNS, "method": "cox"}
    assert simstudy.average_effect(str(file), **COLUMNS) == simstudy.average_effect(gbsg, **COLUMNS)
    found = simstudy.estimate(file, **asked, encoding="utf-16")
    np.testing.assert_array_equal(found, simstudy.estimate(gbsg, **asked))
    assert (found.index.name, found.index[0]) == ("line", 2)


def test_cox_survival_matches_lifelines_on_the_frames_index(gbsg):
    frame = gbsg.set_axis([f"p{k // 2}" for k in range(len(gbsg))][::-1])
    found = simstudy.estimate(frame, **COLUMNS, method="cox", estimand="survival", horizon=1000)
    assert list(found) == ["control", "treated", "effect"]
    assert found.index.equals(frame.index)
    encoded = dummies(gbsg)
    model = CoxPHFitter().fit(encoded[gbsg.horTh == "yes"], "time", "cens")
    expected = model.predict_survival_function(encoded, times=[1000]).to_numpy()[0]
    # lifelines takes Breslow's baseline with Efron's coefficients, and interpolates it.
    assert found.treated.to_numpy() == pytest.approx(expected, abs=0.01)


def test_a_parametric_median_beyond_follow_up_is_not_reached(gbsg):
    encoded, treated = dummies(gbsg), gbsg.horTh == "yes"
    medians = WeibullAFTFitter().fit(encoded[treated], "time", "cens").predict_median(encoded)
    beyond = medians > gbsg.time[treated].nlargest(5).min()
    asked = {**COLUMNS, "method": "aft_weibull", "estimand": "median"}
    with pytest.warns(DataWarning, match="not reached"):
        found = simstudy.estimate(gbsg, **asked)
    assert 100 < beyond.sum() == found.treated_not_reached.sum()
    assert found.treated[beyond].isna().all() and found.effect[beyond].isna().all()
    assert found.treated[~beyond].to_numpy() == pytest.approx(medians[~beyond], rel=1e-3)
    forced = simstudy.estimate(gbsg, **asked, extrapolate=True)
    assert np.log(forced.treated.to_numpy()) == pytest.approx(np.log(medians), abs=0.01)
    with pytest.raises(FitError, match="not reached"):
        simstudy.average_effect(gbsg, **asked)


def test_a_bayesian_method_has_intervals_and_follows_its_seed(gbsg):
    method = {"method": "aft_bart_np", "trees": 20, "draws": 50}
    one, same, other = (
        simstudy.estimate(gbsg, **COLUMNS, method=method, seed=seed) for seed in (100, 100, 101)
    )
    assert ((one.lower < one.effect) & (one.effect < one.upper)).all()
    assert one.equals(same) and not one.equals(other)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"horizon": 5000}, "largest horizon that works is 2388"),
        ({"method": "km"}, "only an average effect"),
        ({"method": "coxx"}, "did you mean 'cox'"),
        ({"estimand": "median", "horizon": 3}, "a horizon goes with"),
        ({"covariates": ["agee"]}, "did you mean 'age'"),
        ({"treatd": "yes"}, "did you mean 'treated'"),
    ],
)
def test_a_wrong_argument_is_named(gbsg, asked, message):
    with pytest.raises(InputError, match=message):
        simstudy.estimate(gbsg, **COLUMNS, **asked)
