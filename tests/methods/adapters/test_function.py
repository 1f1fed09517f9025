"""Plain functions as methods."""

import pickle
import random
import warnings
from dataclasses import dataclass
from functools import partial, wraps

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import simstudy
from simstudy.cohort import Cohort
from simstudy.config.catalog import Catalog
from simstudy.errors import FitError, FunctionError, InputError
from simstudy.estimands import MEDIAN, Estimand
from simstudy.methods import apply, registry
from simstudy.methods.base import Learner, Method
from simstudy.methods.capabilities import declares
from simstudy.methods.context import Context
from simstudy.methods.learners.cox import Cox
from simstudy.settings import Count

SURVIVAL = Estimand("survival", 1.0)
NAMES = ("a", "b")


def draw(n, size=1.0, seed=1):
    """Confounded by b. Treatment lowers the hazard where a is 1. Also the true effects."""
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.integers(2, size=n), rng.normal(size=n)])
    treated = rng.random(n) < 1 / (1 + np.exp(-x[:, 1] / 2))
    rates = [0.7 * np.exp(x[:, 1] / 2 - size * arm * x[:, 0]) for arm in (0, 1)]
    time = rng.exponential(1 / np.where(treated, rates[1], rates[0]))
    lost = rng.exponential(5, n)
    cohort = Cohort(x, treated, np.minimum(time, lost), time <= lost, NAMES)
    return cohort, np.exp(-rates[1]) - np.exp(-rates[0])


COHORT = draw(60)[0]


def frame(cohort):
    outcomes = {key: getattr(cohort, key) for key in ("treatment", "time", "event")}
    return pd.DataFrame(cohort.x, columns=cohort.names).assign(**outcomes)


def built(spec):
    return registry.build(Catalog(), spec, Method)


def effects(spec, cohort=COHORT, new=None, seed=1):
    return apply.individual_effects(built(spec), cohort, SURVIVAL, Context((seed,), "f"), new)


def average(spec, cohort=COHORT, bootstrap=0):
    return apply.average_effect(built(spec), cohort, SURVIVAL, Context((1,), "f", bootstrap))


def scaled(new, k: Count = 1):
    return k * new.b


def dr_learner(train, new, nuisance):
    return new.a.map(pd.Series(nuisance.pseudo_outcome()).groupby(train.a).mean())


@pytest.mark.parametrize(
    "shape",
    [
        lambda new: new.b.to_numpy(),
        lambda new: list(new.b),
        lambda new: new[["b"]].to_numpy(),
        lambda new: new.b.astype("Float64"),
        lambda new: new.b.sort_values(),
        lambda new: new.assign(effect=new.b).sort_values("b"),
        lambda new: {"effect": new.b[::-1]},
        lambda new: {"control": new.a[::-1], "treated": (new.a + new.b).to_numpy()},
    ],
)
def test_every_form_of_result_reaches_the_right_subjects(shape):
    np.testing.assert_allclose(effects(shape).effect, COHORT.x[:, 1])
    np.testing.assert_allclose(effects(shape, new=COHORT.x[5:8]).effect, COHORT.x[5:8, 1])


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.permutations(range(len(COHORT))))
def test_the_order_of_a_returned_frame_changes_nothing(order):
    def interval(new):
        columns = {"effect": new.b, "lower": new.b - 1, "upper": new.b + 2, "p_value": 0.25}
        return pd.DataFrame(columns).iloc[order]

    found = effects(interval)
    np.testing.assert_array_equal([found.lower, found.upper], COHORT.x[:, 1] + [[-1], [2]])
    assert found.diagnostics == {"p_value": 0.25} and found.control is None


