"""Covariates as columns of numbers: encoded once, and in the same way for new subjects."""

from dataclasses import dataclass

import numpy as np

from simstudy.cohort import Floats
from simstudy.errors import InputError
from simstudy.io.cells import TRUTH, Column
from simstudy.io.layout import Layout, fold, some

MAX_LEVELS = 1000


@dataclass(frozen=True)
class Covariate:
    """One column of the table.

    A number is kept as it is, and a factor becomes an indicator of each level but its reference.
    A missing value is replaced by the median or the reference, and marked in a further indicator.
    """

    name: str
    #: A factor's levels with the reference first; none for a number.
    keys: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    #: The median, if it is a number.
    fill: float = 0.0
    #: How many subjects of the cohort lack it.
    missing: int = 0

    @classmethod
    def of(cls, column: Column, factor: bool, layout: Layout) -> "Covariate":
        missing = int(np.count_nonzero(column.missing))
        if not factor:
            present = column.numbers[~column.missing] if missing else column.numbers
            return cls(column.name, fill=float(np.median(present)), missing=missing)
        levels = column.levels
        if len(levels.keys) > MAX_LEVELS:
            raise InputError(
                f"the covariate {column.name!r} has {len(levels.keys):,} levels, and the limit is "
                f"{MAX_LEVELS:,}; group them, or use {layout.option('exclude', column.name)}"
            )
        _check_genotypes(column)
        order = list(range(len(levels.keys)))
        if len(order) > 2:
            order.insert(0, order.pop(int(np.argmax(levels.counts))))
        keys, labels = (tuple(items[at] for at in order) for items in (levels.keys, levels.labels))
        return cls(column.name, keys, labels, missing=missing)

    @property
    def names(self) -> tuple[str, ...]:
        """Those of its encoded columns."""
        own = [f"{self.name}={label}" for label in self.labels[1:]] if self.keys else [self.name]
        return (*own, f"{self.name} missing") if self.missing else tuple(own)

    def encode(self, column: Column, layout: Layout) -> list[Floats]:
        if self.keys:
            codes = self._codes(column)
            encoded = [(codes == code).astype(np.float64) for code in range(1, len(self.keys))]
        else:
            numbers = column.numbers
            if not np.isfinite(numbers).all():
                if (odd := ~np.isfinite(numbers) & ~column.missing).any():
                    raise not_numbers(column, odd, layout)
                numbers = np.where(column.missing, self.fill, numbers)
            encoded = [numbers]
        return [*encoded, column.missing.astype(np.float64)] if self.missing else encoded

    def _codes(self, column: Column) -> np.ndarray:
        levels = column.levels
        place = {key: code for code, key in enumerate(self.keys)}
        for code, key in enumerate(levels.keys):
            # New subjects who all have the level "F" have been read as a column of noes.
            spelt = fold(levels.labels[code])
            if key not in place and spelt in place and spelt in TRUTH:
                place[key] = place[spelt]
            if key not in place:
                raise InputError(
                    f"{self.name!r} has the level {column.shown(levels.codes == code)}, which the "
                    f"fitted cohort lacks; its levels are {some(map(repr, self.labels), 10)}"
                )
        return np.array([*(place[key] for key in levels.keys), 0])[levels.codes]

    def values(self, encoded: Floats) -> Floats:
        """From its encoded columns back to its numbers or level codes, with NaN where missing."""
        if self.keys:
            values = encoded[:, : len(self.keys) - 1] @ np.arange(1.0, len(self.keys))
        else:
            values = encoded[:, 0]
        return np.where(encoded[:, -1] > 0, np.nan, values) if self.missing else values


def _check_genotypes(column: Column) -> None:
    """Case means nothing in Male and male, but it is all that tells Aa from AA."""
    for key in column.levels.keys:
        if len(key) == 2 and key[0] == key[1] and key.isalpha():
            spellings = sorted({text for text in column.spellings if fold(text) == key})
            if len(spellings) > 1 and key.capitalize() in spellings:
                raise InputError(
                    f"{column.name!r} has the levels {some(map(repr, spellings))}, which differ "
                    "only in case and so would count as one; if they are genotypes, code them as "
                    "0, 1 and 2, and otherwise spell them alike"
                )


def not_numbers(column: Column, odd: np.ndarray, layout: Layout) -> InputError:
    return InputError(
        f"the covariate {column.name!r} must hold finite numbers, but has {column.shown(odd)}; "
        f"correct the data, or name what means missing with {layout.option('missing')}, "
        f"or use {layout.option('factors', column.name)} if these are levels"
    )


def matrix(columns: list[Floats], n: int) -> Floats:
    return np.ascontiguousarray(np.array(columns, dtype=np.float64).reshape(len(columns), n).T)
