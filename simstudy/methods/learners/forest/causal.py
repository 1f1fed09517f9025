"""The causal survival forest of Cui, Kosorok, Sverdrup, Wager and Zhu (2023)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal, TypeAlias

import numpy as np
from scipy.special import erfcx, ndtri

from simstudy.cohort import Cohort, Floats, Ints
from simstudy.compiled import kernel
from simstudy.errors import FitError, InputError
from simstudy.estimands import Estimand
from simstudy.identifiers import identified
from simstudy.methods.base import Average, EffectLearner, EffectModel, Support
from simstudy.methods.capabilities import AT_HORIZON, declares
from simstudy.methods.context import Context
from simstudy.methods.effects import Effects
from simstudy.methods.learners.forest.growing import Array
from simstudy.methods.learners.forest.neighbours import Neighbours
from simstudy.methods.learners.forest.regression import ProbabilityForest
from simstudy.methods.learners.forest.trees import (
    GrownTrees,
    Score,
    Share,
    blocks,
    count,
    forest_mean,
    grow,
    honest_plan,
)
from simstudy.methods.nuisance import transforms
from simstudy.methods.nuisance.weights import describe_weights
from simstudy.settings import Count, Probability, Range

#: With fewer trees, some subject could be in the sample of every one.
Enough: TypeAlias = Annotated[int, Range(100, 1_000_000)]
_SURVIVAL_NODESIZE = 15


@dataclass(frozen=True)
class EffectForest:
    """Trees in pairs that share a half-sample, and each leaf's mean of the two scores."""

    trees: GrownTrees
    numerator: Floats
    denominator: Floats

    def predict(self, x: Floats, training: Ints | None = None) -> tuple[Floats, Floats]:
        """The effect at each row of `x` and its standard error; out of bag given `training`."""
        effect, se = np.empty((2, len(x)))
        for rows in blocks(len(x)):
            leaves = self.trees.route(x[rows], None if training is None else training[rows])
            information = forest_mean(leaves, self.denominator)
            if not information.all():
                raise FitError("the arms do not overlap: the covariates determine the treatment")
            effect[rows] = forest_mean(leaves, self.numerator) / information
            squares, pairs = np.zeros((2, len(information))), count(leaves) / 2
            _pair_squares(leaves, self.numerator, self.denominator, effect[rows], squares)
            between, noise = squares / pairs
            se[rows] = np.sqrt(debiased(between, noise, pairs)) / information
        return effect, se


def debiased(between: Floats, noise: Floats, pairs: Floats) -> Floats:
    """`between - noise`, kept positive: its posterior mean under a flat prior on (0, ∞)."""
    scale = np.maximum(between, noise) * np.sqrt(2 / pairs)
    z = (between - noise) / np.where(scale > 0, scale, 1.0)
    return scale * (z + np.sqrt(2 / np.pi) / erfcx(-z / np.sqrt(2)))


@dataclass(frozen=True)
class Scores:
    """The training subjects' out-of-bag nuisances."""

    propensity: Floats
    #: The estimand under (control, treated) by the outcome forest, as (2, n).
    means: Floats
    #: The doubly robust outcome, less its mean given the covariates alone.
    residual: Floats
    #: The chance of remaining uncensored through the subject's follow-up, before the floor.
    uncensored: Floats
    #: The same to the horizon.
    reaching: Floats


