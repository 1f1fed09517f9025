"""The average effect by several estimators, whose agreement is a check on each."""

import warnings

import numpy as np
import pandas as pd

from simstudy.analysis.question import Choice
from simstudy.cohort import Cohort, Floats
from simstudy.errors import FitError, one_line
from simstudy.estimands import Estimand
from simstudy.methods.apply import average_effect
from simstudy.methods.average.direct import AiptwAipcw
from simstudy.methods.average.fits import Fits
from simstudy.methods.base import Average
from simstudy.methods.context import Context

#: The estimators that every analysis shows, and what each adjusts for.
COMPARED = {
    "km": "Kaplan-Meier, unadjusted",
    "iptw_km": "Kaplan-Meier, weighted for treatment",
    "gformula": "standardised over Cox models",
    "aiptw_aipcw": "doubly robust",
}


def line(method: str, description: str, average: Average, note: str = "") -> dict[str, object]:
    figures = {key: getattr(average, key) for key in ("estimate", "se", "lower", "upper")}
    return {"method": method, "description": description, **figures, "note": note}


def scores(cohort: Cohort, estimand: Estimand, context: Context) -> Floats:
    """Each subject's term of the doubly robust average: a noisy but unshrunk effect."""
    return AiptwAipcw().scores(Fits.of(cohort, estimand, context))


def compare(
    main: Choice, cohort: Cohort, estimand: Estimand, context: Context
) -> tuple[Average, pd.DataFrame]:
    """The main estimate, and the table of it and the others. Only its own failure is raised."""

    def attempt(choice: Choice) -> tuple[Average, str]:
        own = Context(context.key, choice.name, context.bootstrap, memo=context.memo)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", RuntimeWarning)
            average = average_effect(choice.method, cohort, estimand, own)
        causes = (w.message for w in caught if issubclass(w.category, RuntimeWarning))
        return average, one_line(next(causes, "")) if np.isnan(average.se) else ""

    try:
        found, note = attempt(main)
    except FitError as error:
        raise FitError(f"{main.name}: {error}") from error
    lines = [line(main.name, "as chosen", found, note)]
    for name, description in COMPARED.items():
        choice = Choice.built_in(name)
        if choice.method == main.method:
            lines[0]["description"] = description
            continue
        try:
            lines.append(line(name, description, *attempt(choice)))
        except FitError as error:
            lines.append(line(name, description, Average(np.nan), f"failed: {error}"))
    return found, pd.DataFrame(lines)
