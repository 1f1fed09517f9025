"""A survival learner that gets the estimated propensity score as one more covariate."""

from dataclasses import dataclass, field, replace

import numpy as np

from simstudy.cohort import Cohort, Floats, Ints
from simstudy.curves import Curves
from simstudy.identifiers import identified
from simstudy.methods.base import ArmModels, Classifier, CurveMethod, Learner, Model
from simstudy.methods.capabilities import Capabilities
from simstudy.methods.classifiers.super_learner import SuperLearner
from simstudy.methods.context import Context
from simstudy.methods.learners.bart.aft import MixtureBart
from simstudy.methods.nuisance.propensity import Propensity, shared_propensity


@dataclass(frozen=True)
class ScoredModel(Model):
    """One arm's model behind the propensity score. Its training rows are the whole cohort's."""

    propensity: Propensity
    model: Model
    #: Each subject's row in the sample that `model` was fitted to, or -1.
    rows: Ints
    block: int = Model.block

    def predict(self, x: Floats) -> Curves:
        return self.model.predict(np.column_stack([x, self.propensity.model.predict(x)]))

    def predict_own(self, x: Floats, training: Ints) -> Curves:
        scored = np.column_stack([x, self.propensity.at(x, training)])
        return self.model.predict_own(scored, np.where(training < 0, -1, self.rows[training]))


@identified("methods.with_propensity.WithPropensity")
@dataclass(frozen=True)
class WithPropensity(CurveMethod):
    """`learner` in each arm, on x and e(x) = P(treated | x); by default AFT-BART-NP-PS.

    The score is fitted once, to both arms, and then taken as known: intervals leave out its error.
    """

    learner: Learner = field(default_factory=MixtureBart)
    propensity: Classifier = field(default_factory=SuperLearner)

    @property
    def capabilities(self) -> Capabilities:
        return replace(super().capabilities, intervals=self.learner.capabilities.intervals)

    def fit_arms(self, cohort: Cohort, context: Context) -> ArmModels:
        propensity = shared_propensity(self.propensity, cohort, context)
        x = np.column_stack([cohort.x, propensity.scores])
        scored = replace(cohort, x=x, names=(*cohort.names, "propensity score"))
        # Work that other methods share was done on the cohort without the score.
        arms = self.learner.fit_arms(scored, replace(context, memo={}))
        rows = arms.training or (np.full(len(cohort), -1),) * 2
        everyone = np.arange(len(cohort))
        return ArmModels(
            ScoredModel(propensity, arms.control, rows[0], arms.control.block),
            ScoredModel(propensity, arms.treated, rows[1], arms.treated.block),
            (everyone, everyone),
        )