@dataclass(frozen=True)
class CausalModel(EffectModel):
    cohort: Cohort
    estimand: Estimand
    scores: Scores
    outcome: Neighbours
    forest: EffectForest

    @cached_property
    def _chance(self) -> Floats:
        """Each subject's chance of the arm that they are in."""
        return np.where(self.cohort.treatment, self.scores.propensity, 1 - self.scores.propensity)

    @cached_property
    def _out_of_bag(self) -> tuple[Floats, Floats]:
        return self.forest.predict(self.cohort.x, np.arange(len(self.cohort)))

    def predict(self, x: Floats) -> Effects:
        means = np.empty((2, len(x)))
        for rows in blocks(len(x)):
            for arm in (0, 1):
                means[arm, rows] = self.outcome.predict(_under(x[rows], arm)).value(self.estimand)
        return self._effects(*self.forest.predict(x), means)

    def predict_own(self, x: Floats) -> Effects:
        return self._effects(*self._out_of_bag, self.scores.means)

    def _effects(self, effect: Floats, se: Floats, means: Floats) -> Effects:
        """The forest estimates only the difference between the arms.

        Their values are set that far apart about the outcome forest's mean of them, and moved
        together into the estimand's range.
        """
        top = self.estimand.at if self.estimand.kind == "rmst" else 1.0
        room = np.maximum(top - np.abs(effect), 0.0) / 2
        control = np.clip(means.mean(axis=0), top / 2 - room, top / 2 + room) - effect / 2
        margin = ndtri(0.975) * se
        return Effects(control, control + effect, effect - margin, effect + margin)

    def average(self) -> Average:
        """The mean of the doubly robust scores, with their standard error."""
        treated, scores, chance = self.cohort.treatment, self.scores, self._chance
        if impossible := np.count_nonzero(chance <= 0):
            raise FitError(f"the propensity gives {impossible} subjects no chance of their own arm")
        effect, _ = self._out_of_bag
        unexplained = scores.residual - (treated - scores.propensity) * effect
        gamma = effect + np.where(treated, 1, -1) * unexplained / chance
        se = gamma.std(ddof=1) / np.sqrt(len(gamma))
        return Average.normal(float(gamma.mean()), float(se), self._diagnostics())

    def support(self) -> Support | None:
        if not self._chance.all():
            return None
        censoring = 1 / np.maximum(self.scores.uncensored, transforms.FLOOR)
        return Support(self.scores.means.mean(axis=1).tolist(), 1 / self._chance, censoring)

    def _diagnostics(self) -> dict[str, float]:
        """The figures that the weighting estimators report, for the weights in the scores."""
        cohort, uncensored = self.cohort, self.scores.uncensored
        weight = 1 / (self._chance * np.maximum(uncensored, transforms.FLOOR))
        known = transforms.restrict(cohort.time, cohort.event, self.estimand).known
        figures = describe_weights(weight, cohort.treatment, known, uncensored < transforms.FLOOR)
        return figures | {"unfollowed": float(np.mean(self.scores.reaching < transforms.FLOOR))}


