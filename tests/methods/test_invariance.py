"""What must not matter to any built-in estimator, and what each must find.

A claim is tested on the average effect and, where a method gives them, on each subject's values.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pytest

from simstudy.cohort import Cohort
from simstudy.estimands import MEDIAN, Estimand
from simstudy.methods.apply import average_effect, individual_effects
from simstudy.methods.base import CurveMethod, IndividualMethod, Method
from simstudy.methods.context import Context
from tests.catalogued import methods_of
from tests.support import method, rms

every_method = pytest.mark.parametrize("name", methods_of(Method))
RMST, SURVIVAL = Estimand("rmst", 5.0), Estimand("survival", 2.0)
N, PLANTED = 800, 0.8

CHAIN = {"trees": 50, "burn_in": 100, "draws": 400}
LIGHT = {
    "aft_bart_sp": CHAIN,
    "aft_bart_np": CHAIN,
    "aft_bart_np_ps": {"learner": CHAIN},
    "aft_bcf": CHAIN,
    "stack": {"restarts": 1, "draws": 100, "forest": {"method": "aft_bcf", **CHAIN}},
    "rsf": {"trees": 200},
    "bayes_weibull": {"draws": 100, "tune": 100, "chains": 1, "check_convergence": False},
}
#: Their law of time is continuous by definition, as in R's survreg, so it has no jumps to match.
PARAMETRIC = {"aft_lognormal", "aft_weibull", "aft_loglogistic", "bayes_weibull"}


def weibull_scale(x, treated, effect):
    return np.exp(0.8 + 0.4 * x[:, 0] + effect * treated * x[:, 2])


@cache
def trial(effect=PLANTED, whole_units=False):
    """A randomised trial, so that every estimator applies. Only subjects with x3 = 1 benefit."""
    rng = np.random.default_rng(1)
    x = np.column_stack([rng.normal(size=(N, 2)), rng.integers(2, size=N)])
    treated = rng.random(N) < 0.5
    time = weibull_scale(x, treated, effect) * rng.weibull(2, N)
    end = rng.exponential(15, N)
    if whole_units:
        time, end = np.ceil(time), np.ceil(end)
    return Cohort(x, treated, np.minimum(time, end), time <= end, ("x1", "x2", "x3"))


def true_effects(effect):
    times = (np.arange(500) + 0.5) * RMST.at / 500
    control, treated = (
        np.exp(-((times / weibull_scale(trial().x, arm, effect)[:, None]) ** 2)) for arm in (0, 1)
    )
    return RMST.at * (treated - control).mean(axis=1)


@dataclass(frozen=True)
class Result:
    estimate: float
    #: NaN where it would take a bootstrap.
    se: float
    #: (2, n): each subject's value under each arm.
    arms: np.ndarray | None = None


def fit(name, cohort, estimand=RMST, seed=1):
    estimator, arms = method(name, **LIGHT.get(name, {})), None
    context = Context((seed,), name, bootstrap=0)
    if isinstance(estimator, IndividualMethod):
        found = individual_effects(estimator, cohort, estimand, context)
        arms = np.array([found.control, found.treated])
        if type(estimator).average is IndividualMethod.average:  # spares a second fit
            return Result(found.effect.mean(), found.posterior_se or np.nan, arms)
    average = average_effect(estimator, cohort, estimand, context)
    return Result(average.estimate, average.se, arms)


@cache
def usual(name, seed=1):
    return fit(name, trial(), seed=seed)


def assert_finds(result, effect):
    true, benefits = true_effects(effect), trial().x[:, 2] == 1
    # The planted average is 0.73, with a standard error of about 0.1.
    assert result.estimate == pytest.approx(true.mean(), abs=0.25)
    if result.arms is not None:
        # The subgroups differ by 1.5, with a standard error of about 0.18.
        error = result.arms[1] - result.arms[0] - true
        assert abs(error[benefits].mean() - error[~benefits].mean()) < 0.5


def assert_same(name, result):
    """Equal to rounding or, where another seed gives other numbers, as close as another seed's."""
    first, second = usual(name), usual(name, seed=2)
    if first.estimate == second.estimate:
        assert result.estimate == pytest.approx(first.estimate, abs=1e-7)
        assert result.se == pytest.approx(first.se, abs=1e-7, nan_ok=True)
        noise = 1e-7
    else:
        assert result.estimate == pytest.approx(first.estimate, abs=0.07)  # under one SE
        assert result.se == pytest.approx(first.se, rel=0.3, nan_ok=True)
        noise = 0.01  # two seeds can happen to agree more closely than that
    if first.arms is not None:
        assert rms(result.arms - first.arms) < 3 * rms(second.arms - first.arms) + noise
    assert_finds(result, PLANTED)  # so that a noisy method cannot pass on its noise


