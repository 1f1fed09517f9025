"""The exhibits of nuisance models follow the study's `exhibits`, and never a label."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from simstudy.errors import InputError
from simstudy.papers.voinot.nuisances import extension, variance_ratio
from simstudy.render.page import exhibits
from simstudy.report import build
from simstudy.report.run import Run
from tests.report_support import average_run, csv_rows
from tests.run_support import project_fixture  # noqa: F401

ONE = {"n": 100}
REFERENCE = Path(__file__).parents[2] / "runs" / "reference"
NOISE = np.random.default_rng(0).normal(size=(20, 1))


def run_of(folder, labels, estimates, asked, **options):
    average_run(folder, [(ONE, label) for label in labels], estimates, **options)
    manifest = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(manifest | {"exhibits": asked}))
    return Run.read(folder)


def shown(run):
    return exhibits(build.page(run).sections)


def test_a_variance_ratio_has_scipys_paired_bootstrap_interval(tmp_path):
    base, extra = np.random.default_rng(1).normal(size=(2, 400))
    run = run_of(tmp_path, ["base", "more"], np.column_stack([base, base + extra]), {})
    found = variance_ratio(run, run.scenarios[0], "more", "base")
    assert found.value == pytest.approx((base + extra).var() / base.var())
    peer = stats.bootstrap(
        (base + extra, base),
        lambda a, b, axis: a.var(axis) / b.var(axis),
        paired=True,
        method="percentile",
        rng=0,
    )
    assert found[1:] == pytest.approx(tuple(peer.confidence_interval), rel=0.02)


def test_labels_alone_make_no_exhibit(tmp_path):
    labels = ["km_baseline", "km_more", "all_right", "none_right"]
    found = shown(run_of(tmp_path, labels, NOISE * [1, 2, 3, 4], {}))
    assert "ranking" in found and not {"variance-ratios", "misspecification"} & found.keys()


def test_a_cell_of_the_grid_is_the_one_that_the_study_states(tmp_path):
    asked = {"right_models": {"all_right": ["censoring"], "b": ["outcome", "treatment"]}}
    found = shown(run_of(tmp_path, ["all_right", "b"], 0 * NOISE + [3, 1], asked))
    assert [list(row.values())[:5] for row in csv_rows(found["misspecification"])] == [
        ["right", "wrong", "right", "yes", "0.0"],
        ["wrong", "right", "wrong", "no", "2.0"],
    ]
    assert found["misspecification-grid"].render(["png"])


def test_a_baseline_takes_labels_and_the_entries_of_a_named_method(tmp_path):
    configs = {"a": {"method": "km"}, "b": {"method": "km", "x": 1}}
    asked = {"baselines": {"b": ["km", "c"], "tpyo": []}}
    run = run_of(tmp_path, "abcd", NOISE * [2, 1, 3, 4], asked, configs=configs)
    rows = csv_rows(shown(run)["variance-ratios"])
    ratios = {row["Method"]: float(row["Variance ratio"]) for row in rows}
    assert ratios == pytest.approx({"b": 1, "a": 4, "c": 9})
    assert "no tpyo" in extension(run).sections["Variance ratios"][-1].text


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"right_models": {"a": ["outcom"]}}, "did you mean 'outcome'"),
        ({"right_models": {"a": [], "b": []}}, "a and b the same models"),
        ({"baselines": ["a"]}, "must give a list for each label"),
    ],
)
def test_exhibits_that_cannot_be_read_are_refused(tmp_path, asked, message):
    with pytest.raises(InputError, match=message):
        shown(run_of(tmp_path, "ab", NOISE * [1, 2], asked))


def test_a_folder_that_stores_no_exhibits_has_those_of_its_built_in_study():
    table = shown(Run.read(REFERENCE / "voinot_misspecification"))["misspecification"]
    assert len(table.rows) == 8


def test_exhibits_can_be_added_to_a_finished_study(project):
    study = Path("configs/study/mine.yaml")
    study.parent.mkdir(parents=True, exist_ok=True)
    text = "target: average\nscenario: {name: voinot_linear, n: 200}\nmethods: [km, naive]\n"
    for more, wanted in (("", False), ("exhibits: {baselines: {km: [naive]}}", True)):
        study.write_text(text + more)
        code, _, err = project.cli("run study=mine replications=3 bootstrap=0 jobs=1 report=false")
        assert code == 0, err
        assert ("variance-ratios" in shown(Run.read(Path("runs/mine")))) == wanted
