"""Models fitted to a real cohort, as a population whose truth is known.

The fitted curves are tabulated, and the table itself is the law that times are drawn from and
that effects are computed from. So the truth is exact, whatever the learner.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from simstudy.cohort import ARMS, Cohort, Flags, Floats, Ints, Sample
from simstudy.errors import FitError
from simstudy.estimands import Estimand
from simstudy.identifiers import identified
from simstudy.methods.base import Classifier, Component, Learner, Model
from simstudy.methods.learners.aft import Lognormal, Weibull
from simstudy.methods.nuisance.product_limit import LifeTable
from simstudy.scenarios.piecewise import Piecewise
from simstudy.scenarios.subjects import CurveSampler, Subjects
from simstudy.streams import stream

#: The most subjects that are resampled from. The models are fitted to all.
POOL = 20_000
#: Knots at the quantiles of the observed times, and as many again as this at even steps.
_QUANTILES, _STEPS = 48, 16
KNOTS = _QUANTILES + _STEPS + 1
#: An arm with fewer censorings than this, or than two for each column, is censored at random.
_FEW_CENSORED = 20


@dataclass(frozen=True)
class Resampled(CurveSampler):
    """A population of the rows of `pool`, each equally likely."""

    names: tuple[str, ...]
    pool: Subjects

    @property
    def covariates(self) -> tuple[str, ...]:
        return self.names

    @property
    def dimension(self) -> int:
        return 1

    @property
    def width(self) -> int:
        return len(self.names) + 4 * KNOTS

    def subjects(self, uniforms: Floats) -> Subjects:
        pool = self.pool
        rows = np.minimum((uniforms[0] * len(pool.x)).astype(np.intp), len(pool.x) - 1)
        outcome, censoring = (
            (laws[0].take(rows), laws[1].take(rows)) for laws in (pool.outcome, pool.censoring)
        )
        return Subjects(pool.x[rows], pool.logit[rows], outcome, censoring)

    def average_effect(self, estimand: Estimand, replications: int) -> float:
        control, treated = self.pool.outcome
        return float(np.mean(treated.value(estimand) - control.value(estimand)))


@identified("scenarios.generator.Generator")
@dataclass(frozen=True)
class Generator(Component):
    treatment: Classifier
    outcome: Learner
    censoring: Learner

    def fit(self, cohort: Cohort, pooled: bool, key: str) -> Subjects:
        """The pool. With `pooled`, one outcome model has the treatment as a covariate."""
        rows = np.sort(stream(key, "pool").permutation(len(cohort))[:POOL])
        # A forest leaves a subject out of its own prediction. Equal rows share one subject's,
        # so that the truth is a function of the covariates.
        _, first, inverse = np.unique(cohort.x, axis=0, return_index=True, return_inverse=True)
        rows = first[inverse[rows]]
        x, treated = cohort.x[rows], cohort.treatment
        propensity = self.treatment.fit(cohort.x, treated, stream(key, "treatment")).predict(x)

        def curves(
            learner: Learner, sample: Sample, member: Flags, *purpose: str
        ) -> Callable[[Floats, Floats], Floats]:
            try:
                model = _fit(learner, sample.take(member), stream(key, *purpose))
            except FitError as error:
                raise FitError(f"{' model of the '.join(purpose)}: {error}") from error
            training = np.where(member, np.cumsum(member) - 1, -1)[rows]
            return lambda x, times: _survival(model, x, training, times)

        events = Sample(cohort.x, cohort.time, cohort.event, cohort.names)
        if pooled:
            columns = np.column_stack([cohort.x, treated])
            both = Sample(columns, cohort.time, cohort.event, (*cohort.names, "treatment"))
            shared = curves(self.outcome, both, np.ones_like(treated), "outcome")
        outcome, censoring = [], []
        for arm, name in enumerate(ARMS):
            member = treated == arm
            end = float(cohort.time[member].max())
            knots = _knots(cohort.time[member & cohort.event], end)
            if pooled:
                survival = shared(np.column_stack([x, np.full(len(x), float(arm))]), knots)
            else:
                survival = curves(self.outcome, events, member, "outcome", f"{name} arm")(x, knots)
            hazard = _cumulative(survival)
            # Past the follow-up each subject keeps their mean hazard.
            tail = np.maximum(hazard[:, -1].astype(np.float64), 1e-3) / end
            outcome.append(Piecewise(np.append(0.0, knots), hazard, tail))

            # Whoever is still followed at the end is censored there, by design and not by chance.
            lost = member & ~cohort.event & (cohort.time < end)
            knots = _knots(cohort.time[lost], end)
            if lost.sum() < max(_FEW_CENSORED, 2 * x.shape[1]):
                overall = LifeTable.of(cohort.time[member], lost[member]).curves()
                survival = np.repeat(overall.survival(knots), len(x), axis=0)
            else:
                losses = Sample(cohort.x, cohort.time, lost, cohort.names)
                fitted = curves(self.censoring, losses, member, "censoring", f"{name} arm")
                survival = fitted(x, knots)
            censoring.append(Piecewise(np.append(0.0, knots), _cumulative(survival), None))
        laws = (outcome[0], outcome[1]), (censoring[0], censoring[1])
        return Subjects(x, logit(propensity), *laws)


def _fit(learner: Learner, sample: Sample, rng: np.random.Generator) -> Model:
    # A level without events has no finite coefficient, but its curve has a limit, which serves.
    if isinstance(learner, Weibull | Lognormal):
        return learner.solve(sample)
    return learner.fit(sample, rng)


def _survival(model: Model, x: Floats, training: Ints, times: Floats) -> Floats:
    blocks = (slice(at, at + model.block) for at in range(0, len(x), model.block))
    return np.vstack([model.predict_own(x[b], training[b]).survival(times) for b in blocks])


def _knots(times: Floats, end: float) -> Floats:
    shares = np.arange(1, _QUANTILES + 1) / _QUANTILES
    dense = np.quantile(times, shares, method="inverted_cdf") if len(times) else times
    return np.union1d(dense, np.linspace(0.0, end, _STEPS + 1)[1:])


def _cumulative(survival: Floats) -> Floats:
    """The cumulative hazard, from time zero on."""
    if not np.isfinite(survival).all():
        raise FitError("a fitted curve is undefined")
    hazard = np.pad(-np.log(np.clip(survival, 1e-12, 1.0)), ((0, 0), (1, 0)))
    return np.maximum.accumulate(hazard, axis=1).astype(np.float32)
