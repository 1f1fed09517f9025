"""The propensity score, fitted once for all the methods that see a cohort."""

from dataclasses import dataclass

import numpy as np

from simstudy.cohort import Cohort, Floats, Ints
from simstudy.errors import FitError
from simstudy.methods import registry
from simstudy.methods.base import Classifier, Probabilities
from simstudy.methods.context import Context


@dataclass(frozen=True)
class Propensity:
    """P(treated | x): the model, and its read-only `scores` for the cohort's own subjects."""

    model: Probabilities
    scores: Floats

    def at(self, x: Floats, training: Ints) -> Floats:
        """The score of x[i], which is the cohort's row `training[i]`, or new if that is -1."""
        scores, new = self.scores[training], training < 0
        if new.any():
            scores[new] = self.model.predict(x[new])
        return scores


def shared_propensity(classifier: Classifier, cohort: Cohort, context: Context) -> Propensity:
    """The fit of `classifier` to the treatment; `cohort` must be the whole of the context's."""

    def fit(rng: np.random.Generator) -> Propensity:
        try:
            model = classifier.fit(cohort.x, cohort.treatment, rng)
        except FitError as error:
            raise FitError(f"propensity score: {error}") from error
        scores = model.predict(cohort.x)
        scores.flags.writeable = False
        return Propensity(model, scores)

    return context.shared(["propensity", registry.describe(classifier)], fit)
