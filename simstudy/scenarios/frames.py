"""From a DataFrame shaped like `simulate`'s to a cohort and its truth.

An InputError here gives the cause alone. The caller says which function or file it is about.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from simstudy.cohort import Cohort, Flags, Floats
from simstudy.errors import InputError, counted
from simstudy.io.covariates import MAX_LEVELS
from simstudy.io.layout import MAX_COLUMNS, fold, rows, some
from simstudy.scenarios.process import Columns
from simstudy.truth import Truth

REQUIRED = ("treatment", "time", "event", "true_effect")
#: The population's average effect, where it is known, is this column's one value.
AVERAGE = "true_average"
#: A check by a test refuses a sound scenario this seldom.
FALSE_ALARM = 1e-9


def is_truth(name: object) -> bool:
    """No such column reaches a method, however a program has respelt its name."""
    return fold(name).startswith(("true_", "true.", "true "))


def check_frame(frame: Any, n: int) -> pd.DataFrame:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"it must be a pandas DataFrame, not {type(frame).__name__}")
    if len(frame) != n:
        raise InputError(f"it has {counted(len(frame), 'row')}, not n = {n:,}")
    if not frame.columns.is_unique:
        raise InputError(f"two columns are called {frame.columns[frame.columns.duplicated()][0]!r}")
    for name in REQUIRED:
        if name not in frame:
            raise InputError(f"it has no column {name!r}, only {some(map(repr, frame), 20)}")
    return frame


def numbers(column: "pd.Series[Any]") -> Floats:
    """A column of finite numbers."""
    if not _numeric(column := column.infer_objects() if column.dtype == object else column):
        _refuse(column, "is missing", column.isna().to_numpy())
        raise InputError(f"{column.name!r} must hold numbers, not {column.iloc[0]!r}")
    values = column.to_numpy(dtype=np.float64, na_value=np.nan)
    if not np.isfinite(values).all():
        _refuse(column, "is missing (NaN)", np.isnan(values))
        _refuse(column, "is infinite", np.isinf(values))
    return values


def _numeric(column: "pd.Series[Any]") -> bool:
    return column.dtype.kind in "biuf"


def _refuse(column: "pd.Series[Any]", fault: str, which: Flags) -> None:
    if which.any():
        raise InputError(f"{column.name!r} {fault} in {rows(column.index, which)}")


def _flags(column: "pd.Series[Any]") -> Flags:
    values = numbers(column)
    odd = (values != 0) & (values != 1)
    _refuse(column, f"must be 0 or 1, but is {values[odd.argmax()]:g}", odd)
    return values == 1


def stated_average(frame: pd.DataFrame) -> float | None:
    if AVERAGE not in frame:
        return None
    values = numbers(frame[AVERAGE])
    _refuse(frame[AVERAGE], "must be one number for all subjects, but differs", values != values[0])
    return float(values[0])


@dataclass(frozen=True)
class Schema:
    """The covariates that every cohort of a scenario has, and how they become columns of `x`."""

    #: Each covariate's sorted levels, or None for a number. All but the first get an indicator.
    levels: dict[Any, tuple[str, ...] | None]
    propensities: bool

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Schema":
        levels = {name: _levels(frame[name]) for name in _covariates(frame)}
        if not levels:
            raise InputError("it has no covariate")
        return cls(levels, "true_propensity" in frame)

    def joined(self, frame: pd.DataFrame) -> "Schema":
        """With the levels that a further cohort has."""
        self._check_names(frame)
        levels = dict(self.levels)
        for name, known in self.levels.items():
            if known and (found := _levels(frame[name])):
                levels[name] = tuple(sorted({*known, *found}))
        schema = Schema(levels, self.propensities)
        if len(schema.columns) > MAX_COLUMNS:
            raise InputError(f"its covariates and their levels make over {MAX_COLUMNS:,} columns")
        return schema

    @property
    def columns(self) -> Columns:
        return [
            (column, str(name))
            for name, levels in self.levels.items()
            for column in ([f"{name}={level}" for level in levels[1:]] if levels else [str(name)])
        ]

    def _check_names(self, frame: pd.DataFrame) -> None:
        differing = set(_covariates(frame)) ^ self.levels.keys()
        if ("true_propensity" in frame) != self.propensities:
            differing.add("true_propensity")
        if differing:
            name = min(differing, key=str)
            has, others = ("has", "lacks") if name in frame else ("lacks", "has")
            raise InputError(f"it {has} the column {name!r}, which the first cohort {others}")

    def read(self, frame: pd.DataFrame) -> tuple[Cohort, Truth]:
        """Arrays of their own, so that nothing changes if the frame does."""
        self._check_names(frame)
        encoded: list[Floats] = []
        for name, levels in self.levels.items():
            encoded += _indicators(frame[name], levels) if levels else [numbers(frame[name])]
        x = np.ascontiguousarray(np.reshape(encoded, (len(encoded), len(frame))).T)
        time = numbers(frame["time"]).copy()
        _refuse(frame["time"], "is negative", time < 0)
        propensity = None
        if self.propensities:
            propensity = numbers(column := frame["true_propensity"]).copy()
            _refuse(column, "is outside 0 to 1", (propensity < 0) | (propensity > 1))
        names = tuple(name for name, _ in self.columns)
        cohort = Cohort(x, _flags(frame["treatment"]), time, _flags(frame["event"]), names)
        return cohort, Truth(propensity, None, None, numbers(frame["true_effect"]).copy())


def _covariates(frame: pd.DataFrame) -> list[Any]:
    return [name for name in frame.columns if name not in REQUIRED and not is_truth(name)]


def _levels(column: "pd.Series[Any]") -> tuple[str, ...] | None:
    _refuse(column, "is missing (NaN)", column.isna().to_numpy())
    if isinstance(column.dtype, pd.CategoricalDtype):
        found = column.dtype.categories
    elif _numeric(column.infer_objects()):
        return None
    elif pd.api.types.infer_dtype(column) == "string":
        found = pd.Index(column.unique())
        if len(found) == len(column) >= 20:
            raise InputError(f"every subject has another text in {column.name!r}; leave it out")
    else:
        raise InputError(f"{column.name!r} must hold numbers or text, not {column.iloc[0]!r}")
    if len(found) > MAX_LEVELS:
        raise InputError(f"{column.name!r} has {len(found):,} levels; the limit is {MAX_LEVELS:,}")
    return tuple(sorted(map(str, found)))


def _indicators(column: "pd.Series[Any]", levels: tuple[str, ...]) -> list[Floats]:
    codes, found = pd.factorize(column)
    _refuse(column, "is missing (NaN)", codes < 0)
    places = {level: place for place, level in enumerate(levels)}
    for level in map(str, found):
        if level not in places:
            raise InputError(
                f"{column.name!r} has the level {level!r}, which the cohorts that fixed its "
                "encoding lack; declare its levels, as in pd.Categorical(values, categories=[...])"
            )
    codes = np.array([places[str(level)] for level in found])[codes]
    return [(codes == place).astype(np.float64) for place in range(1, len(levels))]


def moments(effects: Floats) -> tuple[int, float, float]:
    return len(effects), float(effects.mean()), float(effects.var())


def pooled_mean(cohorts: Iterable[tuple[int, float, float]]) -> float:
    """The mean effect over cohorts, from their `moments`, if they are of one population."""
    n, means, variances = np.array(list(cohorts)).T
    mean = float(np.average(means, weights=n))
    between, within = len(n) - 1, n.sum() - len(n)
    if between and not np.allclose(means, mean, rtol=1e-12, atol=0):
        # An analysis of variance. A ratio near 1 is harmless, however sure.
        spread, noise = n @ (means - mean) ** 2 / between, n @ variances / within
        if spread > 1.5 * noise and (
            not noise or fdtrc(between, within, spread / noise) < FALSE_ALARM
        ):
            raise InputError(
                "its cohorts' mean true effects differ by more than sampling explains, so they "
                "have no one average effect to estimate; keep the model the same in every cohort, "
                f"or give the population's average in a column {AVERAGE}"
            )
    return mean
