"""The terms that a smooth model can hold, and their values."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from simstudy.cohort import Floats
from simstudy.methods.learners.bart.bins import Bins

#: Interactions and scale terms see a covariate only this far from its mean, in standard deviations.
_CLIP = 3.5


class Part(IntEnum):
    LOCATION = 0
    SCALE = 1
    WARP = 2


class Form(IntEnum):
    """The functions of one variable. Terms are sampled in this order, so it fixes the draws."""

    #: Indicator functions, of being at or above a cut and of being below it.
    ABOVE = 0
    BELOW = 1
    #: The standardised variable, with and without its extremes cut off.
    CLIPPED = 2
    LINEAR = 3
    #: A cosine basis function of its rank.
    COSINE = 4


INDICATORS = (Form.ABOVE, Form.BELOW)


class Factor(NamedTuple):
    """A function of one variable; `at` is a cosine's number of half periods, or a cut."""

    variable: int
    form: Form
    at: int = 0


class Term(NamedTuple):
    """A product of factors in the location or the log scale, or cosine `order` of the warp."""

    part: Part
    factors: tuple[Factor, ...] = ()
    order: int = 0

    def times(self, factor: Factor) -> "Term":
        return Term(self.part, tuple(sorted((*self.factors, factor))))


@dataclass(frozen=True)
class Variables:
    """The covariates that vary, with what standardises and ranks them."""

    bins: Bins
    centre: Floats
    spread: Floats
    #: For each variable, the middle rank of each of its bins, between 0 and 1.
    ranks: tuple[Floats, ...]

    @classmethod
    def of(cls, x: Floats) -> "Variables":
        bins = Bins.of(x)
        kept = x[:, list(bins.columns)]
        # A rare level's coefficient has the same prior as a common one's.
        spread = np.where(bins.counts == 1, np.ptp(kept, axis=0) / 2, kept.std(axis=0))
        counts = [np.bincount(row[: len(x)]) for row in bins(x)]
        ranks = tuple((np.cumsum(count) - count / 2) / len(x) for count in counts)
        return cls(bins, kept.mean(axis=0), spread, ranks)

    def __len__(self) -> int:
        return len(self.centre)

    def factor(self, factor: Factor, x: Floats) -> Floats:
        j = factor.variable
        values, cuts = x[:, self.bins.columns[j]], self.bins.cuts[j]
        if factor.form == Form.COSINE:
            # Through the rank, so that it is bounded and follows where the data are dense.
            cosine = np.sqrt(2) * np.cos(np.pi * factor.at * self.ranks[j])
            return cosine[np.searchsorted(cuts, values, side="right")]
        if factor.form in INDICATORS:
            return ((values >= cuts[factor.at]) == (factor.form == Form.ABOVE)).astype(np.float64)
        line = (values - self.centre[j]) / self.spread[j]
        return line if factor.form == Form.LINEAR else np.clip(line, -_CLIP, _CLIP)


class Columns:
    """The values of terms at the rows of `x`; each factor is worked out once."""

    def __init__(self, variables: Variables, x: Floats) -> None:
        self.variables, self.x = variables, np.asfortranarray(x)
        self._factors: dict[Factor, Floats] = {}

    def __call__(self, terms: list[Term]) -> Floats:
        """As (terms, n)."""
        columns = np.ones((len(terms), len(self.x)))
        for column, term in zip(columns, terms, strict=True):
            for factor in term.factors:
                if factor not in self._factors:
                    self._factors[factor] = self.variables.factor(factor, self.x)
                column *= self._factors[factor]
            if any(factor.form in INDICATORS for factor in term.factors):
                column *= 2  # the height of a standardised binary covariate
        return columns
