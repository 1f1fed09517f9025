"""Models fitted to a real cohort, as a population whose truth is known.

The fitted curves are tabulated, and the table itself is the law that times are drawn from and
that effects are computed from. So the truth is exact, whatever the learner.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from simstudy.cohort import ARMS, Cohort, Floats, Ints, Sample
from simstudy.curves import Curves
from simstudy.errors import FitError
from simstudy.estimands import Estimand
from simstudy.identifiers import identified
from simstudy.methods.base import ArmModels, Classifier, Component, Learner, Model, fit_by_arm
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

        ends = [float(cohort.time[treated == arm].max()) for arm in (0, 1)]
        # Whoever is still followed at the end is censored there, by design and not by chance.
        lost = ~cohort.event & (cohort.time < np.where(treated, ends[1], ends[0]))

        def fit_outcome(sample: Sample, arm: int) -> Model:
            return _fit(self.outcome, sample, stream(key, "outcome", f"{ARMS[arm]} arm"))

        def fit_censoring(sample: Sample, arm: int) -> Model:
            if sample.event.sum() < max(_FEW_CENSORED, 2 * x.shape[1]):
                return _Marginal(LifeTable.of(sample.time, sample.event).curves())
            return _fit(self.censoring, sample, stream(key, "censoring", f"{ARMS[arm]} arm"))

        with _naming("outcome model: " if pooled else "outcome model of the "):
            if pooled:
                columns = np.column_stack([cohort.x, treated])
                both = Sample(columns, cohort.time, cohort.event, (*cohort.names, "treatment"))
                shared, everyone = (
                    _fit(self.outcome, both, stream(key, "outcome")),
                    np.arange(len(both)),
                )
                events = ArmModels(shared, shared, (everyone, everyone))
            else:
                events = fit_by_arm(cohort, fit_outcome)
        with _naming("censoring model of the "):
            losses = fit_by_arm(replace(cohort, event=lost), fit_censoring)

        outcome, censoring = [], []
        for arm, end in enumerate(ends):
            member = treated == arm
            knots = _knots(cohort.time[member & cohort.event], end)
            given = np.column_stack([x, np.full(len(x), float(arm))]) if pooled else x
            hazard = _cumulative(_survival(events, arm, given, rows, knots))
            # Past the follow-up each subject keeps their mean hazard.
            tail = np.maximum(hazard[:, -1].astype(np.float64), 1e-3) / end
            outcome.append(Piecewise(np.append(0.0, knots), hazard, tail))

            knots = _knots(cohort.time[member & lost], end)
            hazard = _cumulative(_survival(losses, arm, x, rows, knots))
            censoring.append(Piecewise(np.append(0.0, knots), hazard, None))
        laws = (outcome[0], outcome[1]), (censoring[0], censoring[1])
        return Subjects(x, logit(propensity), *laws)


def _fit(learner: Learner, sample: Sample, rng: np.random.Generator) -> Model:
    # A level without events has no finite coefficient, but its curve has a limit, which serves.
    if isinstance(learner, Weibull | Lognormal):
        return learner.solve(sample)
    return learner.fit(sample, rng)


@dataclass(frozen=True)
class _Marginal(Model):
    """One curve for everyone."""

    curve: Curves

    def predict(self, x: Floats) -> Curves:
        return self.curve.take(np.zeros(len(x), dtype=np.intp))


@contextmanager
def _naming(model: str) -> Iterator[None]:
    try:
        yield
    except FitError as error:
        raise FitError(f"{model}{error}") from error


def _survival(models: ArmModels, arm: int, x: Floats, rows: Ints, times: Floats) -> Floats:
    """Under one arm, the curves of these `rows` of the cohort, whose covariates are `x`."""
    assert models.training
    model, training = (models.control, models.treated)[arm], models.training[arm][rows]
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
