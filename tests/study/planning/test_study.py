"""Keywords and words state the same study."""

import dataclasses
import inspect
import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import simstudy
from simstudy import InputError, Study
from simstudy.methods.capabilities import declares
from simstudy.methods.learners.aft import Lognormal
from simstudy.methods.learners.cox import Cox
from simstudy.study.planning.options import ESTIMAND_KEYS, OPTION_KEYS, SIZE_KEYS
from simstudy.study.planning.overrides import read_overrides
from simstudy.study.planning.plan import make_plan
from simstudy.study.planning.study import KEYWORDS
from tests.run_support import project_fixture  # noqa: F401


def design(study):
    plan = make_plan(study)
    series = [(s.id, s.labelled.name, s.replications) for s in plan.series]
    return series, plan.folder, plan.options, [metric.fingerprint for metric in plan.metrics]


def labels(**keywords):
    plan = make_plan(Study(**{"scenario": "hu2021"} | keywords))
    return {series.labelled.label: series.labelled for series in plan.series}


@pytest.mark.parametrize(
    ("words", "keywords"),
    [
        (
            "scenario=hu2021 scenario.n=200,300 scenario.censoring=0.2,0.6 methods=[cox]",
            {
                "scenario": {
                    "name": "hu2021",
                    "n": range(200, 400, 100),
                    "censoring": np.array([0.2, 0.6], np.float32),
                },
                "methods": "cox",
            },
        ),
        (
            "scenario=hu2021 methods=[rsf] method.rsf.trees=10,20 seed=3 out=a/b test_n=50",
            {
                "scenario": "hu2021",
                "methods": [{"method": "rsf", "trees": (10, np.int64(20))}],
                "seed": np.int32(3),
                "out": Path("a/b"),
                "test_n": 50,
            },
        ),
        (
            "scenario=hu2021 methods=[{method:cox,label:A},aft_lognormal] estimand=rmst,survival "
            "horizon=0.3,0.6 metrics=[policy_value,rank_correlation]",
            {
                "scenario": ["hu2021"],
                "methods": {"A": Cox(), "aft_lognormal": Lognormal()},
                "estimand": ("rmst", "survival"),
                "horizon": [0.1 * 3, 0.2 * 3],
                "metrics": ["policy_value", "rank_correlation"],
            },
        ),
        (
            "study=quick scenario.n=700 methods=[cox,rsf] method.rsf.trees=5,6 replications=3",
            {
                "study": "quick",
                "scenario": {"n": 700},
                "methods": ["cox", "rsf"],
                "method": {"rsf": {"trees": [5, 6]}},
                "replications": 3,
            },
        ),
        (
            "scenario=hu2021 scenario.hidden=[x3,x5] methods=[cox]",
            {"scenario": {"name": "hu2021", "hidden": ("x3", "x5")}, "methods": ["cox"]},
        ),
    ],
)
def test_keywords_give_the_plan_and_the_folder_of_the_words(words, keywords):
    assert design(Study(**keywords)) == design(read_overrides(words.split()))


def test_each_scenario_of_a_list_has_its_own_settings(project):
    listed = [{"name": "tiny", "gain": [0, 1]}, {"name": "hu2021", "n": 300}]
    conditions = make_plan(Study(scenario=listed, methods="cox")).conditions
    found = [(c.scenario.name, c.scenario.settings["n"]) for c in conditions]
    assert found == [("tiny", 60), ("tiny", 60), ("hu2021", 300)]


def mine(train, new, size=1, knots=(1, 2), terms: list[str] | None = None):
    return np.zeros(len(new))


def test_a_list_sweeps_unless_the_setting_takes_a_list():
    found = labels(methods=[{"method": mine, "size": [1, 2], "knots": [3, 4], "terms": ["a", "b"]}])
    assert list(found) == ["mine[size=1]", "mine[size=2]"]
    assert found["mine[size=2]"].method.settings == {
        "size": 2,
        "knots": [3, 4],
        "terms": ["a", "b"],
    }
    assert len(labels(methods={"method": mine, "knots": [[1], [2, 3]]})) == 2


def test_a_label_keys_no_stream_and_a_config_is_plain_json():
    found = labels(methods={"A": mine, "B": partial(mine, size=2), "C": lambda new: new.x1})
    assert [method.name for method in found.values()] == ["mine", "mine", "<lambda>"]
    assert found["B"].config == {"method": f"{__name__}.mine", "size": 2}
    assert "0x" not in json.dumps([method.config for method in found.values()])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"replication": 3}, "unknown keyword 'replication'; did you mean 'replications'"),
        ({"n": 3}, "did you mean scenario={'n'"),
        ({"method": "cox"}, "did you mean methods="),
        ({"seed": [1, 2]}, "seed must be a whole number"),
        ({"methods": [3]}, "methods: cannot read 3"),
        ({"methods": {}}, "methods is empty"),
        ({"methods": [lambda new: 0, lambda new: 1]}, "two methods are labelled '<lambda>'"),
        ({"scenario": {"name": "hu2021", "n": range(10**12)}}, "at most 10,000 values"),
        ({"scenario": {"name": "hu2021", "n": []}}, "empty list"),
        ({"scenario": {"name": "hu2021", "horizon": 2}}, "give it beside `scenario`"),
        ({"test_n": 9, "target": "average"}, "test_n scores individual effects"),
        ({"test_n": 9, "methods": declares(new_subjects=False)(lambda new: 0)}, "^<lambda>: "),
        ({"methods": {"F": declares(estimands="rmst")(lambda new: 0)}}, "^F: .*median"),
    ],
)
def test_what_cannot_be_run_is_refused_with_its_cause(keywords, message):
    with pytest.raises(InputError, match=message):
        labels(**keywords)


def test_a_study_has_every_key_and_documents_it():
    assert {*OPTION_KEYS, *SIZE_KEYS, *ESTIMAND_KEYS} < set(KEYWORDS)
    assert list(inspect.signature(Study).parameters) == list(KEYWORDS)
    assert [key for key in KEYWORDS if f"\n{key} : " not in inspect.getdoc(Study)] == []
    assert dataclasses.replace(read_overrides(["seed=2"]), jobs=1) == Study(seed=2, jobs=1)


def test_simulate_takes_the_same_keywords(project):
    words = simstudy.simulate("scenario=tiny", "scenario.n=30", "replication=2", "seed=4")
    keywords = {"scenario": {"name": "tiny", "n": 30}, "replication": np.int64(2)}
    assert simstudy.simulate("seed=4", **keywords).equals(words) and len(words) == 30
    with pytest.raises(InputError, match="seed is given twice"):
        simstudy.simulate("seed=4", seed=5, **keywords)
    with pytest.raises(InputError, match="did you mean 'replication'"):
        simstudy.simulate(scenario="tiny", replications=2)


def test_the_package_and_its_help_load_no_numpy():
    code = "import sys, simstudy.cli; simstudy.cli.main([]); sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
    stub = Path(simstudy.__file__).with_suffix(".pyi").read_text()
    assert all(f"import {name} as {name}\n" in stub for name in simstudy.__all__)
