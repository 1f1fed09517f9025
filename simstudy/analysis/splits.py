"""The ways to cut a cohort in two by one covariate, and the words for each side."""

from dataclasses import dataclass, replace

import numpy as np

from simstudy.analysis.disclosure import FEW
from simstudy.cohort import Flags, Floats, Ints
from simstudy.io.covariates import Covariate
from simstudy.io.layout import some

_BINS = 40
#: Up to this many levels every division of them is tried; beyond it, each against the rest.
_FEW_LEVELS = 6


@dataclass(frozen=True)
class Splits:
    """A covariate in bins: its levels or ranges, and then one for missing values if it has any."""

    covariate: Covariate
    codes: Ints
    #: For a number, the upper limit of each range.
    limits: Floats
    #: Whether each range holds only its limit.
    exact: bool
    #: For each candidate split, the bins on its first side, as (splits, bins).
    sides: Flags
    #: The bins with too few of the cohort's subjects to be named.
    rare: Flags

    @classmethod
    def of(cls, covariate: Covariate, values: Floats) -> "Splits":
        missing = np.isnan(values)
        if covariate.keys:
            limits, exact = np.arange(float(len(covariate.keys))), True
        else:
            limits = np.unique(values[~missing])
            if not (exact := len(limits) <= _BINS):
                limits = np.append(_round_cuts(values[~missing]), np.inf)
        count, gap = len(limits), int(covariate.missing > 0)
        codes = np.where(missing, count, np.searchsorted(limits, values))
        if not covariate.keys:
            sides = np.tri(count + gap - 1, count + gap, dtype=bool)
            if gap:  # the missing may go to either side
                sides = np.vstack([sides, sides[:-1] | (np.arange(count + 1) == count)])
        elif count + gap <= _FEW_LEVELS:
            subsets = np.arange(1, 1 << (count + gap - 1))
            sides = (subsets[:, None] >> np.arange(count + gap)) & 1 > 0
        else:
            sides = np.eye(count + gap, dtype=bool)
        return cls(
            covariate, codes, limits, exact, sides, np.bincount(codes, None, count + gap) < FEW
        )

    @property
    def bins(self) -> int:
        return self.sides.shape[1]

    def take(self, rows: Ints) -> "Splits":
        return replace(self, codes=self.codes[rows])

    def totals(self, rows: Ints | slice, weights: Floats | None = None) -> Floats:
        """For each bin, the number of these subjects, or the sum of their weights."""
        chosen = None if weights is None else weights[rows]
        return np.bincount(self.codes[rows], chosen, self.bins).astype(np.float64)

    def words(self, bins: Flags) -> str:
        """The subjects in these bins, which for a number are neighbours."""
        name, count = self.covariate.name, len(self.limits)
        inside = np.flatnonzero(bins[:count])
        gap = " or missing" if bins[count:].any() else ""
        if not len(inside):
            return f"{name} is missing"
        if len(inside) == count:
            return f"{name} is not missing"
        if self.covariate.keys:
            labels = sorted(self.covariate.labels[code] for code in inside if not self.rare[code])
            labels += ["a rare level"] * (len(labels) < len(inside))
            return f"{name} is {some(labels, _FEW_LEVELS)}{gap}"
        first, last = inside[0], inside[-1]
        low, high = f"{self.limits[first - 1]:.12g}", f"{self.limits[last]:.12g}"
        if self.exact and first == last:
            return f"{name} = {high}{gap}"
        if last == count - 1:
            return f"{name} > {low}{gap}"
        return f"{f'{low} < ' if first else ''}{name} ≤ {high}{gap}"


def _round_cuts(values: Floats) -> Floats:
    """Quantiles with no more digits than keep them apart, so that a rule is exact as printed."""
    cuts = np.unique(np.quantile(values, np.arange(1, _BINS) / _BINS, method="inverted_cdf"))
    spread = float(np.ptp(cuts)) or float(np.ptp(values))
    for digits in range(2, 12):
        rounded = np.unique(np.round(cuts, digits - int(np.floor(np.log10(spread)))))
        if len(rounded) == len(cuts):
            break
    return rounded + 0.0
