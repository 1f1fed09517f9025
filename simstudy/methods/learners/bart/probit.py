"""Probit BART: P(label = 1 | x) = Φ(f(x)), with f a sum of trees."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from simstudy.cohort import Flags, Floats, Ints
from simstudy.curves.mixture import MixtureDraws
from simstudy.identifiers import identified
from simstudy.methods.base import Classifier, Probabilities
from simstudy.methods.learners.bart.bins import Bins
from simstudy.methods.learners.bart.chain import Chain
from simstudy.methods.learners.bart.latent import Latent
from simstudy.methods.learners.bart.noise import NormalNoise
from simstudy.methods.learners.bart.source import Source
from simstudy.methods.learners.bart.trees import GROW_AND_PRUNE, RESOLUTION, TreeDraws, Trees
from simstudy.settings import CountOrZero, Range

_SPAN = 6.0  # f is expected between -3 and 3
_BLOCK = 2560


class _UnitNoise(NormalNoise):
    def update(self, source: Source, residual: Ints) -> None:
        """The latent variable's variance is fixed."""


@dataclass(frozen=True)
class ProbitModel(Probabilities):
    function: TreeDraws
    error: MixtureDraws

    def predict(self, x: Floats) -> Floats:
        blocks = (self.function(x[at : at + _BLOCK]) for at in range(0, len(x), _BLOCK))
        return np.concatenate([self.error.survival(-f).mean(axis=1, dtype=float) for f in blocks])


@identified("methods.bart.probit.ProbitBart")
@dataclass(frozen=True)
class ProbitBart(Chain, Classifier):
    """The defaults are those of SuperLearner's BART wrapper."""

    trees: Annotated[int, Range(1, 10_000)] = 50
    burn_in: CountOrZero = 250

    def fit(self, x: Floats, label: Flags, rng: np.random.Generator) -> ProbitModel:
        step = _SPAN / RESOLUTION
        trees = Trees(Bins.of(x), x, self.trees, GROW_AND_PRUNE, self.leaf_sd(RESOLUTION))
        noise = _UnitNoise(len(x), 1 / step, 0.0)
        latent = Latent(np.arange(len(x)), np.where(label, 1.0, -1.0))
        self.run(rng, trees.padded(np.zeros(len(x))), [trees], noise, latent)
        return ProbitModel(trees.draws(step), noise.draws(step))
