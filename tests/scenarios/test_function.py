"""Scenarios from a user's function, and the test sets of every kind that draws."""

import json
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lifelines.datasets import load_gbsg2
from scipy import stats

import simstudy
from simstudy.config.catalog import Catalog
from simstudy.errors import FunctionError, InputError
from simstudy.estimands import MEDIAN, Estimand
from simstudy.scenarios.scenario import Template, load
from tests.run_support import assert_same, project_fixture  # noqa: F401


def draw(n, rng, gain=0.5):
    """Exponential times with mean 1 + gain * x under treatment, and 1 under control."""
    x, z = rng.random(n), rng.random(n) < 0.5
    time = rng.exponential(1 + gain * x * z)
    columns = {"x": x, "treatment": z, "time": np.minimum(time, 4), "event": time < 4}
    return pd.DataFrame(columns | {"true_effect": np.log(2) * gain * x})


def built(function, estimand=MEDIAN, **changes):
    template = Template.of(Catalog(), {"function": function})
    return template.build(estimand, **{"n": 60} | changes)


def altered(change):
    def mine(n, rng):
        return change(draw(n, rng), rng)

    return mine


def plan(function, **keys):
    keys = {"methods": ["cox"], "estimand": "median", "dry_run": True} | keys
    return simstudy.run(scenario={"function": function, "n": 60}, **keys)


def test_settings_are_the_arguments_with_their_defaults():
    def mine(n, rng, shift, p=2, gain=0.5, kind="a", weights=(1, 2), cap=None):
        return draw(n, rng, gain).assign(shift=shift + weights[1] + len(range(p)))

    scenario = built(mine, shift=1.0, p=3.0, gain=1)
    expected = {"n": 60, "shift": 1, "p": 3, "gain": 1.0, "kind": "a", "hidden": "none"}
    assert json.dumps(scenario.settings, sort_keys=True) == json.dumps(expected, sort_keys=True)
    assert set(scenario.draw(1, 1)[0].x[:, 1]) == {6}
    assert built(mine, shift=0.5, cap=3).settings["cap"] == 3
    with pytest.raises(InputError, match="mine needs a value for shift"):
        built(mine)
    with pytest.raises(InputError, match="did you mean 'gain'"):
        built(mine, shift=1, gian=1)
    with pytest.raises(InputError, match="must be a number, not 'high'"):
        built(mine, shift=1, gain="high")
    assert built(lambda n, rng, **more: draw(n, rng, **more), gain=0).settings["gain"] == 0


def test_the_stream_follows_seed_settings_and_replication_even_in_global_generators():
    def mine(n, gain=0.5):
        rng = np.random.default_rng([np.random.randint(10**9), random.randrange(10**9)])
        return draw(n, rng, gain)

    def x(seed=1, replication=1, **changes):
        return built(mine, **changes).draw(seed, replication)[0].x.tobytes()

    before = random.getstate()
    assert x() == x(gain=0.5)
    assert len({x(), x(seed=2), x(replication=2), x(gain=1)}) == 4
    assert random.getstate() == before


