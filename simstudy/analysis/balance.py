"""How comparable the arms are: the baseline table, overlap, and the curves under weighting."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import bdtr, rel_entr

from simstudy.analysis.data import Data
from simstudy.analysis.splits import Splits
from simstudy.cohort import ARMS, Flags, Floats
from simstudy.curves import GridCurves
from simstudy.methods.average.product_limit import LifeTable
from simstudy.methods.classifiers.logistic import Logistic, LogisticModel

#: A propensity is extreme within this distance of 0 or 1.
EXTREME = 0.05
#: A standardised difference beyond this is an imbalance.
IMBALANCE = 0.1
#: A range of a covariate breaks positivity where the odds of an arm are this many times lower
#: than in the cohort, and chance would do that less often than this.
_ODDS, _CHANCE = 20, 1e-4


@dataclass(frozen=True)
class Balance:
    #: P(treated | covariates) by logistic regression, and the inverse chance of the own arm.
    propensity: Floats
    weights: Floats
    baseline: pd.DataFrame
    #: The parts of the cohort that are all, or nearly all, in one arm.
    positivity: pd.DataFrame
    #: The covariates, by how much they move the propensity.
    drivers: tuple[str, ...]
    #: Kaplan-Meier curves of (control, treated).
    crude: tuple[GridCurves, ...]
    weighted: tuple[GridCurves, ...]

    @classmethod
    def of(cls, data: Data, covariates: Sequence[Splits]) -> "Balance":
        cohort, treated = data.cohort, data.cohort.treatment
        model = Logistic().fit(cohort.x, treated, np.random.default_rng(0))
        propensity = model.predict(cohort.x)
        weights = 1 / np.where(treated, propensity, 1 - propensity)
        crude, weighted = (
            tuple(
                LifeTable.of(cohort.time[arm], cohort.event[arm], weight[arm]).curves()
                for arm in (~treated, treated)
            )
            for weight in (np.ones(len(cohort)), weights)
        )
        breaks = [row for splits in covariates for row in _breaks(splits, treated)]
        positivity = pd.DataFrame(breaks, columns=["covariate", "subjects", *ARMS])
        baseline = _baseline(data, weights)
        return cls(
            propensity, weights, baseline, positivity, _drivers(data, model), crude, weighted
        )

    @property
    def extreme(self) -> Flags:
        return np.minimum(self.propensity, 1 - self.propensity) < EXTREME


def _terms(data: Data) -> Iterator[tuple[str, str, bool, Floats]]:
    """The covariate, the level, whether it is a yes or no, and the values, for each line."""
    for covariate, values in data.values():
        missing = np.isnan(values)
        if covariate.keys:
            for label, code in sorted((label, k) for k, label in enumerate(covariate.labels)):
                yield covariate.name, label, True, np.where(missing, np.nan, values == code)
        else:
            binary = bool(np.isin(values[~missing], (0, 1)).all())
            yield covariate.name, "1" if binary else "", binary, values
        if covariate.missing:
            yield covariate.name, "(missing)", True, 1.0 * missing


def _baseline(data: Data, weights: Floats) -> pd.DataFrame:
    """Both differences are in the unweighted pooled SD, so that only the means move."""
    lines = []
    for name, level, binary, values in _terms(data):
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
        lines.append(line | {"smd": before, "smd_weighted": after})
    return pd.DataFrame(lines, columns=None if lines else ["covariate", "smd", "smd_weighted"])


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
        rare = (_ODDS * count * (1 - share) <= (size - count) * share) & (chance < _CHANCE)
        if levels:
            bins = rare | ((count == 0) & (size > 0))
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


def _drivers(data: Data, model: LogisticModel) -> tuple[str, ...]:
    slopes = np.zeros(len(data.cohort.names))
    slopes[model.design.kept] = model.coefficients[1:] / model.design.spread
    moved = {
        covariate.name: float(np.std(data.cohort.x[:, span] @ slopes[span]))
        for covariate, span in zip(data.encoding.covariates, data.encoding.spans, strict=True)
    }
    return tuple(sorted(moved, key=lambda name: -moved[name]))
