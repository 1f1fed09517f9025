"""Penalised spline bases for additive models: thin-plate regression splines (Wood, 2003)."""

from dataclasses import dataclass

import numpy as np

from simstudy.cohort import Floats, Ints
from simstudy.methods.regression.design import Design

# A basis is a few leading eigenvectors of a kernel over a covariate's distinct values. They are
# so smooth that this many weighted knots for each can stand in for thousands of values.
_KNOTS_PER_DIMENSION = 4


@dataclass(frozen=True)
class Splines:
    """m natural cubic splines on shared knots, each a straight line beyond the outer two."""

    knots: Floats
    #: (4, m, knots + 1): the coefficient of each power of the distance from a cell's left knot.
    #: Cell 0 lies before the first knot, and measures from it.
    pieces: Floats

    @classmethod
    def radial(cls, knots: Floats, weights: Floats) -> "Splines":
        """Σ_a weights[a] |x - knots[a]|³ / 12; `weights` is (knots, m), orthogonal to 1 and x."""
        gap = np.append(knots[0], knots) - knots[:, None]
        side = np.where(np.arange(len(knots) + 1) > np.arange(len(knots))[:, None], 1.0, -1.0)
        size = np.abs(gap)
        pieces = weights.T @ np.stack([size * gap**2 / 12, size * gap / 4, size / 4, side / 12])
        pieces[2:, :, [0, -1]] = 0.0  # already so, but for rounding that a cube would magnify
        return cls(knots, pieces)

    def __call__(self, values: Floats) -> Floats:
        """Every spline at `values`, as (m, n)."""
        cell = np.searchsorted(self.knots, values, side="right")
        distance = values - np.append(self.knots[0], self.knots)[cell]
        result = self.pieces[3].take(cell, axis=1)
        for piece in self.pieces[2::-1]:
            result *= distance
            result += piece.take(cell, axis=1)
        return result

    def mixed(self, weights: Floats) -> "Splines":
        """The combinations that the rows of `weights` give."""
        return Splines(self.knots, weights @ self.pieces)

    def minus_lines(self, intercepts: Floats, slopes: Floats) -> "Splines":
        pieces = self.pieces.copy()
        pieces[0] -= intercepts[:, None] + np.outer(slopes, np.append(self.knots[0], self.knots))
        pieces[1] -= slopes[:, None]
        return Splines(self.knots, pieces)


def thin_plate(distinct: Floats, size: int) -> Splines:
    """The curved part of the basis of dimension `size`, on at least three increasing values.

    The splines are orthonormal in their second derivatives, so ∫f″² is a sum of squares.
    """
    ranks = np.arange(len(distinct))
    if len(ranks) > (count := _KNOTS_PER_DIMENSION * size):
        # Closer in rank towards the ends, where values are usually further apart.
        shares = (1 - np.cos(np.linspace(0, np.pi, count))) / 2
        ranks = np.unique(np.rint(shares * ranks[-1]).astype(np.intp))
    knots = distinct[ranks]
    root = np.sqrt(np.diff((ranks[1:] + ranks[:-1]) / 2, prepend=-0.5, append=ranks[-1] + 0.5))
    kernel = np.abs(knots - knots[:, None]) ** 3 / 12
    values, vectors = np.linalg.eigh(root[:, None] * kernel * root)
    leading = root[:, None] * vectors[:, np.argsort(-np.abs(values))[:size]]
    lines = np.stack([np.ones(len(knots)), knots])
    weights = leading @ np.linalg.svd(lines @ leading)[2][2:].T
    roughness, rotation = np.linalg.eigh(weights.T @ kernel @ weights)
    resolved = roughness > 1e-13 * np.abs(values).max()  # the rest is rounding
    return Splines.radial(knots, weights @ (rotation[:, resolved] / np.sqrt(roughness[resolved])))


@dataclass(frozen=True)
class AdditiveBasis:
    """A linear column for each covariate that `design` keeps, then each smooth's curved columns.

    Over the training rows every column has mean 0 and variance 1, and one covariate's columns
    are uncorrelated. A smooth's ∫f″², on its standardised covariate, is Σ roughness × coefficient².
    """

    design: Design
    #: By the position of their covariate among the design's columns.
    smooths: dict[int, Splines]
    #: For each column; 0 for a linear one.
    roughness: Floats
    #: For each column, the position of its covariate among the design's columns.
    covariate: Ints

    @classmethod
    def of(cls, x: Floats, size: int, min_distinct: int = 3) -> tuple["AdditiveBasis", Floats]:
        """The basis for these training rows, and its columns there as (columns, n).

        A covariate with at least `min_distinct` values gets a smooth of dimension up to `size`,
        counting the constant and the line.
        """
        design = Design.of(x)
        linear = np.ascontiguousarray(design(x).T)
        smooths, columns = {}, [linear]
        roughness, covariate = [np.zeros(len(linear))], [np.arange(len(linear))]
        for j, values in enumerate(linear):
            distinct = np.unique(values)
            if len(distinct) < min_distinct:
                continue
            splines = thin_plate(distinct, size)
            curved = splines(values)
            intercepts, slopes = curved.mean(axis=1), curved @ values / len(x)
            curved -= intercepts[:, None] + slopes[:, None] * values
            variance, rotation = np.linalg.eigh(curved @ curved.T / len(x))
            resolved = variance > 1e-12 * variance.max(initial=1e-8)
            if resolved.any():
                weights = (rotation[:, resolved] / np.sqrt(variance[resolved])).T
                smooths[j] = splines.minus_lines(intercepts, slopes).mixed(weights)
                columns.append(weights @ curved)
                roughness.append(1 / variance[resolved])
                covariate.append(np.full(len(weights), j))
        basis = cls(design, smooths, np.concatenate(roughness), np.concatenate(covariate))
        return basis, np.concatenate(columns)

    @property
    def members(self) -> Floats:
        """(smooths, columns): 1 where a column is among a smooth's curved ones, otherwise 0."""
        owners = np.array(list(self.smooths), dtype=np.intp)
        return ((self.covariate == owners[:, None]) & (self.roughness > 0)).astype(np.float64)

    def __call__(self, x: Floats) -> Floats:
        """The columns at the rows of `x`, as (columns, n)."""
        linear = self.design(x).T
        return np.concatenate([linear, *(s(linear[j]) for j, s in self.smooths.items())])

    def combine(self, x: Floats, coefficients: Floats) -> Floats:
        """`coefficients @ self(x)`, without forming the columns."""
        linear = self.design(x).T
        total = coefficients[: len(linear)] @ linear
        for (j, splines), member in zip(self.smooths.items(), self.members, strict=True):
            total += splines.mixed(coefficients[None, member > 0])(linear[j])[0]
        return total

    def smoothing_for(self, freedom: float, information: float) -> Floats:
        """Each smooth's log λ that leaves it `freedom` degrees of freedom, its line included.

        `information` is what the likelihood holds on a column's coefficient: the sum of the rows'
        weights, which are taken as equal.
        """
        found = []
        for member in self.members:
            relative = np.log(self.roughness[member > 0] / information)
            grid = np.arange(12 - relative.min(), -12 - relative.max(), -0.1)
            curved = (1 / (1 + np.exp(grid[:, None] + relative))).sum(axis=1)
            found.append(np.interp(freedom - 1, curved, grid))
        return np.array(found)

    def penalty(self, log_smoothing: Floats) -> Floats:
        """The diagonal of Σ λ_j P_j, which has nothing off it."""
        return self.roughness * (np.exp(log_smoothing) @ self.members)
