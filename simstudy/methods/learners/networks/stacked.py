"""One small network for each horizon. They share no weight, but train as one tensor."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor

from simstudy.cohort import Floats
from simstudy.methods.learners.networks.training import Adam, Dropout, glorot, isolated, tensor

#: Under this many subjects the penalty weakens.
_SMALL = 250


@dataclass(frozen=True, match_args=False)  # frozen, so that a frozen learner satisfies it
class Training(Protocol):
    """The settings of `BrierNetworks` that training reads."""

    units: int
    dropout: float
    penalty: float
    learning_rate: float
    batch: int
    epochs: int
    min_steps: int


def _inputs(x: Floats) -> Tensor:
    """With a column of ones, whose weights are the hidden units' biases."""
    return tensor(np.column_stack([x, np.ones(len(x))]))


def _forward(x: Tensor, weights: list[Tensor], mask: Tensor | None = None) -> Tensor:
    """Logits as (networks, n). `mask` is (units, n): all networks drop the same places."""
    first, second, bias = weights
    hidden = (first @ x.T).relu_().view(len(bias), -1, len(x))
    if mask is not None:
        hidden = hidden * mask
    return torch.baddbmm(bias, second, hidden).squeeze(1)


@dataclass(frozen=True)
class StackedNetworks:
    weights: list[Floats]

    def __call__(self, x: Floats) -> Floats:
        """Each network's probability, as (n, networks)."""
        with isolated(gradients=False):
            return _forward(_inputs(x), [*map(tensor, self.weights)]).sigmoid_().numpy().T


def _batches(x: Tensor, y: Tensor, size: int, rng: np.random.Generator) -> Iterator[list[Tensor]]:
    while True:
        order = torch.from_numpy(rng.permutation(len(x)))
        for start in range(0, len(x) - size + 1, size):
            yield [values.index_select(0, order[start : start + size]) for values in (x, y)]


def _optimiser(p: int, targets: Floats, settings: Training, rng: np.random.Generator) -> Adam:
    (n, networks), units = targets.shape, settings.units
    first = glorot(rng, p, units, (networks * units, p + 1))
    first[:, p] = 0
    # Each starts near the mean of its target, which spares the steps that it takes to get there.
    share = np.clip(targets.mean(axis=0), 1e-3, 1 - 1e-3)
    start = [first, glorot(rng, units, 1, (networks, 1, units)), logit(share)[:, None, None]]
    # Squared error over its variance acts as a log likelihood, so this is one normal prior at every
    # horizon. On the input weights it narrows as more covariates share the signal.
    # It widens in a small sample, where it would otherwise pull the whole network to a constant.
    variance = np.clip(targets.var(axis=0), 1e-3, share * (1 - share) + 1e-3)
    penalty = settings.penalty * 4 * variance / n * min(1.0, n / _SMALL) ** 0.5
    inputs = np.outer(np.repeat(penalty, units), np.append(np.full(p, p / 10), 0.0))
    return Adam(start, [inputs, penalty[:, None, None], 0.0])


def train(
    settings: Training, x: Floats, targets: Floats, rng: np.random.Generator
) -> StackedNetworks:
    """Regress each column of `targets` on `x`: ReLU units, a sigmoid output, squared error."""
    batch = min(settings.batch, len(x))
    steps = max(settings.min_steps, settings.epochs * (len(x) // batch))
    with isolated(gradients=True):
        adam = _optimiser(x.shape[1], targets, settings, rng)
        batches = _batches(_inputs(x), tensor(targets), batch, rng)
        dropout = Dropout(settings.dropout, (settings.units, batch), rng)
        for step in range(steps):
            inputs, wanted = next(batches)
            output = _forward(inputs, adam.weights, dropout.mask()).sigmoid()
            slope = (output.detach() - wanted.T).mul_(2 / batch)
            adam.step(output, slope, settings.learning_rate * (1 - step / steps))
        return StackedNetworks(adam.snapshot())
