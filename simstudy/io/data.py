"""The one path from a DataFrame to a `Cohort`."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from simstudy.cohort import Cohort, Floats, Ints
from simstudy.errors import InputError, counted
from simstudy.io import independence, post_baseline, roles, screening
from simstudy.io.cells import Column, InputTable
from simstudy.io.covariates import Covariate, matrix
from simstudy.io.layout import (
    Layout,
    check_size,
    citable,
    position,
    rows,
    some,
    tidy,
)
from simstudy.io.records import Records, Variable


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
        table, encoded, gaps = InputTable(checked(frame), self.layout), [], {}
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
    index = checked(frame).index
    frame = frame.copy(deep=False)
    frame.index = citable(index)
    table = InputTable(frame, layout)
    places = [
        position(frame, getattr(layout, role), layout.option(role).rstrip("="))
        for role in ("time", "event", "treatment")
    ]
    if len(set(places)) < 3:
        raise InputError("the time, the event and the treatment must be three different columns")
    columns = [table.column(j, truth=False) for j in places]
    columns[0] = replace(columns[0], numbers=roles.times(columns[0], layout))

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
    if not happened.any():
        raise InputError(
            f"nobody has an event: {event.name!r} is {some(map(repr, event.no))} in every row that "
            f"is compared; if that is the event, say so with {layout.option('event_level')}"
        )
    notes += roles.censoring_notes(event, layout)

    time = columns[0].numbers.copy()
    if (zero := time == 0).any():
        if zero.all():
            raise InputError(f"every time in {columns[0].name!r} is zero")
        time[zero] = time[~zero].min() / 2
        notes.append(
            f"Set {counted(int(zero.sum()), 'time')} of zero to {time[zero][0]:g}, half the "
            f"shortest positive time: {rows(columns[0].index, zero)}."
        )

    others = _Others(table, places, kept)
    covariates, identifiers, left_out, doubts = others.screened()
    records = Records(
        others.variables(identifiers), columns[0].numbers, happened, treated,
        columns[0].name, columns[0].index, layout,
    )  # fmt: skip
    # The design comes first: settling a column is wasted on a table that must be made anew.
    later = post_baseline.later_times(records)
    timed = {time.variable.name for time in later}
    independence.check_entry(records, timed)
    used = {covariate.name for covariate in covariates.values()}
    factors = {covariate.name for covariate in covariates.values() if covariate.keys}
    independent = [tidy(frame.columns[j]) for j in others.places("independent")]
    ids = [Variable.of(others.column(j)) for j in others.places("id")]
    derived = dict(post_baseline.restated(records, later)) | dict(post_baseline.ends(records))
    copies = post_baseline.copies(records, used, factors)
    independence.check_subjects(records, ids, independent, {*timed, *derived, *copies})
    notes += post_baseline.check_arms(records, later)
    if doubts:
        raise InputError(". Also, ".join(sorted(doubts)[:5]))
    post_baseline.check(records, later, derived, copies, used)
    del records, later

    if independent:
        notes.append(
            f"Rows that share {some(map(repr, independent))} count as independent subjects. The "
            "intervals ignore that they may be alike, and so may be too narrow or too wide."
        )
    if left_out:
        notes.append(f"Not used as covariates: {some(left_out, 20)}.")
    notes += _missing_notes({c.name: c.missing for c in covariates.values()})
    names = tuple(name for covariate in covariates.values() for name in covariate.names)
    encoded = [x for j, c in covariates.items() for x in c.encode(others.column(j), layout)]
    cohort = Cohort(matrix(encoded, len(kept)), treated, time, happened, names)
    for array in (cohort.x, cohort.treatment, cohort.time, cohort.event):
        array.flags.writeable = False
    return Data(
        cohort, Encoding(tuple(covariates.values()), layout), columns[0].name, event, treatment,
        index, kept, tuple(identifiers), tuple(notes),
    )  # fmt: skip


class _Others:
    """The columns besides the time, the event and the treatment, at the rows that are kept."""

    def __init__(self, table: InputTable, taken: list[int], kept: Ints) -> None:
        self.table, self.layout, self.taken, self.kept = table, table.layout, taken, kept
        self._read: dict[int, Column] = {}

    def places(self, option: str) -> list[int]:
        where = self.layout.option(option).rstrip("=")
        names = getattr(self.layout, option) or ()
        return [position(self.table.frame, name, where) for name in names]

    def column(self, j: int) -> Column:
        if j not in self._read:
            column = self.table.column(j)
            self._read[j] = column.take(self.kept) if len(self.kept) < len(column.index) else column
        return self._read[j]

    def screened(self) -> tuple[dict[int, Covariate], list[int], list[str], list[str]]:
        """The covariates by position, the identifiers, what else is left out, and the doubts."""
        frame, layout = self.table.frame, self.layout
        named, factors = dict.fromkeys(self.places("covariates")), set(self.places("factors"))
        identifiers = self.places("id")
        for j in named.keys() & set(self.taken):
            raise InputError(
                f"{tidy(frame.columns[j])!r} is the time, the event or the treatment, "
                "so it cannot be a covariate too"
            )
        barred = {*self.taken, *identifiers, *self.places("exclude")}
        barred |= set(self.places("independent")) - named.keys() - factors
        wanted = range(frame.shape[1]) if layout.covariates is None else named
        covariates, left_out, doubts, names, width = dict[int, Covariate](), [], [], set(), 0
        for j in (j for j in wanted if j not in barred):
            column = self.column(j)
            try:
                found = self._covariate(column, j in named, j in factors)
            except InputError as doubt:
                doubts.append(str(doubt))
                continue
            if isinstance(found, str):
                if column.name or found != "empty":
                    left_out.append(f"{column.name or f'column {j + 1}'!r} ({found})")
                identifiers += [j] * (found == screening.IDENTIFIER)
                continue
            if column.name in names:
                raise InputError(f"two columns are called {column.name!r}; rename one")
            names.add(column.name)
            covariates[j] = found
            width += len(found.names)
            check_size(len(self.kept), width)
        return covariates, identifiers, left_out, doubts

    def _covariate(self, column: Column, named: bool, factor: bool) -> Covariate | str:
        """The column as a covariate, or why it is none."""
        layout = self.layout
        if not named and not factor:
            if reason := screening.reason_to_leave_out(column, layout):
                return reason
        elif column.missing.all():
            raise InputError(f"the covariate {column.name!r} is missing in every row")
        elif not factor and screening.is_date(column):
            raise InputError(
                f"the covariate {column.name!r} holds dates; give it as a number, such as the year"
            )
        return Covariate.of(column, factor or screening.is_factor(column, layout), layout)

    def variables(self, identifiers: list[int]) -> list[Variable]:
        """All that can show the table's design, also those that the user has left out."""
        found = []
        for j, (_, series) in enumerate(self.table.frame.items()):
            label = j in identifiers or (j not in self._read and series.dtype.kind == "O")
            # What cannot be read, such as a column of lists, is no covariate and no evidence.
            with suppress(InputError, TypeError):
                # A label that never repeats shows nothing, and is slow to read.
                if j not in self.taken and not (label and series.is_unique):
                    found.append(Variable.of(self.column(j)))
        return sorted(found, key=lambda variable: variable.name)


def _missing_notes(counts: dict[str, int]) -> list[str]:
    listed = [f"{name!r} ({count:,})" for name, count in counts.items() if count]
    note = (
        "Missing covariates were set to the cohort's median or reference level, with an indicator "
        f"wherever the cohort has gaps: {some(listed, 20)}."
    )
    return [note] if listed else []
