"""Nonsense from a plugin is a failed fit that names the class and the cause, wherever it runs."""

import pickle
import sys
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import simstudy
from simstudy.curves import EXTREME, Curves, GridCurves, HazardCurves, ShiftCurves, ShiftPosterior
from simstudy.curves.shift import ScaledDraws
from simstudy.errors import FitError
from simstudy.estimands import MEDIAN, Estimand
from simstudy.methods import apply
from simstudy.methods.adapters.posterior import SurvivalDraws
from simstudy.methods.adapters.pymc import PyMCLearner, PyMCModel
from simstudy.methods.base import (
    ArmModels,
    Average,
    Classifier,
    CurveMethod,
    IndividualMethod,
    Learner,
    Method,
    Model,
    Probabilities,
)
from simstudy.methods.context import Context
from simstudy.methods.effects import Effects
from simstudy.methods.learners.cox import Cox, CoxModel
from simstudy.methods.regression.scaling import scaling
from simstudy.scenarios.scenario import load
from tests.run_support import TINY, project_fixture  # noqa: F401
from tests.support import method

RMST = Estimand("rmst", 0.5)
T = np.array([0.1, 0.2, 0.4])


@pytest.fixture(scope="module")
def cohort():
    return load("hu2021", n=200).draw(1, 1)[0]


@dataclass(frozen=True)
class Made(Model):
    make: object

    def predict(self, x):
        return self.make(len(x))


@dataclass(frozen=True)
class Mine(Learner):
    make: object

    def fit(self, sample, rng):
        return Made(self.make)


@dataclass(frozen=True)
class Both(CurveMethod):
    make: object

    def fit_arms(self, cohort, context):
        return ArmModels(Made(self.make), Made(self.make))


@dataclass(frozen=True)
class Exponential(Curves):
    rate: np.ndarray
    area: float = 1.0

    def take(self, rows):
        return replace(self, rate=self.rate[rows])

    def survival(self, times):
        return np.exp(-self.rate[:, None] * times)

    def quantile(self, probability):
        return -np.log1p(-probability) / self.rate

    def rmst(self, horizon):
        return self.area * -np.expm1(-self.rate * horizon) / self.rate


def grid(row, times=T, extra=0):
    return lambda n: GridCurves(times, np.tile(row, (n + extra, 1)), 1.0)


def shifted(n, location=0.0, scale=1.0):
    return ShiftPosterior(np.full((n, 4), location), ScaledDraws(EXTREME, np.full(4, scale)))


def one_wrong_draw(n):
    return SurvivalDraws(lambda t, a: a * np.exp(-t), np.tile([0.5, 0.5, 0.5, -0.1], (n, 1)))


RISING = grid([0.4, 0.6, 0.2])
CURVES = {
    "NaN in survival probabilities": grid([0.9, np.nan, 0.2]),
    "curves that rise, by up to 0.2": RISING,
    r"outside \[0, 1\], such as 1.5": grid([1.5, 0.6, 0.2]),
    r"outside \[0, 1\], such as -0.2": grid([0.9, 0.6, -0.2]),
    "not in increasing order": grid([0.9, 0.6, 0.2], T[::-1]),
    "negative times": grid([0.9, 0.6, 0.2], T - 0.15),
    r"of shape \(\d+, 3\), where \(\d+, 3\) is needed": grid([0.9, 0.6, 0.2], extra=1),
    r"where \(\d+, 2\) is needed": grid([0.9, 0.6, 0.2], T[:2]),
    "NaN in last_time": lambda n: GridCurves(T, np.ones((n, 3)), np.nan),
    "type ndarray, where .*Curves is needed": lambda n: np.ones((n, 3)),
    "None, where": lambda n: None,
    "hazard that falls": lambda n: HazardCurves(T, T[::-1], np.zeros(n)),
    "falls or is negative": lambda n: HazardCurves(T, T - 1, np.zeros(n)),
    "NaN in log_risk": lambda n: HazardCurves(T, T, np.full(n, np.nan)),
    "log_risk of shape": lambda n: HazardCurves(T, T, np.zeros((n, 1))),
    "scale that is not positive": lambda n: ShiftCurves(EXTREME, np.zeros(n), -1.0),
    "NaN in location": lambda n: ShiftCurves(EXTREME, np.full(n, np.nan), 1.0),
    "NaN in posterior draws": lambda n: shifted(n, np.nan),
    "posterior draws of shape": lambda n: shifted(n + 1),
    "curves that rise": lambda n: shifted(n, scale=-1.0),
    r"outside \[0, 1\], such as -0.[01]": one_wrong_draw,
    "survival probabilities outside": lambda n: Exponential(-np.ones(n)),
    "RMST outside": lambda n: Exponential(np.ones(n), area=-1.0),
}


