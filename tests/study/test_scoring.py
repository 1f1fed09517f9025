"""Added metrics, test sets and kept effects, during a run and after it."""

import json
import re
import shutil
import sys

import numpy as np
import pandas as pd
import pytest

import simstudy
from simstudy.errors import DataWarning, InputError
from simstudy.study.execution import replay
from tests.folder_support import (  # noqa: F401
    FILES,
    RUN,
    TABLES,
    assert_identical,
    contents,
    inline_fits,
    put_back,
    start_afresh,
    truncate,
)
from tests.run_support import ROOT, assert_same, numbers, project_fixture  # noqa: F401

MINE = """\
import numpy as np

def mae(estimate, truth):
    return np.abs(estimate - truth).mean()

def weighted(estimate, truth, x, propensity):
    return np.mean((estimate - truth) * x.age * propensity) + np.random.normal()

def span(lower, upper):
    return np.mean(upper - lower)

def fussy(estimate, truth):
    return 1 / bool(truth[0] > truth[1])

def broken(estimate, truth):
    return estimate
"""
BOTH = "methods=[probe,aft_weibull] replications=4"
METRICS = "metrics=[mine.mae,mine.weighted,mine.span,calibration_slope]"
SPECS = ["mine.mae", "mine.weighted", "mine.span", "calibration_slope"]


@pytest.fixture(autouse=True)
def mine(project):
    project.write("configs/mine.py", MINE)
    yield
    sys.modules.pop("mine", None)


def row(results, method, metric):
    (found,) = results.summary.query("method == @method and metric == @metric").itertuples()
    return found


def version():
    return json.loads((RUN / "run.json").read_text())["format_version"]


def test_a_metric_is_a_column_and_a_row_and_changes_no_other_number(project):
    plain, results = project.run(f"{BOTH} out=plain"), project.run(f"{BOTH} {METRICS} keep=effects")
    for name, table in plain.items():
        same = results[name]
        same = same[same.metric.isin(table.metric)] if name == "summary" else same
        pd.testing.assert_frame_equal(numbers(same[list(table)]), numbers(table), check_exact=True)
    fits = results.replications.query("method == 'aft_weibull'")
    effects = results.effects("aft_weibull", replication=3)
    error = effects.effect - effects.true_effect
    assert fits.mae.iloc[2] == error.abs().mean()
    assert fits.pehe.iloc[2] == pytest.approx(np.sqrt((error**2).mean()), rel=1e-6)
    cohort = simstudy.simulate("scenario=tiny", "replication=3")
    pd.testing.assert_frame_equal(effects[list(cohort)], cohort, rtol=1e-6)
    found = row(results, "aft_weibull", "mae")
    assert (found.value, found.mcse) == pytest.approx((fits.mae.mean(), fits.mae.sem()))
    assert (row(results, "probe", "span").value, version()) == (pytest.approx(2), 2)
    assert row(results, "aft_weibull", "span").n_failed == 4
    assert set(fits.span_message) == {"the method gives no interval"}
    assert re.search(r"mae.*Calibration slope", text := repr(results))
    assert "span has no value for 4 good fits" in text


@pytest.mark.parametrize("keep", ["effects", "scores"])
@pytest.mark.parametrize("test_n", ["", "test_n=90"])
def test_scoring_later_gives_the_numbers_of_scoring_at_once(project, keep, test_n):
    words = f"methods=[{'cox' if test_n else 'probe'},aft_weibull] replications=4 {test_n}"
    at_once = project.run(f"{words} {METRICS} keep=effects out=at_once")
    before = project.run(f"{words} keep={keep}")
    shutil.copytree(RUN, "copy")
    project.made()
    results = simstudy.load("run")
    for method in set(at_once.summary.method):
        pd.testing.assert_frame_equal(results.effects(method, 2), at_once.effects(method, 2))
    rows = results.score(*SPECS)
    assert len(rows) == 8 and set(rows.metric) == {"mae", "weighted", "span", "calibration_slope"}
    assert_same(results, at_once)
    assert_same(project.run(f"{words} {METRICS} out=copy"), at_once)
    assert results.replications.seconds.equals(before.replications.seconds)
    assert bool(project.made()) == (keep == "scores" and not test_n)
    project.run(f"{words} {METRICS}")
    assert not project.made()


