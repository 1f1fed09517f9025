"""The average effect of a user's cohort, and other estimators beside it as a check."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from simstudy.analysis import refusals
from simstudy.analysis.question import AVERAGE_METHOD, Choice
from simstudy.analysis.refusals import PER_COEFFICIENT, Refusal
from simstudy.cohort import Cohort, Floats
from simstudy.config import plugins
from simstudy.errors import FitError, FunctionError, one_line
from simstudy.estimands import Estimand
from simstudy.io.data import Data
from simstudy.methods import apply
from simstudy.methods.average.tmle import Tmle
from simstudy.methods.base import Average
from simstudy.methods.context import Context

#: The estimators that every analysis shows, and what each adjusts for.
COMPARED = {
    AVERAGE_METHOD: "doubly robust",
    "km": "Kaplan-Meier, unadjusted",
    "iptw_km": "Kaplan-Meier, weighted for treatment",
    "gformula": "standardised over Cox models",
    "aiptw_aipcw": "doubly robust, with unbounded weights",
}
#: Those of them that fit unpenalised regressions.
_UNPENALISED = ("iptw_km", "gformula", "aiptw_aipcw")
#: The work that nobody asked for is bounded, for one fit and for all its resamples. A regression
#: on p columns counts as n (p + 10)², and a billion of that take some seconds.
_MOST_WORK, _MOST_RESAMPLING = 5e8, 2e9

Line = dict[str, object]


def line(method: str, description: str, average: Average, note: str = "") -> Line:
    figures = {key: getattr(average, key) for key in ("estimate", "se", "lower", "upper")}
    return {"method": method, "description": description, **figures, "note": note}


def cause(error: Exception) -> str:
    """Why a part of an analysis is missing, in words that a report may print."""
    if isinstance(error, Refusal):
        return error.reason
    return one_line(error) if isinstance(error, FitError) else plugins.reason(error)


@contextmanager
def with_way_out(choice: Choice, data: Data, default: str) -> Iterator[None]:
    """Add to a FitError the method's name, and what the user can do."""
    try:
        yield
    except FunctionError:  # it names the user's code, which is what needs mending
        raise
    except FitError as error:
        layout = data.encoding.layout
        ways = [f"use the default, {layout.option('method', default)}"] * (choice.name != default)
        if isinstance(error, Refusal) and error.covariate:
            exclude = layout.adding("exclude", [error.covariate])
            ways.append(f"correct that covariate, or drop it with {exclude}")
        elif ways and data.cohort.names and not isinstance(error, Refusal):
            ways.append(f"name fewer covariates with {layout.option('covariates')}")
        advice = f"; {', or '.join(ways)}" if ways else ""
        raise FitError(f"{choice.name}: {error}{advice}") from error


def checked(choice: Choice, data: Data, estimand: Estimand, context: Context) -> Average:
    """The method's average, or a `Refusal`. The default has bounds and intervals of its own."""
    method, cohort = choice.method, data.cohort
    if method.capabilities.bounded:
        return apply.average_effect(method, cohort, estimand, context)
    refusals.check_arm_sizes(method, data)
    refusals.check_support(method.support_in(cohort, estimand, context), data, estimand)
    average = None
    if method.capabilities.new_subjects and method.capabilities.own_average:
        model = apply.effect_model(method, cohort, estimand, context)
        refusals.check_support(model.support(), data, estimand)
        average = model.average()
    average = average or apply.average_effect(method, cohort, estimand, context)
    return refusals.checked_average(average, estimand)


def noted(compute: Callable[[], Average]) -> tuple[Average, str]:
    """An average, and the cause if it has no standard error."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        average = compute()
    causes = [w.message for w in caught if issubclass(w.category, RuntimeWarning)]
    return average, one_line(causes[-1]) if causes and np.isnan(average.se) else ""


def beside(compute: Callable[[], Average]) -> tuple[Average, str]:
    """As `noted`, for an average that was not asked for: whatever goes wrong is only a note."""
    try:
        return noted(compute)
    except Exception as error:
        verdict = "refused" if isinstance(error, Refusal) else "failed"
        return Average(np.nan), f"{verdict}: {cause(error)}"


def by_subject(
    cohort: Cohort, estimand: Estimand, context: Context
) -> tuple[Floats, Floats, Floats | None]:
    """The default's propensities, weights and doubly robust scores, in the cohort's order.

    If it cannot be fitted they are NaN and None, and its line of the table has the cause.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            fit = Tmle().fit(cohort, estimand, context)
    except Exception:
        return np.full(len(cohort), np.nan), np.full(len(cohort), np.nan), None
    return fit.propensity, fit.weights, fit.scores


def description(choice: Choice) -> str:
    same = (
        text for name, text in COMPARED.items() if Choice.built_in(name).method == choice.method
    )
    return next(same, "as chosen")


def comparisons(main: Choice, data: Data, estimand: Estimand, context: Context) -> list[Line]:
    """A line for each of `COMPARED` but the main estimator."""
    lines = []
    for name, text in COMPARED.items():
        choice = Choice.built_in(name)
        if choice.method == main.method:
            continue
        resamples, limit = _affordable(choice, data.cohort, context.bootstrap)
        average, note = Average(np.nan), ""
        if resamples is not None:
            own = replace(context, method=name, bootstrap=resamples)
            average, note = beside(partial(checked, choice, data, estimand, own))
        if resamples is None or np.isnan(average.se):
            note = note or limit
        lines.append(line(name, text, average, note))
    return lines


def _affordable(choice: Choice, cohort: Cohort, resamples: int) -> tuple[int | None, str]:
    """The resamples that a comparison gets, or None to skip it, and why if it is cut short."""
    if choice.name not in _UNPENALISED:
        return resamples, ""
    n, columns = cohort.x.shape
    treated, work = int(cohort.treatment.sum()), n * (columns + 10) ** 2
    if min(treated, n - treated) <= PER_COEFFICIENT * columns:
        return None, "skipped: the smaller arm has too few subjects for so many covariates"
    if work > _MOST_WORK:
        return None, "skipped: in a cohort this large it is fitted only as the chosen method"
    if work * resamples > _MOST_RESAMPLING:
        return 0, "no interval: a cohort this large is resampled only for the chosen method"
    return resamples, ""
