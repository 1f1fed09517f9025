"""The Cox model, and the partial likelihood that the other hazard models build on."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from simstudy.cohort import Flags, Floats, Sample
from simstudy.curves import HazardCurves
from simstudy.identifiers import identified
from simstudy.methods.base import Learner, Model
from simstudy.methods.regression.design import Design
from simstudy.methods.regression.newton import Evaluation, maximise

Ties: TypeAlias = Literal["efron", "breslow"]


def relative_risks(log_risk: Floats) -> Floats:
    """Risks over the largest one, kept above zero."""
    return np.exp(np.maximum(log_risk - log_risk.max(), -300.0))


class RiskSets:
    """Who is at risk at each event. Arrays given to its methods must be sorted by `order`.

    Subjects run from the latest time to the earliest, so each risk set is a prefix. Among equal
    times the censored come first: they are still at risk when the events happen.
    """

    def __init__(self, time: Floats, event: Flags, ties: Ties) -> None:
        self.order = np.argsort(-time)
        time = time[self.order]
        if (time[1:] == time[:-1]).any():
            self.order = self.order[np.lexsort((self.order, event[self.order], -time))]
        self.last_time = float(time[0])
        self.events = np.flatnonzero(event[self.order])
        at = time[self.events]
        starts = np.flatnonzero(np.diff(at, prepend=np.inf))
        sizes = np.diff(starts, append=len(at))
        self.times = at[starts][::-1]
        self._starts = starts
        # For each event: the length of its risk set, and of that set without the tied events.
        self._without = np.repeat(self.events[starts], sizes)
        self._with = self._without + np.repeat(sizes, sizes)
        # Efron takes the share k/d of the d tied events' risk out of the k-th denominator.
        self._removed = None
        if ties == "efron" and len(starts) < len(at):
            self._removed = (self.events - self._without) / (self._with - self._without)

    def _sums(self, values: Floats) -> Floats:
        """For each event, the sum of `values` (along their last axis) over its risk set."""
        running = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
        np.cumsum(values, axis=-1, out=running[..., 1:])
        sums = running.take(self._with, axis=-1)
        if self._removed is not None:
            sums -= self._removed * (sums - running.take(self._without, axis=-1))
        return sums

    def _shares(self, values: Floats) -> Floats:
        """For each subject, the sum of `values` over the events at which they are at risk."""
        size = len(self.order) + 1
        shares = np.bincount(self._with, values, size)
        if self._removed is not None:
            moved = self._removed * values
            shares += np.bincount(self._without, moved, size) - np.bincount(self._with, moved, size)
        return np.cumsum(shares[:0:-1], dtype=np.float64)[::-1]

    def likelihood(self, columns: Floats, coefficients: Floats) -> Evaluation:
        """The log partial likelihood of log risks `coefficients @ columns`; columns is (p, n)."""
        log_risk = coefficients @ columns
        log_risk -= log_risk.max()
        risk = np.exp(log_risk)
        totals = self._sums(risk)

        def derivatives() -> tuple[Floats, Floats]:
            expected = risk * self._shares(1 / totals)
            residual = -expected
            residual[self.events] += 1
            means = self._sums(columns * risk)
            means /= totals
            weighted = columns * np.sqrt(np.maximum(expected, 0.0))
            return columns @ residual, weighted @ weighted.T - means @ means.T

        return float(log_risk[self.events].sum() - np.log(totals).sum()), derivatives

    def expected(self, log_risk: Floats) -> Floats:
        """Each subject's expected number of events, given the times at which they were at risk."""
        risk = relative_risks(log_risk)
        return risk * self._shares(1 / self._sums(risk))

    def score_residuals(self, columns: Floats, log_risk: Floats) -> Floats:
        """Each subject's term of the gradient in the coefficients of the (p, n) `columns`."""
        risk = relative_risks(log_risk)
        totals = self._sums(risk)
        means = self._sums(columns * risk) / totals
        result = -columns * (risk * self._shares(1 / totals))
        for row, column, mean in zip(result, columns, means, strict=True):
            row += risk * self._shares(mean / totals)
            row[self.events] += column[self.events] - self._tie_means(mean)
        return result

    def _tie_means(self, values: Floats) -> Floats:
        """For each event, the mean of `values` over the events at its time."""
        sizes = np.diff(self._starts, append=len(values))
        return np.repeat(np.add.reduceat(values, self._starts) / sizes, sizes)

    def trace_gradient(self, columns: Floats, coefficients: Floats, matrix: Floats) -> Floats:
        """The gradient of tr(matrix × information) in the coefficients, for a symmetric matrix."""
        log_risk = coefficients @ columns
        risk = np.exp(log_risk - log_risk.max())
        totals = self._sums(risk)
        turned = matrix @ columns
        squares = np.einsum("ji,ji->i", columns, turned)
        means = self._sums(columns * risk) / totals
        # Each event adds the third central moment of its risk set, contracted with the matrix.
        level = 2 * np.einsum("je,je->e", means, matrix @ means)
        level -= self._sums(squares * risk) / totals
        slope = squares * self._shares(1 / totals) + self._shares(level / totals)
        for row, mean in zip(turned, means, strict=True):
            slope -= 2 * row * self._shares(mean / totals)
        return columns @ (risk * slope)

    def baseline(self, log_risk: Floats) -> "Baseline":
        """The cumulative hazard that goes with these fitted log risks."""
        top = float(log_risk.max())
        totals = self._sums(relative_risks(log_risk))
        jumps = np.add.reduceat(1 / totals, self._starts)
        return Baseline(self.times, np.cumsum(jumps[::-1]), top, self.last_time)


@dataclass(frozen=True)
class Baseline:
    """The cumulative hazard of a subject whose log risk is `reference`."""

    times: Floats
    hazard: Floats
    reference: float
    last_time: float

    def curves(self, log_risk: Floats) -> HazardCurves:
        return HazardCurves(self.times, self.hazard, log_risk - self.reference, self.last_time)


@dataclass(frozen=True)
class CoxModel(Model):
    design: Design
    #: On the design's standardised columns.
    coefficients: Floats
    baseline: Baseline
    block: int = 1 << 20

    def predict(self, x: Floats) -> HazardCurves:
        return self.baseline.curves(self.design.combine(x, self.coefficients))


@identified("methods.cox.Cox")
@dataclass(frozen=True)
class Cox(Learner):
    """S(t|x) = exp(-Λ0(t) exp(x'γ)), with γ at the maximum of the partial likelihood.

    Where that maximum lies at infinity the curves still converge, and their limit is returned,
    unless the risks leave the range of floating point first.
    """

    ties: Ties = "efron"

    def fit(self, sample: Sample, rng: np.random.Generator) -> CoxModel:
        design = Design.of(sample.x)
        sets = RiskSets(sample.time, sample.event, self.ties)
        columns = np.ascontiguousarray(design(sample.x[sets.order]).T)
        gamma = maximise(
            lambda point: sets.likelihood(columns, point), np.zeros(len(columns))
        ).point
        return CoxModel(design, gamma, sets.baseline(gamma @ columns))
