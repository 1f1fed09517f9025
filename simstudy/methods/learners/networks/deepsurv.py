"""DeepSurv (Katzman et al., 2018): a Cox model whose log risk is a neural network."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from simstudy.cohort import Flags, Floats, Sample
from simstudy.curves import HazardCurves
from simstudy.errors import FitError
from simstudy.identifiers import identified
from simstudy.methods.base import Learner, Model
from simstudy.methods.learners.cox import Baseline
from simstudy.methods.learners.networks.likelihood import PartialLikelihood
from simstudy.methods.regression.design import Design
from simstudy.methods.regression.scaling import scaling
from simstudy.settings import Count, NonNegative, Positive, Range


@dataclass(frozen=True)
class DeepSurvModel(Model):
    design: Design
    network: Callable[[Floats], Floats]
    baseline: Baseline
    block: int = 1 << 14

    def predict(self, x: Floats) -> HazardCurves:
        return self.baseline.curves(self.network(self.design(x)))


@identified("methods.networks.deepsurv.DeepSurv")
@dataclass(frozen=True)
class DeepSurv(Learner):
    """S(t|x) = exp(-Λ0(t) exp h(x)), with h trained on the partial likelihood and Efron's Λ0."""

    #: The units in each hidden layer.
    hidden: tuple[Annotated[int, Range(1, 10_000)], ...] = (25, 25)
    dropout: Annotated[float, Range(0, 0.95)] = 0.4
    #: Times the sum of the squared dense weights, against the log likelihood per event.
    penalty: NonNegative = 1e-4
    learning_rate: Positive = 0.01
    #: At most; training stops after `patience` epochs without a gain on the validation set.
    epochs: Count = 200
    patience: Count = 30
    #: A small validation set can prefer the untrained network, whose risks are nearly constant.
    min_epochs: Count = 15
    #: The share of subjects held out to choose the epoch. With 0, the training set chooses it.
    validation: Annotated[float, Range(0, 0.5)] = 0.2

    revision: ClassVar[int] = 2
    preload: ClassVar[tuple[str, ...]] = ("simstudy.methods.learners.networks.risk",)

    def fit(self, sample: Sample, rng: np.random.Generator) -> DeepSurvModel:
        from simstudy.methods.learners.networks.risk import train

        events = np.count_nonzero(sample.event)
        if events < 3:
            raise FitError(f"too few events ({events}) to train and validate a network; it needs 3")
        design = scaling(sample.x)
        training = validation = whole = PartialLikelihood(sample, design)
        if self.validation:
            held = _held_out(sample.event, self.validation, rng)
            training = PartialLikelihood(sample.take(~held), design)
            validation = PartialLikelihood(sample.take(held), design)
        network = train(
            training,
            validation,
            rng,
            hidden=self.hidden,
            dropout=self.dropout,
            penalty=self.penalty,
            learning_rate=self.learning_rate,
            epochs=self.epochs,
            patience=self.patience,
            min_epochs=self.min_epochs,
        )
        return DeepSurvModel(design, network, whole.baseline(network(whole.x)))


def _held_out(event: Flags, share: float, rng: np.random.Generator) -> Flags:
    """That share of the censored and of the events, with at least one event."""
    held = np.zeros(len(event), dtype=bool)
    for rows, least in ((np.flatnonzero(event), 1), (np.flatnonzero(~event), 0)):
        held[rng.permutation(rows)[: max(least, math.floor(share * len(rows)))]] = True
    return held
