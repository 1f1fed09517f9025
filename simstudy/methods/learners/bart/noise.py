"""The error law around the trees: one normal, or a centred Dirichlet-process mixture of normals.

Everything is in fixed-point steps. Given its state, each residual is normal with sd `sigma`.
"""

import math

import numpy as np
from numpy.random import Generator

from simstudy.cohort import Floats, Ints
from simstudy.compiled import kernel
from simstudy.curves.mixture import MixtureDraws
from simstudy.methods.learners.bart.source import Source

#: The degrees of freedom of σ²'s scaled inverse chi-squared prior.
NU = 3


class NormalNoise:
    """σ² ~ NU * `prior_variance` / χ²."""

    def __init__(self, subjects: int, sigma: float, prior_variance: float) -> None:
        self.subjects, self.sigma, self.prior_variance = subjects, float(sigma), prior_variance
        self.weights: Floats = np.ones(1)
        self.means: Floats = np.zeros(1)
        self._kept: list[tuple[Floats, Floats, float]] = []

    def update(self, source: Source, residual: Ints) -> None:
        self.sigma = _draw_sigma(source, residual, self.subjects, self.prior_variance)

    def keep(self) -> None:
        self._kept.append((self.weights.copy(), self.means.copy(), self.sigma))

    def draws(self, step: float) -> MixtureDraws:
        weights, means, sigma = map(np.array, zip(*self._kept, strict=True))
        return MixtureDraws(weights, means * step, sigma * step)


class MixtureNoise(NormalNoise):
    """Σ π_h N(τ_h, σ²) with Σ π_h τ_h = 0 (Henderson, Louis, Rosner & Varadhan, 2020).

    The sticks are Beta(1, M) with M ~ Gamma(2, rate 0.1), and the uncentred τ_h are
    N(0, `mean_variance`). The residual has each subject's τ taken out.
    """

    def __init__(
        self,
        subjects: int,
        sigma: float,
        prior_variance: float,
        mean_variance: float,
        means: Floats,
        first_sigma: float,
    ) -> None:
        super().__init__(subjects, sigma, prior_variance)
        self.weights, self.means = np.full(len(means), 1 / len(means)), means
        self.mean_variance, self.mass = mean_variance, 10.0
        self._first_sigma: float | None = first_sigma
        self._labels = np.zeros(subjects, dtype=np.uint32)
        self._shifts = np.zeros(subjects, dtype=np.int32)

    def update(self, source: Source, residual: Ints) -> None:
        sigma, self._first_sigma = self._first_sigma or self.sigma, None
        self.mass = _update_mixture(
            source, residual, self._shifts, self._labels, self.weights, self.means,
            sigma, self.mass, self.mean_variance,
        )  # fmt: skip
        super().update(source, residual)


@kernel()
def _draw_sigma(source: Source, residual: Ints, subjects: int, prior_variance: float) -> float:
    squares = NU * prior_variance
    for i in range(subjects):
        squares += np.float64(residual[i]) ** 2
    return math.sqrt(squares / (2 * source[0].standard_gamma((NU + subjects) / 2)))


@kernel()
def update_labels(
    rng: Generator, errors: Ints, labels: Ints, weights: Floats, means: Floats, sigma: float
) -> None:
    """Update each label towards P(h) ∝ π_h φ((error - τ_h) / σ).

    That costs subjects times components densities. Instead, subjects with nearly the same error
    share the conditional law at the centre of their cell as a proposal, and a Metropolis-Hastings
    step corrects for the distance to it. About nine proposals in ten are accepted.
    """
    low, high = errors[0], errors[0]
    for i in range(len(labels)):
        low, high = min(low, errors[i]), max(high, errors[i])
    cells = min(int((high - low) / (0.75 * sigma)) + 1, 256)
    width = (high - low + 1) / cells
    size = 1
    while size < len(means):
        size *= 2

    cumulative = np.full((cells, size), 2.0)
    log_weights = np.log(weights)
    for cell in range(cells):
        row, centre, top, total = cumulative[cell], low + (cell + 0.5) * width, -np.inf, 0.0
        for h in range(len(means)):
            row[h] = log_weights[h] - 0.5 * ((centre - means[h]) / sigma) ** 2
            top = max(top, row[h])
        for h in range(len(means)):
            if row[h] > top - 36:  # anything smaller is lost in the sum
                total += math.exp(row[h] - top)
            row[h] = total
        for h in range(len(means)):
            row[h] /= total

    # The bisection takes one step for all subjects at a time, so that their loads overlap.
    home, found = np.empty(len(labels), np.uint32), np.zeros(len(labels), np.uint32)
    uniforms = rng.random(len(labels))
    for i in range(len(labels)):
        home[i] = (errors[i] - low) / width
    while size > 1:
        size //= 2
        for i in range(len(labels)):
            found[i] += size * (cumulative[home[i], np.uint32(found[i] + size - 1)] <= uniforms[i])
    for i in range(len(labels)):
        distance = errors[i] - low - (home[i] + 0.5) * width
        loss = distance * (means[labels[i]] - means[found[i]])
        if rng.standard_exponential() * sigma**2 > loss:
            labels[i] = found[i]


@kernel(_nrt=False)
def update_weights(rng: Generator, counts: Floats, weights: Floats, mass: float) -> float:
    """Draw the sticks and then M, which is returned. Logarithms keep a stick from reaching 1."""
    later, log_left = counts.sum(), 0.0
    for h in range(len(counts) - 1):
        later -= counts[h]
        if counts[h] == 0:
            log_rest = -rng.standard_exponential() / (mass + later)
        else:
            # 1 - V = b / (a + b) for gamma draws a and b. A gamma of shape s is one of shape
            # s + 1 times U^(1/s), which cannot underflow on the log scale.
            log_b = math.log(rng.standard_gamma(mass + later + 1))
            log_b -= rng.standard_exponential() / (mass + later)
            log_rest = log_b - math.log(rng.standard_gamma(1 + counts[h]) + math.exp(log_b))
        weights[h] = -math.expm1(log_rest) * math.exp(log_left)
        log_left += log_rest
    weights[-1] = math.exp(log_left)
    return rng.standard_gamma(len(counts) + 1.0) / (0.1 - log_left)


@kernel()
def _update_mixture(
    source: Source, residual: Ints, shifts: Ints, labels: Ints, weights: Floats, means: Floats,
    sigma: float, mass: float, variance: float,
) -> float:  # fmt: skip
    rng = source[0]
    for i in range(len(labels)):
        residual[i] += shifts[i]
    update_labels(rng, residual, labels, weights, means, sigma)
    counts, sums = np.zeros(len(means)), np.zeros(len(means))
    for i in range(len(labels)):
        counts[labels[i]] += 1
        sums[labels[i]] += residual[i]
    mass = update_weights(rng, counts, weights, mass)

    centre = 0.0
    for h in range(len(means)):
        shrink = variance / (variance * counts[h] + sigma**2)
        means[h] = shrink * sums[h] + sigma * math.sqrt(shrink) * rng.standard_normal()
        centre += weights[h] * means[h]
    for h in range(len(means)):
        means[h] -= centre
    for i in range(len(labels)):
        shifts[i] = np.rint(means[labels[i]])
        residual[i] -= shifts[i]
    return mass
