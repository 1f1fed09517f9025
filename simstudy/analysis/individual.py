"""The individual part of an analysis: effects, their uncertainty, and who benefits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from simstudy.analysis import fitting
from simstudy.analysis.data import Data
from simstudy.analysis.draws import (
    Convergence,
    Draws,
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
from simstudy.methods.base import Average
from simstudy.methods.context import Context
from simstudy.methods.effects import draw_sums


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
    model: fitting.Predictor
    #: The mean effect; None where some subject's quantile is not reached.
    average: Average | None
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
    scores: Floats,
    context: Context,
) -> Individual:
    """`scores` are those of the doubly robust average; beside a quantile, that is of RMST."""
    cohort = data.cohort
    fit = fitting.Fit.of(choice, cohort, estimand, context)
    table = fitting.effects_table(fit.found, estimand, fit.follow_up, extrapolate=False)
    rows = np.flatnonzero(table.effect.notna())
    effect, enough = fit.found.effect[rows], len(rows) >= 2 * SMALLEST

    draws, undrawn = None, ""
    try:
        if not enough:
            raise FitError(f"fewer than {2 * SMALLEST} subjects have an effect")
        draws = posterior_draws(fit, rows, context)
        draws = draws or subsample_draws(fit, rows, context, context.bootstrap)
    except FitError as error:
        undrawn = str(error)

    heterogeneity = None
    if enough and covariates:
        robust = score_draws(scores[rows], context)
        # Subsamples show a method's noise but not its bias, which can pass for a subgroup.
        check = robust if draws and draws.subsample else None
        tree = fit_the_fit([splits.take(rows) for splits in covariates], effect, draws, check)
        modifiers = regress(cohort.x[rows], cohort.names, effect, draws)
        if estimand.horizon is not None:
            second = regress(cohort.x, cohort.names, scores, robust)
            modifiers = modifiers.join(second.drop(columns=["term", "sd"]).add_prefix("robust_"))
        groups = Groups.of(_with_gaps(data)[rows], effect, draws)
        heterogeneity = Heterogeneity(modifiers, groups, tree)
        if len(tree.subgroups):
            table["subgroup"] = pd.Series(tree.nodes.rule.to_numpy()[tree.membership], rows)
    subsample = draws.subsample if draws else None
    return Individual(
        table,
        fitting.Predictor(choice.name, estimand, data.encoding, fit.model, fit.follow_up),
        _average(fit, draws, context) if len(rows) == len(cohort) else None,
        heterogeneity,
        Convergence.of(draws) if draws and subsample is None else None,
        draws.values.shape[1] if draws else 0,
        subsample,
        undrawn,
    )


def _average(fit: fitting.Fit, draws: Draws | None, context: Context) -> Average:
    """The subsamples stand in for a bootstrap, which would fit the method as often again."""
    average = fit.mean(replace(context, bootstrap=0))
    if np.isnan(average.se) and draws:
        se = replace(fit.found, draw_sums=draw_sums(draws.values)).posterior_se
        return Average.normal(average.estimate, se or 0.0)
    return average


def _with_gaps(data: Data) -> Floats:
    """The encoded covariates, with NaN in place of the values that were filled in."""
    x = data.cohort.x.copy()
    for covariate, span in zip(data.encoding.covariates, data.encoding.spans, strict=True):
        if covariate.missing:
            x[x[:, span.stop - 1] > 0, span.start : span.stop - 1] = np.nan
    return x
