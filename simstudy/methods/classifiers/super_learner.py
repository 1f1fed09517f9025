"""The Super Learner: a weighted mean of classifiers, with weights from cross-validation."""

from dataclasses import dataclass, field
from typing import Annotated, ClassVar

import numpy as np

from simstudy.cohort import Flags, Floats, Ints
from simstudy.identifiers import identified
from simstudy.methods.base import Classifier, Probabilities
from simstudy.methods.classifiers.boosting import Boosting
from simstudy.methods.classifiers.gam import LogisticGam
from simstudy.settings import Range

Folds = Annotated[int, Range(2, 100)]


@dataclass(frozen=True)
class Ensemble(Probabilities):
    #: For each classifier of the library; they sum to one.
    weights: Floats
    #: By position in the library. A classifier with no weight is not fitted.
    models: dict[int, Probabilities]

    def predict(self, x: Floats) -> Floats:
        parts = [self.weights[at] * model.predict(x) for at, model in self.models.items()]
        return np.minimum(np.sum(parts, axis=0), 1.0)


def simplex_weights(predictions: Floats, label: Flags) -> Floats:
    """Non-negative least squares of the label on the (n, m) predictions, scaled to sum to one.

    If every weight vanishes, the column with the least squared error takes all.
    """
    from scipy.optimize import nnls

    weights = nnls(predictions, label.astype(np.float64))[0]
    if not weights.any():
        weights[np.square(predictions - label[:, None]).sum(axis=0).argmin()] = 1.0
    return weights / weights.sum()


def _paper_library() -> tuple[Classifier, ...]:
    from simstudy.methods.learners.bart.probit import ProbitBart

    # A mean probability needs a far shorter chain than an interval does.
    return ProbitBart(burn_in=100, draws=150), LogisticGam(), Boosting()


@identified("methods.classifiers.super_learner.SuperLearner")
@dataclass(frozen=True)
class SuperLearner(Classifier):
    """The combination of the library whose out-of-fold probabilities fit the labels best."""

    library: tuple[Classifier, ...] = field(default_factory=_paper_library)
    folds: Folds = 3

    preload: ClassVar[tuple[str, ...]] = ("scipy.optimize",)

    def __post_init__(self) -> None:
        if not self.library:
            raise ValueError("the library needs at least one classifier")

    def fit(self, x: Floats, label: Flags, rng: np.random.Generator) -> Ensemble:
        return self.fit_grouped(x, label, np.arange(len(x)), rng)

    def fit_grouped(
        self, x: Floats, label: Flags, group: Ints, rng: np.random.Generator
    ) -> Ensemble:
        """As `fit`, with all the rows of a group, such as a subject, in one fold."""
        weights = np.full(len(self.library), 1 / len(self.library))
        groups, group = np.unique(group, return_inverse=True)
        if len(self.library) > 1 and len(groups) > 1:
            fold = (rng.permutation(len(groups)) % self.folds)[group]
            predictions = np.empty((len(x), len(self.library)))
            for number in range(min(self.folds, len(groups))):
                held = fold == number
                training, labels, new = x[~held], label[~held], x[held]
                for at, classifier in enumerate(self.library):
                    predictions[held, at] = classifier.fit(training, labels, rng).predict(new)
            weights = simplex_weights(predictions, label)
        used = np.flatnonzero(weights).tolist()
        return Ensemble(weights, {at: self.library[at].fit(x, label, rng) for at in used})
