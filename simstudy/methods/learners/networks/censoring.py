"""G(u|x), the chance of remaining uncensored, as the doubly robust pseudo-outcomes weight by it."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from simstudy.cohort import Floats, Ints, Sample
from simstudy.methods.learners.cox import RiskSets, relative_risks
from simstudy.methods.nuisance.quadrature import just_before
from simstudy.methods.regression.newton import maximise, penalised
from simstudy.methods.regression.scaling import scaling


@dataclass(frozen=True)
class CensoringCurves:
    """G(u|x) = exp(-Λ(u) risk(x)) for each subject of a sample, but at least `floor`."""

    #: The rise of Λ at each of the sample's censoring times.
    jumps: Floats
    risk: Floats
    floor: float = 0.0

    def weights(self, passed: Ints) -> Floats:
        """1/G as (n, k), once `passed` censoring times have gone by; that is (k,) or (n, k)."""
        cumulative = np.append(0.0, np.cumsum(self.jumps))[passed] * self.risk[:, None]
        return np.exp(np.minimum(cumulative, -np.log(max(self.floor, 1e-100))))


def marginal_censoring(sample: Sample, times: Floats, truncation: float) -> CensoringCurves:
    """Kaplan-Meier at the censoring `times`, until under the share `truncation` would stay at risk.

    That keeps G above `truncation`. Events precede censorings at a tie, so they are not at risk.
    """
    later = len(sample) - np.searchsorted(np.sort(sample.time), times, side="right")
    censored = np.sort(sample.time[~sample.event])
    count = np.searchsorted(censored, times, side="right") - np.searchsorted(censored, times)
    hazard = np.where(later > truncation * len(sample), count / (count + later), 0.0)
    return CensoringCurves(-np.log1p(-hazard), np.ones(len(sample)), truncation)


def cox_censoring(sample: Sample, times: Floats, truncation: float) -> CensoringCurves:
    """A Cox model for the censorings that `marginal_censoring` counts; without x it is the same.

    A normal prior, under which the log risk has a variance of 1, gives a fit to any number of them.
    """
    marginal = marginal_censoring(sample, times, truncation)
    counted = ~sample.event & np.isin(sample.time, times[marginal.jumps > 0])
    if not counted.any() or not sample.x.shape[1]:
        return marginal
    # An event leaves the risk set just before the censorings at its time.
    leaves = np.where(sample.event, just_before(sample.time), sample.time)
    sets, x = RiskSets(leaves, counted, "efron"), scaling(sample.x)(sample.x)
    likelihood = partial(sets.likelihood, np.ascontiguousarray(x[sets.order].T))
    start = np.zeros(x.shape[1])
    log_risk = x @ maximise(penalised(likelihood, start + len(start)), start).point
    risk = relative_risks(log_risk)
    # Each marginal jump belongs to a subject with the mean risk of those then at risk.
    at_risk = len(sample) - np.searchsorted(np.sort(leaves), times)
    mean_risk = np.cumsum(risk[sets.order])[at_risk - 1] / at_risk
    return replace(marginal, jumps=marginal.jumps / mean_risk, risk=risk)
