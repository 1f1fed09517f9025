"""Covariates on a common scale, on which no single value can dominate a regression."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import eigh

from simstudy.cohort import Floats
from simstudy.methods.nuisance.penalised.likelihoods import Likelihood

#: Values keep their spacing up to this many robust standard deviations from the median. Beyond,
#: they grow as a logarithm, and never pass the second figure.
_LINEAR, _FURTHEST = 3.0, 6.0
#: The most columns that the models get, which bounds their cost.
MAX_COLUMNS = 200


@dataclass(frozen=True)
class ResistantScaling:
    """Puts further subjects' (n, p) covariates on the scale of a sample's, as (columns, n)."""

    #: The function that rescales each covariate that varies, by its position.
    rescale: dict[int, Callable[[Floats], Floats]]
    centres: Floats
    #: Reduces more than MAX_COLUMNS covariates to that many.
    projection: Floats | None

    def __call__(self, x: Floats) -> Floats:
        columns = np.empty((len(self.rescale), len(x)))
        for column, (j, rescale) in zip(columns, self.rescale.items(), strict=True):
            column[:] = rescale(x[:, j])
        columns -= self.centres[:, None]
        return columns if self.projection is None else self.projection @ columns


def resistant(x: Floats, *models: Likelihood) -> tuple[Floats, ResistantScaling]:
    """The centred, rescaled columns of `x` that vary, as (p, n), and the scaling that gives them.

    A column of two values becomes 0 and 2, so that a balanced one has a standard deviation of 1,
    and a rare one does not gain leverage by being rare. Of too many columns, those that matter
    to one of the `models` are kept as they are.
    """
    columns: Floats = np.array(x.T, dtype=np.float64, order="C")
    low, high = columns.min(axis=1), columns.max(axis=1)
    varies = high - low > 1e-11 * np.abs(high)
    rescale: dict[int, Callable[[Floats], Floats]] = {}
    for j in np.flatnonzero(varies).tolist():
        column = columns[j]
        binary = ((column == high[j]) | (column == low[j])).all()
        rescale[j] = partial(_indicator, low[j], high[j]) if binary else _compression(column)
        column[:] = rescale[j](column)
    columns = columns if varies.all() else columns[varies]
    centres, projection = columns.mean(axis=1), None
    columns -= centres[:, None]
    if len(columns) > MAX_COLUMNS:
        residuals = [model.residuals(columns[:0], np.empty(0)) for model in models]
        columns, projection = _reduced(columns, residuals)
    return columns, ResistantScaling(rescale, centres, projection)


def _indicator(low: float, high: float, values: Floats) -> Floats:
    return 2 * (np.clip(values, low, high) - low) / (high - low)


def _compression(values: Floats) -> Callable[[Floats], Floats]:
    q05, q25, median, q75, q95 = np.quantile(values, [0.05, 0.25, 0.5, 0.75, 0.95])
    # Each is the standard deviation of a normal covariate. The second serves a skewed one, and
    # the last one that nearly always has the same value.
    spread = max((q75 - q25) / 1.349, (q95 - q05) / 3.29)
    spread = spread or np.median(np.abs(values[values != median] - median)) / 2
    return partial(_compressed, median, spread)


def _compressed(median: float, spread: float, values: Floats) -> Floats:
    deviation = values - median
    distance = np.abs(deviation) / spread
    beyond = np.log1p(np.maximum(distance - _LINEAR, 0.0))
    return np.copysign(np.minimum(np.minimum(distance, _LINEAR) + beyond, _FURTHEST), deviation)


def _reduced(columns: Floats, residuals: list[Floats]) -> tuple[Floats, Floats]:
    """At most MAX_COLUMNS: those that clearly predict a residual, and the rest's main components.

    `residuals` are those of models without covariates. Also gives the matrix of this projection.
    """
    squares = columns**2
    evidence = np.max([(columns @ r) ** 2 / (squares @ r**2 + 1e-300) for r in residuals], axis=0)
    kept = np.argsort(-evidence)[: MAX_COLUMNS // 2]
    kept = kept[evidence[kept] > 2 * np.log(len(columns))]
    rest = np.delete(columns, kept, axis=0)
    size = min(rest.shape)
    wide = size < len(rest)
    largest = max(size - (MAX_COLUMNS - len(kept)), 0), size - 1
    values, vectors = eigh(rest.T @ rest if wide else rest @ rest.T, subset_by_index=largest)
    components = (vectors * np.sqrt(np.maximum(values, 0.0))).T if wide else vectors.T @ rest
    real = values > 1e-9 * values[-1]
    loadings = components[real] @ rest.T / values[real, None] if wide else vectors.T[real]
    projection = np.zeros((len(kept) + len(loadings), len(columns)))
    projection[np.arange(len(kept)), kept] = 1.0
    projection[len(kept) :, np.delete(np.arange(len(columns)), kept)] = loadings
    return np.vstack([columns[kept], components[real]]), projection
