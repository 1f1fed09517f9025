"""A method fitted to a user's cohort, and the tables of its effects."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from simstudy.analysis import refusals
from simstudy.analysis.question import Choice
from simstudy.cohort import ARMS, Flags
from simstudy.errors import FitError, InputError, counted, warn
from simstudy.estimands import Estimand
from simstudy.io.data import Data, Encoding
from simstudy.io.layout import rows
from simstudy.methods import apply
from simstudy.methods.apply import Fit
from simstudy.methods.base import Average, EffectModel
from simstudy.methods.context import Context
from simstudy.methods.effects import Effects
from simstudy.methods.threads import one_thread


def checked_fit(choice: Choice, data: Data, estimand: Estimand, context: Context) -> Fit:
    """The fitted method, or a `Refusal` if any subject's values are out of range."""
    if not choice.method.capabilities.individual:
        raise InputError(f"{choice.name} gives only an average effect; use average_effect")
    fit = apply.fit(choice.method, data.cohort, estimand, context)
    refusals.check_effects(fit.effects, data, estimand)
    return fit


def supported_average(fit: Fit, data: Data, context: Context) -> Average:
    """The fitted method's average, or a `Refusal` if its weights lie on a few subjects."""
    refusals.check_support(fit.model.support() if fit.model else None, data, fit.estimand)
    return fit.average(context)


def not_reached(effects: Effects, estimand: Estimand, follow_up: tuple[float, float]) -> Flags:
    """As (2, n): whose quantile lies beyond that arm's follow-up, where no data support it."""
    flags = np.zeros((2, len(effects.effect)), dtype=bool)
    if estimand.horizon is None and effects.control is not None:
        for arm, name in enumerate(ARMS):
            flags[arm] = ~(getattr(effects, name) <= follow_up[arm])
            if (unreached := getattr(effects, f"{name}_unreached")) is not None:
                flags[arm] |= unreached
    return flags


def effects_table(
    effects: Effects, estimand: Estimand, follow_up: tuple[float, float], extrapolate: bool
) -> pd.DataFrame:
    """What rests on a quantile that is not reached is NaN, unless asked to `extrapolate`."""
    beyond = not_reached(effects, estimand, follow_up)
    columns, top = {}, refusals.largest_value(estimand)
    for name in ("control", "treated", "effect", "lower", "upper"):
        if (values := getattr(effects, name)) is not None:
            values = np.clip(values, 0 if name in ARMS else -top, top)
            hidden = beyond[ARMS.index(name)] if name in ARMS else beyond.any(axis=0)
            columns[name] = np.where(hidden & (not extrapolate), np.nan, values).astype(np.float64)
    if estimand.horizon is None and effects.control is not None:
        columns |= {f"{name}_not_reached": beyond[arm] for arm, name in enumerate(ARMS)}
    table = pd.DataFrame(columns)
    table.attrs = {**effects.diagnostics, "estimand": estimand.name, "horizon": estimand.horizon}
    return table


def on_index(table: pd.DataFrame, data: Data) -> pd.DataFrame:
    """The cohort's table with a row for each row of the input; one that was left out is empty."""
    if len(data.kept) < len(data.index):
        flags = {name: "boolean" for name in table if table[name].dtype == bool}
        table = table.astype(flags).set_axis(data.kept).reindex(range(len(data.index)))
    table.index = data.index
    return table


def unreached_notes(table: pd.DataFrame) -> list[str]:
    if "control_not_reached" not in table:
        return []
    count = int((table.control_not_reached | table.treated_not_reached).sum())
    note = (
        f"The {table.attrs['estimand']} is not reached within follow-up for "
        f"{counted(count, 'subject')}, whose effects are therefore not given."
    )
    return [note] if count else []


@dataclass(frozen=True)
class EffectPredictor:
    """A fitted method. It pickles, and predicts for new subjects."""

    method: str
    estimand: Estimand
    encoding: Encoding
    model: EffectModel | None = field(repr=False)
    follow_up: tuple[float, float]

    def predict(self, subjects: pd.DataFrame, extrapolate: bool = False) -> pd.DataFrame:
        """The table of `simstudy.estimate`, for new subjects.

        Parameters
        ----------
        subjects : DataFrame
            The covariates, under the names and in the coding of the cohort.
        extrapolate : bool, default False
            As for `simstudy.estimate`.
        """
        table, notes = self.table(subjects, extrapolate)
        warn(notes)
        return table

    def table(self, subjects: pd.DataFrame, extrapolate: bool) -> tuple[pd.DataFrame, list[str]]:
        if self.model is None:
            raise InputError(f"{self.method} cannot predict for new subjects")
        x, notes = self.encoding(subjects)
        with one_thread():
            effects = self.model.predict(x)
        if (wrong := refusals.impossible(effects, self.estimand)).any():
            raise FitError(
                f"{self.method}: the {self.estimand} is out of range for "
                f"{rows(subjects.index, wrong)} of the new subjects; check their covariates"
            )
        table = effects_table(effects, self.estimand, self.follow_up, extrapolate)
        table.index = subjects.index
        return table, notes + ([] if extrapolate else unreached_notes(table))