WRONG_EFFECTS = {
    r"`effect` of shape \(59,\), where \(60,\)": lambda new: new.b[1:],
    r"`effect` of shape \(60, 2\)": lambda new: new.to_numpy(),
    "NaN in `effect`": lambda new: new.b.where(new.a > 0),
    "NaN in `lower`": lambda new: {
        "effect": new.b,
        "lower": np.ma.masked_less(new.b.to_numpy(), 0),
        "upper": new.b,
    },
    "infinite values in `effect`": lambda new: new.b + np.inf,
    "`effect` of type Series, where real numbers": lambda new: new.b.astype(str),
    "None": lambda new: None,
    "a tuple": lambda new: (new.b, new.b, new.b),
    "one value as `effect`.*does not take `new`": lambda new: 0.1,
    "no `effect`, but only 'a', 'b', 'cate'": lambda new: new.assign(cate=1),
    "`effect` on an index that is not that of `new`": lambda new: new.b.set_axis(new.index + 1),
    "`effect` on an index that is not": lambda new: new.b.set_axis(new.a),
    "a column 'lwr'": lambda new: new.assign(effect=0, lwr=new.b),
    "two columns called 'effect'": lambda new: new.set_axis(["effect"] * 2, axis=1),
    "`se` beside `effect`": lambda new: new.assign(effect=0, se=1),
    "an interval with only one end": lambda new: new.assign(effect=0, lower=0),
    "the values of only one arm": lambda new: new.assign(effect=0, treated=0),
    "an `effect` that is not `treated` minus": lambda new: new.assign(
        effect=0.1, control=0.6, treated=0.5
    ),
    "a `p_value` of 2": lambda new: {"effect": new.b, "p_value": 2},
    "the diagnostic 'fit' of type str": lambda new: {"effect": new.b, "fit": "good"},
}
WRONG_AVERAGES = {
    "several values.*takes `new`": lambda train: train.time,
    "no `estimate`, but only 'effect'": lambda train: {"effect": 1},
    "an estimate of nan": lambda train: np.nan,
    "a negative standard error": lambda train: {"estimate": 0, "se": -1},
    "an interval with only one end": lambda train: {"estimate": 0, "upper": 1},
    "None": lambda train: None,
}


@pytest.mark.parametrize(
    ("run", "cause", "function"),
    [(effects, *case) for case in WRONG_EFFECTS.items()]
    + [(average, *case) for case in WRONG_AVERAGES.items()],
)
def test_a_wrong_result_names_the_function_and_the_cause(run, cause, function):
    with pytest.raises(FunctionError, match=f"^<lambda> returned {cause}"):
        run(function)


def test_a_crash_names_its_line_and_an_honest_failure_passes():
    def crashes(new):
        return new["age"]

    def gives_up(new):
        raise FitError("too few events")

    line = crashes.__code__.co_firstlineno + 1
    with pytest.raises(FunctionError) as caught:
        effects(crashes)
    assert str(caught.value) == f"crashes raised KeyError: 'age' (line {line} of test_function.py)"
    with pytest.raises(FitError, match=r"^too few events$") as caught:
        effects(gives_up)
    assert caught.type is FitError


def test_a_function_sees_copies_of_the_observed_data_alone():
    def vandal(train, new):
        assert list(train) == [*NAMES, "treatment", "time", "event"] and list(new) == [*NAMES]
        assert not train.attrs and not new.attrs
        for table in (train, new):
            for name in table:
                values = table[name].to_numpy()
                values.flags.writeable = True
                values[:] = 0
        return new.b

    cohort = draw(60)[0]
    assert not effects(vandal, cohort).effect.any()
    pd.testing.assert_frame_equal(frame(cohort), frame(COHORT))


def test_the_seed_fixes_every_generator_in_every_call():
    def noisy(new, rng):
        return np.full(len(new), rng.random() + np.random.random() + random.random())

    before = random.getstate()
    fit = apply.fit(built(noisy), COHORT, SURVIVAL, Context((1,), "f"))
    assert fit.effects.effect[0] == fit.model.predict(COHORT.x[:2]).effect[0]
    assert fit.effects.effect[0] == effects(noisy).effect[0] != effects(noisy, seed=2).effect[0]
    assert random.getstate() == before


@dataclass
class Counting:
    k: int = 0

    def __call__(self, new):
        self.k += 1
        return self.k * new.b


@wraps(scaled)
def decorated(*arguments, **keywords):
    return scaled(*arguments, **keywords)