def test_a_failure_on_one_fit_costs_nothing_else_and_is_told(project, capfd):
    results = project.run("methods=[probe] replications=8")
    results.score("mine.fussy", "mine.mae")
    fits = results.replications
    failed = fits.fussy.isna()
    assert 0 < failed.sum() < 8 and fits.mae.notna().all() and set(fits.status) == {"ok"}
    assert fits.fussy_message[failed].str.contains("fussy raised ZeroDivisionError").all()
    assert row(results, "probe", "fussy").n_failed == failed.sum()
    assert f"fussy failed on {failed.sum()} fits" in capfd.readouterr().err


@pytest.mark.parametrize("target", ["individual", "average"])
def test_a_metric_that_never_works_is_refused_before_the_run(project, target):
    project.edit("configs/mine.py", "return estimate\n", "return [estimate, truth]\n")
    words = f"methods=[probe] replications=20 bootstrap=0 target={target}"
    with pytest.raises(InputError, match="broken returned an array"):
        project.run(f"{words} metrics=[mine.broken]")
    results = project.run(words)
    project.made()
    before = contents()
    with pytest.raises(InputError, match="broken returned an array"):
        results.score("mine.broken")
    assert len(project.made()) <= 3
    assert all(contents()[name] == before[name] for name in ("run.json", *TABLES))


@pytest.mark.parametrize("label", ["gain", "n", "seconds", "truth", "mae_message"])
def test_a_name_that_is_taken_is_refused(project, label):
    metrics = ["mine.mae", {"metric": "mine.mae", "label": label}]
    with pytest.raises(InputError, match=f"column '{label}'"):
        simstudy.run(scenario="tiny", methods=["probe"], metrics=metrics, out="run")
    assert not (RUN / "run.json").exists()
    with pytest.raises(InputError, match=f"column '{label}'"):
        project.run("methods=[probe] replications=1").score(metrics)


def test_a_column_never_mixes_two_versions(project):
    words = "methods=[probe] replications=3 keep=effects metrics=[mine.mae]"
    first = project.run(f"{words} scenario.n=50,60")
    project.edit("configs/mine.py", "def mae(estimate, truth):", "def mae(estimate, truth):  # L1")
    assert_identical(project.run(f"{words} scenario.n=50,60"), first)
    project.edit("configs/mine.py", "return np.abs(", "return 2 * np.abs(")
    with pytest.raises(InputError, match="6 scores of the metric mae made with other code"):
        project.run(f"{words} scenario.n=50,60 replications=4")
    with pytest.raises(InputError, match="does not name"):
        project.run(f"{words} replace=true")
    with pytest.raises(InputError, match="replace=true"):
        first.score("mine.mae")
    old, doubled = contents(), 2 * first.replications.mae
    first.score("mine.mae", replace=True)
    assert first.replications.mae.equals(doubled)
    # As after a kill between the tables and run.json, and with a journal from a backup.
    for names in (["run.json"], ["fits.sqlite"], ["run.json", "fits.sqlite"]):
        put_back(old, *names)
        assert project.run(f"{words} scenario.n=50,60").replications.mae.equals(doubled)


def test_a_refit_is_refused_once_the_method_has_changed(project):
    kept, bare = (project.run(f"{BOTH} keep={k} out={k}") for k in ("effects", "scores"))
    project.edit("configs/probe.py", "cohort.time.mean()", "cohort.time.max()")
    for ask in (lambda: bare.score("mine.mae"), lambda: bare.effects("probe")):
        with pytest.raises(InputError, match="probe were not kept"):
            ask()
    assert list(bare.score("mine.mae", methods="aft_weibull").method) == ["aft_weibull"]
    assert list(kept.score("mine.mae").n_ok) == [4, 4]


def test_a_refit_with_other_numbers_is_not_scored(project):
    project.edit("configs/probe.py", "cohort.time.mean()", "len(os.listdir(self.project))")
    results = project.run("methods=[probe] replications=2")
    project.write("another", "")
    project.write("and another", "")
    for ask in (lambda: results.score("mine.mae"), lambda: results.effects("probe")):
        with pytest.raises(InputError, match="gave other numbers"):
            ask()


def test_a_refit_that_fails_leaves_the_stored_fit_and_says_why(project):
    project.write("mended", "")
    results = project.run("methods=[probe] methods.probe.act=refuse methods.probe.at=[2]")
    (project.folder / "mended").unlink()
    assert results.score("mine.mae").n_failed[0] == 1
    assert set(results.replications.status) == {"ok"}
    assert "too few events" in results.replications.mae_message[1]


