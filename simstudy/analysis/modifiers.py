"""Which covariates go with a larger effect: a linear regression, and groups of like effects."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from simstudy.analysis.draws import Draws
from simstudy.cohort import Floats
from simstudy.methods.regression.design import Design

GROUPS, SHOWN_DRAWS = 300, 100


def regress(x: Floats, names: tuple[str, ...], effect: Floats, draws: Draws | None) -> pd.DataFrame:
    """Least squares of the effects on the centred columns, repeated in every draw.

    A column that is constant, or a combination of those before it by name, has no coefficient.
    """
    by_name = np.argsort(np.array(names))
    ordered = x[:, by_name]
    design = Design.of(ordered)
    columns, kept = design(ordered), by_name[design.kept]
    weights = np.linalg.solve(columns.T @ columns, columns.T) / design.spread[:, None]
    found = np.full((3, len(names)), np.nan)
    found[0, kept] = weights @ (effect - effect.mean())
    if draws:
        found[1:, kept] = draws.interval(weights)
    table = pd.DataFrame({"term": names, **dict(zip(("coefficient", "lower", "upper"), found))})  # noqa: B905
    return table.assign(sd=x.std(axis=0), excludes_zero=(found[1] > 0) | (found[2] < 0))


@dataclass(frozen=True)
class Groups:
    """Subjects grouped at the percentiles of their effects, with each group's means."""

    effect: Floats
    #: (groups, columns), over the subjects who have a value.
    x: Floats
    #: (groups, draws)
    draws: Floats

    @classmethod
    def of(cls, x: Floats, effect: Floats, draws: Draws | None) -> "Groups":
        n = len(effect)
        count = min(GROUPS, max(n // 5, 1))
        group = np.argsort(np.argsort(effect, kind="stable")) * count // n
        means = sparse.csc_array((1 / np.bincount(group)[group], (group, np.arange(n))))
        shown: Floats = np.empty((count, 0))
        if draws:
            step = max(draws.values.shape[1] // SHOWN_DRAWS, 1)
            shown = Draws(draws.values[:, ::step][:, :SHOWN_DRAWS]).combine(means)
        with np.errstate(invalid="ignore"):
            present = (means @ np.nan_to_num(x)) / (means @ (1.0 * ~np.isnan(x)))
        return cls(means @ effect, present, shown)