def average(chosen, cohort, estimand=RMST):
    return apply.average_effect(chosen, cohort, estimand, Context((1,), "mine", 0))


@pytest.mark.parametrize("cause", CURVES)
@pytest.mark.parametrize("cls", [Mine, Both])
def test_curves_that_are_no_survival_curves(cls, cause, cohort):
    with pytest.raises(FitError, match=rf"{cls.__name__}: Made.predict returned .*{cause}"):
        average(cls(CURVES[cause]), cohort, MEDIAN)


@pytest.mark.parametrize(
    ("name", "place"),
    [
        ("gformula", lambda mine: {"outcome": {"learner": mine}}),
        ("aiptw_aipcw", lambda mine: {"censoring": {"learner": mine}}),
        ("aft_bart_np_ps", lambda mine: {"learner": mine, "propensity": "logistic"}),
        ("dr_dl", lambda mine: {"nuisance": mine}),
    ],
)
def test_they_are_caught_inside_another_method(name, place, cohort):
    with pytest.raises(FitError, match=r"Mine: Made\.predict returned survival curves that rise"):
        average(method(name, **place(Mine(RISING))), cohort)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 1000), st.integers(0, 30), st.sampled_from([np.float32, np.float64]))
def test_any_proper_curves_pass_unchanged(cohort, seed, k, dtype):
    rng = np.random.default_rng(seed)
    times = np.sort(rng.integers(0, 20, k) / 10)  # with ties, and zero
    values = np.cumprod(np.minimum(rng.uniform(0.7, 1.2, (len(cohort), k)), 1), 1).astype(dtype)
    values += dtype(1e-7) * rng.integers(-1, 2, values.shape).astype(dtype)  # rounding
    curves = GridCurves(times, values, 2.0)
    found = apply.individual_effects(Mine(lambda n: curves), cohort, RMST, Context((1,)))
    np.testing.assert_array_equal(found.control, curves.rmst(0.5))


@pytest.mark.parametrize("make", [lambda n: Exponential(np.ones(n)), shifted])
def test_a_formula_passes_with_its_closed_form(make, cohort):
    found = apply.individual_effects(Mine(make), cohort, MEDIAN, Context((1,)))
    np.testing.assert_allclose(found.control, np.log(2))


def test_a_built_in_model_is_checked_only_when_a_plugin_returns_it(cohort):
    class Spoilt(Cox):
        def fit(self, sample, rng):
            model = super().fit(sample, rng)
            assert type(model) is CoxModel
            return replace(model, coefficients=model.coefficients * np.nan)

    with pytest.raises(FitError, match=r"Spoilt: CoxModel\.predict returned NaN in log_risk"):
        average(Spoilt(), cohort, MEDIAN)
    assert type(Cox().fit(cohort.arm(0), None)) is CoxModel


def test_a_mixin_is_checked_and_so_is_a_call_with_keywords(cohort):
    class Fits:
        def fit(self, data, random):
            return "a model"

    class Mixed(Fits, Learner): ...

    with pytest.raises(FitError, match=r"Mixed\.fit returned an object of type str, where .*Model"):
        Mixed().fit(random=np.random.default_rng(1), data=cohort.arm(0))


def three_only(n):
    return (RISING if n == 3 else grid([0.9, 0.6, 0.2]))(n)


def test_new_subjects_are_checked_after_pickling_too(cohort):
    arms = pickle.loads(pickle.dumps(Mine(three_only).fit_arms(cohort, Context((1,)))))
    np.testing.assert_allclose(arms.effects(cohort.x[:2], MEDIAN).control, 0.4)
    with pytest.raises(FitError, match="curves that rise"):
        arms.effects(cohort.x[:3], MEDIAN)


