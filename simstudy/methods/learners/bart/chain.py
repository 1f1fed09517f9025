"""The Markov chain that every BART model runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from simstudy.cohort import Ints
from simstudy.methods.learners.bart.latent import Latent
from simstudy.methods.learners.bart.noise import NormalNoise
from simstudy.methods.learners.bart.source import source_of
from simstudy.methods.learners.bart.trees import Trees
from simstudy.settings import CountOrZero, Range


@dataclass(frozen=True)
class Chain:
    """The settings that the BART models share."""

    trees: Annotated[int, Range(1, 10_000)] = 200
    burn_in: CountOrZero = 100
    draws: Annotated[int, Range(2, 100_000)] = 1000
    #: The prior puts k standard deviations of f between the middle and the end of its range.
    k: Annotated[float, Range(0.1, 100)] = 2.0

    def leaf_sd(self, span: float) -> float:
        return span / (2 * self.k * np.sqrt(self.trees))

    def run(
        self,
        rng: np.random.Generator,
        residual: Ints,
        sums: Sequence[Trees],
        noise: NormalNoise,
        latent: Latent,
    ) -> None:
        source = source_of(rng)
        for iteration in range(self.burn_in + self.draws):
            for trees in sums:
                trees.update(source, residual, noise.sigma)
            noise.update(source, residual)
            latent.update(source, residual, noise.sigma)
            if iteration >= self.burn_in:
                for trees in sums:
                    trees.keep()
                noise.keep()
