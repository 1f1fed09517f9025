"""The tables with one row for each subject, which join back to the input."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from simstudy.analysis.layout import PLACES, tidy
from simstudy.errors import InputError
from simstudy.files import replacing
from simstudy.report.table import spreadsheet_text

EFFECTS, PREDICTIONS = "effects.csv", "predictions.csv"
#: Lists those of the two files that an analysis wrote here, and so may replace.
_WRITTEN = ".subjects.json"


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


def _written(folder: Path) -> list[str]:
    try:
        return json.loads((folder / _WRITTEN).read_bytes())
    except (OSError, ValueError):
        return []


def check_folder(folder: Path) -> None:
    """Refuse, before the work, a folder where an analysis would overwrite something else."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; the report needs a folder")
    foreign = () if (folder / _WRITTEN).exists() else ("index.html",)
    for name in (EFFECTS, PREDICTIONS, *foreign):
        if (folder / name).exists() and name not in _written(folder):
            raise InputError(f"{folder / name} is not from an analysis; choose another folder")


def write_subjects(folder: Path, tables: Mapping[str, tuple[pd.DataFrame, pd.DataFrame]]) -> None:
    """Write each file's keys and results side by side, and remove an earlier analysis's files."""
    check_folder(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in {EFFECTS, PREDICTIONS} - tables.keys():
            (folder / name).unlink(missing_ok=True)
        with replacing(folder / _WRITTEN) as draft:
            draft.write_text(json.dumps(list(tables)))
        for name, (keys, results) in tables.items():
            with replacing(folder / name) as draft:
                _joined(keys, results).to_csv(draft, index=False, lineterminator="\n")
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None


def _joined(keys: pd.DataFrame, results: pd.DataFrame) -> pd.DataFrame:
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
