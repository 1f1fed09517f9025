"""`analyze`: its parts against independent results, its files, and the manual's examples."""

import pickle
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter
from sklearn.linear_model import LinearRegression, LogisticRegression

import simstudy
from benchmarks.bench_subgroups import cohort, finds_marker
from simstudy.analysis.draws import split_rhat
from tests.cohort_files import clean
from tests.report_support import Html
from tests.run_support import ROOT, project_fixture  # noqa: F401

PAGE = (ROOT / "docs" / "analyze.md").read_text(encoding="utf-8")
QUICK = ["--method", "cox", "--resamples", "20"]


@pytest.fixture(scope="module")
def planted():
    table = cohort(1, 1.0)
    return table, simstudy.analyze(table, resamples=20)


def test_the_tree_finds_a_planted_subgroup(planted):
    table, found = planted
    assert finds_marker(found.subgroups)
    effect = found.effects.effect
    assert effect[table.marker > 0.7].mean() > 5 * abs(effect[table.marker < 0.3].mean())
    assert found.modifiers.set_index("term").excludes_zero["marker"]
    assert found.individual.convergence.converged


def test_without_an_effect_no_subgroup_is_claimed_and_intervals_keep_their_level():
    found = [
        simstudy.analyze(cohort(seed, 0.0, 400), method="cox", resamples=20) for seed in range(30)
    ]
    assert sum(len(analysis.subgroups) > 0 for analysis in found) <= 3
    assert "support no subgroups" in repr(next(a for a in found if not len(a.subgroups)))
    # 210 intervals; under a rate of 5%, these bounds fail one time in a hundred.
    assert 3 <= sum(analysis.modifiers.robust_excludes_zero.sum() for analysis in found) <= 20


def test_balance_curves_and_modifiers_match_other_libraries(planted):
    table, found = planted
    x, treated = found.data.cohort.x, table.treatment == 1
    score = LogisticRegression(C=np.inf, tol=1e-10).fit(x, treated).predict_proba(x)[:, 1]
    # A penalty draws the default's propensities a little toward the treated share.
    np.testing.assert_allclose(found.effects.propensity, score, atol=0.04)
    weight, arms = found.balance.weights, (~treated, treated)
    unbounded = 1 / np.where(treated, score, 1 - score)
    assert np.median(abs(weight / unbounded - 1)) < 0.02

    means = [np.average(table.age[arm], weights=weight[arm]) for arm in arms]
    spread = np.sqrt(np.mean([table.age[arm].var() for arm in arms]))
    age = found.baseline.set_index("covariate").loc["age"]
    assert age.smd_weighted == pytest.approx((means[1] - means[0]) / spread, abs=1e-3)
    assert age.smd == pytest.approx(table.age.groupby(treated).mean().diff().iloc[1] / spread)

    with pytest.warns(Warning, match="weights are not integers"):
        curve = KaplanMeierFitter().fit(
            table.time[treated], table.event[treated], weights=weight[treated]
        )
    ours = found.balance.weighted[1].survival(np.array([0.5, 1.0]))[0]
    np.testing.assert_allclose(ours, curve.predict([0.5, 1.0]), atol=1e-4)

    slopes = LinearRegression().fit(x, found.effects.effect).coef_
    np.testing.assert_allclose(found.modifiers.coefficient, slopes, atol=1e-9)


def test_a_pickled_model_predicts_the_cohorts_own_effects(planted):
    table, found = planted
    again = pickle.loads(pickle.dumps(found.model)).predict(table.drop(columns="time")[::-1])
    own = found.effects.effect
    # A subject's own propensity may have been held out, which a new subject's cannot be.
    assert (again.effect - own).std() < 0.05 * own.std()


def test_split_rhat_sees_chains_that_differ_or_drift():
    chains = np.random.default_rng(0).normal(size=(3, 2, 2000))
    chains[1, 0] += 2
    chains[2] += np.repeat([0, 2], 1000)
    # The means of four halves at 0, 0, 2 and 2 have a variance of 4/3.
    np.testing.assert_allclose(split_rhat(chains), np.sqrt([1, 7 / 3, 7 / 3]), rtol=0.04)


