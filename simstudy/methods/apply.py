"""Run a method on a cohort, with the checks that hold for every method."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from simstudy.cohort import ARMS, Cohort, Floats
from simstudy.config.seeds import Scope
from simstudy.errors import FitError, InputError
from simstudy.estimands import Estimand
from simstudy.methods.base import (
    Average,
    EffectLearner,
    EffectModel,
    IndividualMethod,
    Method,
    mean_effect,
)
from simstudy.methods.context import Context
from simstudy.methods.effects import Effects


def check(method: Method, estimand: Estimand, names: tuple[str, ...], new: bool = False) -> None:
    """Raise InputError if the method cannot serve the estimand, covariates or `new` subjects.

    The caller adds the method's name.
    """
    _check_capabilities(method, estimand, new)
    method.check(estimand, names)


def _check_capabilities(method: Method, estimand: Estimand, new: bool) -> None:
    able = method.capabilities
    if estimand.kind not in able.estimands:
        raise InputError(
            f"this method cannot estimate a difference in the {estimand.name}; choose the "
            f"estimand {' or '.join(able.estimands)}"
            + ("" if "quantile" in able.estimands else ", with a horizon")
        )
    if new and not able.new_subjects:
        gives = "the effects of its own cohort" if able.individual else "an average effect"
        raise InputError(f"this method gives only {gives}, so it cannot predict for new subjects")


def check_support(cohort: Cohort, estimand: Estimand) -> None:
    """Refuse an empty arm, and a horizon that lies beyond an arm's follow-up."""
    follow_up = {}
    for arm, name in enumerate(ARMS):
        times = cohort.time.compress(cohort.treatment == arm)
        if not len(times):
            raise FitError(f"the {name} arm has no subjects")
        follow_up[name] = float(times.max())
    name = min(follow_up, key=follow_up.__getitem__)
    if estimand.horizon is not None and estimand.horizon > follow_up[name]:
        raise FitError(
            f"horizon {estimand.horizon:g} lies beyond the {name} arm's follow-up; "
            f"the largest horizon that works is {follow_up[name]!r}"
        )


@dataclass(frozen=True)
class Fit:
    """An individual method, fitted once to a cohort."""

    method: IndividualMethod
    cohort: Cohort
    estimand: Estimand
    #: Predicts for new subjects; None if the method cannot.
    model: EffectModel | None
    #: Those of the cohort, out of bag where the method can.
    effects: Effects

    def average(self, context: Context) -> Average:
        """The method's average effect, without fitting it again where that can be helped."""
        method, question = self.method, (self.cohort, self.estimand, context)
        with Scope(*context.global_key):
            if not method.capabilities.own_average:
                return _defined(mean_effect(method, self.effects, *question))
            return _defined((self.model and self.model.average()) or method.average(*question))


def _individual(method: Method) -> IndividualMethod:
    if not method.capabilities.individual:
        raise InputError("this method gives only an average effect")
    return cast(IndividualMethod, method)


def effect_model(
    method: Method, cohort: Cohort, estimand: Estimand, context: Context
) -> EffectModel:
    """Fit a method that can predict for new subjects."""
    _check_capabilities(method, estimand, new=True)
    return cast(EffectLearner, method).fit_effects(cohort, estimand, context)


def fit(method: Method, cohort: Cohort, estimand: Estimand, context: Context) -> Fit:
    """Fit an individual method, and find the effects on its own cohort."""
    method, model = _individual(method), None
    check_support(cohort, estimand)
    with Scope(*context.global_key):
        if method.capabilities.new_subjects:
            model = effect_model(method, cohort, estimand, context)
            effects = model.predict_own(cohort.x)
        else:
            effects = method.effects(cohort, estimand, context)
    return Fit(method, cohort, estimand, model, _finite(effects, estimand))


def individual_effects(
    method: Method, cohort: Cohort, estimand: Estimand, context: Context, new: Floats | None = None
) -> Effects:
    """Fit to the cohort, and give the effects at the rows of `new`, or else those of the cohort."""
    if new is None:
        return fit(method, cohort, estimand, context).effects
    check_support(cohort, estimand)
    with Scope(*context.global_key):
        return _finite(effect_model(method, cohort, estimand, context).predict(new), estimand)


def average_effect(method: Method, cohort: Cohort, estimand: Estimand, context: Context) -> Average:
    check_support(cohort, estimand)
    with Scope(*context.global_key):
        return _defined(method.average(cohort, estimand, context))


def _finite(effects: Effects, estimand: Estimand) -> Effects:
    for values in (effects.control, effects.treated, effects.lower, effects.upper):
        if values is not None and (bad := np.count_nonzero(~np.isfinite(values))):
            raise FitError(f"the {estimand} overflows or is undefined for {bad} subjects")
    return effects


def _defined(average: Average) -> Average:
    if not np.isfinite(average.estimate):
        raise FitError(f"the estimate is {average.estimate}")
    return average
