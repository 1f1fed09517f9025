"""However a value is spelt, and wherever it is typed, it is one setting."""

import argparse
from decimal import Decimal

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import simstudy
from simstudy.cli.analyze import _method
from simstudy.config.parsing import read_config
from simstudy.errors import InputError
from simstudy.settings import convert, rounded
from simstudy.study.planning import choices, overrides
from simstudy.study.planning.choices import Choices
from simstudy.study.planning.overrides import read_overrides
from simstudy.study.planning.plan import make_plan
from tests.run_support import project_fixture  # noqa: F401


def plan(words):
    return make_plan(read_overrides(words.split()))


def series(words):
    return {item.id for item in plan(words).series}


def swept(text):
    return Choices.of(read_overrides([f"scenario.x={text}"])).scenario["x"]


@pytest.mark.parametrize(
    ("text", "kind", "value"),
    [
        *((text, float, 0.001) for text in ("1e-3", "1E-3", "1.e-3", "+1e-3", ".001", ".1e-2")),
        *((text, int, 500) for text in ("500", "5e2", "5.0e2", ".5e3", "500.0", "0500", "+500")),
        ("-.5", float, -0.5),
        ("1_000", int, 1000),
        ("[1e-3, 2]", list[float], [0.001, 2.0]),
        *((text, bool, True) for text in ("true", "True", "yes", "on")),
        ("no", bool, False),
        ("null", int | None, None),
        ("'1e-3'", str, "1e-3"),
        ("010", str, "010"),
        ("10:30", str, "10:30"),
        ("2020-01-31", str, "2020-01-31"),
    ],
)
def test_a_file_an_override_and_set_agree(tmp_path, text, kind, value):
    (tmp_path / "a.yaml").write_text(f"x: {text}")
    by_set = _method(argparse.Namespace(method="cox", set=[f"x={text}"]))["x"]
    for found in (read_config(tmp_path / "a.yaml")["x"], *swept(text), by_set):
        assert convert(kind, found, "x") == value


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.integers(-99, 99), st.integers(-30, 30).filter(bool), st.integers(1, 12), st.booleans())
def test_a_range_gives_the_numbers_that_one_would_type(start, step, count, on_the_end):
    stop = 10 * (start + count * step) - (0 if on_the_end else step)
    typed = [float(f"{start + k * step}e-2") for k in range(count)]
    text = f"range({start / 100},{Decimal(stop) / 1000},{step / 100})"
    assert swept(text) == typed
    assert swept(f"sort({text},reverse=true)") == sorted(typed, reverse=True)
    assert sorted(swept(f"shuffle({text})")) == sorted(typed)


def test_only_the_error_of_arithmetic_is_rounded_away():
    assert rounded([0.1 + 0.2, 0.2 * 3, 1.1 * 1100]) == [0.3, 0.6, 1210.0]
    kept = [1 / 3, 0.123456789012, 1e-300, 1e15 + 1]
    assert rounded(kept) == kept


@pytest.mark.parametrize(
    ("template", "spellings"),
    [
        ("scenario.gain={}", ["0.2,0.4,0.6", "range(0.2,0.7,0.2)", f".2,4e-1,{0.2 * 3},0.6"]),
        ("scenario.gain={}", ["0,1", "-0.0,1.0", "range(2)"]),
        ("scenario.n={}", ["500", "500.0", "5e2", "range(5e2,6e2,1e2)"]),
        ("estimand=rmst horizon={}", ["0.1,0.2,0.3", "range(0.1,0.4,0.1)", f".1,.2,{0.1 + 0.2}"]),
        ("estimand=quantile quantile={}", ["0.1,0.2,0.3", "range(0.1,0.4,0.1)"]),
        ("method.rsf.trees={}", ["100,200", "1e2,200.0", "range(1e2,3e2,1e2)"]),
    ],
)
def test_the_spelling_of_a_sweep_changes_no_series(project, template, spellings):
    first, *others = (
        series(f"scenario=tiny methods=[rsf] {template.format(text)}") for text in spellings
    )
    assert len(first) == spellings[0].count(",") + 1
    assert all(other == first for other in others)


