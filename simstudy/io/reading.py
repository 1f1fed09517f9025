"""A cohort's file as a DataFrame, whose index says where in the file each row is.

Cells stay as the file has them; `cells` works out what they mean.
"""

import logging
import os
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from simstudy.errors import InputError, one_line, unknown
from simstudy.io import delimited, unpacking
from simstudy.io.layout import MAX_CELLS, Layout, check_size, fold, some
from simstudy.io.statistical import READERS, read_statistical

MAX_BYTES = 10 * MAX_CELLS
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

# It reports replacing bytes in a file that we go on to refuse.
logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())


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
        elif suffix in READERS:
            frame = read_statistical(path, layout, encoding)
        else:
            return delimited.delimited(_text(path, encoding, layout), wanted)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:  # each library fails in its own way on a damaged file
        raise InputError(f"cannot read {path}: {one_line(error) or type(error).__name__}") from None
    frame.index = pd.RangeIndex(1, len(frame) + 1, name="row")
    return frame.dropna(how="all")


def _text(path: Path, encoding: str | None, layout: Layout) -> str:
    from bs4 import UnicodeDammit

    # Other code pages cannot be told from Windows-1252 by a few names, so they must be stated.
    candidates = [encoding] if encoding else ["utf-8", "windows-1252"]
    decoded = UnicodeDammit(path.read_bytes(), user_encodings=candidates)
    text = decoded.unicode_markup or ""
    allowed = (decoded.detector.sniffed_encoding, *map(decoded.find_codec, candidates))
    guessed = decoded.original_encoding not in allowed or decoded.contains_replacement_characters
    if text and (guessed or "\0" in text):
        line = text.count("\n", 0, max(text.find("\0"), 0)) + 1
        cause = "" if guessed else f"line {line} holds a NUL character, so "
        raise InputError(
            f"{cause}it is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}; name its "
            f"encoding with {layout.option('encoding')}, or give it the ending of its format, "
            f"one of {some(['.csv', '.parquet', *_WORKBOOKS, *READERS], 20)}"
        )
    return text.lstrip("\ufeff")


def _workbook(path: Path, wanted: set[str], sheet: str | None, layout: Layout) -> pd.DataFrame:
    """The visible sheet that has the wanted columns. A hidden one is read only by its name."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    unpacking.check_workbook(path, sheet)
    with CalamineWorkbook.from_path(path) as book:

        def best_of(names: list[str]) -> tuple[int, list[str], Any]:
            """The most wanted names in one row, the sheets that have so many, and the first."""
            most, best, first = -2, list[str](), None
            for name in names:
                cells = book.get_sheet_by_name(name, load_merged_cells=False)
                top = []
                if cells.end:
                    check_size(*cells.end)  # the rows are padded from A1
                    top = cells.to_python(skip_empty_area=False, nrows=delimited.TOP)
                found = max((delimited.matches(row, wanted) for row in top), default=-1)
                if found > most:
                    most, best, first = found, [], cells
                best += [name] * (found == most)
            return most, best, first

        if sheet is None:
            visible = SheetVisibleEnum.Visible
            names = [item.name for item in book.sheets_metadata if item.visible == visible]
        elif not (names := [name for name in book.sheet_names if fold(name) == fold(sheet)]):
            raise unknown("sheet", sheet, book.sheet_names)
        found, best, cells = best_of(names)
        if len(best) > 1 and found == len(wanted):
            raise InputError(
                f"the sheets {some(map(repr, best))} all have these columns; "
                f"choose one, as in {layout.option('sheet', best[0])}"
            )
        if sheet is None and found < len(wanted):
            more, hidden, _ = best_of([name for name in book.sheet_names if name not in names])
            if more == len(wanted) or not names:
                raise InputError(
                    f"no visible sheet has these columns, and {hidden[0]!r} is hidden; check the "
                    f"columns' names, or read it with {layout.option('sheet', hidden[0])}"
                )
        rows = cells.to_python(skip_empty_area=False)
    return delimited.frame_of(enumerate(rows, 1), wanted, "sheet row")


def _parquet(path: Path) -> pd.DataFrame:
    path = path.absolute()  # pyarrow takes a relative path with a colon for a URI
    unpacking.check_parquet(path)
    frame = pd.read_parquet(path)
    return frame.reset_index(allow_duplicates=True) if any(frame.index.names) else frame
