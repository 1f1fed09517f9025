"""The files of Stata, SPSS and SAS: their value labels, missing values and date formats."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from simstudy.io import unpacking
from simstudy.io.cells import LABELS, NUMERIC_DATES, key_of
from simstudy.io.layout import MAX_CELLS, MAX_ROWS, Layout, check_size, fold, tidy

#: For each ending, its package and its reader in pyreadstat.
READERS = {
    ".dta": ("stata", "read_dta"),
    ".sav": ("spss", "read_sav"),
    ".zsav": ("spss", "read_sav"),
    ".por": ("spss", "read_por"),
    ".sas7bdat": ("sas", "read_sas7bdat"),
    ".xpt": ("sas", "read_xport"),
}
#: A value with such a label is missing, where the column's other values are plain numbers.
_NO_ANSWER = ("missing", "unknown", "refused", "don't know", "not applicable", "not recorded")

#: The unit of a calendar year or a clock time, whose stored number means something as it is.
_AS_STORED = "as stored"
_WIDTH = r"\d*\.?\d*"
_ISO = "(B|E|IS|ND)8601"
#: A date is a number with a display format, of which pyreadstat knows only the commonest. For each
#: package: day zero, and the formats by the unit that they count. Formats that show only a part
#: of a date, such as SAS's YEAR, still store all of it. SPSS's WKDAY and MONTH store no date.
_FORMATS = {
    "stata": (
        "1960-01-01",
        {
            "millisecond": r"%-?tc.*",
            # A business calendar (%tb) skips days that only its own file names.
            "day": r"%-?(t?d|tb).*",
            "week": r"%-?tw.*",
            "month": r"%-?tm.*",
            "quarter": r"%-?tq.*",
            "half-year": r"%-?th.*",
            _AS_STORED: r"%-?ty.*",
        },
    ),
    "spss": (
        "1582-10-14",
        {
            "second": rf"([AEJS]?DATE|QYR|MOYR|WKYR|DATETIME|YMDHMS){_WIDTH}",
            _AS_STORED: rf"D?TIME{_WIDTH}",
        },
    ),
    "sas": (
        "1960-01-01",
        {
            "second": (
                r"(DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WEEKV|WKDATX|YEAR|YYQC)|TOD"
                rf"|{_ISO}(D[NTXZ]|LX)|NLDATM[A-Z]*|[A-Z]{{3}}DFDT|JDATEYT[A-Z]*|JNENGOT[A-Z]*)"
                + _WIDTH
            ),
            "day": (
                r"(DATE|DAY|DOWNAME|MONNAME|MONTH|MONYY|YYMON|YEAR|QTRR?|JULDAY|JULIAN|PDJUL[GI]"
                r"|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPSZ]?|(WEEK|WORD)DAT[EX]|WEEKDAY"
                rf"|(YY)?WEEK[UVW]|{_ISO}DA|NLDATE[A-Z]*|[A-Z]{{3}}DF(D[DEN]|DWN|M[NY]|W[DK]X)"
                r"|MINGUO|J?NENGOW?|JDATE[A-Z]*|HDATE|HEBDATE)" + _WIDTH
            ),
            _AS_STORED: rf"(TIME|TIMEAMPM|HHMM|HOUR|NLTIME|NLTIMAP|{_ISO}(T[MXZ]|LZ)){_WIDTH}",
        },
    ),
}
_MILLISECONDS = {"millisecond": 1, "second": 1000, "day": 86_400_000}
_MONTHS = {"month": 1, "quarter": 3, "half-year": 6}


def read_statistical(path: Path, layout: Layout, encoding: str | None) -> pd.DataFrame:
    """A column whose every value has a label becomes its labels.

    What the file itself declares missing, as with SPSS's user-missing values, is missing.
    """
    package, reader = READERS[path.suffix.lower()]
    frame, metadata = _load(path, reader, None if reader == "read_por" else encoding)
    origin, formats = _FORMATS[package]
    missing = {key_of(value) for value in layout.missing}
    labelled, numeric_dates, changed = {}, [], {}
    for name, display in metadata.original_variable_types.items():
        stated = metadata.variable_value_labels.get(name, {})
        labels = {code: label for code, label in stated.items() if tidy(label)}
        unit = next((u for u, f in formats.items() if re.fullmatch(f, display or "", re.I)), None)
        if metadata.readstat_variable_types[name] == "string":
            unit = None
        if not labels and not unit:
            continue
        column = _without_missing(frame[name], labels, missing)
        if labels and column.dropna().isin(list(labels)).all():
            changed[name] = column.map(labels).astype("category")
            labelled[tidy(name)] = {fold(label): code for code, label in labels.items()}
            continue
        absent = [code for code, label in labels.items() if fold(label) in _NO_ANSWER]
        changed[name] = column = column.mask(column.isin(absent))
        if unit == _AS_STORED:
            numeric_dates.append(tidy(name))
        elif unit:
            changed[name] = _dates(column.to_numpy(dtype=np.float64), unit, origin)
    if changed:
        frame = pd.DataFrame({name: changed.get(name, cells) for name, cells in frame.items()})
    frame.attrs |= {LABELS: labelled, NUMERIC_DATES: numeric_dates}
    return frame


def _load(path: Path, reader: str, encoding: str | None) -> tuple[pd.DataFrame, Any]:
    import pyreadstat

    def read(**options: Any) -> tuple[pd.DataFrame, Any]:
        options |= {"encoding": encoding} if encoding else {}
        return getattr(pyreadstat, reader)(str(path), disable_datetime_conversion=True, **options)

    metadata = read(metadataonly=True)[1]
    columns = max(metadata.number_columns, 1)
    check_size(metadata.number_rows or 0, columns)
    # Not every file states its number of rows.
    most = min(MAX_ROWS, MAX_CELLS // columns) + 1
    widths = [
        metadata.variable_storage_width[name]
        for name, kind in metadata.readstat_variable_types.items()
        if kind == "string"
    ]
    # Only these formats can hold more text than their size. Stata's long texts have no width.
    shared = reader == "read_dta" and 0 in widths
    compressed = reader in ("read_sav", "read_sas7bdat")
    if shared or (compressed and not unpacking.fits((metadata.number_rows or most) * sum(widths))):
        unpacking.try_loading(reader, path, encoding)
    frame, metadata = read(row_limit=most)
    check_size(*frame.shape)
    return frame, metadata


def _without_missing(
    column: "pd.Series[Any]", labels: Mapping[Any, str], missing: set[str]
) -> "pd.Series[Any]":
    """The user may name a missing value by its code or by its label."""
    if not missing:
        return column
    codes = [code for code, label in labels.items() if key_of(label) in missing]
    codes += [code for code in column.dropna().unique() if key_of(code) in missing]
    return column.mask(column.isin(codes))


def _dates(counts: np.ndarray, unit: str, origin: str) -> np.ndarray:
    """The instants that lie `counts` units after `origin`, within the years 1 to 9999."""
    missing = np.isnan(counts)
    start = np.datetime64(origin, "ms")
    if unit in _MILLISECONDS:
        steps = np.clip(np.nan_to_num(counts), -1e15, 1e15) * _MILLISECONDS[unit]
        dates = start + np.clip(steps, -1e15, 1e15).round().astype("timedelta64[ms]")
    else:
        whole = np.floor(np.clip(np.nan_to_num(counts), -1e6, 1e6)).astype(np.int64)
        # Stata's year has 52 weeks, the last of which is longer.
        months, days = (
            (whole // 52 * 12, whole % 52 * 7) if unit == "week" else (whole * _MONTHS[unit], 0)
        )
        first = start.astype("datetime64[M]") + months.astype("timedelta64[M]")
        dates = first.astype("datetime64[ms]") + np.asarray(days).astype("timedelta64[D]")
    dates = np.clip(dates, np.datetime64("0001-01-01", "ms"), np.datetime64("9999-12-31", "ms"))
    dates[missing] = np.datetime64("NaT")
    return dates
