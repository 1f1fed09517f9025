"""Subjects whose propensity and curves are known, and cohorts drawn from them by inversion."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from simstudy.cohort import Cohort, Floats
from simstudy.curves.families import Times
from simstudy.estimands import Estimand
from simstudy.scenarios.process import Sampler
from simstudy.truth import Truth


@dataclass(frozen=True)
class Subjects:
    x: Floats
    logit: Floats
    outcome: tuple[Times, Times]
    censoring: tuple[Times, Times]


class CurveSampler(Sampler):
    """A population that turns uniforms into `Subjects`."""

    @property
    @abstractmethod
    def covariates(self) -> tuple[str, ...]: ...

    @property
    @abstractmethod
    def dimension(self) -> int:
        """The number of uniforms that a subject's covariates take."""

    @abstractmethod
    def subjects(self, uniforms: Floats) -> Subjects:
        """The subjects for uniforms of shape (dimension, n)."""

    def cohort(
        self, rng: np.random.Generator, n: int, replication: int, estimand: Estimand
    ) -> tuple[Cohort, Truth]:
        uniforms = _uniforms(rng, self.dimension + 3, n)
        subjects = self.subjects(uniforms[3:])
        propensity = expit(subjects.logit)
        treatment = uniforms[0] < propensity
        survival, censoring = (
            np.where(treatment, laws[1].quantile(u), laws[0].quantile(u))
            for laws, u in ((subjects.outcome, uniforms[1]), (subjects.censoring, uniforms[2]))
        )
        time, event = np.minimum(survival, censoring), survival <= censoring
        cohort = Cohort(subjects.x, treatment, time, event, self.covariates)
        return cohort, Truth(propensity, subjects.outcome, subjects.censoring)

    def fresh(self, rng: np.random.Generator, n: int, estimand: Estimand) -> tuple[Floats, Truth]:
        subjects = self.subjects(_uniforms(rng, self.dimension, n))
        return subjects.x, Truth(expit(subjects.logit), subjects.outcome, subjects.censoring)


def _uniforms(rng: np.random.Generator, rows: int, n: int) -> Floats:
    """Midpoints of 2^52 cells: never 0 or 1, where a quantile function is infinite."""
    return (rng.integers(1 << 52, size=(rows, n)) + 0.5) / (1 << 52)
