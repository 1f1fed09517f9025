"""The propensity score, fitted once for all the methods that see a cohort."""

from dataclasses import dataclass

import numpy as np

from simstudy.cohort import Cohort, Floats, Ints
from simstudy.errors import FitError, FunctionError
from simstudy.methods.base import Classifier, Probabilities
from simstudy.methods.components import describe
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


def prefixed(model: str, error: FitError) -> FitError:
    """`error`, with the name of the nuisance model that failed."""
    kind = FunctionError if isinstance(error, FunctionError) else FitError
    return kind(f"{model}: {error}")


def shared_propensity(classifier: Classifier, cohort: Cohort, context: Context) -> Propensity:
    """The fit of `classifier` to the treatment; `cohort` must be the whole of the context's."""

    def fit(rng: np.random.Generator) -> Propensity:
        try:
            model = classifier.fit(cohort.x, cohort.treatment, rng)
        except FitError as error:
            raise prefixed("propensity score", error) from error
        scores = model.predict(cohort.x)
        scores.flags.writeable = False
        return Propensity(model, scores)

    return context.shared(["propensity", describe(classifier)], fit)
