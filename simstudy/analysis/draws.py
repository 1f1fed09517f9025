"""How uncertain the individual effects are, jointly: posterior draws, or refits to subsamples."""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from scipy.special import stdtrit

from simstudy.cohort import ARMS, Cohort, Floats, Ints
from simstudy.curves import Posterior
from simstudy.errors import FitError
from simstudy.estimands import Estimand
from simstudy.follow_up import follow_up
from simstudy.methods.apply import Fit, effect_model
from simstudy.methods.base import ArmModels
from simstudy.methods.context import Context
from simstudy.methods.effects import credible_interval
from simstudy.streams import stream

#: The draws kept of each fit, and the most values that they may hold.
_KEPT, _MOST_VALUES = 500, 1 << 27
_BLOCK = 4096
#: A subsample holds a fifth of the cohort, but at least this many subjects, up to a half.
_LEAST_SUBSAMPLE = 1000
#: Draws count as mixed up to this split R-hat.
MIXED = 1.1
#: Where each arm's follow-up ends.
_Ends: TypeAlias = tuple[float, float]


@dataclass(frozen=True)
class Draws:
    """Plausible values of all subjects' effects together, as (n, draws)."""

    values: Floats
    #: The size of each resample; None for posterior draws, of which each fit gave a half.
    subsample: int | None = None

    def combine(self, weights: Any) -> Floats:
        """`weights @ values` in double precision, for dense or sparse (k, n) weights."""
        blocks = (slice(at, at + _BLOCK) for at in range(0, len(self.values), _BLOCK))
        total = np.zeros((weights.shape[0], self.values.shape[1]))
        for rows in blocks:
            total += weights[:, rows] @ self.values[rows].astype(np.float64)
        return total

    def interval(self, weights: Any) -> tuple[Floats, Floats]:
        """The 95% interval of each weighted sum of the effects."""
        sums = self.combine(weights)
        if self.subsample is None:
            return credible_interval(sums)
        margin = stdtrit(sums.shape[1] - 1, 0.975) * sums.std(axis=1, ddof=1)
        return sums.mean(axis=1) - margin, sums.mean(axis=1) + margin


def canonical_order(cohort: Cohort) -> Ints:
    """The subjects in an order that depends on their data, and not on the table's order.

    Random numbers dealt in this order reach the same subjects however the table is sorted.
    """
    key = np.zeros(len(cohort))
    for name, column in sorted(zip(cohort.names, cohort.x.T, strict=True), key=lambda c: c[0]):
        key += stream("canonical order", name).random() * column
    return np.lexsort((cohort.treatment, cohort.event, cohort.time, key))


