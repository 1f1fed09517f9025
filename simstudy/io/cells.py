"""What the cells of one column mean: numbers, levels, or nothing."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from simstudy.cohort import Flags, Floats, Ints
from simstudy.errors import InputError
from simstudy.io.layout import Layout, fold, fold_tidy, rows, tidy

#: Keys of a frame's `attrs`: what parted its cells, and the codes behind its columns' labels.
SEPARATOR, LABELS = "separator", "value_labels"
#: Another: the columns of years or clock times, which are dates unless the user names them.
NUMERIC_DATES = "numeric_dates"

_DASHES = frozenset("-–—")
#: Folded, so a dot is the empty one. "None" and "unknown" are common levels, and not among them.
MISSING = _DASHES.union(
    ("", "na", "n/a", "n.a", "nan", "null", "<na>", "\\n"),
    ("#n/a", "#null!", "#div/0!", "#value!", "#num!", "#ref!", "#name?"),
    (f".{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"),
)
#: With what spreadsheets write for TRUE and FALSE in some other languages.
_YES = ("1", "true", "t", "yes", "y", "wahr", "ja", "vrai", "oui", "verdadero", "sí", "waar")
_NO = ("0", "false", "f", "no", "n", "falsch", "nein", "faux", "non", "falso", "onwaar", "nee")
TRUTH = dict.fromkeys(_YES, "1") | dict.fromkeys(_NO, "0")

_GROUPING = {".": ", '’", ",": ". '’"}
_NUMBER = {
    mark: re.compile(
        rf"([+\-−]?)[$€£]? ?(?=[{mark}]?\d)([1-9]\d{{0,2}}(?:[{signs}]\d{{3}})+|\d*)"
        rf"(?:[{mark}](\d*))?(e[+-]?\d+)? ?([%$€£]?)"
    )
    for mark, signs in _GROUPING.items()
}
_PLAIN = re.compile(r"-?\d+(\.\d*)?")


def number(key: str, mark: str = ".") -> float:
    """The number that folded text spells with this decimal mark, or NaN."""
    if mark == "." and _PLAIN.fullmatch(key):
        return float(key)
    if not (match := _NUMBER[mark].fullmatch(key)):
        return float(key) if key in ("inf", "+inf", "-inf") else np.nan
    sign, whole, fraction, exponent, unit = match.groups("")
    whole = "".join(filter(str.isdigit, whole))
    exponent = exponent or ("e-2" if unit == "%" else "")
    return float(f"{sign.replace('−', '-')}0{whole}.{fraction}{exponent}")


def key_of(value: object) -> str:
    """Identifies a level: its number if it spells one, and else its folded text."""
    key = fold(value)
    return key if np.isnan(found := number(key)) else _key(found)


def _key(value: float) -> str:
    return f"{value + 0.0:.15g}"


@dataclass(frozen=True)
class Levels:
    """`codes` index the sorted `keys` and their `labels`; a missing cell has -1."""

    codes: Ints
    keys: tuple[str, ...]
    labels: tuple[str, ...]

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.codes + 1, minlength=len(self.keys) + 1)[1:]

    def find(self, key: str) -> int | None:
        """The code of a level. In a column of yes and no, any spelling of either is found."""
        keys = self.keys
        if key not in keys and key in TRUTH and all(own in TRUTH for own in keys):
            key, keys = TRUTH[key], tuple(TRUTH[own] for own in keys)
        return keys.index(key) if key in keys else None


@dataclass(frozen=True)
class Column:
    name: str
    index: pd.Index
    #: NaN where a cell is missing, or holds words.
    numbers: Floats
    missing: Flags
    #: For a column of text: each cell's place in `spellings`, which are tidied but not merged.
    codes: Ints | None = None
    spellings: tuple[str, ...] = ()
    #: Whether its type says that it holds levels, or dates.
    categorical: bool = False
    dated: bool = False
    #: The code that a statistics package stored for each folded label.
    labelled: Mapping[str, Any] = field(default_factory=dict)

    @property
    def words(self) -> Flags:
        """The cells that hold something other than a number."""
        return np.isnan(self.numbers) & ~self.missing

    def take(self, kept: Ints) -> "Column":
        codes = None if self.codes is None else self.codes[kept]
        numbers, missing = self.numbers[kept], self.missing[kept]
        return replace(self, index=self.index[kept], numbers=numbers, missing=missing, codes=codes)

    def shown(self, which: Flags) -> str:
        """The first of these cells, and where they are."""
        first = int(np.argmax(which))
        cell = (
            _key(self.numbers[first]) if self.codes is None else self.spellings[self.codes[first]]
        )
        return f"{cell!r} ({rows(self.index, which)})"

    @cached_property
    def levels(self) -> Levels:
        """The distinct values, each labelled by its commonest spelling."""
        present = np.flatnonzero(~self.missing)
        cells = (self.numbers if self.codes is None else self.codes)[present]
        inverse, distinct = pd.factorize(cells)
        values = np.empty(len(distinct))
        values[inverse] = self.numbers[present]
        labels = [_key(cell) if self.codes is None else self.spellings[cell] for cell in distinct]
        order = [
            (True, 0.0, fold_tidy(label)) if np.isnan(value) else (False, value, _key(value))
            for label, value in zip(labels, values, strict=True)
        ]
        commonest: dict[tuple[bool, float, str], str] = {}
        for at in np.argsort(-np.bincount(inverse), kind="stable"):
            commonest.setdefault(order[at], labels[at])
        merged = sorted(commonest)
        place = {level: code for code, level in enumerate(merged)}
        codes = np.full(len(self.missing), -1)
        codes[present] = np.array([place[level] for level in order], dtype=np.intp)[inverse]
        return Levels(codes, tuple(key for *_, key in merged), tuple(map(commonest.get, merged)))  # type: ignore[arg-type]


class InputTable:
    """Reads the columns of a DataFrame. It has one decimal mark, which any column may reveal."""

    def __init__(self, frame: pd.DataFrame, layout: Layout) -> None:
        self.frame, self.layout = frame, layout
        self.missing = MISSING | {key_of(value) for value in layout.missing}
        coded = [value for value in map(number, self.missing - MISSING) if not np.isnan(value)]
        # Stata and Parquet may keep a code such as 99.9 in single precision.
        self.coded = coded + [float(np.float32(v)) for v in coded if abs(v) < 1e7 and v % 1]
        named = {fold(name) for name in (layout.time, *(layout.covariates or ()))}
        self._dates = {n for n in frame.attrs.get(NUMERIC_DATES, ()) if fold(n) not in named}
        # pandas copies a frame's attrs, with every column's labels, to each column that is taken.
        self._cells = pd.DataFrame(frame, copy=False)
        self._cells.attrs = {}

    def column(self, j: int, truth: bool = True) -> Column:
        """With `truth`, a column that holds nothing but yes and no is read as 1 and 0."""
        series = self._cells.iloc[:, j]
        name, kind = tidy(series.name), series.dtype.kind
        dated = kind == "M" or isinstance(series.dtype, pd.PeriodDtype) or name in self._dates
        if kind in "iuf" or (kind == "b" and truth and not series.hasnans):
            numbers = series.to_numpy(dtype=np.float64, na_value=np.nan)
            if self.coded:
                numbers = np.where(np.isin(numbers, self.coded), np.nan, numbers)
            return Column(name, series.index, numbers, np.isnan(numbers), dated=dated)
        if kind == "m":
            raise InputError(
                f"the column {name!r} holds durations; give them as numbers, in days for example"
            )
        codes, spellings = _distinct(series)
        keys = list(map(fold_tidy, spellings))
        # Beside a plus, a dash is the other result of a test.
        missing = self.missing - _DASHES if "+" in keys else self.missing
        absent = np.array([key in missing for key in keys])
        present = [key for key, gone in zip(keys, absent, strict=True) if not gone]
        if truth and all(key in TRUTH for key in present):
            values = np.array([float(TRUTH.get(key, "nan")) for key in keys])
        else:
            values = self._numbers(name, keys, codes)
        absent |= np.isin(values, self.coded)
        values[absent] = np.nan
        categorical = isinstance(series.dtype, pd.CategoricalDtype)
        cells = values[codes], absent[codes], codes, spellings
        labelled = self.frame.attrs.get(LABELS, {}).get(name, {})
        return Column(name, series.index, *cells, categorical, dated, labelled)

    def _numbers(self, name: str, keys: list[str], codes: Ints) -> Floats:
        readings = _readings(keys, self.layout.decimal)
        if len(readings) == 1:
            return readings.popitem()[1]
        point, comma = readings.values()
        doubtful = ~np.isnan(point) & (point != comma)
        example = keys[int(np.argmax(doubtful))]
        # Only where semicolons part the cells may a point be anything but the decimal mark.
        plain = "," not in example and self.frame.attrs.get(SEPARATOR) != ";"
        mark = self._mark or ("." if plain else None)
        if mark is None:
            raise InputError(
                f"{example!r} in the column {name!r} ({rows(self.frame.index, doubtful[codes])}) "
                f"is {point[doubtful][0]:g} or {comma[doubtful][0]:g}; give the decimal mark "
                f"with {self.layout.option('decimal', '.')} or {self.layout.option('decimal', ',')}"
            )
        return readings[mark]

    @cached_property
    def _mark(self) -> str | None:
        """The decimal mark of the columns that can be read in one way only, if they agree."""
        marks = set()
        for _, series in self._cells.items():
            if series.dtype.kind == "O":
                keys = list(map(fold_tidy, _distinct(series.iloc[:5000])[1]))
                (mark, values), *others = _readings(keys, None).items()
                read = [key for key, value in zip(keys, values, strict=True) if not np.isnan(value)]
                if not others and any(mark in key for key in read):
                    marks.add(mark)
        return marks.pop() if len(marks) == 1 else None


def _distinct(series: "pd.Series[Any]") -> tuple[Ints, tuple[str, ...]]:
    """Each cell's place among the distinct cells as text, of which the last is the empty one."""
    try:
        codes, cells = pd.factorize(series)
    except TypeError:
        raise InputError(f"the column {series.name!r} holds lists or the like") from None
    # A number among text must not be read under the text's decimal mark.
    texts = (number_text(cell) if isinstance(cell, float) else tidy(cell) for cell in cells)
    return codes, (*texts, "")


def number_text(value: float) -> str:
    """A number as text that no other decimal mark can read as another."""
    text = repr(float(value)).removesuffix(".0")
    return text + "0" if text[-4:-3] == "." and "e" not in text else text


def _readings(keys: list[str], stated: str | None) -> dict[str, Floats]:
    """The cells' numbers under each decimal mark that reads most of them; one, if they agree."""

    def read(mark: str) -> Floats:
        return np.array([number(key, mark) for key in keys])

    if stated:
        return {stated: read(stated)}
    point = read(".")
    # One cell such as 0.5 or 12.25 rules the comma out, unless another cell has a comma.
    sure = (key for key in keys if "." in key and np.isnan(number(key, ",")))
    if "," not in "".join(keys) and any(not np.isnan(number(key)) for key in sure):
        return {".": point}
    readings: Mapping[str, Floats] = {".": point, ",": read(",")}
    if np.array_equal(point, readings[","], equal_nan=True):
        return {".": point}
    unread = {mark: np.isnan(values).sum() for mark, values in readings.items()}
    return {mark: readings[mark] for mark in unread if unread[mark] == min(unread.values())}