def test_a_study_file_spells_sweeps_as_freely(project):
    project.write(
        "configs/study/mine.yaml",
        f"scenario: {{name: tiny, n: 5e2, gain: [{0.2 * 3}, -.5]}}\n"
        "methods: [{method: rsf, sweep: {trees: [1e2, 200]}}]\n",
    )
    assert series("study=mine") == series(
        "scenario=tiny scenario.n=500 scenario.gain=0.6,-0.5 methods=[rsf] method.rsf.trees=100,200"
    )


def test_a_method_that_tells_1_from_1_point_0_keeps_both(project):
    project.write("configs/method/loose.yaml", "_target_: loose.Loose\n")
    project.write(
        "configs/loose.py",
        "from dataclasses import dataclass\nfrom typing import Any\nfrom probe import Probe\n"
        "@dataclass(frozen=True)\nclass Loose(Probe):\n    features: Any = 1\n",
    )
    planned = plan("scenario=tiny methods=[{method:loose,project:x}] method.loose.features=1,1.0")
    labels = [item.labelled.label for item in planned.series]
    assert labels == ["loose[features=1]", "loose[features=1.0]"]


def test_a_folder_with_an_unrounded_setting_keeps_its_results(project, monkeypatch):
    words = "methods=[cox] replications=2 scenario.gain="
    with monkeypatch.context() as unrounded:
        for module in (choices, overrides):
            unrounded.setattr(module, "rounded", lambda value: value)
        before = project.run(f"{words}{0.2 * 3}").replications
    assert set(before.gain) == {0.6000000000000001}
    code, printed, _ = project.cli("replay run --replication=1")
    assert code == 0 and "pehe" in printed
    after = project.run(f"{words}0.6").replications
    assert len(after) == 4
    pd.testing.assert_frame_equal(after[after.gain > 0.6].reset_index(drop=True), before)
    assert project.cli("report run")[0] == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("range(1,2,0)", "step other than 0"),
        ("range(0.1,2,0.0)", "step other than 0"),
        ("range(1,inf)", "finite"),
        ("range(nan)", "finite"),
        ("range(5,1)", "between 1 and 10,000"),
        ("range(0,1e308,1e-308)", "between 1 and 10,000"),
        ("shuffle(range(10,1000000000))", "between 1 and 10,000"),
        ("tag(a,sort(float(range(10,1000000000))))", "between 1 and 10,000"),
        ("choice(range(3),range(3))", "only one range"),
        ("choice(range(3),4)", "inside another"),
        ("choice(choice(1,2),4)", "inside another"),
        ("interval(0,1)", "lists its values"),
        ("glob(*)", "lists its values"),
        *((text, "cannot read scenario.x=") for text in ("int(inf)", "sort(1,a)", "range(a)")),
        *((text, "cannot read scenario.x=") for text in ("choice()", "log(2)", "[range(3)]")),
        ("shuffle()", "between 1 and 10,000"),
        pytest.param("9" * 5000, "cannot read scenario.x=", id="5,000 digits"),
    ],
)
def test_a_bad_sweep_gets_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        swept(text)


def test_a_path_may_name_the_environment_and_nothing_else_does(project, monkeypatch):
    monkeypatch.setenv("SCRATCH", "private-value")
    project.write(
        "configs/study/mine.yaml",
        "scenario: tiny\nout: ${oc.env:SCRATCH}/x\nreplications: 1\njobs: 1\nreport: false\n"
        "description: In ${oc.env:SCRATCH}\nmethods: [{method: cox, label: '${oc.env:SCRATCH}'}]\n",
    )
    assert list(simstudy.run("study=mine").replications.method) == ["${oc.env:SCRATCH}"]
    simstudy.run("study=mine", "out=${oc.env:SCRATCH}/y")
    for name in "xy":
        stored = (project.folder / "private-value" / name / "run.json").read_text()
        assert "private-value" not in stored
    simstudy.simulate("scenario=tiny", "out=${oc.env:NOT_SET_HERE,spare}/a.csv")
    assert (project.folder / "spare/a.csv").is_file()


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("${oc.env:NOT_SET_HERE}/x", "NOT_SET_HERE, which is not set"),
        *((out, "cannot fill in") for out in ("$SCRATCH/x", "${SCRATCH}/x", "runs/${now:%Y}")),
    ],
)
def test_a_path_that_cannot_be_filled_in_is_refused(project, out, message):
    project.write("configs/study/mine.yaml", f"scenario: tiny\nout: {out}\n")
    for words in ("study=mine", f"scenario=tiny out={out}"):
        with pytest.raises(InputError, match=message):
            plan(words)
