"""Fitting once and then predicting, as far as a method's capabilities allow."""

from dataclasses import dataclass, field

import numpy as np
import pytest

from simstudy.config.catalog import Catalog
from simstudy.errors import FitError, FunctionError, InputError
from simstudy.estimands import MEDIAN, Estimand
from simstudy.methods import apply, registry
from simstudy.methods.base import (
    EffectLearner,
    EffectModel,
    IndividualMethod,
    Method,
    fit_by_arm,
)
from simstudy.methods.capabilities import declares
from simstudy.methods.context import Context
from simstudy.methods.effects import Effects
from simstudy.methods.learners.cox import Cox
from simstudy.scenarios.scenario import load
from tests.support import method

RMST = Estimand("rmst", 0.5)


@pytest.fixture(scope="module")
def cohort():
    return load("hu2021", n=200).draw(1, 1)[0]


def context():
    return Context((1,), "mine", bootstrap=0)


class OwnOnly(IndividualMethod):
    def effects(self, cohort, estimand, context):
        raise AssertionError("it was fitted")


class Halved(Cox):
    def effects(self, cohort, estimand, context):
        return Effects(difference=super().effects(cohort, estimand, context).effect / 2)


class Column(EffectModel):
    def predict(self, x):
        return Effects(difference=x[:200, 0])


@dataclass(frozen=True)
class Counted(EffectLearner):
    fits: list = field(default_factory=list)

    def fit_effects(self, cohort, estimand, context):
        self.fits.append(len(cohort))
        return Column()


@pytest.mark.parametrize("chosen", [OwnOnly(), Halved(), method("km")])
def test_a_method_that_cannot_predict_is_refused_before_it_is_fitted(chosen, cohort):
    assert not chosen.capabilities.new_subjects
    with pytest.raises(InputError, match="cannot predict for new subjects"):
        apply.check(chosen, RMST, cohort.names, new=True)
    with pytest.raises(InputError, match="cannot predict for new subjects"):
        apply.individual_effects(chosen, cohort, RMST, context(), cohort.x)


def test_an_override_of_effects_is_used(cohort):
    whole, half = (apply.fit(m, cohort, RMST, context()).effects for m in (Cox(), Halved()))
    np.testing.assert_array_equal(half.effect, whole.effect / 2)


def test_one_fit_gives_the_cohort_new_subjects_and_the_average_all_checked(cohort):
    counted = Counted()
    fit = apply.fit(counted, cohort, RMST, context())
    assert fit.average(context()).estimate == cohort.x[:, 0].mean()
    np.testing.assert_array_equal(fit.model.predict(cohort.x[:3]).effect, cohort.x[:3, 0])
    assert counted.fits == [200]
    with pytest.raises(FunctionError, match=r"Counted: Column\.predict returned `effect` of shape"):
        fit.model.predict(np.vstack([cohort.x, cohort.x]))


@pytest.mark.parametrize(
    ("name", "settings", "out_of_bag"),
    [
        ("cox", {}, False),
        ("rsf", {"trees": 50}, True),
        ("csf", {"trees": 100, "nuisance_trees": 100}, True),
    ],
)
def test_the_fitted_object_agrees_with_the_method(name, settings, out_of_bag, cohort):
    chosen = method(name, **settings)
    fit = apply.fit(chosen, cohort, RMST, context())
    assert fit.average(context()).estimate == chosen.average(cohort, RMST, context()).estimate
    as_new = apply.individual_effects(chosen, cohort, RMST, context(), cohort.x[::-1]).effect[::-1]
    np.testing.assert_allclose(fit.model.predict(cohort.x).effect, as_new, atol=1e-6)
    assert np.allclose(fit.effects.effect, as_new) != out_of_bag


def test_declarations_are_inherited_and_checked():
    @declares(intervals=True)
    class Child(declares(estimands=["rmst"])(type("Parent", (Cox,), {}))):
        pass

    assert (Child().capabilities.estimands, Child().capabilities.intervals) == (("rmst",), True)
    assert Cox().capabilities.intervals is False
    with pytest.raises(InputError, match="median; choose the estimand rmst"):
        apply.check(Child(), MEDIAN, ())
    with pytest.raises(InputError, match="did you mean 'intervals'"):
        declares(interval=True)
    with pytest.raises(InputError, match="unknown kind of estimand 'median'"):
        declares(estimands=["median"])


def test_an_object_takes_settings_at_any_depth():
    changes = {"treatment": {"floor": 0.05}}
    given = registry.build(Catalog(), {"method": method("iptw_km"), **changes}, Method)
    assert given == method("iptw_km", **changes) != method("iptw_km")


def test_fitting_by_arm_numbers_the_rows_and_names_the_arm_that_fails(cohort):
    among = np.arange(len(cohort)) % 3 > 0
    arms = fit_by_arm(cohort, lambda sample, arm: sample, among)
    for arm, (sample, rows) in enumerate(
        zip((arms.control, arms.treated), arms.training, strict=True)
    ):
        np.testing.assert_array_equal(rows >= 0, among & (cohort.treatment == arm))
        np.testing.assert_array_equal(sample.time[rows[rows >= 0]], cohort.time[rows >= 0])

    def second_fails(sample, arm):
        if arm:
            raise FitError("no")

    with pytest.raises(FitError, match=r"^treated arm: no$"):
        fit_by_arm(cohort, second_fails)
