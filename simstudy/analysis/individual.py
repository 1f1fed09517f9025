"""The individual part of an analysis: effects, their uncertainty, and who benefits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from simstudy.analysis import averages, fitting, refusals
from simstudy.analysis.draws import (
    Convergence,
    Draws,
    canonical_order,
    posterior_draws,
    score_draws,
    subsample_draws,
)
from simstudy.analysis.modifiers import Groups, regress
from simstudy.analysis.question import Choice
from simstudy.analysis.splits import Splits
from simstudy.analysis.tree import SMALLEST, Tree, fit_the_fit
from simstudy.cohort import Floats
from simstudy.errors import FitError
from simstudy.estimands import Estimand
from simstudy.follow_up import follow_up
from simstudy.io.data import Data
from simstudy.methods.apply import Fit
from simstudy.methods.base import Average
from simstudy.methods.context import Context
from simstudy.methods.effects import draw_sums

#: If a larger share of the subjects do not reach a quantile, those who do are a selected remnant.
MOST_UNREACHED = 0.05


@dataclass(frozen=True)
class Heterogeneity:
    """How the effects vary with the covariates."""

    modifiers: pd.DataFrame
    groups: Groups
    tree: Tree


@dataclass(frozen=True)
class Individual:
    #: The table of `simstudy.estimate` for the cohort's rows, with their subgroup if there are any.
    table: pd.DataFrame
    model: fitting.EffectPredictor
    #: The mean effect; None where some subject's quantile is not reached.
    average: Average | None
    #: Why the mean effect, or its interval, is NaN.
    average_note: str
    #: Whether so many effects are missing that the others are not summarised.
    remnant: bool
    #: None without covariates, or with too few effects to study.
    heterogeneity: Heterogeneity | None
    convergence: Convergence | None
    #: The number of draws behind the intervals, and the size of each subsample unless posterior.
    draws: int
    subsample: int | None
    #: Why there are no draws, if there are none.
    undrawn: str


def individual_part(
    data: Data,
    covariates: Sequence[Splits],
    choice: Choice,
    estimand: Estimand,
    scores: Floats | None,
    context: Context,
) -> Individual:
    """`scores` are those of the doubly robust average, in the cohort's order.

    Beside a quantile they are of RMST. Without them, subsamples alone support no subgroup.
    """
    cohort = data.cohort
    fit = fitting.checked_fit(choice, data, estimand, context)
    ends = follow_up(cohort)
    table = fitting.effects_table(fit.effects, estimand, ends, extrapolate=False)
    order = canonical_order(cohort)
    rows = order[table.effect.notna().to_numpy()[order]]
    remnant = len(cohort) - len(rows) > MOST_UNREACHED * len(cohort)
    effect, enough = fit.effects.effect[rows], len(rows) >= 2 * SMALLEST and not remnant

    draws, undrawn = None, ""
    try:
        if not enough:
            raise FitError("too few subjects have an effect")
        draws = posterior_draws(fit, rows, context)
        draws = draws or subsample_draws(fit, rows, context, context.bootstrap)
    except Exception as error:  # the effects stand without their intervals
        undrawn = averages.cause(error)

    heterogeneity = None
    if enough and covariates:
        robust = None if scores is None else score_draws(scores[rows], context)
        # Subsamples show a method's noise but not its bias, which can pass for a subgroup.
        tests = (draws, robust) if draws and draws.subsample else (draws,)
        tree = fit_the_fit([splits.take(rows) for splits in covariates], effect, draws, tests)
        modifiers = regress(cohort.x[rows], cohort.names, effect, draws)
        if estimand.horizon is not None and scores is not None:
            second = regress(cohort.x[rows], cohort.names, scores[rows], robust)
            modifiers = modifiers.join(second.drop(columns=["term", "sd"]).add_prefix("robust_"))
        groups = Groups.of(_with_gaps(data)[rows], effect, draws)
        heterogeneity = Heterogeneity(modifiers, groups, tree)
        if len(tree.subgroups):
            table["subgroup"] = pd.Series(tree.nodes.rule.to_numpy()[tree.membership], rows)
    subsample = draws.subsample if draws else None
    average, note = None, ""
    if len(rows) == len(cohort):
        average, note = averages.beside(partial(_average, fit, data, draws, context))
    return Individual(
        table,
        fitting.EffectPredictor(choice.name, estimand, data.encoding, fit.model, ends),
        average,
        note,
        remnant,
        heterogeneity,
        Convergence.of(draws) if draws and subsample is None else None,
        draws.values.shape[1] if draws else 0,
        subsample,
        undrawn,
    )


def _average(fit: Fit, data: Data, draws: Draws | None, context: Context) -> Average:
    """The subsamples stand in for a bootstrap, which would fit the method as often again."""
    refusals.check_arm_sizes(fit.method, data)
    average = fitting.supported_average(fit, data, replace(context, bootstrap=0))
    if np.isnan(average.se) and draws:
        se = replace(fit.effects, draw_sums=draw_sums(draws.values)).posterior_se
        average = Average.normal(average.estimate, se or 0.0, average.diagnostics)
    return refusals.checked_average(average, fit.estimand)


def _with_gaps(data: Data) -> Floats:
    """The encoded covariates, with NaN in place of the values that were filled in."""
    x = data.cohort.x.copy()
    for covariate, span in zip(data.encoding.covariates, data.encoding.spans, strict=True):
        if covariate.missing:
            x[x[:, span.stop - 1] > 0, span.start : span.stop - 1] = np.nan
    return x