@pytest.mark.parametrize(
    "spec",
    [
        {"method": scaled, "k": 3.0},
        {"method": f"{__name__}.scaled", "k": 3},
        {"method": decorated, "k": 3},
        partial(scaled, k=3),
        {"method": partial(scaled, k=2), "k": 3},
        {"method": lambda new, **more: more["k"] * new.b, "k": 3},
        Counting(2),
        Counting(2).__call__,
    ],
)
def test_any_callable_serves_and_keeps_nothing_between_fits(spec):
    for _ in range(2):
        np.testing.assert_array_equal(effects(spec).effect, 3 * COHORT.x[:, 1])


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"method": scaled, "k": 0}, r"method\.scaled\.k must be from 1"),
        (partial(scaled, k="many"), "k must be a whole number"),
        ({"method": scaled, "kk": 1}, "unknown setting 'kk'; did you mean 'k'"),
        ({"method": scaled, "new": 1}, "`new` is given to scaled at each fit"),
        (partial(scaled, 1), "to partial by name"),
        (lambda data, new: 0, "takes `data`, which is neither one of train, new"),
        (lambda *arguments: 0, "asks for no data"),
        (lambda new, /: 0, "must take `new` by name"),
        (f"{__name__}.scaeld", "unknown function 'scaeld'; did you mean 'scaled'"),
        ({"method": "iptw_km", "treatment": {"learner": scaled}}, "'scaled' is not a Classifier"),
    ],
)
def test_a_function_that_cannot_be_called_is_refused_when_it_is_built(spec, message):
    with pytest.raises(InputError, match=message):
        built(spec)


def test_settings_are_built_from_their_annotations_and_defaults_need_no_stating():
    def takes_model(train: "Unimported", new, model: Learner, k: "Count" = 1):  # noqa: F821
        return new.b

    spec = {"method": takes_model, "model": "cox"}
    assert built(spec).settings == {"model": Cox(), "k": 1}
    assert registry.describe(built(spec)) == registry.describe(built(spec | {"k": 1}))
    with pytest.raises(InputError, match="k must be from 1"):
        built(spec | {"k": -1})


def test_an_average_without_an_error_is_bootstrapped():
    # The standard error of a mean; 400 resamples find it to 3.5%.
    exact = COHORT.time.std() / np.sqrt(len(COHORT))
    for function in (lambda train: train.time.mean(), lambda train, new: train.time):
        found = average(function, bootstrap=400)
        assert found.estimate == pytest.approx(COHORT.time.mean())
        assert found.se == pytest.approx(exact, rel=0.12)


def test_an_average_keeps_the_error_that_it_states():
    found = average(lambda train: {"estimate": 1, "se": 0.5, "p_value": 0.04}, bootstrap=50)
    assert (found.lower, found.upper) == pytest.approx((0.02, 1.98), abs=1e-4)
    assert found.diagnostics == {"p_value": 0.04}
    found = average(lambda train: pd.Series({"estimate": 1, "lower": 0, "upper": 3}), bootstrap=50)
    assert (found.lower, found.upper) == (0, 3) and np.isnan(found.se)


@pytest.mark.parametrize("size", [0.0, 1.0])
def test_a_dr_learner_finds_an_effect_and_invents_none(size):
    cohort, truth = draw(3000, size)
    found = effects(dr_learner, cohort, np.array([[0.0, 0.0], [1.0, 0.0]])).effect
    # Three standard errors of a difference between two proportions of 750.
    np.testing.assert_allclose(found, [0, truth[cohort.x[:, 0] == 1].mean()], atol=0.08)


def test_a_declared_estimand_and_a_clashing_covariate_are_refused_before_any_work():
    method = built(declares(estimands=["rmst"])(lambda new: 1 / 0))
    with pytest.raises(InputError, match="cannot estimate a difference in the median"):
        apply.check(method, MEDIAN, NAMES)
    with pytest.raises(InputError, match="has a column 'time' already"):
        apply.check(method, Estimand("rmst", 1), ("time",))


