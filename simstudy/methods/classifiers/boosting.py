"""Gradient-boosted trees for a binary label, grown by LightGBM."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar

import numpy as np

from simstudy.cohort import Flags, Floats
from simstudy.identifiers import identified
from simstudy.methods.base import Classifier, Probabilities
from simstudy.methods.classifiers.logistic import Logistic, probability
from simstudy.settings import Count, NonNegative, Probability, Range

if TYPE_CHECKING:
    from lightgbm import Booster


@dataclass(frozen=True)
class BoostedTrees(Probabilities):
    booster: "Booster"

    def predict(self, x: Floats) -> Floats:
        return probability(np.asarray(self.booster.predict(x, raw_score=True, num_threads=1)))


@identified("methods.classifiers.boosting.Boosting")
@dataclass(frozen=True)
class Boosting(Classifier):
    """A sum of trees on the logit scale, each a Newton step on the logistic loss."""

    rounds: Count = 50
    depth: Annotated[int, Range(1, 12)] = 4
    rate: Probability = 0.1
    #: The least Σ p(1 - p) in a leaf.
    min_leaf_weight: NonNegative = 10.0

    preload: ClassVar[tuple[str, ...]] = ("lightgbm",)

    def fit(self, x: Floats, label: Flags, rng: np.random.Generator) -> Probabilities:
        if label.all() or not label.any() or (x == x[0]).all():  # nothing to split
            return Logistic().fit(np.zeros_like(x), label, rng)
        import lightgbm

        settings = {
            "objective": "binary",
            "learning_rate": self.rate,
            "max_depth": self.depth,
            "num_leaves": 2**self.depth,
            "min_sum_hessian_in_leaf": self.min_leaf_weight,
            "min_data_in_leaf": 1,
            "lambda_l2": 1.0,
            "max_bin": 63,
            "seed": int(rng.integers(1 << 31)),
            "deterministic": True,
            "force_row_wise": True,
            "num_threads": 1,
            "verbosity": -1,
        }
        rows = lightgbm.Dataset(x, label.astype(np.float32))
        return BoostedTrees(lightgbm.train(settings, rows, self.rounds))