def test_a_level_confined_to_one_arm_is_named():
    table = cohort(2, 0.0, 600)
    table["site"] = np.where((table.treatment == 0) & (table.index < 60), "east", "west")
    found = simstudy.analyze(table, method="gformula", resamples=20)
    assert list(found.balance.positivity.subjects) == ["site is east"]
    assert "Positivity fails" in repr(found)
    with pytest.raises(simstudy.InputError, match="only an average effect"):
        found.predict(table)


def test_a_median_beyond_follow_up_is_never_a_number():
    table = cohort(3, 0.0, 400)
    table = table.assign(event=table.event * (table.time < 1), time=table.time.clip(upper=1))
    found = simstudy.analyze(table, method="aft_weibull", estimand="median", resamples=20)
    effects = found.effects
    beyond = effects.control_not_reached | effects.treated_not_reached
    assert 20 < beyond.sum() < 380 and effects.effect.isna().equals(beyond)
    assert effects[["control", "treated"]].max().max() <= 1
    assert f"not reached within follow-up for {beyond.sum()} subjects" in repr(found)


def test_the_files_join_back_and_keep_text_as_text(project):
    name, level = "<img src=x onerror=1>$\\frac$", "=HYPERLINK(1)&_"
    table = clean(200).replace({"city": {"Bern": level}}).rename(columns={"age": name})
    table = table.assign(id=[f"=A{k}" if k == 0 else f"00{k}" for k in table.index])
    table.loc[5, "time"] = np.nan
    table.to_csv("a.csv", index=False)
    table[:7].drop(columns="time").to_csv("new.csv", index=False)
    words = ["analyze", "a.csv", *QUICK, "--id", "id", "--drop-invalid", "--predict", "new.csv"]
    code, out, err = project.cli(words)
    assert code == 0 and "Left out 1 row" in out and "line 7" in out, err

    effects, new = (
        pd.read_csv(f"a-analysis/{file}.csv", dtype={"id": str})
        for file in ("effects", "predictions")
    )
    assert list(effects.id) == ["'=A0", *table.id[1:]] and list(effects.line) == [*range(2, 202)]
    assert list(effects.index[effects.effect.isna()]) == [5]
    np.testing.assert_allclose(new.effect.drop(5), effects.effect[:7].drop(5))

    page = Html(Path("a-analysis/index.html"))
    assert name in page.texts and not any("onerror" in found for _, found in page.tags)
    baseline = pd.read_csv("a-analysis/tables/baseline.csv")
    assert f"'{level}" in set(baseline.Level)
    assert r"=HYPERLINK(1)\&\_" in Path("a-analysis/tables/baseline.tex").read_text()


def test_bad_input_is_one_line_and_overwrites_nothing(project):
    clean().assign(event=lambda table: table.event + 1).to_csv("a.csv", index=False)
    code, _, err = project.cli("analyze a.csv")
    assert code == 2 and err.count("\n") == 1 and "--event-level" in err
    project.write("mine/effects.csv", "my own")
    code, _, err = project.cli("analyze a.csv --event-level 2 --out mine")
    assert code == 2 and "not from an analysis" in err
    assert Path("mine/effects.csv").read_text() == "my own"


def test_the_manuals_examples(project):
    (_, *export), analysis, study = (
        shlex.split(line) for line in re.findall(r"^(?:python -c|simstudy) .*", PAGE, re.MULTILINE)
    )
    subprocess.run([sys.executable, *export], check=True)
    code, out, err = project.cli(analysis[1:])
    assert code == 0, err
    assert out.startswith(re.search(r"```text\n(.*?)```", PAGE, re.DOTALL)[1])
    assert "support no subgroups" in out

    names = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], names)
    written = pd.read_csv("gbsg2-analysis/effects.csv")
    np.testing.assert_allclose(names["joined"].effect, written.effect)
    assert names["new"].shape == (3, 5) and names["effects"].effect.between(-1, 1).all()

    small = ["methods=[cox,aft_weibull]", "scenario.generator=parametric", "replications=2"]
    code, out, err = project.cli([*study[1:], *small, "jobs=1"])
    assert code == 0, err
    assert "has the smallest PEHE" in Path("runs/plasmode/report/index.html").read_text()
