"""The one path from a DataFrame to a `Cohort`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from simstudy.analysis import roles, screening
from simstudy.analysis.cells import Table
from simstudy.analysis.covariates import Covariate, matrix
from simstudy.analysis.layout import Layout, check_size, counted, position, rows, some, tidy
from simstudy.cohort import ARMS, Cohort, Floats, Ints
from simstudy.errors import InputError


@dataclass(frozen=True)
class Encoding:
    """How a table's covariates become a matrix. It holds nothing about any one subject."""

    covariates: tuple[Covariate, ...]
    layout: Layout

    @cached_property
    def spans(self) -> list[slice]:
        """Each covariate's columns of the matrix."""
        ends = np.cumsum([len(covariate.names) for covariate in self.covariates], dtype=int)
        return [
            slice(end - len(c.names), end) for c, end in zip(self.covariates, ends, strict=True)
        ]

    def __call__(self, frame: pd.DataFrame) -> tuple[Floats, list[str]]:
        """The matrix of new subjects, and notes on their missing values."""
        table, encoded, gaps = Table(checked(frame), self.layout), [], {}
        for covariate in self.covariates:
            column = table.column(position(frame, covariate.name, "the new subjects"))
            encoded += covariate.encode(column, self.layout)
            gaps[covariate.name] = int(column.missing.sum())
        return matrix(encoded, len(frame)), _missing_notes(gaps)


@dataclass(frozen=True)
class Data:
    """A table as a cohort, with all that was decided on the way."""

    cohort: Cohort
    encoding: Encoding
    time: str
    event: roles.Coding
    treatment: roles.Coding
    #: The table's index, and the positions of the rows that the cohort holds.
    index: pd.Index
    kept: Ints
    #: The positions of the table's identifier columns.
    identifiers: tuple[int, ...]
    #: Whatever was left out or changed, in sentences.
    notes: tuple[str, ...]

    def values(self) -> list[tuple[Covariate, Floats]]:
        """Each covariate with its numbers or level codes, NaN where missing."""
        pairs = zip(self.encoding.covariates, self.encoding.spans, strict=True)
        return [(covariate, covariate.values(self.cohort.x[:, span])) for covariate, span in pairs]


def checked(frame: object) -> pd.DataFrame:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"the data must be a pandas DataFrame, not a {type(frame).__name__}")
    if not len(frame):
        raise InputError("the table has no rows")
    return frame


def prepare(frame: pd.DataFrame, layout: Layout) -> Data:
    table = Table(checked(frame), layout)
    places = [
        position(frame, getattr(layout, role), layout.option(role).rstrip("="))
        for role in ("time", "event", "treatment")
    ]
    if len(set(places)) < 3:
        raise InputError("the time, the event and the treatment must be three different columns")
    columns = [table.column(j, truth=False) for j in places]

    notes = []
    invalid = roles.invalid(columns[0], columns[1], columns[2], layout)
    kept = np.flatnonzero(~invalid)
    if not len(kept):
        raise InputError("no row has a valid time, event and treatment")
    if invalid.any():
        notes.append(
            f"Left out {counted(int(invalid.sum()), 'row')} without a valid time, event or "
            f"treatment: {rows(frame.index, invalid)}."
        )
        columns = [column.take(kept) for column in columns]
    treated, compared, treatment = roles.treatments(columns[2], layout)
    if not compared.all():
        notes.append(
            f"Left out {counted(int((~compared).sum()), 'row')} with another level of "
            f"{treatment.name!r}: {rows(columns[2].index, ~compared)}."
        )
        kept, treated = kept[compared], treated[compared]
        columns = [column.take(np.flatnonzero(compared)) for column in columns]
    happened, event = roles.events(columns[1], layout)
    for arm, levels in enumerate((treatment.no, treatment.yes)):
        if not (happened & (treated == arm)).any():
            raise InputError(
                f"the {ARMS[arm]} arm ({treatment.name!r} is {some(levels)}; "
                f"{rows(columns[1].index, treated == arm)}) has no events in {event.name!r}, so "
                f"its survival cannot be modelled; check {layout.option('event_level')}"
            )

    time = columns[0].numbers.copy()
    if (zero := time == 0).any():
        if zero.all():
            raise InputError(f"every time in {columns[0].name!r} is zero")
        time[zero] = time[~zero].min() / 2
        notes.append(
            f"Set {counted(int(zero.sum()), 'time')} of zero to {time[zero][0]:g}, half the "
            f"shortest positive time: {rows(columns[0].index, zero)}."
        )

    covariates, encoded, identifiers, left_out = _covariates(table, places, kept)
    if left_out:
        notes.append(f"Not used as covariates: {some(left_out, 20)}.")
    notes += _missing_notes({covariate.name: covariate.missing for covariate in covariates})
    names = tuple(name for covariate in covariates for name in covariate.names)
    cohort = Cohort(matrix(encoded, len(kept)), treated, time, happened, names)
    for array in (cohort.x, cohort.treatment, cohort.time, cohort.event):
        array.flags.writeable = False
    encoding = Encoding(tuple(covariates), layout)
    screening.check_copies(cohort, encoding)
    return Data(
        cohort, encoding, columns[0].name, event, treatment,
        frame.index, kept, tuple(identifiers), tuple(notes),
    )  # fmt: skip


def _covariates(
    table: Table, taken: list[int], kept: Ints
) -> tuple[list[Covariate], list[Floats], list[int], list[str]]:
    """The covariates, their encoded columns, the identifiers, and what else was left out."""
    frame, layout = table.frame, table.layout

    def places(option: str) -> list[int]:
        where = layout.option(option).rstrip("=")
        return [position(frame, name, where) for name in getattr(layout, option) or ()]

    named, factors, identifiers = places("covariates"), places("factors"), places("id")
    for j in set(named) & set(taken):
        raise InputError(
            f"{tidy(frame.columns[j])!r} is the time, the event or the treatment, "
            "so it cannot be a covariate too"
        )
    barred = {*taken, *identifiers, *places("exclude")}
    wanted = range(frame.shape[1]) if layout.covariates is None else dict.fromkeys(named)
    covariates, encoded, left_out = list[Covariate](), list[Floats](), []
    for j in (j for j in wanted if j not in barred):
        column = table.column(j)
        if len(kept) < len(frame):
            column = column.take(kept)
        if j not in named and j not in factors:
            if reason := screening.reason_to_leave_out(column, layout):
                if column.name or reason != "empty":
                    left_out.append(f"{column.name or f'column {j + 1}'!r} ({reason})")
                identifiers += [j] * (reason == screening.IDENTIFIER)
                continue
        elif column.missing.all():
            raise InputError(f"the covariate {column.name!r} is missing in every row")
        elif j not in factors and screening.is_date(column):
            raise InputError(
                f"the covariate {column.name!r} holds dates; give it as a number, such as the year"
            )
        if any(covariate.name == column.name for covariate in covariates):
            raise InputError(f"two columns are called {column.name!r}; rename one")
        factor = j in factors or screening.is_factor(column, layout)
        covariates.append(Covariate.of(column, factor, layout))
        check_size(len(kept), len(encoded) + len(covariates[-1].names))
        encoded += covariates[-1].encode(column, layout)
    return covariates, encoded, identifiers, left_out


def _missing_notes(counts: dict[str, int]) -> list[str]:
    listed = [f"{name!r} ({count:,})" for name, count in counts.items() if count]
    note = (
        "Missing covariates were set to the cohort's median or reference level, with an indicator "
        f"wherever the cohort has gaps: {some(listed, 20)}."
    )
    return [note] if listed else []
