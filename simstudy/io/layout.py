"""What the user says about a table's columns, and how messages point back at it."""

import json
import re
import shlex
import unicodedata
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np
import pandas as pd

from simstudy.cohort import Flags
from simstudy.errors import InputError, unknown
from simstudy.io import options

MAX_ROWS = 1_000_000
MAX_CELLS = 50_000_000
#: Of the table, and of the covariates once each level has its own.
MAX_COLUMNS = 2_000

#: The names of an index that says where in a file each row is.
PLACES = ("line", "sheet row")
_COUNTED = "data row"

#: From the full-width letters and digits of East Asian keyboards. NFKC would turn 10² into 102.
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}

LISTS = tuple(options.LISTS)


@dataclass(frozen=True)
class Layout:
    """Which column is which, and the options that settle an ambiguous one.

    Wherever a tuple is declared, a single value or any other collection will do.
    """

    time: Hashable
    event: Hashable
    treatment: Hashable
    #: By default every other column, less identifiers and dates.
    covariates: tuple[Any, ...] | None = None
    exclude: tuple[Any, ...] = ()
    #: Covariates whose numbers are the codes of levels.
    factors: tuple[Any, ...] = ()
    id: tuple[Any, ...] = ()
    #: Columns whose values may repeat, because the rows that share one count as separate subjects.
    independent: tuple[Any, ...] = ()
    treated: tuple[Any, ...] = ()
    control: tuple[Any, ...] = ()
    #: The levels of the status that count as an event, and as censored.
    event_level: tuple[Any, ...] = ()
    censored_level: tuple[Any, ...] = ()
    #: Further spellings of a missing value.
    missing: tuple[Any, ...] = ()
    decimal: str | None = None
    #: Leave out the rows whose time, event or treatment is missing, or whose time is negative.
    drop_invalid: bool = False
    #: Where the options were typed, so that a message spells them in the same way.
    style: Literal["python", "command", "scenario"] = "python"

    def __post_init__(self) -> None:
        for name in LISTS:
            value = getattr(self, name)
            if value is None:
                value = None if name == "covariates" else ()
            elif isinstance(value, str) or not isinstance(value, Iterable):
                value = (value,)
            object.__setattr__(self, name, None if value is None else tuple(value))
        if self.decimal not in (None, ".", ","):
            raise InputError(f"{self.option('decimal')} must be '.' or ',', not {self.decimal!r}")

    @classmethod
    def of(cls, **options: Any) -> "Layout":
        names = [item.name for item in fields(cls)]
        for name in options.keys() - names:
            raise unknown("option", name, names[:-1])
        return cls(**options)

    def option(self, name: str, value: object = None) -> str:
        return spelt(self.style, name, value)

    def adding(self, name: str, values: Iterable[object]) -> str:
        """An option that holds these values besides those it has, ready to paste."""
        listed = [*(getattr(self, name) or ()), *values]
        return self.option(name, listed[0] if len(listed) == 1 else listed)


def spelt(style: str, name: str, value: object = None) -> str:
    """An option as the user would type it."""
    if style == "python":
        return f"{name}={'' if value is None else repr(value)}"
    if isinstance(value, list) and style == "scenario":
        items = (
            item
            if re.fullmatch(r"[\w.]+", item, re.ASCII)
            else json.dumps(item, ensure_ascii=False)
            for item in map(str, value)
        )
        return shlex.quote(f"scenario.{name}=[{','.join(items)}]")
    values = value if isinstance(value, list) else [] if value is None else [value]
    text = shlex.join(map(str, values))
    if style == "scenario":
        return f"scenario.{name}={'true' if value is True else text}"
    return f"--{name.replace('_', '-')} {'' if value is True else text}".strip()


def tidy(value: object) -> str:
    """A name or a cell without stray spaces and invisible marks."""
    text = str(value)
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\ufeff", "").replace("\u200b", "")
    return " ".join(text.split())


def fold(value: object) -> str:
    """What the spellings of one name or level have in common."""
    return fold_tidy(tidy(value))


def fold_tidy(text: str) -> str:
    """`fold` for text that is tidy already."""
    return (text if text.isascii() else text.translate(_NARROW)).casefold().rstrip(".")


def position(frame: pd.DataFrame, name: Hashable, where: str = "") -> int:
    """The column with this name or, failing that, with this name in another case or spacing."""
    labels = list(frame.columns)
    found = [j for j, label in enumerate(labels) if label == name]
    found = found or [j for j, label in enumerate(labels) if fold(label) == fold(name)]
    if not found:
        raise unknown("column", name, labels, where)
    if len(found) > 1:
        places = " and ".join(str(j + 1) for j in found)
        raise InputError(f"columns {places} are both called {tidy(name)!r}; rename one")
    return found[0]


def check_size(rows: int, columns: int) -> None:
    for count, most, what in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if count > most:
            raise InputError(f"the table is over the limit of {most:,} {what}")


def some(items: Iterable[object], limit: int = 5) -> str:
    listed = list(items)
    more = f" and {len(listed) - limit:,} more" if len(listed) > limit else ""
    return ", ".join(map(str, listed[:limit])) + more


def citable(index: pd.Index) -> pd.Index:
    """The index for messages. Labels that may be names or record numbers give way to a count."""
    if index.dtype.kind in "iu" and index.name in (None, "row", _COUNTED, *PLACES):
        return index
    return pd.RangeIndex(1, len(index) + 1, name=_COUNTED)


def rows(index: pd.Index, which: Flags, limit: int = 5) -> str:
    """Names some rows: a file's by their line, and a DataFrame's by their number."""
    index = citable(index)
    labels = index[np.flatnonzero(which)]
    noun = index.name or "row"
    return f"{noun}{'s' if len(labels) > 1 else ''} {some(labels.tolist(), limit)}"