def test_scores_are_taken_on_the_test_set_and_never_mixed(project):
    words = "methods=[aft_weibull] replications=2"
    own, results = project.run(f"{words} out=own"), project.run(f"{words} test_n=700")
    fresh, cohort = results.effects("aft_weibull"), own.effects("aft_weibull")
    assert len(fresh) == 700 and "time" not in fresh and not set(fresh.age) & set(cohort.age)
    median = np.log(2) * np.exp(-0.3 * fresh.age)
    np.testing.assert_allclose(fresh.true_effect, median * np.expm1(0.5), rtol=1e-6)
    # The same fit: its effect is a smooth function of age.
    ordered = fresh.sort_values("age")
    inner = cohort[cohort.age.abs() < 1]
    between = np.interp(inner.age, ordered.age, ordered.effect)
    np.testing.assert_allclose(inner.effect, between, atol=1e-3)
    pehe = np.sqrt(np.mean((fresh.effect - fresh.true_effect) ** 2))
    assert results.replications.pehe[0] == pytest.approx(pehe, rel=1e-6) and version() == 2
    for other in ("", "test_n=701", "test_n=700 out=own", "replace=true"):
        with pytest.raises(InputError, match="holds scores taken on"):
            project.run(f"{words} {other}")
    shutil.copy("own/fits.sqlite", RUN)
    assert_identical(project.run(f"{words} test_n=700"), results)


def test_average_effects_are_scored_without_a_refit(project):
    words = "methods=[probe] target=average bootstrap=5 replications=6"
    at_once = project.run(f"{words} metrics=[mine.mae,rejection_rate] out=at_once")
    results = project.run(words)
    project.made()
    results.score("mine.mae", "rejection_rate")
    assert not project.made()
    assert_same(results, at_once)
    fits = results.replications
    assert fits.mae.equals((fits.estimate - fits.truth).abs())
    assert fits.rejection_rate.equals(((fits.lower > 0) | (fits.upper < 0)).astype(float))


def draw(n, rng):
    x, z = rng.normal(size=n), rng.integers(2, size=n)
    time = rng.exponential(size=n) + 5
    return pd.DataFrame({"x": x, "treatment": z, "time": time, "event": 1, "true_effect": x})


def shifted(train, new, estimand, rng):
    return pd.DataFrame({"effect": new.x + 1, "p_value": rng.random() / 10, "leaves": 7})


def by_propensity(estimate, propensity):
    return propensity.mean()


def leaves(estimate, truth):
    return 1


def truth_seen(estimate, truth):
    return truth


OWN = {"scenario": {"function": draw, "n": 40}, "methods": [shifted], "estimand": "median"}
OWN |= {"out": "run", "keep": "effects"}


def test_further_numbers_are_columns_and_a_p_value_gives_a_rejection_rate(monkeypatch):
    results = simstudy.run(**OWN, replications=12, metrics=[by_propensity])
    fits = results.replications
    assert set(fits.leaves) == {7} and 0 < (rate := (fits.p_value <= 0.05).mean()) < 1
    assert row(results, "shifted", "rejection_rate").value == pytest.approx(rate)
    assert set(fits.by_propensity_message) == {"the scenario has no true propensity"}
    with pytest.raises(InputError, match="a method's column"):
        results.score(leaves)

    def gone(*arguments):
        raise InputError("it was defined in a notebook")

    monkeypatch.setattr(replay, "rebuild_scenario", gone)
    assert results.score("calibration_slope").value[0] == pytest.approx(1)
    with pytest.warns(DataWarning, match="without their covariates"):
        assert list(results.effects("shifted")) == ["effect", "true_effect"]


def test_a_refined_average_truth_is_used_for_every_fit(project):
    for number in range(1, 5):
        draw(40, np.random.default_rng(number)).to_csv(f"rep{number}.csv", index=False)
    study = OWN | {"scenario": {"files": "rep*.csv"}, "target": "average", "bootstrap": 0}
    first = simstudy.run(**study, replications=4, metrics=[truth_seen]).replications
    draw(40, np.random.default_rng(5)).to_csv("rep5.csv", index=False)
    fits = simstudy.run(**study, replications=5, metrics=[truth_seen]).replications
    assert fits.truth[0] != first.truth[0] and fits.truth_seen.equals(fits.truth)


