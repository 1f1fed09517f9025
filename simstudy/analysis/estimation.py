"""`estimate` and `average_effect`: any method, on a DataFrame or a file."""

import os
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import pandas as pd

from simstudy.analysis import averages, fitting, refusals
from simstudy.analysis.question import (
    AVERAGE_METHOD,
    INDIVIDUAL_METHOD,
    Choice,
    MethodSpec,
    estimand_for,
)
from simstudy.errors import FitError, counted, warn
from simstudy.estimands import Estimand
from simstudy.follow_up import follow_up
from simstudy.io.data import Data, prepare
from simstudy.io.layout import Layout
from simstudy.io.reading import read_table
from simstudy.methods.base import Average
from simstudy.methods.context import Context
from simstudy.methods.threads import one_thread

Source: TypeAlias = pd.DataFrame | str | os.PathLike[str]


@dataclass(frozen=True)
class AverageEffect(Average):
    """Treated minus control, with its standard error, its 95% interval, and what it is of.

    Attributes
    ----------
    estimate, se, lower, upper : float
        The effect, its standard error and its interval. NaN stands for none.
    diagnostics : dict of str to float
        The method's further numbers, such as effective sample sizes.
    estimand : Estimand
        What was compared, with its horizon.
    """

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
    method: MethodSpec = INDIVIDUAL_METHOD,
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

    Parameters
    ----------
    df : DataFrame or path
        The cohort, with a row for each subject.
    time, event, treatment : column names
        The follow-up time, whether it ended in the event, and the arm.
    covariates : list of column names, optional
        By default, the other columns.
    method : str, function, Method or mapping, default "stack"
        A method's name, your own function or object, or a mapping of one of those and its
        settings, such as ``{"method": "rsf", "trees": 200}``.
    estimand : {"rmst", "survival", "median", "quantile"}, optional
        What is compared between the arms; by default RMST.
    horizon : float, optional
        The time for RMST or survival; by default, one that both arms support.
    seed : int, default 1
        Fixes all random numbers.
    quantile : float, optional
        The probability, for the estimand "quantile".
    extrapolate : bool, default False
        A quantile beyond an arm's follow-up is NaN. With this it has the value that a study
        scores: the model's own, or else the end of follow-up.
    sheet, encoding : str, optional
        For a file: the sheet of a workbook, and the encoding of text.
    config_dir : path, optional
        The folder with your own methods; by default ./configs.
    **options
        These settle an ambiguous table: treated, control, event_level, id, exclude, factors,
        missing, decimal and drop_invalid.

    Returns
    -------
    DataFrame
        On the index of `df`, or the file's lines: `effect` and, where the method has them, the
        estimand under `control` and `treated` and the 95% interval `lower` to `upper`. Beside the
        arms' quantiles, `control_not_reached` and `treated_not_reached` mark those beyond
        follow-up. `.attrs` holds the estimand, the horizon and the method's further numbers.

    Raises
    ------
    InputError
        If the table or an argument cannot be used as given.
    FitError
        If the method cannot be fitted, or its answer is out of range.

    Warns
    -----
    DataWarning
        For whatever is left out of the table or changed in it.
    """
    choice = Choice.of(method, config_dir)
    columns = {"time": time, "event": event, "treatment": treatment, "covariates": covariates}
    layout = Layout.of(**columns, **options)
    data = prepare(frame_of(df, layout, sheet, encoding), layout)
    asked = estimand_for(data.cohort, estimand, horizon, quantile)
    choice.check(data.cohort, asked)
    warn(data.notes)
    with one_thread(choice.method), averages.with_way_out(choice, data, INDIVIDUAL_METHOD):
        fit = fitting.checked_fit(choice, data, asked, choice.context(seed))
    table = fitting.effects_table(fit.effects, asked, follow_up(data.cohort), extrapolate)
    warn([] if extrapolate else fitting.unreached_notes(table))
    return fitting.on_index(table, data)


def average_effect(
    df: Source,
    time: Hashable = "time",
    event: Hashable = "event",
    treatment: Hashable = "treatment",
    covariates: Iterable[Hashable] | None = None,
    method: MethodSpec = AVERAGE_METHOD,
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
    """The average treatment effect, treated minus control.

    Parameters
    ----------
    df, time, event, treatment, covariates
        The cohort and its columns, as for `estimate`.
    method : str, function, Method or mapping, default "tmle"
        Any method, given as for `estimate`. One for individual effects gives their mean.
    estimand, horizon, seed, quantile
        As for `estimate`.
    bootstrap : int, default 200
        The resamples for a method without a formula or posterior draws for its standard error;
        0 leaves that NaN.
    extrapolate : bool, default False
        Whether to average quantiles of which some are not reached within follow-up.
    sheet, encoding, config_dir, **options
        As for `estimate`.

    Returns
    -------
    AverageEffect
        With `estimate`, `se`, `lower`, `upper`, `diagnostics` and `estimand`.

    Raises
    ------
    InputError
        If the table or an argument cannot be used as given.
    FitError
        If the method cannot be fitted, a quantile is not reached, or the estimate is out of range
        or rests on a few subjects.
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
        able = choice.method.capabilities
        if able.individual and (asked.horizon is None or not able.own_average):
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
        fit = fitting.checked_fit(choice, data, estimand, context)
        beyond = fitting.not_reached(fit.effects, estimand, follow_up(data.cohort)).any(axis=0)
        if extrapolate or not beyond.any():
            average = refusals.checked_average(
                fitting.supported_average(fit, data, context), estimand
            )
            if estimand.horizon is None and fit.effects.control is not None:
                average.diagnostics["unreached"] = float(beyond.mean())
            return average
    raise FitError(
        f"the {estimand.name} is not reached within follow-up for "
        f"{counted(int(beyond.sum()), 'subject')}, so the data do not give its "
        "average; use estimand='rmst', or accept a guess with extrapolate=True"
    )
