"""How comparable the arms are: the baseline table, overlap, and the curves under weighting."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import bdtr, logit, rel_entr

from simstudy.analysis.disclosure import FEW, RARE, singles_out
from simstudy.analysis.splits import Splits
from simstudy.cohort import ARMS, Flags, Floats
from simstudy.curves import GridCurves
from simstudy.io.data import Data
from simstudy.methods.nuisance.product_limit import LifeTable

#: A propensity is extreme within this distance of 0 or 1.
EXTREME = 0.05
#: A standardised difference beyond this is an imbalance.
IMBALANCE = 0.1
#: A range of a covariate breaks positivity where the odds of an arm are this many times lower
#: than in the cohort, and chance would do that less often than this.
_ODDS, _CHANCE = 20, 1e-4


@dataclass(frozen=True)
class Balance:
    #: P(treated | covariates) and the bounded weights of the default estimator; NaN if it failed.
    propensity: Floats
    weights: Floats
    baseline: pd.DataFrame
    #: The same with its rare levels pooled, and a column `singling` for `hidden_cells`.
    pooled_baseline: pd.DataFrame
    #: The parts of the cohort that are all, or nearly all, in one arm.
    positivity: pd.DataFrame
    #: The covariates, by how much they move the propensity.
    drivers: tuple[str, ...]
    #: Kaplan-Meier curves of (control, treated); none are weighted without weights.
    crude: tuple[GridCurves, ...]
    weighted: tuple[GridCurves, ...]

    @classmethod
    def of(
        cls, data: Data, covariates: Sequence[Splits], propensity: Floats, weights: Floats
    ) -> "Balance":
        cohort, treated = data.cohort, data.cohort.treatment

        def curves(weight: Floats) -> tuple[GridCurves, ...]:
            return tuple(
                LifeTable.of(cohort.time[arm], cohort.event[arm], weight[arm]).curves()
                for arm in (~treated, treated)
            )

        breaks = [row for splits in covariates for row in _breaks(splits, treated)]
        return cls(
            propensity,
            weights,
            _baseline(data, weights, pooled=False).drop(columns="singling"),
            _baseline(data, weights, pooled=True),
            pd.DataFrame(breaks, columns=["covariate", "subjects", *ARMS]),
            _drivers(covariates, propensity),
            curves(np.ones(len(cohort))),
            () if np.isnan(weights).any() else curves(weights),
        )

    @property
    def extreme(self) -> Flags:
        return np.minimum(self.propensity, 1 - self.propensity) < EXTREME


def _terms(data: Data, pooled: bool) -> Iterator[tuple[str, str, bool, Floats]]:
    """The covariate, the level, whether it is a yes or no, and the values, for each line."""
    for covariate, values in data.values():
        missing = np.isnan(values)
        if covariate.keys:
            sizes = np.bincount(values[~missing].astype(np.intp), minlength=len(covariate.keys))
            rare = np.flatnonzero(pooled & (sizes < FEW)).tolist()
            named = sorted((text, [k]) for k, text in enumerate(covariate.labels) if k not in rare)
            for label, codes in named + [(RARE, rare)] * bool(rare):
                yield covariate.name, label, True, np.where(missing, np.nan, np.isin(values, codes))
        else:
            binary = bool(np.isin(values[~missing], (0, 1)).all())
            yield covariate.name, "1" if binary else "", binary, values
        if covariate.missing:
            yield covariate.name, "(missing)", True, 1.0 * missing


def _baseline(data: Data, weights: Floats, pooled: bool) -> pd.DataFrame:
    """Both differences are in the unweighted pooled SD, so that only the means move."""
    lines = []
    for name, level, binary, values in _terms(data, pooled):
        line: dict[str, object] = {"covariate": name, "level": level, "binary": binary}
        means, variances = np.full((2, 2), np.nan), np.full(2, np.nan)
        for arm, label in enumerate(ARMS):
            rows = (data.cohort.treatment == arm) & ~np.isnan(values)
            own = values[rows]
            if len(own):
                means[arm] = own.mean(), np.average(own, weights=weights[rows])
                variances[arm] = own.var(ddof=int(not binary and len(own) > 1))
            line |= {f"{label}_n": len(own), f"{label}_mean": means[arm, 0]}
            line |= {f"{label}_sd": np.sqrt(variances[arm])}
        with np.errstate(invalid="ignore", divide="ignore"):
            before, after = (means[1] - means[0]) / np.sqrt(variances.mean())
        lines.append(line | {"smd": before, "smd_weighted": after, "singling": singles_out(values)})
    empty = ["covariate", "smd", "smd_weighted", "singling"]
    return pd.DataFrame(lines, columns=None if lines else empty)


def _breaks(splits: Splits, treated: Flags) -> Iterator[tuple[str, str, int, int]]:
    """For each arm, the levels or the clearest range of a covariate where it is nearly absent."""
    sizes, ones = splits.totals(slice(None)), splits.totals(slice(None), 1.0 * treated)
    levels = bool(splits.covariate.keys) or len(splits.limits) <= 2
    sets = np.eye(splits.bins, dtype=bool)
    if not levels:
        sets = np.vstack([sets[: len(splits.limits)], splits.sides, ~splits.sides])
    for present in (sizes - ones, ones):
        size, count, share = sets @ sizes, sets @ present, present.sum() / len(treated)
        chance = bdtr(count, size.astype(np.int64), share)
        # Among many ranges, one looks lopsided by chance more often.
        chance *= 1 if levels else len(sets)
        rare = (_ODDS * count * (1 - share) <= (size - count) * share) & (chance < _CHANCE)
        rare &= size >= FEW
        if levels:
            bins = rare | ((count == 0) & (size > 0))
            # Rare levels count only if there are enough of them to hide each one.
            if not splits.covariate.keys or sizes[bins & splits.rare].sum() < FEW:
                bins &= ~splits.rare
        elif rare.any():
            # The binomial deviance still ranks the ranges where their chances underflow.
            own = count[rare] / size[rare]
            deviance = size[rare] * (rel_entr(own, share) + rel_entr(1 - own, 1 - share))
            bins = sets[rare][np.argmax(deviance)]
        else:
            continue
        if bins.any():
            arms = int((sizes - ones)[bins].sum()), int(ones[bins].sum())
            yield splits.covariate.name, splits.words(bins), *arms


def _drivers(covariates: Sequence[Splits], propensity: Floats) -> tuple[str, ...]:
    """By the variance of the log odds between a covariate's bins, beyond that of chance."""
    odds = logit(np.clip(propensity, 1e-6, 1 - 1e-6))
    odds -= odds.mean()
    moved = {}
    for splits in covariates:
        sizes, sums = splits.totals(slice(None)), splits.totals(slice(None), odds)
        between = float(np.sum(sums**2 / np.maximum(sizes, 1)))
        moved[splits.covariate.name] = between - (np.count_nonzero(sizes) - 1) * odds.var()
    return tuple(sorted(sorted(moved), key=lambda name: -moved[name]))
