"""The results of an analysis, from which its summary and its report are written."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from simstudy.analysis import fitting
from simstudy.analysis.balance import Balance
from simstudy.analysis.estimation import AverageEffect
from simstudy.analysis.individual import Individual
from simstudy.errors import FitError, InputError
from simstudy.io.data import Data


@dataclass(frozen=True, repr=False)
class AnalysisRecord:
    """All that an `Analysis` holds."""

    #: The file's name, or "" for a DataFrame.
    source: str
    data: Data
    #: The columns that tie a row of the input to its effect.
    keys: pd.DataFrame
    average: AverageEffect
    averages: pd.DataFrame
    balance: Balance
    #: None for an average-effect method, and where the default method cannot be fitted.
    individual: Individual | None
    settings: dict[str, Any] = field(default_factory=dict)
    #: Why the default method gives no individual effects, if it does not.
    unfitted: str = ""
    #: The files that were read, which writing must spare.
    inputs: tuple[Path, ...] = ()

    @property
    def _individual(self) -> Individual:
        if self.unfitted:
            raise FitError(f"{self.settings['method']}: {self.unfitted}")
        if self.individual is None:
            raise InputError(f"{self.settings['method']} gives only an average effect")
        return self.individual

    @property
    def effects(self) -> pd.DataFrame:
        """The table of `estimate`, with each subject's propensity and any supported subgroup."""
        table = self._individual.table.assign(propensity=self.balance.propensity)
        return fitting.on_index(table, self.data)
