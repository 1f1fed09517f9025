"""The generalised additive proportional hazards model, with smoothness chosen by REML."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, ClassVar

import numpy as np

from simstudy.cohort import Floats, Sample
from simstudy.curves import HazardCurves
from simstudy.errors import FitError
from simstudy.identifiers import identified
from simstudy.methods.base import Learner, Model
from simstudy.methods.learners.cox import Baseline, RiskSets, Ties
from simstudy.methods.regression.newton import NO_MAXIMUM, Evaluation, maximise, penalised
from simstudy.methods.regression.splines import AdditiveBasis
from simstudy.settings import Range

# Keeps a linear coefficient finite, and the information invertible, where a covariate orders the
# events perfectly. It moves any other fit by about 1e-6 / events.
_RIDGE = 1e-6
_WALL = 10.0


@dataclass(frozen=True)
class GaphModel(Model):
    basis: AdditiveBasis
    coefficients: Floats
    #: log λ of each smooth.
    log_smoothing: Floats
    baseline: Baseline
    block: int = 1 << 16

    def predict(self, x: Floats) -> HazardCurves:
        return self.baseline.curves(self.basis.combine(x, self.coefficients))


@identified("methods.gaph.Gaph")
@dataclass(frozen=True)
class Gaph(Learner):
    """S(t|x) = exp(-Λ0(t) exp(Σ f_j(x_j))): a Cox model with a spline for each covariate.

    The coefficients maximise the partial likelihood less ½ Σ λ_j ∫f_j″², and the λ_j maximise
    the Laplace approximation to the marginal likelihood (REML). A binary covariate is linear.
    """

    #: The dimension of each spline, counting the constant and the line.
    basis_size: Annotated[int, Range(3, 50)] = 10
    #: mgcv has Breslow's, which understates the hazard where many events are tied.
    ties: Ties = "efron"

    preload: ClassVar[tuple[str, ...]] = ("scipy.linalg.lapack",)

    def fit(self, sample: Sample, rng: np.random.Generator) -> GaphModel:
        sets = RiskSets(sample.time, sample.event, self.ties)
        basis, columns = AdditiveBasis.of(sample.x[sets.order], self.basis_size)
        log_smoothing, beta = _fit(sets, basis, columns)
        return GaphModel(basis, beta, log_smoothing, sets.baseline(beta @ columns))


def _fit(sets: RiskSets, basis: AdditiveBasis, columns: Floats) -> tuple[Floats, Floats]:
    """log λ and the coefficients.

    Each round fits the coefficients, then maximises an expansion of REML about them, which needs
    no pass over the subjects.
    """
    likelihood, events = partial(sets.likelihood, columns), len(sets.events)
    # REML runs off towards interpolation once the splines could fit every event, so they share
    # one curved degree of freedom for every two events that the linear terms leave over. At the
    # other end lies a straight line.
    allowance = max(events - len(basis.design.kept), 0) / (2 * max(len(basis.smooths), 1))
    lowest, highest = basis.smoothing_for(1 + allowance, events), basis.smoothing_for(1, events)
    log_smoothing = basis.smoothing_for(1 + min(2, allowance / 10), events)
    penalty = basis.penalty(log_smoothing) + _RIDGE
    beta: Floats = np.zeros(len(columns))
    for _ in range(20 if basis.smooths else 0):
        fit = maximise(penalised(likelihood, penalty), beta, tolerance=1e-7)
        with np.errstate(all="ignore"):
            drift = sets.trace_gradient(columns, fit.point, np.linalg.inv(fit.information))
        if not np.isfinite(drift).all():
            raise FitError(NO_MAXIMUM)
        score = fit.information @ fit.point
        reml = _Reml(basis, fit.point, score, fit.information - np.diag(penalty), drift, lowest)
        log_smoothing = np.clip(maximise(reml, log_smoothing, 1e-6).point, lowest, highest)
        penalty = basis.penalty(log_smoothing) + _RIDGE
        curvature = reml.information + np.diag(penalty)
        beta = fit.point
        move = np.linalg.solve(curvature, score) - beta
        if move @ curvature @ move < 1e-3:  # its squared length in standard errors
            break
    return log_smoothing, maximise(penalised(likelihood, penalty), beta).point


@dataclass(frozen=True)
class _Reml:
    """l - ½ β'Pβ + ½ log |P|₊ - ½ log |I + P| as a function of log λ, up to a constant.

    About `centre`, l(β) is score'β - ½ β' information β, and `drift` is the gradient in β of
    log |I + P|. Value and gradient are exact at the λ whose fit is the centre.
    """

    basis: AdditiveBasis
    centre: Floats
    score: Floats
    information: Floats
    drift: Floats
    #: A steep quadratic wall keeps log λ from falling far below this.
    lowest: Floats

    def __call__(self, log_smoothing: Floats) -> Evaluation:
        from scipy.linalg.lapack import dpotrf, dpotri, dpotrs

        members, penalty = self.basis.members, self.basis.penalty(log_smoothing)
        factor, indefinite = dpotrf(self.information + np.diag(penalty + _RIDGE))
        if indefinite:  # by rounding, where the risks span the range of floating point
            raise FitError(NO_MAXIMUM)
        beta = dpotrs(factor, self.score)[0]
        move = beta - self.centre
        # Measured from the centre, so that the value stays small however many events there are.
        value = move @ (2 * self.score - self.information @ (beta + self.centre) - self.drift)
        value += np.log(penalty[penalty > 0]).sum() - 2 * np.log(factor.diagonal()).sum()
        below = np.minimum(log_smoothing - self.lowest, 0.0)
        value -= (penalty + _RIDGE) @ beta**2 + _WALL * below @ below

        def derivatives() -> tuple[Floats, Floats]:
            upper = dpotri(factor)[0]
            covariance = upper + np.triu(upper, 1).T
            products = np.outer(beta, beta - covariance @ self.drift)
            used = members @ (penalty * (products.diagonal() + covariance.diagonal()))
            gradient = (members.sum(axis=1) - used) / 2 - _WALL * below
            weighted = members * penalty
            coupling = weighted @ (covariance * (products + products.T + covariance)) @ weighted.T
            values, vectors = np.linalg.eigh(np.diag(used / 2 + _WALL * (below < 0)) - coupling / 2)
            # REML is not concave and has flat ends: go uphill, by at most 3 along any axis.
            values = np.maximum(np.abs(values), np.abs(gradient @ vectors) / 3 + 1e-8)
            return gradient, (vectors * values) @ vectors.T

        return float(value) / 2, derivatives
