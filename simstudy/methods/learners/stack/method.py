"""Pool the members' draws, in the shares that best predict each subject from the others."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, ClassVar, TypeAlias

import numpy as np

from simstudy.cohort import Cohort, Floats, Ints
from simstudy.curves import Posterior
from simstudy.curves.pooled import PooledPosterior
from simstudy.identifiers import identified
from simstudy.methods.base import ArmModels, CurveMethod, Model, require_events
from simstudy.methods.capabilities import declares
from simstudy.methods.context import Context
from simstudy.methods.learners.bart.bcf import (
    BcfModel,
    CausalBart,
    latent_cohort,
    scored_arms,
)
from simstudy.methods.learners.stack.smooth import SmoothModel, fit_smooth
from simstudy.methods.learners.ties import TimeScale
from simstudy.methods.nuisance.propensity import shared_propensity
from simstudy.settings import Range

Member: TypeAlias = SmoothModel | BcfModel
#: An event is scored by the chance of a window this wide, in standard deviations of log time.
_WINDOW = 0.05
#: The forest's least share. It keeps in the intervals what the smooth models' terms cannot express.
_FOREST_SHARE = 0.1


@dataclass(frozen=True)
class StackedModel(Model):
    """One arm's members. `source` gives each draw's member, by position."""

    members: tuple[Member, ...]
    source: Ints
    time_scale: TimeScale

    def predict(self, x: Floats) -> Posterior:
        members = tuple(member.predict(x) for member in self.members)
        return self.time_scale.read(PooledPosterior(members, self.source))


def loo_likelihood(models: Sequence[Member], cohort: Cohort) -> Floats:
    """The likelihood of each subject's outcome under the posterior without that subject.

    It comes from the full posterior by truncated importance sampling (Ionides, 2008).
    """
    y, likelihoods = np.log(cohort.time), np.empty(len(cohort))
    half = np.where(cohort.event, _WINDOW * y.std() / 2, 0.0)
    for arm, model in enumerate(models):
        members = np.flatnonzero(cohort.treatment == arm)
        for rows in np.array_split(members, -(-len(members) // model.block)):
            curves = model.predict(cohort.x[rows])
            chance = curves.survival_draws(y[rows] - half[rows])
            chance -= curves.survival_draws(y[rows] + half[rows]) * cohort.event[rows, None]
            np.maximum(chance, 1e-6, out=chance)  # below this, float32 holds only rounding
            weights = 1 / chance
            cap = weights.mean(axis=1, keepdims=True) * np.sqrt(weights.shape[1])
            np.minimum(weights, cap, out=weights)
            likelihoods[rows] = np.einsum("id,id->i", weights, chance) / weights.sum(axis=1)
    return likelihoods


def stacking_weights(likelihoods: Floats) -> Floats:
    """The mixture of the rows with the best log score, by expectation-maximisation."""
    weights = np.full(len(likelihoods), 1 / len(likelihoods))
    for _ in range(2000):
        ratios = likelihoods @ (1 / (weights @ likelihoods)) / likelihoods.shape[1]
        weights *= ratios
        if (ratios.max() - 1) * likelihoods.shape[1] < 0.1:  # a bound on what is left to gain
            break
    return weights


def _spaced(count: int, among: int) -> Ints:
    return ((np.arange(count) + 0.5) * among / count).astype(np.intp)


@declares(intervals=True)
@identified("methods.stack.method.Stack")
@dataclass(frozen=True)
class Stack(CurveMethod):
    """Three smooth transformation models and a Bayesian causal forest, stacked by log score.

    Every member is fitted to both arms at once. The intervals are those of the pooled draws.
    """

    draws: Annotated[int, Range(20, 100_000)] = 400
    #: Searches for terms end in different places, so the smooth models are fitted this often.
    restarts: Annotated[int, Range(1, 100)] = 4
    forest: CausalBart = field(default_factory=CausalBart)

    revision: ClassVar[int] = 3
    preload: ClassVar[tuple[str, ...]] = ("scipy.linalg",)

    def fit_arms(self, cohort: Cohort, context: Context) -> ArmModels:
        require_events(cohort)
        time_scale, cohort, times = latent_cohort(cohort, context)
        propensity = shared_propensity(self.forest.propensity, cohort, context)
        scored = replace(cohort, x=np.column_stack([cohort.x, propensity.scores]))

        thinned = _spaced(self.draws, self.forest.draws)
        forest = [m.take(thinned) for m in self.forest.models(cohort, propensity, context, times)]
        members: list[Sequence[Member]] = [forest]
        weights, forest_likelihood = [_FOREST_SHARE], loo_likelihood(forest, scored)
        for restart in range(self.restarts):
            smooth = fit_smooth(scored, self.draws, context.rng(restart))
            likelihoods = [forest_likelihood, *(loo_likelihood(pair, scored) for pair in smooth)]
            shares = stacking_weights(np.array(likelihoods)) * (1 - _FOREST_SHARE) / self.restarts
            weights[0] += shares[0]
            weights += list(shares[1:])
            members += smooth

        counts = np.diff(np.rint(np.cumsum(weights) * self.draws), prepend=0).astype(int)
        chosen = {k: _spaced(count, self.draws) for k, count in enumerate(counts) if count}
        # Interleaved, so that any stretch of the draws is a fair sample of the pool.
        source = np.repeat(np.arange(len(chosen)), counts[counts > 0])
        source = source[np.argsort(np.concatenate(list(chosen.values())), kind="stable")]
        control, treated = (
            StackedModel(
                tuple(members[k][arm].take(d) for k, d in chosen.items()), source, time_scale
            )
            for arm in range(2)
        )
        return scored_arms(propensity, control, treated)