def test_levels_are_encoded_alike_everywhere_and_no_truth_is_a_covariate():
    def change(frame, rng):
        stage = rng.choice(["I", "II", "rare"], len(frame), p=[0.5, 0.49, 0.01])
        gene = pd.Categorical(rng.choice(["AA", "Aa"], len(frame)), ["aa", "Aa", "AA"])
        effect = (stage == "II") + 2.0 * (stage == "rare")
        return frame.assign(stage=stage, gene=gene, true_effect=effect, true_t0=1, True_T1=2)

    scenario = built(altered(change))
    assert scenario.visible == ("x", "stage=II", "stage=rare", "gene=Aa", "gene=aa")
    drawn = [(cohort.x, truth) for cohort, truth in (scenario.draw(1, k) for k in range(1, 9))]
    assert {bool(x[:, 2].any()) for x, _ in drawn} == {False, True}
    for x, truth in [*drawn, scenario.draw_test(1, 1, 500)]:
        np.testing.assert_array_equal(x @ [0, 1, 2, 0, 0], truth.effect(MEDIAN))
    cohort = built(altered(change), hidden="stage").draw(1, 1)[0]
    np.testing.assert_array_equal(cohort.x, drawn[0][0][:, [0, 3, 4]])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda f, rng: f.to_numpy(), "must be a pandas DataFrame, not ndarray"),
        (lambda f, rng: f[1:], "59 rows, not n = 60"),
        (lambda f, rng: f.drop(columns="true_effect"), "no column 'true_effect'"),
        (lambda f, rng: f.drop(columns="x"), "no covariate"),
        (lambda f, rng: pd.concat([f, f.x], axis=1), "two columns are called 'x'"),
        (lambda f, rng: f.assign(x=f.x.mask(f.index == 3)), r"'x' is missing \(NaN\) in row 3"),
        (lambda f, rng: f.assign(true_effect=np.nan), "'true_effect' is missing"),
        (lambda f, rng: f.assign(time=np.inf), "'time' is infinite"),
        (lambda f, rng: f.assign(time=-f.time), "'time' is negative"),
        (lambda f, rng: f.assign(event=f.event + 1), "'event' must be 0 or 1, but is 2"),
        (lambda f, rng: f.assign(treatment="yes"), "'treatment' must hold numbers, not 'yes'"),
        (lambda f, rng: f.assign(true_propensity=1.5), "outside 0 to 1"),
        (lambda f, rng: f.assign(day=pd.Timestamp(0)), "'day' must hold numbers or text"),
        (lambda f, rng: f.assign(id=f.index.astype(str)), "another text in 'id'"),
        (lambda f, rng: f.assign(**{f"v{rng.random()}": 1}), "which the first cohort"),
        (lambda f, rng: f["age"], "failed: KeyError: 'age'"),
        (lambda f, rng: draw(60, np.random.default_rng()), "two cohorts for one state"),
        (lambda f, rng: draw(60, np.random.default_rng(1)), "every replication would be the same"),
    ],
)
def test_a_fault_names_the_function_and_its_cause_before_the_run(change, cause):
    with pytest.raises(InputError, match=f"function mine.*{cause}"):
        built(altered(change))


def test_a_level_that_no_trial_saw_is_never_taken_for_another():
    scenario = built(altered(lambda f, rng: f.assign(site="a" if len(f) == 60 else "b")))
    with pytest.raises(FunctionError, match=r"mine.*level 'b'.*pd\.Categorical"):
        scenario.draw_test(1, 1, 10)


def test_the_average_is_the_populations_to_a_tenth_of_the_monte_carlo_error():
    def local(n, rng):
        return draw(n, rng, gain=60 / n)

    average = built(local).average_effect(MEDIAN, 20)
    # The effect is log(2) times a uniform. Four standard errors over 2,000 cohorts of 60.
    assert average == pytest.approx(np.log(2) / 2, abs=4 * np.log(2) / np.sqrt(12 * 2000 * 60))
    assert built(local).average_effect(MEDIAN, 5) == average
    assert built(altered(lambda f, rng: f.assign(true_average=7))).average_effect(MEDIAN) == 7


def test_a_model_that_changes_with_each_call_has_no_test_set_and_no_average():
    scenario = built(lambda n, rng: draw(n, rng, gain=rng.uniform(0, 2)))
    with pytest.raises(InputError, match="would not come from the model that was fitted"):
        scenario.check_sizes(1, 500)
    with pytest.raises(InputError, match="no one average effect"):
        scenario.average_effect(MEDIAN)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.floats(-3, 3), st.integers(20, 400), st.integers(1, 400), st.booleans())
def test_a_fixed_model_may_have_a_test_set_however_it_is_shaped_or_sorted(power, n, test_n, step):
    def change(frame, rng):
        effect = np.floor(frame.x * power) if step else frame.x**power
        return frame.assign(true_effect=effect).sort_values("x")

    scenario = built(altered(change), n=n)
    scenario.check_sizes(1, test_n)
    x, truth = scenario.draw_test(1, 1, test_n)
    expected = np.floor(x[:, 0] * power) if step else x[:, 0] ** power
    np.testing.assert_allclose(truth.effect(MEDIAN), expected)