def test_a_function_serves_a_whole_analysis(tmp_path):
    table, question = frame(draw(400, 2.0)[0]), {"estimand": "survival", "horizon": 1}
    table.index = table.index[::-1]
    analysis = simstudy.analyze(table, method=dr_learner, resamples=20, out=tmp_path, **question)
    alone = simstudy.estimate(table, method=dr_learner, **question)
    assert list(alone) == ["effect"] and analysis.individual.draws == 20
    pd.testing.assert_series_equal(analysis.effects.effect, alone.effect)
    predicted = pickle.loads(pickle.dumps(analysis.model)).predict(table.iloc[5:9])
    pd.testing.assert_series_equal(predicted.effect, alone.effect.iloc[5:9])
    mean = simstudy.average_effect(table, method=dr_learner, bootstrap=0, **question)
    assert mean.estimate == pytest.approx(alone.effect.mean())
    assert "dr_learner" in (tmp_path / "index.html").read_text(encoding="utf-8")


def test_an_average_function_becomes_the_main_estimate_of_an_analysis():
    def stated(train):
        return {"estimate": 0.1, "se": 0.05}

    analysis = simstudy.analyze(frame(COHORT), method=stated, resamples=0)
    assert list(analysis.averages.iloc[0][["method", "estimate", "se"]]) == ["stated", 0.1, 0.05]
    with pytest.raises(InputError, match="stated gives only an average effect"):
        simstudy.estimate(frame(COHORT), method=stated)


def test_an_analysis_refuses_impossible_effects_and_passes_on_further_numbers(tmp_path):
    table = frame(COHORT)
    with pytest.raises(FitError, match="effect on survival at 1 lies outside -1 to 1"):
        simstudy.estimate(table, method=scaled, estimand="survival", horizon=1)
    tested = simstudy.estimate(
        table, method=lambda new: {"effect": new.b, "p_value": 0.5}, estimand="median"
    )
    assert list(tested) == ["effect"] and tested.attrs["p_value"] == 0.5
    with warnings.catch_warnings(action="ignore"):
        analysis = simstudy.analyze(
            table, method=partial(scaled, k=2), estimand="median", resamples=0, out=tmp_path
        )
    assert analysis.settings["k"] == 2
    np.testing.assert_array_equal(analysis.effects.effect, 2 * table.b)


def test_functions_and_objects_run_in_a_study_of_either_target(tmp_path):
    def constant(new, value: float = 0.0):
        return {"effect": np.full(len(new), value), "p_value": 0.01}

    def crude(train):
        return train.time[train.treatment == 1].mean() - train.time[train.treatment == 0].mean()

    study = {"scenario": {"name": "hu2021", "n": 200}, "replications": 2, "jobs": 1}
    methods = {"named": "cox", "object": Cox(), "one": partial(constant, value=1)}
    table = simstudy.run(**study, methods=methods, out=tmp_path / "i").replications
    named, given_object, one = (table[table.method == label] for label in methods)
    np.testing.assert_array_equal(named.pehe, given_object.pehe)
    assert list(one.estimate) == [1, 1] and list(one.p_value) == [0.01, 0.01]

    table = simstudy.run(
        **study, methods=[crude, constant], estimand="rmst", horizon=0.5, bootstrap=5,
        out=tmp_path / "a",
    ).replications.set_index("method")  # fmt: skip
    assert (table.se["crude"] > 0).all() and (table.se["constant"] == 0).all()
    assert (table.p_value["constant"] == 0.01).all()


def test_a_function_predicts_for_a_test_set_without_seeing_its_outcomes(tmp_path):
    def sizes(train, new):
        return {
            "effect": np.zeros(len(new)),
            "rows": len(new),
            "more": train.shape[1] - new.shape[1],
        }

    scenario = {"name": "hu2021", "n": 200}
    table = simstudy.run(
        scenario=scenario, methods=[sizes], replications=1, jobs=1, test_n=70, out=tmp_path / "r"
    ).replications
    assert (table.rows.item(), table.more.item()) == (70, 3)
