"""DeepSurv's network: blocks of dense layer, batch normalisation, ReLU and dropout."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from simstudy.cohort import Floats
from simstudy.errors import FitError
from simstudy.methods.learners.networks.likelihood import PartialLikelihood
from simstudy.methods.learners.networks.training import Adam, Dropout, glorot, isolated, tensor

#: Epochs between two looks at the validation set.
_EVERY = 5


def _forward(
    x: Tensor,
    weights: list[Tensor],
    statistics: list[Tensor],
    measure: bool = False,
    dropouts: list[Dropout] | None = None,
) -> Tensor:
    """`x` is (p, n). With `measure`, normalise by x's own statistics and store them."""
    for k in range(len(weights) // 3):
        dense, gain, shift = weights[3 * k : 3 * k + 3]
        mean, variance = statistics[2 * k : 2 * k + 2]
        x = (dense @ x).unsqueeze(0)
        x = torch.batch_norm(x, gain, shift, mean, variance, measure, 1.0, 1e-4, False)
        x = x.relu_().squeeze(0)
        if dropouts:
            x = x * dropouts[k].mask()
    return weights[-1] @ x


def _array(output: Tensor) -> Floats:
    return output.detach().numpy().astype(np.float64)


@dataclass(frozen=True)
class RiskNetwork:
    #: Each block's dense weights, gain and shift, and then the output's weights.
    weights: list[Floats]
    #: Each block's mean and variance over the training set.
    statistics: list[Floats]

    def __call__(self, x: Floats) -> Floats:
        with isolated(gradients=False):
            weights, statistics = ([*map(tensor, part)] for part in (self.weights, self.statistics))
            return _array(_forward(tensor(x.T), weights, statistics))


def _optimiser(widths: list[int], penalty: float, rng: np.random.Generator) -> Adam:
    start: list[Floats] = []
    penalties: list[float] = []
    for inputs, units in pairwise(widths):
        start += [glorot(rng, inputs, units, (units, inputs)), np.ones(units), np.zeros(units)]
        penalties += [penalty, 0.0, 0.0]
    # At full size the output starts as a large random function, which takes long to unlearn.
    start.append(0.1 * glorot(rng, widths[-1], 1, (widths[-1],)))
    return Adam(start, [*penalties, penalty])


def train(
    training: PartialLikelihood,
    validation: PartialLikelihood,
    rng: np.random.Generator,
    *,
    hidden: tuple[int, ...],
    dropout: float,
    penalty: float,
    learning_rate: float,
    epochs: int,
    patience: int,
    min_epochs: int,
) -> RiskNetwork:
    """Full-batch training; gives the network that did best on `validation`."""
    n, p = training.x.shape
    best, best_value, best_epoch = None, -np.inf, 0
    with isolated(gradients=True):
        adam = _optimiser([p, *hidden], penalty, rng)
        x, held_out = tensor(training.x.T), tensor(validation.x.T)
        statistics = [tensor(np.ones(units)) for units in hidden for _ in range(2)]
        dropouts = [Dropout(dropout, (units, n), rng) for units in hidden]
        for epoch in range(1, epochs + 1):
            output = _forward(x, adam.weights, statistics, True, dropouts)
            adam.step(output, tensor(training.slope(_array(output))), learning_rate)
            if (epoch % _EVERY or epoch < min_epochs) and epoch < epochs:
                continue
            with torch.no_grad():
                # Statistics taken under dropout overstate the variance, and so flatten the risks.
                _forward(x, adam.weights, statistics, True)
                value = validation.value(_array(_forward(held_out, adam.weights, statistics)))
            if value > best_value:
                best = RiskNetwork(adam.snapshot(), [_array(values) for values in statistics])
                best_value, best_epoch = value, epoch
            elif epoch - best_epoch >= patience:
                break
    if best is None:
        raise FitError("the network's risks overflowed; lower learning_rate")
    return best
