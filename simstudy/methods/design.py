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
        kept = []
        for j in range(x.shape[1]):
            # Gaussian elimination leaves the variance that the kept columns do not explain.
            if gram[j, j] > 1e-10 * variance[j] + (1e-11 * centre[j]) ** 2:
                kept.append(j)
                gram[j:, j:] -= np.outer(gram[j:, j], gram[j, j:] / gram[j, j])
        return cls(np.array(kept, dtype=np.intp), centre[kept], np.sqrt(variance[kept]))

    def __call__(self, x: Floats) -> Floats:
        return (x.take(self.kept, axis=1) - self.centre) / self.spread

    def combine(self, x: Floats, coefficients: Floats) -> Floats:
        """`self(x) @ coefficients`, without forming the matrix."""
        weights = np.zeros(x.shape[1])
        weights[self.kept] = coefficients / self.spread
        return x @ weights - self.centre @ weights[self.kept]
