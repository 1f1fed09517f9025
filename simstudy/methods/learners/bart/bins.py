"""Candidate cuts, and covariates reduced to the number of cuts at or below them."""

from dataclasses import dataclass

import numpy as np

from simstudy.cohort import Floats, Ints

CUTS = 100
#: Rows are padded to a multiple of this, so that vectorised loops have no scalar tail.
_LANES = 64


@dataclass(frozen=True)
class Bins:
    """The cuts of each column that is not constant."""

    columns: tuple[int, ...]
    cuts: tuple[Floats, ...]

    @classmethod
    def of(cls, x: Floats, even: bool = False) -> "Bins":
        """Up to 100 cuts a column: evenly spaced in value if `even`, and otherwise in rank."""
        found = {}
        for j, column in enumerate(x.T):
            values = np.unique(column)
            cuts = values[:-1] + np.diff(values) / 2
            if even and len(values) >= CUTS:
                cuts = np.linspace(values[0], values[-1], CUTS + 2)[1:-1]
            elif len(cuts) > CUTS:
                cuts = cuts[((np.arange(CUTS) + 0.5) * len(cuts) / CUTS).astype(int)]
            if len(cuts):
                found[j] = cuts
        return cls(tuple(found), tuple(found.values()))

    @property
    def counts(self) -> Ints:
        return np.array([len(cuts) for cuts in self.cuts], dtype=np.int64)

    def __call__(self, x: Floats) -> Ints:
        """One padded row of bytes per variable. Cut c sends bins up to c to the left."""
        bins = np.zeros((len(self.columns), -(-len(x) // _LANES) * _LANES), dtype=np.uint8)
        for row, column, cuts in zip(bins, self.columns, self.cuts, strict=True):
            row[: len(x)] = np.searchsorted(cuts, x[:, column], side="right")
        return bins