def posterior_draws(fit: Fit, rows: Ints, context: Context) -> Draws | None:
    """Draws for the subjects `rows`, from the fit and an independent one; None if it has none."""
    x, arms = fit.cohort.x, fit.model.arm_models() if fit.model else None
    if arms is None:
        return None
    if not all(isinstance(m.predict(x[:1]), Posterior) for m in (arms.control, arms.treated)):
        return None
    # Another key and an empty memo, so that the two fits share nothing but the data.
    again = replace(context, key=(*context.key, "second fit"), memo={}, borrowed={})
    second = effect_model(fit.method, fit.cohort, fit.estimand, again).arm_models()
    assert second is not None
    fits, ends = (arms, second), follow_up(fit.cohort)
    count = min(_KEPT, _MOST_VALUES // len(rows), _effects(arms, fit, rows[:1], ends).size)
    values = np.empty((len(rows), 2, count), dtype=np.float32)
    for number, models in enumerate(fits):
        size = min(models.control.block, models.treated.block, _BLOCK)
        for at in range(0, len(rows), size):
            drawn = _effects(models, fit, rows[at : at + size], ends)
            values[at : at + size, number] = drawn[:, np.arange(count) * drawn.shape[1] // count]
    return Draws(_finite(values.reshape(len(rows), -1), fit.estimand))


def _effects(arms: ArmModels, fit: Fit, rows: Ints, ends: _Ends) -> Floats:
    draws = []
    for arm, model in enumerate((arms.control, arms.treated)):
        own = arms.training[arm][rows] if arms.training else np.full(len(rows), -1)
        curves = model.predict_own(fit.cohort.x[rows], own)
        assert isinstance(curves, Posterior)
        draws.append(curves.draws(fit.estimand))
    return _difference(draws[0], draws[1], fit.estimand, ends)


def _difference(control: Floats, treated: Floats, estimand: Estimand, ends: _Ends) -> Floats:
    """In a draw, a quantile beyond follow-up counts as the end of it."""
    if estimand.horizon is None:
        control, treated = np.minimum(control, ends[0]), np.minimum(treated, ends[1])
    with np.errstate(invalid="ignore"):
        return treated - control


def _finite(values: Floats, estimand: Estimand) -> Floats:
    if not np.isfinite(values.sum(dtype=np.float64)):
        raise FitError(f"the {estimand} overflows in some of the draws")
    return values


def subsample_draws(fit: Fit, rows: Ints, context: Context, count: int) -> Draws:
    """Refit to `count` subsamples, and scale their spread to that of the whole cohort.

    Subsamples of m among n vary by σ²(1/m − 1/n), where the estimate itself varies by σ²/n.
    If any fails there are no draws, because those that fail are the extreme ones.
    """
    cohort, n = fit.cohort, len(fit.cohort)
    if fit.model is None:
        raise FitError("the method cannot predict for subjects outside a subsample")
    if count < 20:
        raise FitError(f"they need at least 20 resamples, and {count} were asked for")
    size = max(n // 5, min(n // 2, _LEAST_SUBSAMPLE))
    x, order, ends = cohort.x[rows], canonical_order(cohort), follow_up(cohort)
    values = np.empty((len(rows), min(count, 2 * _MOST_VALUES // len(rows))), dtype=np.float32)
    for number in range(values.shape[1]):
        part = cohort.take(order[np.sort(context.rng("subsample", number).permutation(n)[:size])])
        inner = Context((*context.key, "subsample", number), context.method, 0)
        try:
            for arm, name in enumerate(ARMS):
                if not part.event[part.treatment == arm].any():
                    raise FitError(f"the {name} arm has no events")
            model = effect_model(fit.method, part, fit.estimand, inner)
            with np.errstate(over="ignore"):
                found = model.predict(x)
                if found.control is None or found.treated is None:
                    drawn = found.effect
                else:
                    drawn = _difference(found.control, found.treated, fit.estimand, ends)
                values[:, number] = _finite(drawn, fit.estimand)
        except FitError as error:
            raise FitError(f"subsample {number + 1}, of {size:,} subjects: {error}") from error
    values -= values.mean(axis=1, keepdims=True)
    values *= np.sqrt(size / (n - size))
    values += fit.effects.effect[rows, None]
    return Draws(_finite(values, fit.estimand), size)


def score_draws(scores: Floats, context: Context) -> Draws:
    """The wild bootstrap of independent scores, whose mean given x is the effect."""
    n, rng = len(scores), context.rng("wild bootstrap")
    values = rng.integers(2, size=(n, min(_KEPT, _MOST_VALUES // n)), dtype=bool).astype(np.float32)
    values -= values.mean(axis=1, keepdims=True)
    values *= 2 * (scores - scores.mean())[:, None]
    values += scores[:, None]
    return Draws(values, n)


def split_rhat(values: Floats) -> Floats:
    """Gelman and Rubin's R-hat for each row of (k, 2, draws), with each chain cut in half."""
    half = values.shape[2] // 2
    parts = values[:, :, : 2 * half].reshape(len(values), 4, half).astype(np.float64)
    within, between = parts.var(axis=2, ddof=1).mean(axis=1), parts.mean(axis=2).var(axis=1, ddof=1)
    return np.sqrt((half - 1) / half + between / np.where(within > 0, within, np.inf))


@dataclass(frozen=True)
class Convergence:
    """Two independent fits of a Bayesian method, compared."""

    #: The cohort's mean effect in each draw of each fit, as (2, draws).
    trace: Floats
    #: Split R-hat of that mean, and of each subject's effect.
    rhat_mean: float
    rhat: Floats
    #: The Monte Carlo error of a subject's effect, and its posterior SD, as root mean squares.
    noise: float
    spread: float

    @classmethod
    def of(cls, draws: Draws) -> "Convergence | None":
        chains = draws.values.reshape(len(draws.values), 2, -1)
        if chains.shape[2] < 4:
            return None
        blocks = [chains[at : at + _BLOCK] for at in range(0, len(chains), _BLOCK)]
        trace, means = (chains.mean(axis=axis, dtype=np.float64) for axis in (0, 2))
        variance = np.concatenate([block.var(axis=(1, 2), dtype=np.float64) for block in blocks])
        return cls(
            trace,
            float(split_rhat(trace[None])[0]),
            np.concatenate([split_rhat(block) for block in blocks]),
            float(np.sqrt(means.var(axis=1, ddof=1).mean())),
            float(np.sqrt(variance.mean())),
        )

    @property
    def unmixed(self) -> float:
        """The share of subjects whose R-hat is too high."""
        return float(np.mean(self.rhat > MIXED))

    @property
    def converged(self) -> bool:
        return self.rhat_mean <= MIXED and self.unmixed <= 0.1
