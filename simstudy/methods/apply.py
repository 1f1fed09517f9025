"""Run a method on a cohort, with the checks that hold for every method."""

import numpy as np

from simstudy.cohort import ARMS, Cohort
from simstudy.errors import FitError
from simstudy.estimands import Estimand
from simstudy.methods.base import Average, IndividualMethod, Method
from simstudy.methods.context import Context
from simstudy.methods.effects import Effects
from simstudy.methods.seeds import Scope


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


def individual_effects(
    method: IndividualMethod, cohort: Cohort, estimand: Estimand, context: Context
) -> Effects:
    check_support(cohort, estimand)
    with Scope(*context.global_key):
        effects = method.effects(cohort, estimand, context)
    for values in (effects.control, effects.treated, effects.lower, effects.upper):
        if values is not None and (bad := np.count_nonzero(~np.isfinite(values))):
            raise FitError(f"the {estimand} overflows or is undefined for {bad} subjects")
    return effects


def average_effect(method: Method, cohort: Cohort, estimand: Estimand, context: Context) -> Average:
    check_support(cohort, estimand)
    with Scope(*context.global_key):
        average = method.average(cohort, estimand, context)
    if not np.isfinite(average.estimate):
        raise FitError(f"the estimate is {average.estimate}")
    return average
