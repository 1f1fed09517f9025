"""What every individual-effect method in the catalog promises, whatever it is made of."""

import dataclasses
import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from simstudy.errors import FitError, InputError
from simstudy.estimands import MEDIAN, Estimand
from simstudy.methods.adapters.pymc import PyMCLearner
from simstudy.methods.apply import individual_effects
from simstudy.methods.base import CurveMethod, IndividualMethod
from simstudy.methods.context import Context
from simstudy.methods.learners.bart.chain import Chain
from simstudy.scenarios.scenario import load
from tests.catalogued import PAPER, methods_of
from tests.support import method

every_method = pytest.mark.parametrize("name", methods_of(IndividualMethod))
with_curves = pytest.mark.parametrize("name", methods_of(CurveMethod))


def shortened(value):
    """A method at its defaults, except that its Markov chains are cut short."""
    if isinstance(value, tuple):
        return tuple(map(shortened, value))
    if isinstance(value, PyMCLearner):
        return replace(value, draws=20, tune=40, chains=1, check_convergence=False)
    if not dataclasses.is_dataclass(value) or isinstance(value, type):
        return value
    settings = {
        f.name: shortened(getattr(value, f.name)) for f in dataclasses.fields(value) if f.init
    }
    if isinstance(value, Chain):
        settings |= {"trees": min(value.trees, 20), "burn_in": 30, "draws": 60}
    return replace(value, **settings)


@cache
def cohort():
    return load("hu2021", n=240, heterogeneity="ii").draw(1, 1)[0]


@cache
def built(name):
    return shortened(method(name))


@cache
def fitted(name):
    return built(name).fit_arms(cohort(), Context((1,), name))


def effects(name, data, unit=1.0):
    """Effects on the median or, from a method that has none, on RMST."""
    estimand = MEDIAN
    try:
        built(name).check(estimand, data.names)
    except InputError:
        estimand = Estimand("rmst", min(2 * unit, *(data.arm(z).time.max() for z in (0, 1))))
    return individual_effects(built(name), data, estimand, Context((1,), name))


@cache
def usual(name):
    if isinstance(built(name), CurveMethod):
        return pickle.loads(pickle.dumps(fitted(name))).effects(cohort().x, MEDIAN, own=True)
    return effects(name, cohort())


def test_the_catalog_holds_the_papers_methods():
    assert set(PAPER) <= {case.values[0] for case in methods_of(CurveMethod)}


@every_method
def test_a_method_gives_what_it_declares(name):
    able, found = built(name).capabilities, usual(name)
    assert able.individual and able.new_subjects
    assert able.intervals is (found.lower is not None)
    assert able.arm_values is (found.control is not None)


@with_curves
def test_curves_lie_between_zero_and_one_and_never_rise(name):
    times = np.linspace(0, 1.5 * cohort().time.max(), 60)
    for model in (fitted(name).control, fitted(name).treated):
        curves = model.predict(np.vstack([cohort().x[:40], 3 * cohort().x[:10]])).survival(times)
        assert curves.shape == (50, 60)
        assert curves.min() >= 0 and curves.max() <= 1 + 1e-6
        assert np.diff(curves).max() <= 1e-6  # float32
        assert curves[:40, 0].min() > 0.999 and curves[:40, -1].mean() < 0.3


@with_curves
def test_every_estimand_agrees_with_the_curves(name):
    curves, horizon = fitted(name).control.predict(cohort().x[:20]), 1.5
    times = np.linspace(0, horizon, 301)
    area = np.trapezoid(curves.survival(times), times)
    np.testing.assert_allclose(curves.value(Estimand("rmst", horizon)), area, atol=horizon / 300)
    at_horizon = curves.survival(times[-1:])[:, 0]
    np.testing.assert_allclose(curves.value(Estimand("survival", horizon)), at_horizon, atol=1e-6)
    medians = curves.value(MEDIAN)
    assert (curves.value(Estimand("quantile", 0.2)) <= medians).all()
    # A posterior's mean median is only near the median of its mean curve.
    around = curves.survival(np.outer(medians, [0.85, 1.15]))
    assert (around[:, 0] >= 0.5).all() and (around[:, 1] <= 0.5).all()


