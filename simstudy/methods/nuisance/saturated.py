"""Saturated models: a proportion or a product-limit curve for each pattern of covariates.

Their `x` is one column, the cell of each subject. A cell that their sample lacks gets the fit to
the whole sample; the estimators report how many there are.
"""

from dataclasses import dataclass

import numpy as np

from simstudy.cohort import Flags, Floats, Ints, Sample
from simstudy.curves import GridCurves
from simstudy.errors import FitError
from simstudy.methods.base import Classifier, Learner, Model, Probabilities
from simstudy.methods.nuisance.product_limit import LifeTable
from simstudy.methods.nuisance.quadrature import CellCurves

#: Cells times event times, in one arm.
_MAX_VALUES = 20_000_000


def cells(x: Floats) -> Ints:
    """Number the distinct rows of `x`."""
    cell, count = np.zeros(len(x), dtype=np.int64), 1
    for column in x.T:
        levels = np.unique(column)
        cell, count = cell * len(levels) + np.searchsorted(levels, column), count * len(levels)
        if count > len(x):
            used, cell = np.unique(cell, return_inverse=True)
            count = len(used)
    sizes = np.bincount(cell)
    if 2 * (alone := np.count_nonzero(sizes == 1)) > len(x):
        raise FitError(
            f"{alone} of {len(x)} subjects share their covariates with nobody; "
            "a saturated model needs a few covariates with few values"
        )
    return (np.cumsum(sizes > 0) - 1)[cell]


def _cell(x: Floats) -> Ints:
    return x[:, 0].astype(np.intp)


@dataclass(frozen=True)
class Shares(Probabilities):
    share: Floats

    def predict(self, x: Floats) -> Floats:
        return self.share[_cell(x)]


@dataclass(frozen=True)
class CellShares(Classifier):
    count: int

    def fit(self, x: Floats, label: Flags, rng: np.random.Generator) -> Shares:
        cases, sizes = (np.bincount(_cell(x), w, self.count) for w in (label, None))
        return Shares(np.where(sizes > 0, cases / np.maximum(sizes, 1), label.mean()))


@dataclass(frozen=True)
class CellModel(Model):
    curves: GridCurves
    block: int = 1 << 24

    def predict(self, x: Floats) -> CellCurves:
        return CellCurves(self.curves, _cell(x))


@dataclass(frozen=True)
class CellKaplanMeier(Learner):
    count: int

    def fit(self, sample: Sample, rng: np.random.Generator) -> CellModel:
        if self.count * len(np.unique(sample.time[sample.event])) > _MAX_VALUES:
            raise FitError(f"{self.count} cells are too many to keep a curve for each")
        cell = _cell(sample.x)
        table = LifeTable.of(sample.time, sample.event, group=cell, groups=self.count)
        if (empty := np.bincount(cell, minlength=self.count) == 0).any():
            for counts in (table.deaths, table.at_risk):
                counts[empty] = counts.sum(axis=0)
        return CellModel(table.curves())
