"""Sums and differences of means over replications, with errors that respect the pairing.

Methods in one replication see the same cohort, and so do scenarios that differ only in their
estimand or in what they hide. Each estimate therefore keeps every cohort's contribution to its
error, and contributions of the same cohort are added before they are squared.
"""

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from simstudy.cohort import Floats, Ints
from simstudy.metrics import monte_carlo

#: With fewer replications an interval is unbounded: their spread says too little.
FEWEST = 5
#: Stands in for an error of zero, such as an oracle's, in a logarithm.
_TINY = 1e-12


@dataclass(frozen=True)
class Estimate:
    value: float
    #: For each independent set of cohorts, the contribution of each replication.
    parts: Mapping[Hashable, Floats]
    #: The fewest behind any of its terms.
    replications: int

    def __mul__(self, factor: float) -> "Estimate":
        parts = {key: factor * part for key, part in self.parts.items()}
        return Estimate(factor * self.value, parts, self.replications)

    def __sub__(self, other: "Estimate") -> "Estimate":
        return total([self, other * -1])

    @cached_property
    def _variances(self) -> Floats:
        return np.array([part @ part for part in self.parts.values()])

    @property
    def mcse(self) -> float:
        return math.sqrt(self._variances.sum()) if self.replications > 1 else math.nan

    def interval(self, comparisons: int = 1) -> tuple[float, float]:
        """A 95% t interval, widened by Bonferroni's rule for several comparisons at once."""
        if self.replications < FEWEST or not math.isfinite(self.value + self.mcse):
            return -math.inf, math.inf
        if self.mcse == 0:
            return self.value, self.value
        counts = np.array(
            [max(np.count_nonzero(p), self.replications) for p in self.parts.values()]
        )
        # Welch and Satterthwaite's degrees of freedom.
        freedom = 1 / np.sum((self._variances / self._variances.sum()) ** 2 / (counts - 1))
        reach = float(stdtrit(freedom, 1 - 0.025 / comparisons)) * self.mcse
        return self.value - reach, self.value + reach


def total(terms: Iterable[Estimate]) -> Estimate:
    terms = list(terms)
    parts: dict[Hashable, Floats] = {}
    for term in terms:
        for key, part in term.parts.items():
            shorter, longer = sorted((parts.get(key, part[:0]), part), key=len)
            parts[key] = longer.copy()
            parts[key][: len(shorter)] += shorter
    return Estimate(sum(t.value for t in terms), parts, min(t.replications for t in terms))


def average(terms: Iterable[Estimate]) -> Estimate:
    terms = list(terms)
    return total(terms) * (1 / len(terms))


def mean(cohorts: Hashable, replications: Ints, values: Floats) -> Estimate:
    """`monte_carlo.mean`, with its error shared among the replications, which count from 1."""
    if not len(values):
        return Estimate(math.nan, {}, 0)
    centre, mcse = map(float, monte_carlo.mean(values))
    part = np.zeros(replications.max())
    part[replications - 1] = values - centre
    return Estimate(centre, {cohorts: part * (mcse / (np.linalg.norm(part) or 1))}, len(values))


def paired_means(
    cohorts: Hashable, first: tuple[Ints, Floats], second: tuple[Ints, Floats]
) -> tuple[Estimate, Estimate]:
    """The means of two series of (replications, values), over the replications that both have."""
    both, here, there = np.intersect1d(first[0], second[0], assume_unique=True, return_indices=True)
    return mean(cohorts, both, first[1][here]), mean(cohorts, both, second[1][there])


def lone(value: float, mcse: float, replications: int, cohorts: Hashable = None) -> Estimate:
    """A stored summary, taken as independent of all others.

    Those with the same `cohorts` are taken to err together, which bounds the error of their sum.
    """
    return Estimate(value, {cohorts or object(): np.array([mcse])}, replications)


def logarithm(estimate: Estimate) -> Estimate:
    """By the delta method."""
    value = max(estimate.value, _TINY)
    return Estimate(math.log(value), (estimate * (1 / value)).parts, estimate.replications)


def ratio(log: float) -> float:
    return math.inf if log > 700 else math.exp(log)


def geometric_mean(terms: Iterable[Estimate]) -> Estimate:
    """Its error is by the delta method. For an interval, average the logarithms."""
    log = average(map(logarithm, terms))
    return Estimate(ratio(log.value), (log * ratio(log.value)).parts, log.replications)