@with_curves
def test_a_quantile_beyond_follow_up_is_extrapolated_or_follows_the_tail_rule(name):
    end = float(np.quantile(cohort().time, 0.4))
    short = replace(
        cohort(), time=np.minimum(cohort().time, end), event=cohort().event & (cohort().time < end)
    )
    found = effects(name, short)
    assert np.mean(found.treated >= end) > 0.5  # the treated outlive it
    if found.unreached.any():
        assert (found.treated[found.treated_unreached] == end).all()
        assert found.treated.max() == end


@every_method
def test_a_seed_fixes_the_result(name):
    np.testing.assert_array_equal(effects(name, cohort()).effect, usual(name).effect)


@every_method
def test_a_change_of_time_unit_scales_the_estimates(name):
    days = effects(name, replace(cohort(), time=365.25 * cohort().time), 365.25)
    # lifelines stops its optimiser at about four digits.
    rtol = 1e-3 if name == "aft_loglogistic" else 1e-4
    np.testing.assert_allclose(days.control, 365.25 * usual(name).control, rtol=rtol)
    np.testing.assert_allclose(days.treated, 365.25 * usual(name).treated, rtol=rtol)


def with_column(data, column):
    return replace(data, x=np.column_stack([data.x, column]), names=(*data.names, "extra"))


def with_treated_events(data, count):
    early = np.cumsum(data.event & data.treatment) <= count
    return replace(data, event=data.event & (~data.treatment | early))


def three_in_each_arm(data):
    return data.take(np.concatenate([np.flatnonzero(data.treatment == z)[:3] for z in (0, 1)]))


HARMLESS = {
    "constant column": lambda c: with_column(c, np.full(len(c), 3.7)),
    "copied column": lambda c: with_column(c, c.x[:, 0]),
    "column in odd units": lambda c: replace(
        c, x=np.column_stack([2e9 + 1e7 * c.x[:, 0], c.x[:, 1:]])
    ),
    "no columns": lambda c: replace(c, x=c.x[:, :0], names=()),
    "tied times": lambda c: replace(c, time=np.ceil(c.time * 2) / 2),
    "level in one arm": lambda c: with_column(c, c.treatment & (np.arange(len(c)) < 40)),
}
HARD = {
    "times of zero": lambda c: replace(c, time=np.floor(c.time * 2) / 2),
    "equal times": lambda c: replace(c, time=np.ones(len(c))),
    "no events": lambda c: with_treated_events(c, 0),
    "one event": lambda c: with_treated_events(c, 1),
    "three events": lambda c: with_treated_events(c, 3),
    "six subjects": three_in_each_arm,
}


@every_method
@pytest.mark.parametrize("case", HARMLESS)
def test_harmless_oddities_give_a_sensible_result(name, case):
    found = effects(name, HARMLESS[case](cohort()))
    # Within half of the mean effect, which tells a working fit from a broken one.
    assert found.effect.mean() == pytest.approx(usual(name).effect.mean(), rel=0.5)


@every_method
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("case", HARD)
def test_hard_cohorts_give_a_result_or_name_the_cause(name, case):
    try:
        found = effects(name, HARD[case](cohort()))
    except FitError as error:
        assert any(word in str(error) for word in ("event", "times", "subjects"))
    else:
        assert np.isfinite(found.effect).all()
        assert min(found.control.min(), found.treated.min()) >= 0


@with_curves
def test_an_arm_without_events_is_named(name):
    with pytest.raises(FitError, match=r"treated arm.*no events"):
        effects(name, with_treated_events(cohort(), 0))
