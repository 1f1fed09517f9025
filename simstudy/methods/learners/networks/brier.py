"""DR-DL and BJ-DL: networks for S(t|x) at each horizon, trained on a censoring-unbiased loss.

Up to a constant, each method's Brier loss is the squared error against a pseudo-outcome.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, ClassVar, Literal

import numpy as np

from simstudy.cohort import Floats, Sample
from simstudy.curves import GridCurves
from simstudy.identifiers import identified
from simstudy.methods.base import Learner, Model
from simstudy.methods.components import describe
from simstudy.methods.context import Context
from simstudy.methods.learners.forest.survival import SurvivalForest
from simstudy.methods.learners.interpolation import Interpolation
from simstudy.methods.learners.networks.censoring import cox_censoring, marginal_censoring
from simstudy.methods.learners.networks.pseudo import PseudoOutcomeInputs, pseudo_outcomes
from simstudy.methods.regression.design import Design
from simstudy.methods.regression.scaling import scaling
from simstudy.settings import Count, NonNegative, Positive, Range


def decreasing(values: Floats) -> Floats:
    """Each row of probabilities, replaced by the nearest in least squares that never rises."""
    from scipy.optimize import isotonic_regression

    # With each row lowered beneath the one before, one regression over all keeps them apart.
    offsets = 2.0 * np.arange(len(values))[:, None]
    fitted = isotonic_regression((values - offsets).ravel(), increasing=False).x
    return np.clip(fitted.reshape(values.shape) + offsets, 0.0, 1.0)


@dataclass(frozen=True)
class BrierModel(Model):
    design: Design
    networks: Callable[[Floats], Floats]
    interpolation: Interpolation
    last_time: float
    block: int = 2048

    def predict(self, x: Floats) -> GridCurves:
        values = decreasing(self.networks(self.design(x)))
        return self.interpolation.curves(values, self.last_time)


@dataclass(frozen=True)
class BrierNetworks(Learner):
    """The settings and the training that the two methods share."""

    #: The model of S(t|x) from which censored outcomes are imputed.
    nuisance: Learner = field(default=SurvivalForest(trees=100, mtry="sqrt", nodesize=15))
    #: How many networks, each for one quantile of the event times.
    horizons: Annotated[int, Range(2, 1000)] = 16
    units: Annotated[int, Range(1, 10_000)] = 15
    dropout: Annotated[float, Range(0, 0.95)] = 0.2
    #: Times the sum of the squared weights, against the sum of the squared errors.
    penalty: NonNegative = 3.0
    #: At the first step; it falls linearly to zero.
    learning_rate: Positive = 0.03
    batch: Count = 128
    epochs: Count = 12
    #: A small sample gets as many more epochs as make up this many steps.
    min_steps: Count = 100

    revision: ClassVar[int] = 2
    preload: ClassVar[tuple[str, ...]] = (
        "scipy.optimize",
        "simstudy.methods.learners.networks.stacked",
    )

    @abstractmethod
    def outcomes(self, sample: Sample, nuisance: PseudoOutcomeInputs) -> Floats:
        """The pseudo-outcome of each subject at each horizon."""

    def fit(self, sample: Sample, rng: np.random.Generator) -> BrierModel:
        return self._train(sample, self._nuisance(sample, rng), rng)

    def fit_arm(self, sample: Sample, arm: int, context: Context) -> BrierModel:
        what = ["pseudo-outcome nuisance", describe(self.nuisance), self.horizons, arm]
        nuisance = context.shared(what, lambda rng: self._nuisance(sample, rng))
        return self._train(sample, nuisance, context.rng(arm))

    def _nuisance(self, sample: Sample, rng: np.random.Generator) -> PseudoOutcomeInputs:
        # Closer together towards both ends, where the quantiles of time lie far apart.
        shares = np.sin(np.linspace(0, np.pi / 2, self.horizons + 1)[1:]) ** 2
        horizons = np.unique(np.quantile(sample.time[sample.event], shares, method="inverted_cdf"))
        return PseudoOutcomeInputs.of(self.nuisance.fit(sample, rng), sample, horizons)

    def _train(
        self, sample: Sample, nuisance: PseudoOutcomeInputs, rng: np.random.Generator
    ) -> BrierModel:
        from simstudy.methods.learners.networks.stacked import train

        design = scaling(sample.x)
        networks = train(self, design(sample.x), self.outcomes(sample, nuisance), rng)
        interpolation = Interpolation.of(nuisance.horizons, sample.time, sample.event)
        return BrierModel(design, networks, interpolation, float(sample.time.max()))


@identified("methods.networks.brier.DoublyRobustNetworks")
@dataclass(frozen=True)
class DoublyRobustNetworks(BrierNetworks):
    """Unbiased for S(t|x) if the nuisance model or the model of censoring is right."""

    #: G(u|x) from a Cox model, as in the paper, or the scripts' Kaplan-Meier curve, without x.
    censoring: Literal["cox", "marginal"] = "cox"
    #: The censoring hazard counts as zero once only this share of the arm remains at risk, and for
    #: a subject whose G has fallen this low.
    truncation: Annotated[float, Range(0, 1)] = 0.1

    def outcomes(self, sample: Sample, nuisance: PseudoOutcomeInputs) -> Floats:
        fit = cox_censoring if self.censoring == "cox" else marginal_censoring
        return pseudo_outcomes(sample, nuisance, fit(sample, nuisance.times, self.truncation))


@identified("methods.networks.brier.BuckleyJamesNetworks")
@dataclass(frozen=True)
class BuckleyJamesNetworks(BrierNetworks):
    """Unbiased for S(t|x) if the nuisance model is right."""

    def outcomes(self, sample: Sample, nuisance: PseudoOutcomeInputs) -> Floats:
        return pseudo_outcomes(sample, nuisance)
