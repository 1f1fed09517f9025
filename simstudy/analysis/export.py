"""The tables with one row for each subject, which join back to the input."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from simstudy.io.layout import PLACES, tidy
from simstudy.render.table import spreadsheet_text

EFFECTS, PREDICTIONS = "effects.csv", "predictions.csv"


def keys_of(frame: pd.DataFrame, identifiers: Iterable[int]) -> pd.DataFrame:
    """Each row's number among the data, its place in a file or its label, and its identifiers."""
    index = frame.index
    numbered = index.name == "row" and index.dtype.kind == "i"
    keys = [pd.Series(index if numbered else np.arange(1, len(frame) + 1), name="row")]
    if not numbered and (index.name in PLACES or not index.equals(pd.RangeIndex(len(frame)))):
        for level, name in enumerate(index.names):
            keys.append(pd.Series(index.get_level_values(level), name=name or "index"))
    for j in identifiers:
        name = tidy(frame.columns[j]) or f"column {j + 1}"
        keys.append(frame.iloc[:, j].reset_index(drop=True).convert_dtypes().rename(name))
    return pd.concat(keys, axis=1)


def joined(keys: pd.DataFrame, results: pd.DataFrame) -> pd.DataFrame:
    """The keys and the results side by side, with text that stays text in a spreadsheet."""
    columns: dict[str, pd.Series] = {}
    for part in (keys, results.reset_index(drop=True)):
        for label, column in part.items():
            name = spreadsheet_text(str(label))
            while name in columns or (part is keys and name in results):
                name += " (input)"
            if column.dtype.kind == "O":
                text = column.astype(object)
                column = text.map(lambda cell: spreadsheet_text(str(cell)), na_action="ignore")
            columns[name] = column
    return pd.DataFrame(columns)
