"""Standardised design matrices of full rank, for the regression models."""

from dataclasses import dataclass

import numpy as np

from simstudy.cohort import Floats, Ints


@dataclass(frozen=True)
class Design:
    """Centres and scales the `kept` columns.

    A column that is constant, or a combination of earlier ones, says nothing about its own
    coefficient. It is left out, which sets that coefficient to zero.
    """

    kept: Ints
    centre: Floats
    spread: Floats

    @classmethod
    def of(cls, x: Floats) -> "Design":
        centre = np.full(len(x), 1 / len(x)) @ x
        centred = x - centre
        gram = centred.T @ centred / len(x)
        variance = gram.diagonal().copy()
        # A Cholesky factor of the kept columns leaves the variance that they do not explain.
        factor, unexplained = np.empty((min(x.shape), x.shape[1])), variance.copy()
        kept: list[int] = []
        for j in range(x.shape[1]):
            k = len(kept)
            if k < len(x) - 1 and unexplained[j] > 1e-10 * variance[j] + (1e-11 * centre[j]) ** 2:
                kept.append(j)
                row = gram[j, j:] - factor[:k, j] @ factor[:k, j:]
                factor[k, j:] = row / np.sqrt(unexplained[j])
                unexplained[j:] -= factor[k, j:] ** 2
        return cls(np.array(kept, dtype=np.intp), centre[kept], np.sqrt(variance[kept]))

    def __call__(self, x: Floats) -> Floats:
        return (x.take(self.kept, axis=1) - self.centre) / self.spread

    def combine(self, x: Floats, coefficients: Floats) -> Floats:
        """`self(x) @ coefficients`, without forming the matrix."""
        weights = np.zeros(x.shape[1])
        weights[self.kept] = coefficients / self.spread
        return x @ weights - self.centre @ weights[self.kept]
