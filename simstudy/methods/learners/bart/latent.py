"""Responses that are known only to lie on one side of a bound: censored times, binary labels."""

import math

import numpy as np
from numpy.random import Generator

from simstudy.cohort import Floats, Ints
from simstudy.compiled import kernel
from simstudy.methods.learners.bart.source import Source


class Latent:
    """The `rows` whose response lies above (`side` 1) or below (-1) its starting value."""

    def __init__(self, rows: Ints, side: Floats | float = 1.0) -> None:
        self.rows = rows
        self.side = np.broadcast_to(side, len(rows)).astype(np.float64)
        #: How far each imputed response lies from its bound, in fixed-point steps.
        self.excess = np.zeros(len(rows))

    def update(self, source: Source, residual: Ints, sigma: float) -> None:
        if len(self.rows):
            _impute(source, residual, self.rows, self.side, self.excess, sigma)


@kernel(forceinline=True, _nrt=False)
def normal_above(rng: Generator, bound: float) -> float:
    """A standard normal draw, given that it exceeds `bound`."""
    if bound < 0.5:
        while True:
            draw = rng.standard_normal()
            draw = abs(draw) if bound > 0 else draw
            if draw > bound:
                return draw
    # Exponential rejection (Robert, 1995) stays efficient however far out the bound lies.
    rate = (bound + math.sqrt(bound * bound + 4)) / 2
    while True:
        draw = bound + rng.standard_exponential() / rate
        if 2 * rng.standard_exponential() > (draw - rate) ** 2:
            return draw


@kernel()
def _impute(
    source: Source, residual: Ints, rows: Ints, side: Floats, excess: Floats, sigma: float
) -> None:
    rng = source[0]
    for k in range(len(rows)):
        bound = side[k] * residual[rows[k]] - excess[k]
        # The cap, a thousand times the response's range, only keeps the integer from wrapping.
        draw = np.rint(min(max(sigma * normal_above(rng, bound / sigma), -(2.0**28)), 2.0**28))
        excess[k] = draw - bound
        residual[rows[k]] = side[k] * draw
