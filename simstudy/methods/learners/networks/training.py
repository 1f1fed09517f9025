"""Gradient descent for small networks, whose time goes on each step's overhead.

All randomness comes from a NumPy generator and every tensor from a NumPy array, so torch's global
seed, default type and default device play no part.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from simstudy.cohort import Floats
from simstudy.errors import FitError


def tensor(values: Floats) -> Tensor:
    return torch.from_numpy(np.array(values, dtype=np.float32, order="C"))


@contextmanager
def isolated(gradients: bool) -> Iterator[None]:
    """Set aside the caller's modes, and use one thread: a sum's order depends on their number."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with (
            torch.inference_mode(False),
            torch.set_grad_enabled(gradients),
            torch.autocast("cpu", enabled=False),
        ):
            yield
    finally:
        torch.set_num_threads(threads)


def glorot(rng: np.random.Generator, inputs: int, outputs: int, shape: tuple[int, ...]) -> Floats:
    return rng.uniform(-1, 1, shape) * math.sqrt(6 / (inputs + outputs))


class Dropout:
    """Masks of one shape, as windows at random places in one long run of independent draws.

    Drawing each mask afresh would cost more than the rest of the step.
    """

    _PLACES = 1 << 14

    def __init__(self, rate: float, shape: tuple[int, ...], rng: np.random.Generator) -> None:
        self._shape, self._size, self._rng = shape, math.prod(shape), rng
        kept = rng.random(self._size + self._PLACES, dtype=np.float32) >= rate
        self._run = kept * np.float32(1 / (1 - rate))

    def mask(self) -> Tensor:
        start = int(self._rng.random() * self._PLACES)
        return torch.from_numpy(self._run[start : start + self._size].reshape(self._shape))


class Adam:
    """Adam on loss + Σ penalty × weight², with one penalty for each array of weights.

    The weights lie in one vector, which makes an update a handful of operations. On that vector
    `torch.optim.Adam` makes training a third slower, and its functional form a tenth.
    """

    def __init__(self, start: Sequence[Floats], penalties: Sequence[Floats | float]) -> None:
        self._flat = tensor(np.concatenate([values.ravel() for values in start]))
        pieces = self._flat.split([values.size for values in start])
        self.weights = [
            piece.view(values.shape).detach().requires_grad_()
            for piece, values in zip(pieces, start, strict=True)
        ]
        pulls = [np.full(w.shape, 2 * p).ravel() for w, p in zip(start, penalties, strict=True)]
        self._pull = tensor(np.concatenate(pulls))
        self._mean, self._square = torch.zeros_like(self._flat), torch.zeros_like(self._flat)
        self._steps = 0

    def step(self, output: Tensor, slope: Tensor, rate: float) -> None:
        """`output` was computed from `weights`, and `slope` is the loss's gradient in it."""
        # A scalar: given the slope itself, autograd would import SymPy to compare two shapes.
        parts = torch.autograd.grad(output.reshape(-1).dot(slope.reshape(-1)), self.weights)
        gradient = torch.cat([part.reshape(-1) for part in parts]).addcmul_(self._pull, self._flat)
        self._mean.lerp_(gradient, 0.1)
        self._square.lerp_(gradient.square_(), 0.01)
        self._steps += 1
        size = rate * math.sqrt(1 - 0.99**self._steps) / (1 - 0.9**self._steps)
        self._flat.addcdiv_(self._mean, self._square.sqrt().add_(1e-8), value=-size)

    def snapshot(self) -> list[Floats]:
        if not self._flat.isfinite().all():
            raise FitError("the network's weights overflowed; lower learning_rate")
        return [values.detach().numpy().copy() for values in self.weights]