@pytest.mark.parametrize("kind", ["formulas", "function", "plasmode"])
def test_a_test_set_is_new_subjects_of_the_cohorts_population(kind, tmp_path):
    load_gbsg2().to_csv(tmp_path / "a.csv", index=False)
    roles = {"cohort": str(tmp_path / "a.csv"), "event": "cens", "treatment": "horTh"}
    scenario = {
        "formulas": lambda: load("hu2021", n=3000, hidden="x3"),
        "function": lambda: built(draw, n=3000),
        "plasmode": lambda: load("plasmode", n=3000, hidden="tgrade", **roles),
    }[kind]()
    cohort, truth = scenario.draw(1, 1)
    x, fresh = scenario.draw_test(1, 1, 3000, MEDIAN)
    assert x.shape == cohort.x.shape
    assert stats.ks_2samp(fresh.effect(MEDIAN), truth.effect(MEDIAN)).pvalue > 1e-3
    assert abs(np.corrcoef(x[:, 0], cohort.x[:, 0])[0, 1]) < 4 / np.sqrt(3000)
    np.testing.assert_array_equal(scenario.draw_test(1, 1, 3000)[0], x)
    assert not np.array_equal(scenario.draw_test(1, 2, 3000)[0], x)
    np.testing.assert_array_equal(scenario.draw(1, 1)[0].time, cohort.time)


def test_a_function_that_asks_is_given_the_estimand():
    def mine(n, rng, estimand):
        return draw(n, rng).assign(true_effect=estimand.horizon + 0)

    drawn = simstudy.simulate(scenario={"function": mine, "n": 30}, estimand="rmst", horizon=3)
    assert list(drawn) == ["x", "treatment", "time", "event", "true_effect"]
    assert set(drawn.true_effect) == {3}
    scenario, other = built(mine, Estimand("rmst", 3)), Estimand("rmst", 2)
    scenario.check_estimands([Estimand("rmst", 3), other])
    assert set(scenario.draw(1, 1, other)[1].effect(other)) == {2}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"estimand": None}, "does not say which estimand"),
        ({"estimand": "rmst", "horizon": [1, 2]}, "both the rmst at 1 and the rmst at 2"),
        ({"methods": [{"method": "gformula", "outcome": {"learner": "truth"}}]}, "no true surv"),
        ({"methods": [{"method": "csf", "propensity": "truth"}]}, "no column true_propensity"),
    ],
)
def test_what_the_truth_cannot_score_or_supply_is_refused(project, keys, message):
    with pytest.raises(InputError, match=message):
        plan(draw, **{"estimand": "rmst", "horizon": 2} | keys)
    assert not Path("runs").exists()


def test_a_run_notices_code_but_not_comments_or_the_files_place(project):
    source = Path(__file__).read_text()
    source = source[source.index("def draw(") : source.index("def built(")]
    project.write("configs/first.py", f"import numpy as np\nimport pandas as pd\n{source}")
    project.write("configs/scenario/own.yaml", "function: first.draw\nn: 60\nestimand: median\n")
    words = "scenario=own scenario.gain=0,1 methods=[probe] method.probe.noise=0 replications=2"
    first = project.run(words)
    assert len(project.made()) == 4
    cohort = simstudy.simulate("scenario=own", "scenario.gain=1", "replication=2")
    fit = first.replications.query("gain == 1 and replication == 2")
    assert fit.truth.item() == pytest.approx(cohort.true_effect.mean())

    Path("configs/first.py").rename("configs/second.py")
    project.edit("configs/scenario/own.yaml", "first", "second")
    project.edit("configs/second.py", "    time =", "    # A comment.\n    time =")
    assert_same(project.run(words), first)
    assert project.made() == []
    with pytest.raises(InputError, match="is for estimand=median"):
        project.run(f"{words} estimand=rmst horizon=2")
    project.edit("configs/second.py", "< 0.5", "< 0.6")
    with pytest.raises(InputError, match="another definition of the scenario own"):
        project.run(words)
