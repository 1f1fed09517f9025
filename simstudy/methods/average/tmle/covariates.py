"""Covariates on a common scale, on which no single value can dominate a regression."""

import numpy as np
from scipy.linalg import eigh

from simstudy.cohort import Floats

#: Values keep their spacing up to this many robust standard deviations from the median. Beyond,
#: they grow as a logarithm, and never pass the second figure.
_LINEAR, _FURTHEST = 3.0, 6.0
#: The most columns that the models get, which bounds their cost.
MAX_COLUMNS = 200


def resistant(x: Floats) -> Floats:
    """The centred, rescaled columns of `x` that vary, as (p, n).

    A column of two values becomes 0 and 2, so that a balanced one has a standard deviation of 1,
    and a rare one does not gain leverage by being rare.
    """
    columns = np.array(x.T, dtype=np.float64, order="C")
    low, high = columns.min(axis=1), columns.max(axis=1)
    varies = high - low > 1e-11 * np.abs(high)
    for j in np.flatnonzero(varies):
        column = columns[j]
        top = column == high[j]
        column[:] = 2.0 * top if (top | (column == low[j])).all() else _compressed(column)
        column -= column.mean()
    return columns if varies.all() else columns[varies]


def _compressed(values: Floats) -> Floats:
    q05, q25, median, q75, q95 = np.quantile(values, [0.05, 0.25, 0.5, 0.75, 0.95])
    distance = np.abs(values - median)
    # Each is the standard deviation of a normal covariate. The second serves a skewed one, and
    # the last one that nearly always has the same value.
    spread = max((q75 - q25) / 1.349, (q95 - q05) / 3.29) or np.median(distance[distance > 0]) / 2
    distance /= spread
    beyond = np.log1p(np.maximum(distance - _LINEAR, 0.0))
    size = np.minimum(np.minimum(distance, _LINEAR) + beyond, _FURTHEST)
    return np.copysign(size, values - median)


def reduced(columns: Floats, residuals: list[Floats]) -> Floats:
    """At most MAX_COLUMNS: those that clearly predict a residual, and the rest's main components.

    `residuals` are those of the three models without covariates.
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
    return np.vstack([columns[kept], components[values > 1e-9 * values[-1]]])