@identified("methods.forest.causal.CausalSurvivalForest")
@declares(estimands=AT_HORIZON, intervals=True)
@dataclass(frozen=True)
class CausalSurvivalForest(EffectLearner):
    """The effect on RMST or on survival at a horizon, as a function of the covariates.

    With e the propensity, m the outcome's mean given x, Y the doubly robust censoring
    transformation and R = A - e, the effect at x is Σ k R (Y - m) / Σ k R². The weights k come
    from honest trees that split where that ratio differs. It assumes no unmeasured confounding,
    and censoring that is independent given the covariates and the arm.
    """

    trees: Enough = 2000
    #: For each of the forests of treatment, outcome and censoring.
    nuisance_trees: Enough = 500
    #: The mean of the Poisson number of covariates tried at a node; by default min(p, √p + 20).
    mtry: Count | None = None
    #: A child needs this many subjects on each side of its parent's mean R.
    nodesize: Count = 5
    #: A child needs this share of its parent's size in events, and of its variation in R.
    alpha: Share = 0.05
    #: Estimated by a forest, or known: a trial's chance of treatment, or a simulation's truth.
    propensity: Probability | Literal["forest", "truth"] = "forest"

    def __post_init__(self) -> None:
        if self.trees % 2:
            raise ValueError(f"trees grow in pairs, so their number cannot be {self.trees}")

    @property
    def oracle(self) -> bool:
        return self.propensity == "truth"

    def check(self, estimand: Estimand, names: tuple[str, ...]) -> None:
        transforms.check_estimand(estimand)

    def average(self, cohort: Cohort, estimand: Estimand, context: Context) -> Average:
        return self.fit_effects(cohort, estimand, context).average()

    def fit_effects(self, cohort: Cohort, estimand: Estimand, context: Context) -> CausalModel:
        self.check(estimand, cohort.names)
        known = transforms.restrict(cohort.time, cohort.event, estimand).known
        outcome, scores = self._nuisances(cohort, estimand, context)
        centred = cohort.treatment - scores.propensity
        rule = Score(
            centred * scores.residual, centred**2, known, self.alpha, centred, self.nodesize
        )
        plan = honest_plan(self.trees, cohort.x.shape[1], self.mtry, self.nodesize, group=2)
        trees, leaves = grow(cohort.x, rule, plan, context.rng("effect"))
        forest = EffectForest(trees, leaves.means(rule.numerator), leaves.means(rule.denominator))
        return CausalModel(cohort, estimand, scores, outcome, forest)

    def _propensity(self, cohort: Cohort, context: Context) -> Floats:
        if self.propensity == "forest":
            learner = ProbabilityForest(self.nuisance_trees, self.mtry, alpha=self.alpha)
            model = learner.fit(cohort.x, cohort.treatment, context.rng("treatment"))
            return model.predict(cohort.x, np.arange(len(cohort)))
        if self.propensity != "truth":
            return np.full(len(cohort), self.propensity)
        if context.truth is None or context.truth.propensity is None:
            raise InputError(
                "the propensity 'truth' needs a simulated cohort, whose truth is known"
            )
        return context.truth.propensity

    def _nuisances(
        self, cohort: Cohort, estimand: Estimand, context: Context
    ) -> tuple[Neighbours, Scores]:
        time, event, treated, n = cohort.time, cohort.event, cohort.treatment, len(cohort)
        propensity = self._propensity(cohort, context)
        x = np.column_stack([cohort.x, treated])
        plan = honest_plan(self.nuisance_trees, x.shape[1], self.mtry, _SURVIVAL_NODESIZE)
        # Outliving the horizon is a known outcome, which counts toward a child's share of events.
        known = transforms.restrict(time, event, estimand).known
        until = np.where(known & ~(event & (time <= estimand.at)), np.inf, time)
        outcome = Neighbours.fit(x, until, known, plan, self.alpha, context.rng("outcome"))
        censoring = Neighbours.fit(
            x,
            *transforms.censoring_data(time, event, estimand),
            plan,
            self.alpha,
            context.rng("censoring"),
        )

        means, (robust, uncensored, reaching) = np.empty((2, n)), np.empty((3, n))
        for rows in blocks(n):
            own, arm = np.arange(n)[rows], treated[rows].astype(np.intp)
            curves, remaining = outcome.predict(x[rows], own), censoring.predict(x[rows], own)
            other = outcome.predict(_under(cohort.x[rows], 1 - arm), own)
            means[arm, own], means[1 - arm, own] = curves.value(estimand), other.value(estimand)
            robust[rows] = transforms.doubly_robust(
                time[rows], event[rows], curves, remaining, estimand
            )
            uncensored[rows] = transforms.uncensored(time[rows], remaining, estimand)
            reaching[rows] = transforms.reaching_horizon(remaining, estimand)
        mean = propensity * means[1] + (1 - propensity) * means[0]
        return outcome, Scores(propensity, means, robust - mean, uncensored, reaching)


def _under(x: Floats, arm: int | Ints) -> Floats:
    return np.column_stack([x, np.broadcast_to(arm, len(x))])


@kernel()
def _pair_squares(
    leaves: Array, numerator: Array, denominator: Array, effect: Array, out: Array
) -> None:
    """Over pairs of trees, add up the squares of their mean score and of half their difference."""
    for tree in range(0, len(leaves), 2):
        for i in range(len(effect)):
            one, two = np.uint64(max(leaves[tree, i], 0)), np.uint64(max(leaves[tree + 1, i], 0))
            first = numerator[one] - denominator[one] * effect[i]
            second = numerator[two] - denominator[two] * effect[i]
            weight = 0.25 * (leaves[tree, i] >= 0)
            out[0, i] += weight * (first + second) * (first + second)
            out[1, i] += weight * (first - second) * (first - second)