@pytest.mark.parametrize(
    ("make", "cause"), [(one_wrong_draw, "outside"), (RISING, "where .*Posterior is needed")]
)
def test_the_curves_of_a_pymc_model(make, cause, cohort):
    class Bayes(PyMCLearner):
        def define(self, sample): ...

        def curves(self, draws, x):
            return make(len(x))

    with pytest.raises(FitError, match=rf"Bayes\.curves returned .*{cause}"):
        PyMCModel(Bayes(), scaling(cohort.x), 1.0, {}).predict(cohort.x)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda n: np.full(n, 1.2), "probabilities outside"),
        (lambda n: np.full(n, np.nan), "NaN in probabilities"),
        (lambda n: np.full((n, 2), 0.5), "probabilities of shape"),
    ],
)
def test_a_classifiers_probabilities(make, cause, cohort):
    class Scores(Probabilities):
        def predict(self, x):
            return make(len(x))

    class Guess(Classifier):
        def fit(self, x, label, rng):
            return Scores()

    for chosen in (
        method("iptw_km", treatment={"learner": Guess()}),
        method("aft_bart_np_ps", learner="cox", propensity=Guess()),
    ):
        with pytest.raises(FitError, match=rf"Guess: Scores\.predict returned {cause}"):
            average(chosen, cohort)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda z: z, "type ndarray, where .*Effects is needed"),
        (lambda z: Effects(z, z[1:]), r"`treated` of shape \(199,\), where \(200,\)"),
        (lambda z: Effects(0.0, z), r"`control` of shape \(\)"),
        (lambda z: Effects(z, z + np.nan), "NaN in `treated`"),
        (lambda z: Effects(z, z + np.inf), "infinite values in `treated`"),
        (lambda z: Effects(z, z.astype(str)), "where real numbers are needed"),
        (lambda z: Effects(z, z, z + 1, z - 1), "lower end is above the upper"),
        (lambda z: Effects(z, z, z - 1), "only one end"),
        (lambda z: Effects(z, z, draw_sums=z), "`draw_sums` of shape"),
    ],
)
def test_effects(make, cause, cohort):
    class Direct(IndividualMethod):
        def effects(self, cohort, estimand, context):
            return make(np.zeros(len(cohort)))

    with pytest.raises(FitError, match=rf"Direct\.effects returned .*{cause}"):
        average(Direct(), cohort)


def test_effects_in_a_list_or_a_series_are_taken_by_position(cohort):
    class Direct(IndividualMethod):
        def effects(self, cohort, estimand, context):
            return Effects([0] * 200, pd.Series(cohort.time, index=np.arange(200)[::-1]))

    found = apply.individual_effects(Direct(), cohort, RMST, Context((1,)))
    assert found.effect[0] == cohort.time[0]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (0.5, "type float, where .*Average is needed"),
        (Average(np.zeros(2)), "where one number is needed"),
        (Average(np.nan), "an estimate of nan"),
        (Average.normal(0.0, -1.0), "a negative standard error"),
        (Average(0.0, 1.0, 2.0, -2.0), "lower end, 2, is above the upper, -2"),
        (Average(0.0, 1.0, -2.0), "only one end"),
        (Average(0.0, diagnostics={"fit": "good"}), "the diagnostic 'fit' of type str"),
    ],
)
def test_an_average(value, cause, cohort):
    class Overall(Method):
        def average(self, cohort, estimand, context):
            return value

    with pytest.raises(FitError, match=rf"Overall\.average returned .*{cause}"):
        average(Overall(), cohort)


PLUGIN = """\
import sys
import numpy as np
from simstudy.curves import GridCurves
from simstudy.methods.base import Learner, Model
# import

class Mine(Learner):
    def __init__(self):
        pass  # construction

    def check(self, estimand, names):
        pass  # check

    def fit(self, sample, rng):
        pass  # fit
        return Rising()

class Rising(Model):
    def predict(self, x):
        pass  # predict
        return GridCurves(np.array([0.1, 0.2]), np.tile([0.4, 0.6], (len(x), 1)))
"""


@pytest.mark.parametrize("when", ["import", "construction", "check", "fit", "predict", "never"])
def test_no_command_ends_well_on_nonsense_or_on_sys_exit(project, when):
    source = PLUGIN.replace(f"pass  # {when}", "sys.exit(0)").replace(f"# {when}", "sys.exit(0)")
    project.write("configs/mine.py", source)
    project.write("configs/method/mine.yaml", "_target_: mine.Mine")
    cause = "returned survival curves that rise" if when == "never" else "called sys.exit(0)"
    early = when in ("import", "construction", "check")
    simstudy.simulate("scenario=tiny").iloc[:, :4].to_csv("cohort.csv", index=False)

    columns = "--time time --event event --treatment treatment"
    code, _, err = project.cli(f"analyze cohort.csv {columns} --method mine --out analysis")
    assert code == (2 if early else 1) and cause in err and "Traceback" not in err

    if when != "predict":
        code, _, err = project.cli(f"run {TINY} methods=[mine] replications=1 jobs=1")
        assert code == (2 if early else 1)
        assert cause in (err if early else project.cli("status run")[1])
    if when in ("import", "construction"):
        code, _, err = project.cli("list mine")
        assert code == 2 and cause in err
    if when == "import":
        code, out, _ = project.cli("list")
        assert code == 0 and cause in out.partition("Not usable")[2]
    sys.modules.pop("mine", None)