@every_method
@pytest.mark.parametrize("effect", [0.0, PLANTED], ids=["none", "planted"])
def test_the_effect_and_its_subgroup_are_found_and_neither_is_invented(name, effect):
    result = usual(name) if effect else fit(name, trial(effect))
    assert_finds(result, effect)
    if np.isfinite(result.se):
        assert (abs(result.estimate) > 3 * result.se) == bool(effect)


@every_method
def test_the_order_of_the_rows_does_not_matter(name):
    rows = np.random.default_rng(2).permutation(N)
    result = fit(name, trial().take(rows))
    if result.arms is not None:
        result = replace(result, arms=result.arms[:, np.argsort(rows)])
    assert_same(name, result)


@every_method
def test_the_order_of_the_columns_does_not_matter(name):
    moved = replace(trial(), x=trial().x.take([2, 0, 1], axis=1), names=("x3", "x1", "x2"))
    assert_same(name, fit(name, moved))


@every_method
def test_swapping_the_arms_flips_the_sign(name):
    result = fit(name, replace(trial(), treatment=~trial().treatment))
    arms = None if result.arms is None else result.arms[::-1]
    assert_same(name, Result(-result.estimate, result.se, arms))


@every_method
def test_times_in_whole_units_give_values_near_those_of_cox(name):
    whole, estimator = trial(whole_units=True), method(name, **LIGHT.get(name, {}))
    if not isinstance(estimator, CurveMethod):
        assert fit(name, whole).estimate == pytest.approx(fit("cox", whole).estimate, abs=0.15)
        # Rounding up leaves the survival at a whole time as it was.
        rounded, exact = (fit(name, cohort, SURVIVAL).estimate for cohort in (whole, trial()))
        assert rounded == pytest.approx(exact, abs=0.025)
        return
    ours, cox = (m.fit_arms(whole, Context((1,), name)) for m in (estimator, method("cox")))
    # Boosting is 0.14 of RMST below Cox on the exact times too. Breslow's rule puts it 0.19 above.
    slack = 1.1 if name == "cox_boosted" else 1.0
    # `aft_bart_sp`, whose normal error is the wrong shape, is off by 0.11 of RMST and 0.05 of S.
    # Lines across the jumps lose 0.4 of RMST; Breslow's rule adds 0.2, and 0.09 of survival.
    tolerances = {RMST: 0.15} if name in PARAMETRIC else {RMST: 0.15, SURVIVAL: 0.06}
    for estimand, allowed in tolerances.items():
        tolerance = slack * allowed
        found, expected = (arms.effects(whole.x, estimand, own=True) for arms in (ours, cox))
        assert found.control.mean() == pytest.approx(expected.control.mean(), abs=tolerance)
        assert found.treated.mean() == pytest.approx(expected.treated.mean(), abs=tolerance)
    # `stack` averages its draws' medians, each of which is whole.
    if name not in PARAMETRIC | {"stack"}:
        assert np.isin(ours.effects(whole.x, MEDIAN, own=True).control, whole.time).all()