def test_fits_to_files_are_made_again_for_their_scores(project):
    for number in (1, 2):
        draw(40, np.random.default_rng(number)).to_csv(f"rep{number}.csv", index=False)
    results = simstudy.run(**OWN | {"scenario": {"files": "rep*.csv"}, "keep": "scores"})
    assert results.score("mine.mae").value[0] == pytest.approx(1)
    np.testing.assert_allclose(results.effects("shifted", 2).x, pd.read_csv("rep2.csv").x)


def test_the_choice_of_a_fit_is_checked(project):
    results = project.run(
        "methods=[{method:probe,act:refuse,at:[2]}] replications=2 scenario.n=50,60"
    )
    assert len(results.effects("probe", n=50)) == 50
    for arguments, message in [
        ({}, "2 scenarios match.*n=50; n=60"),
        ({"n": 70}, "choose from 50, 60"),
        ({"gian": 1}, "did you mean 'gain'"),
        ({"n": 50, "replication": 2}, "too few events"),
        ({"n": 50, "replication": 3}, "none is number 3"),
        ({"method": "prob"}, "did you mean 'probe'"),
    ]:
        with pytest.raises(InputError, match=message):
            results.effects(**{"method": "probe"} | arguments)


def test_kept_effects_are_small_and_survive_all_but_their_own_replacement(project):
    words = f"{BOTH} keep=effects"
    results = project.run(f"{words} {METRICS}")
    # Each of 60 subjects has a truth, an estimate from each method, and the probe's two limits.
    assert (size := (RUN / "effects.bin").stat().st_size) <= 5 * 60 * 5 * 4
    saved, effects = contents(), results.effects("probe", 4)
    project.made()
    for name in FILES:
        for harm in (truncate, lambda name: (RUN / name).unlink()):
            start_afresh(saved)
            harm(name)
            assert_identical(project.run(f"{words} {METRICS}"), results)
            assert contents()["effects.bin"] == saved["effects.bin"]
    other = "methods=[{method:aft_lognormal,label:aft_weibull}]"
    replaced = project.run(f"{words} {other} replace=true")
    assert (RUN / "effects.bin").stat().st_size == size
    pd.testing.assert_frame_equal(replaced.effects("probe", 4), effects)
    assert not project.made()


@pytest.mark.parametrize("seed", range(8))
def test_damage_to_kept_effects_costs_only_the_fits_it_touches(project, seed):
    words, rng = "methods=[probe] replications=6 keep=effects", np.random.default_rng(seed)
    results, path = project.run(words), RUN / "effects.bin"
    expected = [results.effects("probe", number) for number in range(1, 7)]
    data = bytearray(path.read_bytes())
    data[rng.integers(len(data) // 2) if seed % 2 else 3 * seed] ^= 0x55  # a value, or a header
    path.write_bytes(data[: -rng.integers(1, 200)])  # and a write that was cut short
    project.made()
    assert_identical(project.run(words), results)
    assert len(project.made()) == 2
    for number, frame in enumerate(expected, 1):
        pd.testing.assert_frame_equal(results.effects("probe", number), frame)
    assert not project.made()


def test_effects_can_be_kept_afterwards_in_format_1(project):
    first = project.run(BOTH)
    assert_identical(project.run(f"{BOTH} keep=effects"), first)
    project.made()
    first.effects("probe", 4)
    assert not project.made() and version() == 1


@pytest.mark.parametrize("target", ["individual", "average"])
@pytest.mark.parametrize("journal", [True, False])
def test_a_format_1_folder_is_scored_and_then_extended(project, monkeypatch, target, journal):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests" / "data" / "format1", project.folder / "old"))
    results = simstudy.load(target)
    if not journal:
        (results.folder / "fits.sqlite").unlink()
    before = dict(results)
    rows = results.score("policy_value")
    assert rows.n_ok.sum() == before["replications"].status.eq("ok").sum()
    for name, table in before.items():
        now = (
            results[name].query("metric != 'policy_value'") if name == "summary" else results[name]
        )
        pd.testing.assert_frame_equal(now[list(table)].reset_index(drop=True), table)
    words = json.loads((results.folder / "run.json").read_text())["commands"][0]["words"]
    longer = simstudy.run(*(word.replace("replications=3", "replications=5") for word in words))
    assert longer.replications.policy_value.count() == rows.n_ok.sum()
    assert "policy_value has no value for" in repr(longer)
