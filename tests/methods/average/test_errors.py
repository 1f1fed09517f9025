"""Standard errors of average effects: the bootstrap, shared fits, and posterior draws."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from simstudy.curves import NORMAL, ShiftPosterior
from simstudy.curves.shift import ScaledDraws
from simstudy.estimands import MEDIAN
from simstudy.methods import bootstrap as bootstrap_module
from simstudy.methods.apply import average_effect
from simstudy.methods.base import ArmModels, CurveMethod, Model
from simstudy.methods.bootstrap import bootstrap
from simstudy.methods.context import Context
from simstudy.methods.learners.cox import Cox
from tests.average_support import MODELS, average, confounded


def test_the_bootstrap_of_a_mean_has_the_textbook_standard_error():
    cohort = confounded()
    spread = bootstrap(lambda c, _: c.time.mean(), cohort, Context((1,), bootstrap=2000))
    # A standard deviation from 2,000 resamples has a relative error of 1.6%.
    assert spread.se == pytest.approx(cohort.time.std() / 20, rel=0.05)


def test_the_bootstrap_agrees_with_the_influence_function_where_the_models_are_right():
    cohort = confounded(1000)
    resampled = average("aiptw_aipcw", cohort, bootstrap=100, se="bootstrap")
    formula = average("aiptw_aipcw", cohort)
    assert resampled.estimate == formula.estimate
    # Three times the relative error of 7% that 100 resamples leave.
    assert resampled.se == pytest.approx(formula.se, rel=0.21)
    assert resampled.upper - resampled.lower == pytest.approx(3.92 * resampled.se, rel=1e-4)


@pytest.mark.parametrize("name", [*MODELS, "cox"])
def test_every_estimator_has_an_interval_and_the_bootstrap_can_be_turned_off(name):
    on, off = (average(name, confounded(200), bootstrap=count) for count in (4, 0))
    assert on.lower < on.estimate == off.estimate < on.upper
    assert np.isnan(off.se) == (name not in ("naive", "km", "aiptw_aipcw"))


@pytest.mark.filterwarnings("ignore:a floor")
@pytest.mark.parametrize("room", [1 << 26, 20_000])
def test_sharing_fits_never_changes_a_result(room, monkeypatch):
    monkeypatch.setattr(bootstrap_module, "_KEPT_VALUES", room)
    forest = {"learner": {"method": "rsf", "trees": 5}, "folds": 2}
    jobs = [(name, {}) for name in MODELS] + [
        ("aipcw", {"censoring": {"floor": 0.5}}),
        ("aipcw", {"outcome": {"covariates": ["shared"]}}),
        ("iptw_km", {"treatment": {"folds": 2}}),
        ("bj", {"outcome": forest}),
        ("aipcw", {"outcome": forest, "censoring": forest}),
    ]
    cohort = confounded(200)
    alone = [average(name, cohort, bootstrap=3, **settings) for name, settings in jobs]
    for step in (1, -1):
        memo = {}
        shared = [average(n, cohort, bootstrap=3, memo=memo, **s) for n, s in jobs[::step]]
        assert shared[::step] == alone


def test_each_model_is_fitted_once_to_the_cohort_and_once_to_each_resample(monkeypatch):
    sizes, fit = [], Cox.fit
    monkeypatch.setattr(Cox, "fit", lambda self, s, rng: sizes.append(len(s)) or fit(self, s, rng))
    cohort, memo = confounded(200), {}
    for name in MODELS:
        average(name, cohort, bootstrap=3, memo=memo)
    # Outcome and censoring in two arms, and the pooled outcome model.
    assert len(sizes) == 5 * (1 + 3)


def test_a_failed_resample_is_reported_and_leaves_no_standard_error():
    cohort = confounded(60)
    cohort = replace(cohort, treatment=np.arange(60) < 2, time=cohort.time + 10)
    with pytest.warns(RuntimeWarning) as caught:
        result = average("ipcw_km", cohort, bootstrap=40, censoring={"covariates": []})
    failed = result.diagnostics["failed_resamples"]
    assert 0 < failed < 40
    assert np.isfinite(result.estimate)
    assert np.isnan([result.se, result.lower, result.upper]).all()
    assert f"{failed:.0f} of 40 resamples failed (the treated arm has no" in str(caught[0].message)


@dataclass(frozen=True)
class Draws(Model):
    """The median in draw d is exp(slope[d] * x1)."""

    slope: np.ndarray
    block: int = 7

    def predict(self, x):
        return ShiftPosterior(x[:, :1] * self.slope, ScaledDraws(NORMAL, np.ones(len(self.slope))))


class Bayesian(CurveMethod):
    slopes = np.random.default_rng(1).normal([[0.2], [1.0]], 0.1, (2, 400))

    def fit_arms(self, cohort, context):
        return ArmModels(*map(Draws, self.slopes))


def test_posterior_draws_give_the_spread_of_a_bayesian_bootstrap():
    cohort = confounded(50)
    result = average_effect(Bayesian(), cohort, MEDIAN, Context((1,), bootstrap=0))
    control, treated = (np.exp(cohort.x[:, :1] * slope) for slope in Bayesian.slopes)
    means = np.random.default_rng(2).dirichlet(np.ones(50), 5000) @ (treated - control)
    assert result.estimate == pytest.approx((treated - control).mean())
    # 5,000 sets of weights leave a relative error of 1%.
    assert result.se == pytest.approx(means.std(), rel=0.03)
