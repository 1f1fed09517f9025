"""`estimate` and `average_effect`: any method, on a DataFrame or a file."""

import os
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import pandas as pd

from simstudy.analysis import averages, fitting, refusals
from simstudy.analysis.question import AVERAGE_METHOD, INDIVIDUAL_METHOD, Choice, estimand_for
from simstudy.errors import FitError, warn
from simstudy.estimands import Estimand
from simstudy.io.data import Data, prepare
from simstudy.io.layout import Layout, counted
from simstudy.io.reading import read_table
from simstudy.methods.base import Average, IndividualMethod
from simstudy.methods.context import Context
from simstudy.methods.threads import one_thread

Source: TypeAlias = pd.DataFrame | str | os.PathLike[str]


@dataclass(frozen=True)
class AverageEffect(Average):
    """Treated minus control, with its standard error, its 95% interval, and what it is of."""

    estimand: Estimand = field(kw_only=True)


def frame_of(df: Source, layout: Layout, sheet: str | None, encoding: str | None) -> pd.DataFrame:
    if isinstance(df, str | os.PathLike):
        return read_table(df, layout, sheet=sheet, encoding=encoding)
    return df


def estimate(
    df: Source,
    time: Hashable = "time",
    event: Hashable = "event",
    treatment: Hashable = "treatment",
    covariates: Iterable[Hashable] | None = None,
    method: str | Mapping[str, Any] = INDIVIDUAL_METHOD,
    estimand: str | None = None,
    horizon: float | None = None,
    seed: int = 1,
    *,
    quantile: float | None = None,
    extrapolate: bool = False,
    sheet: str | None = None,
    encoding: str | None = None,
    config_dir: str | os.PathLike[str] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Each subject's treatment effect.

    `df` is a DataFrame, or a file to read with `sheet` and `encoding`. Returns, on its index or
    the file's lines, the estimand under `control` and `treated`, their difference `effect`, and
    its 95% interval `lower` to `upper` where the method has one. The default estimand is RMST, at
    a horizon that both arms support; `.attrs` holds both.

    A median or other quantile beyond an arm's follow-up is NaN, and is marked in
    `control_not_reached` or `treated_not_reached`. With `extrapolate` it keeps the mark and has
    the value that a study scores: the model's own, or else the end of follow-up.

    `method` is a name, or a mapping such as {"method": "rsf", "trees": 200}. The `options` settle
    an ambiguous table: treated, control, event_level, id, exclude, factors, missing, decimal and
    drop_invalid. Whatever is left out or changed raises a `DataWarning`.
    """
    choice = Choice.of(method, config_dir)
    columns = {"time": time, "event": event, "treatment": treatment, "covariates": covariates}
    layout = Layout.of(**columns, **options)
    data = prepare(frame_of(df, layout, sheet, encoding), layout)
    asked = estimand_for(data.cohort, estimand, horizon, quantile)
    choice.check(data.cohort, asked)
    warn(data.notes)
    with one_thread(choice.method), averages.with_way_out(choice, data, INDIVIDUAL_METHOD):
        fit = fitting.Fit.of(choice, data, asked, choice.context(seed))
    table = fitting.effects_table(fit.found, asked, fit.follow_up, extrapolate)
    warn([] if extrapolate else fitting.unreached_notes(table))
    return fitting.on_index(table, data)


def average_effect(
    df: Source,
    time: Hashable = "time",
    event: Hashable = "event",
    treatment: Hashable = "treatment",
    covariates: Iterable[Hashable] | None = None,
    method: str | Mapping[str, Any] = AVERAGE_METHOD,
    estimand: str | None = None,
    horizon: float | None = None,
    seed: int = 1,
    *,
    quantile: float | None = None,
    bootstrap: int = 200,
    extrapolate: bool = False,
    sheet: str | None = None,
    encoding: str | None = None,
    config_dir: str | os.PathLike[str] | None = None,
    **options: Any,
) -> AverageEffect:
    """The average treatment effect: `.estimate`, `.se`, `.lower` and `.upper`.

    The arguments are those of `estimate`. A method without a formula or posterior draws for its
    standard error takes `bootstrap` resamples; 0 leaves it NaN. An average of quantiles of which
    any is not reached raises FitError, unless asked to `extrapolate`. So does an estimate that is
    out of range or rests on a few subjects.
    """
    choice = Choice.of(method, config_dir)
    columns = {"time": time, "event": event, "treatment": treatment, "covariates": covariates}
    layout = Layout.of(**columns, **options)
    data = prepare(frame_of(df, layout, sheet, encoding), layout)
    cohort, context = data.cohort, choice.context(seed, bootstrap)
    asked = estimand_for(cohort, estimand, horizon, quantile)
    choice.check(cohort, asked)
    warn(data.notes)
    with one_thread(choice.method):
        if isinstance(choice.method, IndividualMethod) and (
            asked.horizon is None or not fitting.has_own_average(choice.method)
        ):
            average = _mean_effect(choice, data, asked, context, extrapolate)
        else:
            with averages.with_way_out(choice, data, AVERAGE_METHOD):
                average = averages.checked(choice, data, asked, context)
    return AverageEffect(**vars(average), estimand=asked)


def _mean_effect(
    choice: Choice, data: Data, estimand: Estimand, context: Context, extrapolate: bool
) -> Average:
    default = INDIVIDUAL_METHOD if estimand.horizon is None else AVERAGE_METHOD
    with averages.with_way_out(choice, data, default):
        refusals.check_arm_sizes(choice.method, data)
        fit = fitting.Fit.of(choice, data, estimand, context)
        beyond = fitting.not_reached(fit.found, estimand, fit.follow_up).any(axis=0)
        if extrapolate or not beyond.any():
            average = refusals.checked_average(fit.mean(data, context), estimand)
            if estimand.horizon is None:
                average.diagnostics["unreached"] = float(beyond.mean())
            return average
    raise FitError(
        f"the {estimand.name} is not reached within follow-up for "
        f"{counted(int(beyond.sum()), 'subject')}, so the data do not give its "
        "average; use estimand='rmst', or accept a guess with extrapolate=True"
    )
