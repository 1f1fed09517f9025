"""From rows of cells to a table: the header among titles, and the rows among empty ones.

`csv` parts the cells. `pandas.read_csv` would silently pad a row that has lost a cell, and both it
and pyarrow would join the rows between two stray quotes.
"""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import pandas as pd

from simstudy.errors import InputError
from simstudy.io.cells import SEPARATOR, number_text
from simstudy.io.layout import check_size, fold, tidy

#: The header is sought in this many rows.
TOP = 200
_SEPARATORS = (",", ";", "\t", "|", " ")
_BLOCK = 1 << 18  # cells held as Python objects at once

Row = tuple[int, Sequence[Any]]


def matches(cells: Sequence[Any], wanted: set[str]) -> int:
    return len(wanted & {fold(_as_text(cell)) for cell in cells})


def delimited(text: str, wanted: set[str]) -> pd.DataFrame:
    """The separator is the one that parts the wanted names; a title misleads `csv.Sniffer`."""
    lines = list(islice(io.StringIO(text[: 1 << 20], newline=""), TOP))

    def cells(separator: str) -> list[list[str]]:
        return [next(_reader([line[:100_000]], separator), []) for line in lines]

    def score(separator: str) -> tuple[int, bool, int]:
        rows = cells(separator)
        found = max((matches(row, wanted) for row in rows), default=0)
        # A title, or a misspelt header, may well have the names between spaces.
        if separator == " " and found < len(wanted):
            return -1, False, 0
        return found, separator != " ", min((len(row) for row in rows[-3:] if row), default=0)

    separator = max(_SEPARATORS, key=score)
    # A quote that a title leaves open must not swallow the header.
    rows = cells(separator)
    skip = next((at for at, row in enumerate(rows) if matches(row, wanted) == len(wanted)), 0)
    skip = skip if skip and not lines[skip].count('"') % 2 else 0
    frame = frame_of(_records(text, separator, skip), wanted, "line")
    frame.attrs[SEPARATOR] = separator
    return frame


def _reader(lines: Iterable[str], separator: str) -> Any:
    if separator == " ":
        lines = (line.strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _records(text: str, separator: str, skip: int) -> Iterator[Row]:
    # Decoded line by line: a StringIO would hold four bytes for each character.
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8", newline="")
    reader, line = _reader(islice(lines, skip, None), separator), skip + 1
    try:
        for cells in reader:
            end = skip + reader.line_num + 1
            # A note may run over several lines, but not over lines that look like whole rows.
            if end > line + 1 and any(_holds_rows(cell, separator, cells) for cell in cells):
                raise csv.Error
            yield line, cells
            line = end
    except csv.Error:
        raise InputError(f"line {line} opens a quotation mark and does not close it") from None


def _holds_rows(cell: str, separator: str, cells: Sequence[str]) -> bool:
    return any(part.count(separator) >= max(len(cells) - 1, 2) for part in cell.splitlines()[1:])


def frame_of(rows: Iterable[Row], wanted: set[str], noun: str) -> pd.DataFrame:
    """A table of text from numbered rows; `noun` names its index."""
    filled = (row for row in rows if any(cell != "" and tidy(cell) for cell in row[1]))
    top = list(islice(filled, TOP))
    if not top:
        raise InputError("it is empty")
    # Failing any of the names, the first of the fullest rows.
    at = max(
        range(len(top)),
        key=lambda k: (
            (found := matches(top[k][1], wanted)),
            found < len(wanted) and sum(cell != "" for cell in top[k][1]),
        ),
    )
    first, header, body = top[at][0], list(top[at][1]), top[at + 1 :]
    # R leaves its row names without a heading.
    if body and all(len(cells) == len(header) + 1 for _, cells in body):
        starts = {cells[0] for _, cells in body}
        if len(starts) == len(body) and any(tidy(cells[-1]) for _, cells in body):
            header.insert(0, "")
    names = [tidy(_as_text(cell)) for cell in header]
    width, named = len(names), max(j for j, name in enumerate(names) if name) + 1

    def checked() -> Iterator[tuple[Any, ...]]:
        """Flat tuples, which the garbage collector soon ignores; lists would treble the time."""
        for place, cells in chain(body, filled):
            if len(cells) != width:
                if 1 < len(cells) < named or any(map(tidy, cells[width:])):
                    raise InputError(
                        f"{noun} {place} has {len(cells)} cells, but the header ({noun} {first}) "
                        f"has {width}; a cell that holds the separator needs quotation marks"
                    )
                cells = [*cells, *[""] * width][:width]
            if cells != header:  # files that were joined end to end repeat it
                yield place, *cells

    blocks, count, source = [], 0, checked()
    while block := list(islice(source, max(_BLOCK // width, 1))):
        count += len(block)
        check_size(count, width)
        flat = list(chain.from_iterable(block))
        places, *columns = (flat[j :: width + 1] for j in range(width + 1))
        texts = columns if noun == "line" else (list(map(_as_text, c)) for c in columns)
        arrays = {j: pd.array(c, dtype="string[pyarrow]") for j, c in enumerate(texts)}
        blocks.append(pd.DataFrame(arrays, index=pd.Index(places, name=noun)))
    if not blocks:
        raise InputError(f"it has no rows below its header ({noun} {first})")
    return pd.concat(blocks).set_axis(names, axis=1)


def _as_text(cell: Any) -> str:
    return number_text(cell) if isinstance(cell, float) else str(cell)
