"""What a report leaves out because it would point at a few subjects, or at the user's folders.

A report is passed on, where effects.csv and the `Analysis` stay with the cohort.
"""

import os
import re
from collections.abc import Mapping
from pathlib import PurePosixPath, PureWindowsPath

import numpy as np
import pandas as pd

from simstudy.cohort import ARMS, Floats

#: No level, range or cell of fewer subjects than this is shown.
FEW = 5
RARE = "(rare levels)"


def is_few(count: float) -> bool:
    return 0 < count < FEW


def shown_count(count: int) -> str:
    return f"<{FEW}" if is_few(count) else f"{count:,}"


def singles_out(values: Floats) -> bool:
    """Whether all but a few subjects share one value, so that a mean or a slope is about those."""
    values = values[~np.isnan(values)]
    if len(values) < FEW:
        return True
    # A value that all but a few of many share is their median.
    return is_few(int(np.count_nonzero(values != np.median(values))))


def without_rows(note: str) -> str:
    """A note on how the table was read, less its list of lines or rows."""
    return re.sub(r": (?:\w+ )?(?:line|row)s? [-\d].*", ".", note)


def without_folders(setting: object) -> object:
    """A method's setting, with only the last part of each absolute path."""
    if isinstance(setting, Mapping):
        return {key: without_folders(value) for key, value in setting.items()}
    if isinstance(setting, list | tuple):
        return [without_folders(value) for value in setting]
    if isinstance(setting, str | os.PathLike):
        text = str(setting)
        for path in (PureWindowsPath(text), PurePosixPath(text)):
            if path.is_absolute() or text.startswith("~"):
                return path.name
        return text
    plain = setting is None or isinstance(setting, int | float | np.number)
    return setting if plain else type(setting).__name__


def hidden_cells(baseline: pd.DataFrame) -> pd.DataFrame:
    """For each line of a baseline table and each arm, whether its figures are withheld."""
    hidden = {}
    levels = baseline.binary & (baseline.level != "(missing)")
    for arm in ARMS:
        n = baseline[f"{arm}_n"]
        count = (n * baseline[f"{arm}_mean"]).round().where(baseline.binary)
        hide = baseline.singling | n.map(is_few) | count.map(is_few) | (n - count).map(is_few)
        for _, own in count[levels].groupby(baseline.covariate):
            # One hidden level would be the arm's size less the others, so a second goes with it.
            others = own[~hide[own.index] & (own > 0)]
            if hide[own.index].sum() == 1 and len(others):
                hide[others.idxmin()] = True
        hidden[arm] = hide
    return pd.DataFrame(hidden)
