"""Scenarios from files, one for each replication."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import simstudy
from simstudy.config.catalog import Catalog
from simstudy.errors import DataWarning, InputError
from simstudy.estimands import MEDIAN
from simstudy.scenarios.scenario import Template
from tests.run_support import assert_same, project_fixture  # noqa: F401


def write(*replications, change=lambda frame, k: frame):
    Path("bench").mkdir(exist_ok=True)
    for k in replications:
        frame = simstudy.simulate("scenario=tiny", f"replication={k}")
        change(frame, k).to_csv(f"bench/rep{k}.csv", index=False)


def built(pattern="bench/rep*", **changes):
    return Template.of(Catalog(), {"files": pattern}).build(**changes)


def run(pattern="bench/rep*.csv", **keys):
    keys = {"methods": ["probe"], "estimand": "median", "out": "bench-run"} | keys
    return simstudy.run(scenario={"files": pattern}, jobs=1, report=False, **keys)


def arrays(scenario, replication=1):
    cohort, truth = scenario.draw(1, replication)
    columns = cohort.treatment, cohort.time, cohort.event, truth.effect(MEDIAN), truth.propensity
    return np.column_stack([cohort.x, *columns])


def test_files_that_simulate_wrote_give_the_scenarios_own_scores(project):
    write(*range(1, 12))
    own = project.run("methods=[cox] replications=11").replications
    read = run(methods=["cox"]).replications
    columns = ["replication", "pehe", "bias", "truth", "censored_share", "extreme_propensity_share"]
    pd.testing.assert_frame_equal(read[columns], own[columns], check_exact=True)


def test_added_files_extend_a_run_and_an_edited_one_is_noticed(project):
    write(1, 2)
    first = run(str(project.folder / "bench/rep*.csv"))
    assert sorted(project.made()) == [1, 2]
    write(3)
    Path("bench").rename("moved")
    longer = run(str(project.folder / "moved/rep*.csv"))
    assert project.made() == [3]
    assert list(longer.replications.pehe[:2]) == list(first.replications.pehe)

    time = pd.read_csv("moved/rep1.csv", dtype=str).time[0]
    for file in filter(Path.is_file, Path("bench-run").rglob("*")):
        for private in (str(project.folder).encode(), time.encode(), np.float64(time).tobytes()):
            assert private not in file.read_bytes()
    assert project.cli("replay bench-run --replication 3")[0] == 0
    with pytest.raises(InputError, match="both the"):
        run("moved/rep*.csv", estimand="rmst", horizon=1)

    project.edit("moved/rep3.csv", "true_effect\n", "true_effect\n0,1,1,1,0.5,0\n")
    Path("moved/rep3.csv").write_text("\n".join(Path("moved/rep3.csv").read_text().split()[:-1]))
    with pytest.raises(InputError, match="another definition of the scenario files"):
        run("moved/rep*.csv")
    assert_same(run("moved/rep*.csv", replace=True), run("moved/rep*.csv", out="afresh"))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"replications": 3}, "has 2 files, one for each replication"),
        ({"test_n": 100, "methods": ["cox"]}, "no new subjects for a test set"),
        ({"estimand": None}, "does not say which estimand"),
        ({"pattern": "bench/none*.csv"}, "no file matches"),
    ],
)
def test_what_files_cannot_give_is_refused_before_any_work(project, keys, message):
    write(1, 2)
    with pytest.raises(InputError, match=message):
        run(**keys)
    assert not Path("bench-run").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda f: f.drop(columns="true_effect"), "unknown column 'true_effect'"),
        (lambda f: f.drop(columns="age"), "unknown column 'age'"),
        (lambda f: f.drop(columns="true_propensity"), "lacks the column 'true_propensity'"),
        (lambda f: f.assign(more=1), "'more', which the first file lacks"),
        (lambda f: f.assign(age=f.age.mask(f.index == 3)), "'age' is missing in line 5"),
        (lambda f: f.assign(age="old"), "'age' must hold finite numbers"),
        (lambda f: f.assign(true_effect="big"), "must hold numbers, but has 'big'"),
        (lambda f: f.assign(time=-f.time), "'time' is negative"),
        (lambda f: f.assign(event=f.event + 1), "not clear which is an event"),
        (lambda f: f[:50], "has 50 subjects, but .* has 60"),
        (lambda f: simstudy.simulate("scenario=tiny"), "is a copy of"),
    ],
)
def test_a_fault_in_any_file_names_it_and_the_cause(project, change, cause):
    write(1, 2, change=lambda frame, k: change(frame) if k == 2 else frame)
    with pytest.raises(InputError, match=rf"rep2\.csv.*{cause}"):
        built()


def test_other_formats_names_and_spellings_give_the_same_cohort(project):
    write(1)
    clean, frame = arrays(built()), simstudy.simulate("scenario=tiny")
    respelt = {"true_effect": "True Effect", "true_propensity": "true.propensity"}
    frame.rename(columns=respelt).to_parquet("a.parquet")
    frame.to_stata("a.dta", write_index=False)
    np.testing.assert_array_equal(arrays(built("a.parquet")), clean)
    np.testing.assert_array_equal(arrays(built("a.dta")), clean)
    typed = frame.assign(event=frame.event.map({1: "Dead", 0: "alive"}), id=frame.index + 1)
    typed = typed.assign(treatment=frame.treatment + 1, true_t0=frame.time, mu0=frame.time)
    typed.rename(columns={"true_effect": "CATE", "time": "Y"}).to_csv("a.csv", sep=";", decimal=",")
    with pytest.warns(DataWarning, match="'id' .an identifier"):
        scenario = built("a.csv", true_effect="cate", time="y", treated=2, exclude="mu0")
    np.testing.assert_array_equal(arrays(scenario), clean)


def test_a_level_that_one_file_lacks_has_its_column_there_too(project):
    levels = {1: ["II", "III"], 2: ["iii", "I"]}
    write(1, 2, change=lambda frame, k: frame.assign(stage=levels[k] * 30))
    scenario = built()
    assert scenario.visible == ("age", "stage=ii", "stage=iii")
    assert arrays(scenario, 1)[:2, 1:3].tolist() == [[1, 0], [0, 1]]
    assert arrays(scenario, 2)[:2, 1:3].tolist() == [[0, 1], [0, 0]]
    assert built(hidden="Stage").visible == ("age",)


def test_a_smaller_n_is_a_random_sample_of_each_file(project):
    write(1, change=lambda frame, k: frame.sort_values("treatment"))
    whole, part = arrays(built()), arrays(built(n=20))
    assert len({*map(tuple, part)} & {*map(tuple, whole)}) == 20
    assert set(part[:, 1]) == {0, 1}


def test_a_worker_is_sent_one_file_and_needs_no_disk_of_ours(project):
    write(*range(1, 13))
    scenario = built()
    expected, sent = arrays(scenario, 10), pickle.dumps(scenario.for_worker(10))
    size = Path("bench/rep10.csv").stat().st_size
    assert size < len(sent) < size + 2000
    assert len(pickle.dumps(scenario)) < size  # it holds no cohort
    project.edit("bench/rep2.csv", "age", "Age")
    with pytest.raises(InputError, match=r"rep2\.csv has changed"):
        scenario.for_worker(2)
    shutil.rmtree("bench")
    np.testing.assert_array_equal(arrays(pickle.loads(sent), 10), expected)


def test_the_average_is_over_all_files_unless_they_state_it_or_disagree(project):
    def truth():
        run(methods=["km"], estimand="rmst", horizon=1, bootstrap=0)
        (record,) = json.loads(Path("bench-run/run.json").read_text())["scenarios"].values()
        return record["truth"]

    for count in (2, 3):
        write(*range(1, count + 1))
        every = pd.concat(map(pd.read_csv, Path("bench").iterdir()))
        assert truth() == pytest.approx(every.true_effect.mean())
    write(1, 2, 3, change=lambda frame, k: frame.assign(true_effect=frame.true_effect + k))
    with pytest.raises(InputError, match="no one average effect"):
        built().average_effect(MEDIAN)
    write(1, 2, 3, change=lambda frame, k: frame.assign(true_average=0.25))
    assert built().average_effect(MEDIAN) == 0.25


def test_a_level_is_one_setting_however_its_number_is_typed():
    template = Template.load(Catalog(), "plasmode")
    whole, fractional = ({"event_level": k, "censored_level": [0 * k, k + 1]} for k in (2, 2.0))
    assert template.settings(whole) == template.settings(fractional)
    assert template.settings(whole)["event_level"] == "2"
