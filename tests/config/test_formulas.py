"""Scenario files as people type and save them. test_scenarios.py checks the arithmetic."""

import numpy as np
import pytest

import simstudy
from simstudy.config.formulas import parse
from simstudy.errors import InputError
from simstudy.study.execution.replay import prepare
from tests.run_support import SCENARIO, project_fixture  # noqa: F401

FILE = "configs/scenario/tiny.yaml"


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-x^2", -4),
        ("2^3^2", 512),
        ("x^-1", 0.5),
        ("x \N{MINUS SIGN} 1 \N{EN DASH} 3", -2),
        ("(x > 1) + (x > 0)", 2),
        ("x > 1 and not x >= 3 or 0", 1),
        ("lambda * x + lambda2", 7),
        ("1e-1\n  * x", 0.2),
    ],
)
def test_operators_mean_what_a_statistician_expects(text, value):
    values = {"x": np.float64(2), "lambda": np.float64(3), "lambda2": np.float64(1)}
    assert parse(text, "f")(values) == value


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: f"---\ndescription:\n{text}...\n".encode(),
        lambda text: text.replace("rate: 0.2", "rate: 2e-1").encode(),
        lambda text: text.replace("age - gain", "age\n      - gain").encode(),
        lambda text: text.replace("gain", "lambda").encode(),
    ],
)
def test_another_way_to_save_a_file_gives_the_same_cohort(project, save):
    expected = simstudy.simulate("scenario=tiny")
    (project.folder / FILE).write_bytes(save(SCENARIO))
    assert simstudy.simulate("scenario=tiny").equals(expected)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.5*age", ">\n      0.5*age  # main effect\n      + age^2", "cannot hold a comment"),
        ("gain: 0.5", "gain: 0.5\npi: 0.3", "'pi' cannot be the name of a setting"),
        ("gain: 0.5", "gain: 0.5\nz: 1", "'z' cannot be the name of a setting"),
        ("gain: 0.5", "gain: 0.5\nbias: 1", "cannot be called 'bias'"),
        ("gain: 0.5", "gain: 0,5", "gain is '0,5', where a number is needed"),
        ("gain: 0.5", "gain: 0.5\ngain: 1", "line 3 repeats the key 'gain'"),
        ("n: 60", "n: '60'", "not '60'; drop the quotes"),
        ("n: 60", "n:\N{NO-BREAK SPACE}60", "line 1 has a no-break space"),
        ("    age: n", "\tage: n", "indent with spaces"),
        ("\n    age: normal(0, 1)", " {age: normal(0, 1)}", "must be a name|goes in quotes"),
        ("0.5*age", "0.5*aeg", "unknown name 'aeg'; did you mean 'age'"),
        ("0.5*age", "0.5*z", "is set before treatment"),
        ("0.5*age", "0 < age < 1", "is not allowed"),
        ("0.5*age", "__import__('os').getcwd()", "is not allowed"),
        ("normal(0, 1)", "normal(age, 1)", "age -> age is circular"),
        ("logit: 0.5*age", "probability: age", "must be a probability"),
        ("rate: 0.2", "rate: age", "censoring.rate must be positive, but is not for 50% of"),
        ("rate: 0.2", "rat: 0.2", "unknown key 'rat'; did you mean 'rate'"),
        ("exponential\n    rate: 0.2", "weibul", "unknown family 'weibul'; did you mean 'weibull'"),
        ("0.5*age", "age+" * 6000 + "1", "over the limit of 20,000 characters"),
        ("n: 60", "#" * 1_000_000, "over the limit of 1,000,000 bytes"),
        (
            "n: 60",
            "a0: &a0 [0]\n" + "".join(f"a{k + 1}: &a{k + 1} [*a{k}, *a{k}]\n" for k in range(40)),
            "over the limit of 50,000 values",
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_faulty_scenario_is_refused_with_its_cause(project, old, new, message):
    project.edit(FILE, old, new)
    with pytest.raises(InputError, match=message) as refusal:
        project.run("methods=[cox]")
    assert "\n" not in str(refusal.value) and not (project.folder / "run").exists()


def test_a_run_replays_its_own_copy_of_the_scenario(project):
    project.edit(FILE, "0.5*age", "{by: gain, cases: {0.5: age, 1.0: 2*age}}")
    fits = project.run("methods=[cox] scenario.gain=1 replications=1")
    (project.folder / FILE).unlink()
    assert prepare(fits.folder, None, 1, None)()["pehe"] == fits.replications.pehe[0]
