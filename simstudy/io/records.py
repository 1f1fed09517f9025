"""A table's rows as numbers, for the checks of its design.

Nothing here depends on the order of the rows or of the columns, so neither does a refusal.
"""

import re
import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from simstudy.cohort import Flags, Floats, Ints
from simstudy.io.cells import Column
from simstudy.io.layout import Layout

#: Below this many rows, a pattern in a column may well be chance.
FEW = 30
#: A pattern that fills a column shows in this many of its rows.
_SAMPLE = 5000
#: The chance that any column of an ordinary table shows a given sign is at most about this.
_LEVEL = 1e-4

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")


def words(name: str) -> list[str]:
    """Those of a column's name, as in `ageAtEntry`, `age.at.entry` or `TIME0`."""
    return [word.casefold() for word in _WORD.findall(name)]


@dataclass(frozen=True, eq=False)
class Variable:
    """A column other than the time, the event and the treatment, be it a covariate or not."""

    name: str
    #: Its numbers, or the codes of its sorted levels; NaN where missing.
    values: Floats
    text: bool

    @classmethod
    def of(cls, column: Column) -> "Variable":
        if column.codes is not None and column.words.sum() > (~column.missing).sum() / 2:
            return cls(column.name, np.where(column.missing, np.nan, column.levels.codes), True)
        finite = np.isfinite(column.numbers)
        values = column.numbers if finite.all() else np.where(finite, column.numbers, np.nan)
        return cls(column.name, values, False)


@dataclass(frozen=True)
class Records:
    #: Sorted by name.
    variables: list[Variable]
    time: Floats
    event: Flags
    treated: Flags
    time_name: str
    index: pd.Index
    layout: Layout

    def __len__(self) -> int:
        return len(self.time)

    @property
    def level(self) -> float:
        """The significance level of one column's test, by Bonferroni's rule."""
        return _LEVEL / max(len(self.variables), 1)

    @cached_property
    def order(self) -> Ints:
        """The rows in a pseudo-random order that follows from their content alone."""
        total = hashed(self.time, 2 * self.event + self.treated)
        for variable in self.variables:
            total += hashed(variable.values, zlib.crc32(variable.name.encode(errors="replace")))
        return np.argsort(total)

    def sample(self, among: Flags | None = None) -> Ints:
        """Some of these rows, or all if they are few."""
        rows = thinned(self.order, _SAMPLE)
        if among is None:
            return rows
        rows = rows[among[rows]]
        return rows if len(rows) > _SAMPLE / 5 else thinned(self.order[among[self.order]], _SAMPLE)

    @cached_property
    def sampled(self) -> Floats:
        """The variables at `sample()`, one to a row."""
        rows = self.sample()
        values = [variable.values[rows] for variable in self.variables]
        return np.array(values).reshape(len(values), len(rows))


def thinned(rows: Ints, most: int) -> Ints:
    return rows[:: max(1, -(-len(rows) // most))]


def hashed(values: Floats, salt: Any) -> NDArray[np.uint64]:
    """A 64-bit hash of each value with its salt. pandas' own takes four times as long."""
    bits = (values + 0.0).view(np.uint64)
    bits ^= bits >> np.uint64(32)
    bits += np.asarray(salt, dtype=np.uint64)
    bits *= np.uint64(0x9E3779B97F4A7C15)
    bits ^= bits >> np.uint64(29)
    bits *= np.uint64(0xBF58476D1CE4E5B9)
    return bits


def counts(values: NDArray[Any]) -> Ints:
    """How often each distinct value occurs."""
    ranked = np.sort(values)
    return np.diff(np.flatnonzero(np.concatenate(([True], ranked[1:] != ranked[:-1], [True]))))


def whole(values: Floats) -> bool:
    return not (values > np.floor(values)).any()


def ranks(values: Floats) -> Floats:
    """Mid-ranks, as shares between 0 and 1."""
    _, inverse, tied = np.unique(values, return_inverse=True, return_counts=True)
    return ((np.cumsum(tied) - tied / 2) / len(values))[inverse]


def correlation(x: NDArray[Any], y: NDArray[Any]) -> float:
    """Pearson's, and 0 if either is constant."""
    x, y = x - x.mean(), y - y.mean()
    scale = np.sqrt((x @ x) * (y @ y))
    return float(x @ y / scale) if scale > 0 else 0.0
