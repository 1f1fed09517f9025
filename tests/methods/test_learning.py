"""Every individual-effect method finds a real effect, and finds it better from more subjects."""

from functools import cache

import pytest

from simstudy.estimands import MEDIAN, Estimand
from simstudy.methods.base import CurveMethod, IndividualMethod
from simstudy.scenarios.scenario import load
from tests.catalogued import methods_of
from tests.support import effects, method, rms

#: Other libraries' models are slow, and get fewer subjects or draws.
SIZES = {"cox_boosted": (150, 1000), "bayes_weibull": (150, 1000)}
SETTINGS = {"bayes_weibull": {"draws": 100, "tune": 100, "check_convergence": False}}


@cache
def draw(n):
    return load("hu2021", n=n, heterogeneity="ii", hazards="ph", censoring=0.2).draw(1, 1)


@pytest.mark.parametrize("name", methods_of(IndividualMethod))
def test_it_beats_a_constant_and_its_error_falls_as_the_cohort_grows(name):
    estimand = MEDIAN if isinstance(method(name), CurveMethod) else Estimand("rmst", 3)
    errors = []
    for cohort, truth in map(draw, SIZES.get(name, (500, 5000))):
        found = effects(name, cohort, estimand, **SETTINGS.get(name, {})).effect
        true = truth.effect(estimand)
        errors.append(rms(found - true))
        assert found.std() > true.std() / 4, "a near-constant"
    # For the median, 0.6 where a constant effect scores 0.83.
    assert errors[1] < min(errors[0], 0.6 / 0.83 * true.std())
