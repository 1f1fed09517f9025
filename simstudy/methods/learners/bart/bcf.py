"""A Bayesian causal forest (Hahn, Murray & Carvalho, 2020) for censored log times."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Annotated, ClassVar

import numpy as np

from simstudy.cohort import Cohort, Floats, Ints, Sample
from simstudy.curves import ShiftPosterior
from simstudy.curves.mixture import MixtureDraws
from simstudy.identifiers import identified
from simstudy.methods.base import (
    ArmModels,
    Classifier,
    Component,
    CurveMethod,
    Model,
    require_events,
)
from simstudy.methods.capabilities import declares
from simstudy.methods.classifiers.super_learner import SuperLearner
from simstudy.methods.components import describe
from simstudy.methods.context import Context
from simstudy.methods.learners.bart.aft import MixtureChain
from simstudy.methods.learners.bart.bins import Bins
from simstudy.methods.learners.bart.estimate import BLOCK, MeanCurveModel
from simstudy.methods.learners.bart.latent import Latent
from simstudy.methods.learners.bart.trees import (
    FOUR_MOVES,
    RESOLUTION,
    ScaledTrees,
    TreeDraws,
    Trees,
)
from simstudy.methods.learners.ties import TimeScale
from simstudy.methods.learners.with_propensity import ScoredModel
from simstudy.methods.nuisance.propensity import Propensity, shared_propensity
from simstudy.settings import CountOrZero, Range


@dataclass(frozen=True)
class BcfModel(Model):
    """The model of one `arm`. The last column of its covariates is the propensity score."""

    arm: int
    prognosis: TreeDraws
    modifier: TreeDraws
    error: MixtureDraws
    block: int = BLOCK

    def take(self, draws: Ints) -> "BcfModel":
        prognosis, modifier = self.prognosis.take(draws), self.modifier.take(draws)
        return BcfModel(self.arm, prognosis, modifier, self.error.take(draws))

    def location(self, x: Floats) -> Floats:
        location = self.modifier(x)
        location *= (self.arm - x[:, -1:]).astype(np.float32)
        location += self.prognosis(x)
        return location

    def predict(self, x: Floats) -> ShiftPosterior:
        return ShiftPosterior(self.location(x), self.error)


def scored_arms(propensity: Propensity, control: Model, treated: Model) -> ArmModels:
    """Models that were fitted to the whole cohort, with the propensity score as a last column."""
    everyone = np.arange(len(propensity.scores))
    arms = [ScoredModel(propensity, model, everyone, model.block) for model in (control, treated)]
    return ArmModels(arms[0], arms[1], (everyone, everyone))


def latent_cohort(cohort: Cohort, context: Context) -> tuple[TimeScale, Cohort, str]:
    """The cohort's time scale, the cohort with continuous, positive times, and a name for those."""
    time_scale = TimeScale.of(cohort.time, cohort.event)
    if not time_scale.moves(cohort.time):
        return time_scale, cohort, "observed"
    time = context.shared(
        "latent times", lambda rng: time_scale.latent(cohort.time, cohort.event, rng)
    )
    return time_scale, replace(cohort, time=time), "latent"


@identified("methods.bart.bcf.CausalBart")
@dataclass(frozen=True)
class CausalBart(MixtureChain, Component):
    """The model log T = α(x, ê(x)) + (z − ê(x)) τ(x) + error, fitted to both arms at once.

    τ is a constant plus a few shallow trees, so its prior leans to one common time ratio and not
    to no effect. Both sums of trees learn their scale. The error is that of AFT-BART-NP.
    """

    burn_in: CountOrZero = 250
    modifier_trees: Annotated[int, Range(1, 10_000)] = 50
    propensity: Classifier = field(default_factory=SuperLearner)

    revision: ClassVar[int] = 2

    def models(
        self, cohort: Cohort, propensity: Propensity, context: Context, times: str
    ) -> tuple[BcfModel, BcfModel]:
        """Each arm's model. `times` names the cohort's times, to share the fit by."""
        model = CausalBart(**{item.name: getattr(self, item.name) for item in fields(CausalBart)})
        control = context.shared(
            ["causal forest", describe(model), times],
            lambda rng: self._sample(cohort, propensity.scores, rng),
        )
        return control, replace(control, arm=1)

    def _sample(self, cohort: Cohort, scores: Floats, rng: np.random.Generator) -> BcfModel:
        pooled = np.column_stack([cohort.x, cohort.treatment])
        y, centre, step, noise = self.priors(
            Sample(pooled, cohort.time, cohort.event, (*cohort.names, "treatment")), rng
        )
        x, basis = np.column_stack([cohort.x, scores]), cohort.treatment - scores
        # If τ could single out a very early event, the other arm would mirror it as a very long
        # life. So its leaves are large.
        spread, shallow = y.std() / step, FOUR_MOVES._replace(base=0.25, least=math.isqrt(len(y)))
        prognosis = ScaledTrees(
            Bins.of(x), x, self.trees, FOUR_MOVES, spread / np.sqrt(self.trees), self.cut_penalty
        )
        leaf_sd = spread / (self.k * np.sqrt(self.modifier_trees))
        modifier = ScaledTrees(
            Bins.of(cohort.x), x, self.modifier_trees, shallow, leaf_sd, self.cut_penalty, basis
        )
        # Trees without a variable to split on are constants, here with wide priors.
        level, common = (
            Trees(Bins.of(x[:, :0]), x, 1, shallow, RESOLUTION, basis=on) for on in (None, basis)
        )
        residual, latent = level.padded((y - centre) / step), Latent(np.flatnonzero(~cohort.event))
        self.run(rng, residual, [level, common, prognosis, modifier], noise, latent)
        return BcfModel(
            0,
            prognosis.draws(step, level.draws(step, centre).constants),
            modifier.draws(step, common.draws(step).constants),
            noise.draws(step),
        )


@declares(intervals=True)
@identified("methods.bart.bcf.AftBcf")
@dataclass(frozen=True)
class AftBcf(CausalBart, CurveMethod):
    """AFT-BCF: that model on its own, with the other BART methods' point estimate and tail rule."""

    revision: ClassVar[int] = 3

    def fit_arms(self, cohort: Cohort, context: Context) -> ArmModels:
        require_events(cohort)
        time_scale, latent, times = latent_cohort(cohort, context)
        propensity = shared_propensity(self.propensity, cohort, context)
        control, treated = (
            MeanCurveModel(
                model, time_scale, float(cohort.time[cohort.treatment == model.arm].max())
            )
            for model in self.models(latent, propensity, context, times)
        )
        return scored_arms(propensity, control, treated)
