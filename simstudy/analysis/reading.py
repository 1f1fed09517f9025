"""A cohort's file as a DataFrame, whose index says where in the file each row is.

Cells stay as the file has them; `cells` works out what they mean.
"""

import os
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from simstudy.analysis import grids
from simstudy.analysis.cells import LABELS
from simstudy.analysis.layout import MAX_CELLS, Layout, check_size, fold, some, tidy
from simstudy.errors import InputError, one_line, unknown

MAX_BYTES = 10 * MAX_CELLS
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
#: Their readers in pyreadstat.
_STATISTICAL = {
    ".dta": "read_dta", ".sav": "read_sav", ".zsav": "read_sav", ".por": "read_por",
    ".sas7bdat": "read_sas7bdat", ".xpt": "read_xport",
}  # fmt: skip
#: A value with such a label is missing, where the column's other values are plain numbers.
_NO_ANSWER = ("missing", "unknown", "refused", "don't know", "not applicable", "not recorded")


def read_table(
    file: str | os.PathLike[str],
    layout: Layout,
    names: Sequence[Hashable] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """The header is the first row that has `names`: by default the time, event and treatment."""
    path = Path(file).expanduser()
    suffix = path.suffix.lower()
    wanted = {fold(name) for name in names or (layout.time, layout.event, layout.treatment)}
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES // 10**6:,} MB")
    if sheet is not None and suffix not in _WORKBOOKS:
        raise InputError(f"{layout.option('sheet', sheet)} needs a workbook, which {path} is not")
    try:
        if suffix in _WORKBOOKS:
            return _workbook(path, wanted, sheet, layout)
        if suffix in (".parquet", ".pq"):
            frame = _parquet(path)
        elif suffix in _STATISTICAL:
            frame = _statistical(path, _STATISTICAL[suffix], encoding)
        else:
            return grids.delimited(_text(path, encoding, layout), wanted)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:  # each library fails in its own way on a damaged file
        raise InputError(f"cannot read {path}: {one_line(error) or type(error).__name__}") from None
    frame.index = pd.RangeIndex(1, len(frame) + 1, name="row")
    return frame.dropna(how="all")


def _text(path: Path, encoding: str | None, layout: Layout) -> str:
    from charset_normalizer import from_bytes

    # Other code pages cannot be told from Windows-1252 by a few names, so they must be stated.
    candidates = [encoding] if encoding else ["utf_8", "utf_16", "cp1252"]
    match = from_bytes(
        path.read_bytes(), cp_isolation=candidates, threshold=10, preemptive_behaviour=False
    ).best()
    if match is None or "\0" in (text := str(match)):
        raise InputError(
            f"it is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}; name its encoding "
            f"with {layout.option('encoding')}, or give it the ending of its format, one of "
            + some([".csv", ".parquet", *_WORKBOOKS, *_STATISTICAL], 20)
        )
    return text.lstrip("\ufeff")


def _workbook(path: Path, wanted: set[str], sheet: str | None, layout: Layout) -> pd.DataFrame:
    from python_calamine import CalamineWorkbook

    with CalamineWorkbook.from_path(path) as book:
        names = book.sheet_names
        if sheet is not None:
            names = [name for name in names if fold(name) == fold(sheet)]
            if not names:
                raise unknown("sheet", sheet, book.sheet_names)
        scores = {}
        for name in names:
            cells = book.get_sheet_by_name(name, load_merged_cells=False)
            check_size(cells.height, cells.width)
            top = cells.to_python(skip_empty_area=False, nrows=grids.TOP) if cells.height else []
            scores[name] = max((grids.matches(row, wanted) for row in top), default=-1)
        best = [name for name in names if scores[name] == max(scores.values())]
        if len(best) > 1 and scores[best[0]] == len(wanted):
            raise InputError(
                f"the sheets {some(map(repr, best))} all have these columns; "
                f"choose one, as in {layout.option('sheet', best[0])}"
            )
        cells = book.get_sheet_by_name(best[0], load_merged_cells=False)
        rows = cells.to_python(skip_empty_area=False)
    return grids.frame_of(enumerate(rows, 1), wanted, "sheet row")


def _parquet(path: Path) -> pd.DataFrame:
    import pyarrow.parquet as pq

    metadata = pq.read_metadata(path)
    check_size(metadata.num_rows, metadata.num_columns)
    frame = pd.read_parquet(path)
    return frame.reset_index(allow_duplicates=True) if any(frame.index.names) else frame


def _statistical(path: Path, reader: str, encoding: str | None) -> pd.DataFrame:
    """A column whose every value has a label becomes its labels."""
    import pyreadstat

    options: dict[str, Any] = {"encoding": encoding} if encoding and reader != "read_por" else {}
    frame, metadata = getattr(pyreadstat, reader)(str(path), **options)
    for name, labels in metadata.variable_value_labels.items():
        column = frame[name]
        if column.dropna().isin(list(labels)).all():
            frame[name] = column.map(labels).astype("category")
            codes = {fold(label): code for code, label in labels.items()}
            frame.attrs.setdefault(LABELS, {})[tidy(name)] = codes
        else:
            absent = [code for code, label in labels.items() if fold(label) in _NO_ANSWER]
            frame[name] = column.mask(column.isin(absent))
    return frame
