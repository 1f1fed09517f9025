"""The scenario that is built from a cohort."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lifelines import KaplanMeierFitter, WeibullAFTFitter
from lifelines.datasets import load_gbsg2
from scipy import stats

import simstudy
from simstudy import DataWarning, InputError
from simstudy.estimands import Estimand
from simstudy.scenarios.piecewise import Piecewise
from simstudy.scenarios.scenario import load
from simstudy.study.execution.replay import stored_scenario
from simstudy.study.planning.overrides import read_overrides
from simstudy.study.planning.plan import make_plan
from simstudy.study.storage.manifest import read_manifest

COLUMNS = {"event": "cens", "treatment": "horTh"}
RMST = Estimand("rmst", 1900.0)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("cohort") / "gbsg2.csv"
    load_gbsg2().to_csv(path, index=False)
    return str(path)


def words(file, *more):
    return [f"scenario.cohort='{file}'", "scenario.event=cens", "scenario.treatment=horTh", *more]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.booleans(), st.floats(0.05, 9), st.floats(0.01, 0.99))
def test_piecewise_summaries_agree_with_its_curve(seed, ends, horizon, probability):
    rng = np.random.default_rng(seed)
    knots = np.append(0, np.cumsum(rng.uniform(0.1, 1, 6)))
    steps = rng.exponential(0.3, (4, 6)) * (rng.random((4, 6)) < 0.7)
    hazard = np.pad(np.cumsum(steps, axis=1), ((0, 0), (1, 0)))
    law = Piecewise(knots, hazard, None if ends else rng.uniform(0.1, 1, 4))
    assert law.survival(knots[:-1]) == pytest.approx(np.exp(-hazard[:, :-1]))
    middles = (np.arange(20_000) + 0.5) / 20_000 * horizon
    area = law.survival(middles).mean(axis=1) * horizon
    assert law.rmst(horizon) == pytest.approx(area, abs=horizon / 20_000)
    quantile = law.quantile(probability)[:, None]
    assert (law.survival(quantile + 1e-9) <= 1 - probability).all()
    assert (law.survival(quantile - 1e-6) > 1 - probability).all()


def test_the_parametric_generator_is_the_weibull_fit(file):
    gbsg = load_gbsg2()
    encoded = pd.get_dummies(gbsg.drop(columns="horTh"), drop_first=True, dtype=float)
    model = WeibullAFTFitter().fit(encoded[gbsg.horTh == "yes"], "time", "cens")
    times = np.array([300.0, 1000.0, 2000.0])
    curves = load("plasmode", cohort=file, **COLUMNS).sampler.pool.outcome[1]
    expected = model.predict_survival_function(encoded, times).to_numpy().T
    assert curves.survival(times) == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("arms", ["separate", "pooled"])
@pytest.mark.parametrize("generator", ["parametric", "forest", "bart"])
def test_cohorts_resemble_the_real_one_and_follow_their_truth(file, generator, arms):
    scenario = load("plasmode", cohort=file, **COLUMNS, generator=generator, arms=arms, n=40_000)
    cohort, truth = scenario.draw(100, 1)
    gbsg = load_gbsg2()
    assert set(cohort.x[:, 0]) == set(gbsg.age)
    assert cohort.treatment.mean() == pytest.approx((gbsg.horTh == "yes").mean(), abs=0.02)
    assert cohort.event.mean() == pytest.approx(gbsg.cens.mean(), abs=0.03)
    assert cohort.time.max() <= gbsg.time.max()
    real, drawn = (
        KaplanMeierFitter().fit(*data).predict([700, 1400]).to_numpy()
        for data in ((gbsg.time, gbsg.cens), (cohort.time, cohort.event))
    )
    assert drawn == pytest.approx(real, abs=0.05)

    # Under the truth, each time is a draw from the product of its two curves.
    rng = np.random.default_rng(100)
    for arm in (0, 1):
        rows = cohort.treatment == arm
        time = cohort.time[rows, None]
        outcome, censoring = truth.outcome[arm].take(rows), truth.censoring[arm].take(rows)
        before, after = (outcome.survival(t) * censoring.survival(t) for t in (time - 1e-7, time))
        assert stats.kstest(rng.uniform(after, before)[:, 0], "uniform").pvalue > 1e-3
    effect = truth.effect(RMST)
    assert scenario.average_effect(RMST) == pytest.approx(effect.mean(), abs=effect.std() / 50)


def test_equal_covariates_have_one_truth_even_in_a_forest(file):
    scenario = load("plasmode", cohort=file, **COLUMNS, generator="forest", covariates=["tgrade"])
    cohort, truth = scenario.draw(100, 1)
    assert len(cohort) == 686
    assert len(np.unique(truth.effect(RMST))) == len(np.unique(truth.propensity)) == 3


def test_a_list_of_columns_is_one_value_and_a_factor_is_hidden_whole(file):
    more = "scenario.exclude=[age,tsize]", "scenario.hidden=tgrade"
    drawn = simstudy.simulate("scenario=plasmode", *words(file, *more))
    assert list(drawn)[:4] == ["menostat=Pre", "pnodes", "progrec", "estrec"]
    assert list(drawn)[4] == "treatment"


def test_a_third_status_is_given_its_meaning(tmp_path, file):
    gbsg = load_gbsg2()
    gbsg.loc[gbsg.index[gbsg.cens == 0][:50], "cens"] = 2
    gbsg.to_csv(tmp_path / "three.csv", index=False)
    three = words(tmp_path / "three.csv", "scenario.event_level=1")
    with pytest.raises(InputError, match=r"scenario\.censored_level"):
        simstudy.simulate("scenario=plasmode", *three)
    with pytest.warns(DataWarning, match="competing event"):
        drawn = simstudy.simulate("scenario=plasmode", *three, "scenario.censored_level=[0,2]")
    pd.testing.assert_frame_equal(drawn, simstudy.simulate("scenario=plasmode", *words(file)))


def test_a_released_run_keeps_its_scenario_id_and_law(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    load_gbsg2().to_csv("gbsg2.csv", index=False)
    command = ["scenario=plasmode", *words("gbsg2.csv"), "methods=[cox]"]
    (cell,) = make_plan(read_overrides(command)).conditions
    assert (cell.id, cell.scenario.fingerprint) == (
        "c089fcdb7316",
        "cb4d20aba7a61b4d3a21e339e27dd908",
    )


def test_a_covariate_called_time_is_not_overwritten(tmp_path):
    load_gbsg2().rename(columns={"time": "t", "age": "time"}).to_parquet(tmp_path / "a.parquet")
    drawn = simstudy.simulate(
        "scenario=plasmode", *words(tmp_path / "a.parquet", "scenario.time=t")
    )
    assert drawn["time (covariate)"].max() <= 80 < drawn.time.max()


def test_a_scenario_draws_without_its_file(tmp_path):
    path = tmp_path / "a.csv"
    load_gbsg2().head(400).to_csv(path, index=False)
    scenario = load("plasmode", cohort=str(path), **COLUMNS)
    packed, expected = pickle.dumps(scenario), scenario.draw(100, 2)[0]
    path.unlink()
    assert (pickle.loads(packed).draw(100, 2)[0].time == expected.time).all()


def test_a_run_resumes_keeps_no_subject_and_refuses_a_changed_cohort(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    path, out = tmp_path / "cohort.csv", tmp_path / "run"
    gbsg = load_gbsg2().assign(patient_id=lambda d: [f"PAT{k:05d}" for k in range(len(d))])
    gbsg["age"] = gbsg.age + 0.123456789
    gbsg.to_csv(path, index=False)
    command = ["scenario=plasmode", *words(path), "methods=[cox]", "seed=100", "jobs=1"]
    command += [f"out={out}", "report=false"]
    with pytest.warns(DataWarning, match="patient_id"):
        first = simstudy.run(*command, "replications=2").replications
    assert list(first.status) == ["ok", "ok"]
    assert (set(first.n), set(first.horizon)) == ({686}, {1900})
    more = simstudy.run(*command, "replications=3").replications
    assert list(more.pehe[:2]) == list(first.pehe)

    stored = b"".join(file.read_bytes() for file in out.rglob("*") if file.is_file())
    assert b"PAT00" not in stored and b".123456789" not in stored
    assert not any(age.tobytes() in stored for age in gbsg.age.unique())
    manifest = read_manifest(out)
    assert len(json.dumps(manifest)) < 5000

    gbsg.loc[0, "pnodes"] += 1
    gbsg.drop(columns="patient_id").to_csv(path, index=False)
    with pytest.raises(InputError, match="another definition of the scenario"):
        simstudy.run(*command, "replications=4")
    with pytest.raises(InputError, match="has changed since the run"):
        stored_scenario(manifest, next(iter(manifest["scenarios"])))


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("scenario.generator=forrest", "did you mean 'forest'"),
        ("scenario.arms=both", "choose from separate, pooled"),
        ("scenario.hidden=agee", "did you mean 'age'"),
        ("scenario.covariate=age", "did you mean 'covariates'"),
        ("scenario.n=9000000", "over the limit"),
        ("scenario.treated=maybe", "scenario.treated: unknown level"),
    ],
)
def test_a_wrong_setting_is_named(file, more, message):
    with pytest.raises(InputError, match=message):
        simstudy.simulate("scenario=plasmode", *words(file, more))


def test_the_study_asks_for_a_cohort():
    with pytest.raises(InputError, match=r"scenario\.cohort="):
        simstudy.run("study=plasmode", "dry_run=true")
