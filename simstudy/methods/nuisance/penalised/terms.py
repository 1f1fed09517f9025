"""The nonlinear terms that a regression may add, and a quick screen of them all."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from simstudy.cohort import Floats

#: Where steps are tried, in standard deviations from a covariate's centre.
_STEPS = (-0.8, 0.0, 0.8)
#: The most terms of a kind that the screen passes on.
_MOST = 50


@dataclass(frozen=True)
class Product:
    """The interaction of two covariates, or the square of one."""

    first: int
    second: int

    def column(self, covariates: Floats) -> Floats:
        return covariates[self.first] * covariates[self.second]


@dataclass(frozen=True)
class Step:
    """A smooth step in one covariate."""

    covariate: int
    at: float

    def column(self, covariates: Floats) -> Floats:
        return _step(covariates[self.covariate], self.at)


Term: TypeAlias = Product | Step


def _step(values: Floats, at: float) -> Floats:
    return np.tanh(3 * (values - at))


def candidates(p: int) -> int:
    return p * (p + 1) // 2 + p * len(_STEPS)


def expanded(covariates: Floats, terms: tuple[Term, ...]) -> Floats:
    """The (p, n) covariates, and then the centred terms."""
    columns = (term.column(covariates) for term in terms)
    return np.vstack([covariates, *(column - column.mean() for column in columns)])


def screened(covariates: Floats, residuals: Floats, least: float) -> list[Term]:
    """The terms whose rough score statistic exceeds `least`, from the largest down.

    The statistic's variance is empirical, so that a few subjects alone cannot make it large.
    """
    n, squares = len(residuals), residuals**2
    weighted, mean = covariates * residuals, covariates @ covariates.T / n
    variance = weighted**2 @ (covariates**2).T - 2 * mean * (weighted @ weighted.T)
    variance += mean**2 * squares.sum()
    products = np.triu((weighted @ covariates.T) ** 2 / np.maximum(variance, 1e-9))

    steps = np.empty((len(covariates), len(_STEPS)))
    for k, at in enumerate(_STEPS):
        columns = _step(covariates, at)
        columns -= columns.mean(axis=1, keepdims=True)
        # Only the part that the covariate's linear term lacks can count.
        slopes = np.einsum("ji,ji->j", columns, covariates) / (n * mean.diagonal())
        columns -= slopes[:, None] * covariates
        steps[:, k] = (columns @ residuals) ** 2 / np.maximum(columns**2 @ squares, 1e-9)

    found: list[tuple[float, Term]] = []
    found += [(products[j, k], Product(j, k)) for j, k in _largest(products, least)]
    found += [(steps[j, k], Step(j, _STEPS[k])) for j, k in _largest(steps, least)]
    return [term for _, term in sorted(found, key=lambda pair: -pair[0])]


def _largest(values: Floats, least: float) -> list[list[int]]:
    passed = values > least
    return np.argwhere(passed)[np.argsort(-values[passed])[:_MOST]].tolist()
