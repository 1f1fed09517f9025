"""A method fitted once, for the cohort's own effects, their average, and new subjects."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd

from simstudy.analysis import refusals
from simstudy.analysis.question import Choice
from simstudy.cohort import ARMS, Cohort, Flags, Floats
from simstudy.errors import FitError, InputError, warn
from simstudy.estimands import Estimand
from simstudy.follow_up import follow_up
from simstudy.io.data import Data, Encoding
from simstudy.io.layout import counted, rows
from simstudy.methods import apply
from simstudy.methods.average.estimator import Support
from simstudy.methods.base import ArmModels, Average, CurveMethod, IndividualMethod
from simstudy.methods.context import Context
from simstudy.methods.effects import Effects
from simstudy.methods.learners.forest.causal import CausalModel, CausalSurvivalForest
from simstudy.methods.nuisance.transforms import FLOOR
from simstudy.methods.threads import one_thread


@dataclass(frozen=True)
class _FromCurves:
    arms: ArmModels
    estimand: Estimand

    def effects(self, x: Floats) -> Effects:
        return self.arms.effects(x, self.estimand)


#: Gives the effects of new subjects.
EffectModel: TypeAlias = _FromCurves | CausalModel


def effect_model(
    method: IndividualMethod, cohort: Cohort, estimand: Estimand, context: Context
) -> EffectModel | None:
    """None for a method that knows the effects of its own cohort only."""
    if isinstance(method, CurveMethod):
        return _FromCurves(method.fit_arms(cohort, context), estimand)
    if isinstance(method, CausalSurvivalForest):
        return method.fit(cohort, estimand, context)
    return None


def has_own_average(method: IndividualMethod) -> bool:
    """Whether its average effect is something other than the mean of its effects."""
    return type(method).average is not IndividualMethod.average


def forest_average(model: CausalModel, data: Data) -> Average:
    """The causal forest's doubly robust average, unless its weights lie on a few subjects."""
    scores = model.scores
    chance = np.where(data.cohort.treatment, scores.propensity, 1 - scores.propensity)
    if chance.all():
        weights = 1 / chance, 1 / np.maximum(scores.uncensored, FLOOR)
        support = Support(scores.means.mean(axis=1).tolist(), *weights)
        refusals.check_support(support, data, model.estimand)
    return model.average()


@dataclass
class Fit(IndividualMethod):
    """Stands in for a method, and keeps what it finds in one cohort."""

    method: IndividualMethod
    cohort: Cohort
    estimand: Estimand
    model: EffectModel | None = None
    found: Effects = field(init=False)

    @classmethod
    def of(cls, choice: Choice, data: Data, estimand: Estimand, context: Context) -> "Fit":
        if not isinstance(choice.method, IndividualMethod):
            raise InputError(f"{choice.name} gives only an average effect; use average_effect")
        fit = cls(choice.method, data.cohort, estimand)
        apply.individual_effects(fit, data.cohort, estimand, context)
        refusals.check_effects(fit.found, data, estimand)
        return fit

    def effects(self, cohort: Cohort, estimand: Estimand, context: Context) -> Effects:
        method = self.method
        if cohort is not self.cohort:
            return method.effects(cohort, estimand, context)
        if not hasattr(self, "found"):
            self.model = model = effect_model(method, cohort, estimand, context)
            if isinstance(model, CausalModel):
                self.found = model.effects()
            elif model and type(method).effects is CurveMethod.effects:
                self.found = model.arms.effects(cohort.x, estimand, own=True)
            else:
                self.found = method.effects(cohort, estimand, context)
        return self.found

    @property
    def arms(self) -> ArmModels | None:
        return self.model.arms if isinstance(self.model, _FromCurves) else None

    def mean(self, data: Data, context: Context) -> Average:
        """The method's average effect, without fitting it again where that can be helped."""
        if isinstance(self.model, CausalModel):
            return forest_average(self.model, data)
        method = self.method if has_own_average(self.method) else self
        return apply.average_effect(method, self.cohort, self.estimand, context)

    @cached_property
    def follow_up(self) -> tuple[float, float]:
        return follow_up(self.cohort)


def not_reached(effects: Effects, estimand: Estimand, follow_up: tuple[float, float]) -> Flags:
    """As (2, n): whose quantile lies beyond that arm's follow-up, where no data support it."""
    flags = np.zeros((2, len(effects.control)), dtype=bool)
    if estimand.horizon is None:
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
    if estimand.horizon is None:
        columns |= {f"{name}_not_reached": beyond[arm] for arm, name in enumerate(ARMS)}
    table = pd.DataFrame(columns)
    table.attrs = {"estimand": estimand.name, "horizon": estimand.horizon}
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
        """The table of `simstudy.estimate`, for subjects of whom only covariates are known."""
        table, notes = self.table(subjects, extrapolate)
        warn(notes)
        return table

    def table(self, subjects: pd.DataFrame, extrapolate: bool) -> tuple[pd.DataFrame, list[str]]:
        if self.model is None:
            raise InputError(f"{self.method} cannot predict for new subjects")
        x, notes = self.encoding(subjects)
        with one_thread():
            effects = self.model.effects(x)
        if (wrong := refusals.impossible(effects, self.estimand)).any():
            raise FitError(
                f"{self.method}: the {self.estimand} is out of range for "
                f"{rows(subjects.index, wrong)} of the new subjects; check their covariates"
            )
        table = effects_table(effects, self.estimand, self.follow_up, extrapolate)
        table.index = subjects.index
        return table, notes + ([] if extrapolate else unreached_notes(table))
