"""The method: an initial fit to both arms together, then targeting in each."""

from dataclasses import dataclass, field, replace
from typing import Annotated, ClassVar

import numpy as np

from simstudy.cohort import Cohort, Floats, Ints
from simstudy.curves import GridCurves
from simstudy.identifiers import identified
from simstudy.methods.base import ArmModels, Classifier, CurveMethod, Model, require_events
from simstudy.methods.classifiers.boosting import Boosting
from simstudy.methods.classifiers.gam import LogisticGam
from simstudy.methods.classifiers.logistic import Logistic
from simstudy.methods.classifiers.super_learner import Folds, SuperLearner
from simstudy.methods.context import Context
from simstudy.methods.learners.interpolation import Interpolation
from simstudy.methods.learners.tshee.hazards import Hazards, PerArm, discretise
from simstudy.methods.learners.tshee.targeting import bounded, target, tilted
from simstudy.methods.nuisance.propensity import Propensity, shared_propensity
from simstudy.settings import CountOrZero, Probability, Range


@identified("methods.tshee.method.Library")
@dataclass(frozen=True)
class Library:
    """The classifiers for a hazard: fitted to both arms together, or to each on its own."""

    pooled: tuple[Classifier, ...] = ()
    per_arm: tuple[Classifier, ...] = ()

    def __post_init__(self) -> None:
        if not self.pooled + self.per_arm:
            raise ValueError("name at least one classifier under `pooled` or `per_arm`")

    def learner(self, folds: int) -> SuperLearner:
        return SuperLearner((*self.pooled, *map(PerArm, self.per_arm)), folds)


@dataclass(frozen=True)
class TargetedModel(Model):
    """One arm's curves. Its training rows are the whole cohort's."""

    arm: int
    #: Its knots are the right edges of the periods in which the arm has anyone at risk.
    interpolation: Interpolation
    last_time: float
    event: Hazards
    censoring: Hazards
    propensity: Propensity
    floor: float
    steps: tuple[Floats, ...] = ()

    def initial(self, x: Floats, training: Ints) -> tuple[Floats, Floats]:
        """The hazards before targeting, and the inverse chance of being observed at risk."""
        score, periods = self.propensity.at(x, training), len(self.interpolation.knots)
        assigned = np.maximum(score if self.arm else 1 - score, self.floor)
        uncensored = np.cumprod(1 - self.censoring.predict(x, self.arm, periods), axis=1)
        hazard = bounded(self.event.predict(x, self.arm, periods))
        return hazard, 1 / (assigned[:, None] * np.maximum(uncensored, self.floor))

    def predict(self, x: Floats) -> GridCurves:
        return self.predict_own(x, np.full(len(x), -1))

    def predict_own(self, x: Floats, training: Ints) -> GridCurves:
        hazard = tilted(*self.initial(x, training), self.steps)
        return self.interpolation.curves(np.cumprod(1 - hazard, axis=1), self.last_time)


@identified("methods.tshee.method.Tshee")
@dataclass(frozen=True)
class Tshee(CurveMethod):
    """S(t|x, z) = Π (1 - h_j(x, z)) over the periods up to t, interpolated within a period.

    Targeting makes each arm's mean curve doubly robust: it is consistent if the event hazard is
    right, or if the propensity and the censoring hazard both are. One subject's curve is not.
    """

    #: The most periods that time is cut into.
    bins: Annotated[int, Range(1, 200)] = 20
    event: Library = Library(per_arm=(Boosting(rounds=30, depth=3, rate=0.3), LogisticGam()))
    censoring: Library = Library(per_arm=(Logistic(),))
    #: For the Super Learners of the two hazards.
    folds: Folds = 3
    propensity: Classifier = field(default_factory=SuperLearner)
    #: The least propensity, and the least chance of remaining uncensored, that a weight uses.
    floor: Probability = 0.001
    #: The most targeting steps; 0 keeps the initial fit.
    iterations: CountOrZero = 100

    revision: ClassVar[int] = 2

    def fit_arms(self, cohort: Cohort, context: Context) -> ArmModels:
        require_events(cohort)
        edges, spells = discretise(cohort.time, cohort.event, self.bins)
        event, censoring = (
            Hazards.fit(library.learner(self.folds), cohort.x, cohort.treatment, at_risk, rng)
            for library, at_risk, rng in (
                (self.event, spells, context.rng("event")),
                (self.censoring, spells.censoring(), context.rng("censoring")),
            )
        )
        propensity = shared_propensity(self.propensity, cohort, context)

        models = []
        for arm in (0, 1):
            member = cohort.treatment == arm
            periods = int(spells.length[member].max())
            last_time = float(cohort.time[member].max())
            own_edges = np.minimum(edges[:periods], last_time)
            interpolation = Interpolation.of(own_edges, cohort.time, cohort.event)
            model = TargetedModel(
                arm, interpolation, last_time, event, censoring, propensity, self.floor
            )
            hazard, weight = model.initial(cohort.x[member], np.flatnonzero(member))
            own = replace(spells.take(member), periods=periods)
            # The score is n times the mean influence curve, whose norm should be under √K / n.
            steps = target(hazard, weight, own, np.sqrt(periods), self.iterations)
            models.append(replace(model, steps=tuple(steps)))
        everyone = np.arange(len(cohort))
        return ArmModels(models[0], models[1], (everyone, everyone))
