"""Which terms matter, and in which arm: a collapsed Gibbs sampler on a quadratic likelihood.

A term has a coefficient in each arm. The pair's prior is a mixture of centred normals: absent,
or one of five patterns at one of five sizes. The mixture's weights are learnt from the data.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.linalg import solve_triangular

from simstudy.cohort import Floats, Ints
from simstudy.compiled import kernel

# Square roots of the patterns' covariances; rows are the control and the treated arm.
_PATTERNS = np.array(
    [
        [[1, 0], [1, 0]],  # the same in both arms
        [[0.97, 0.25], [0.97, -0.25]],  # nearly so
        [[1, 0], [0, 0]],  # control only
        [[0, 0], [1, 0]],  # treated only
        [[1, 0], [0, 1]],  # unrelated
    ]
)
_PATTERN_PRIOR = np.array([1.0, 0.5, 0.5, 0.5, 0.5])
_SIZES = 0.03 * 2.2 ** np.arange(5)
_SIZE_PRIOR = np.array([0.3, 0.6, 0.8, 0.6, 0.3])
#: The states of a term: absent, a pattern and a size, or one of the two intercepts' fixed priors.
ROOTS = np.concatenate(
    [
        np.zeros((1, 2, 2)),
        (_PATTERNS[:, None] * _SIZES[:, None, None]).reshape(-1, 2, 2),
        [[[4, 2], [4, -2]], [[3, 0.25], [3, -0.25]]],
    ]
)
ABSENT, LOCATION_INTERCEPT, SCALE_INTERCEPT = 0, len(ROOTS) - 2, len(ROOTS) - 1
_COVARIANCES = ROOTS @ ROOTS.transpose(0, 2, 1)
_USED = np.asarray(ROOTS.any(axis=1))


@dataclass(frozen=True)
class Prior:
    """Terms of a group share their chance of being present, those of a family their weights of
    patterns and of sizes. Group g's chance is Beta(`present[g]`, `absent[g]`)."""

    group: Ints
    family: Ints
    present: Floats
    absent: Floats

    def draw(self, rng: Generator, state: Ints) -> Floats:
        """Draw the weights given the states; return each term's prior odds of each state."""
        on, groups = (state > ABSENT) & (state < LOCATION_INTERCEPT), len(self.present)
        count = np.bincount(self.group[on], minlength=groups)
        off = np.bincount(self.group[state == ABSENT], minlength=groups)
        odds = rng.standard_gamma(self.present + count) / rng.standard_gamma(self.absent + off)
        weights = []
        for prior, index in zip(
            (_PATTERN_PRIOR, _SIZE_PRIOR), np.divmod(state[on] - 1, 5), strict=True
        ):
            seen = np.bincount(5 * self.family[on] + index, minlength=5 * (self.family.max() + 1))
            gamma = rng.standard_gamma(prior + seen.reshape(-1, 5))
            weights.append(gamma / gamma.sum(axis=1, keepdims=True))
        joint = (weights[0][:, :, None] * weights[1][:, None, :]).reshape(-1, 25)
        return odds[self.group, None] * joint[self.family]


@dataclass(frozen=True)
class SelectionDraws:
    #: (draws, arms, terms). Each sweep gives two, mirrored in their conditional mean.
    coefficients: Floats
    #: Each term's posterior chance of being present.
    presence: Floats


def sample(
    rng: Generator, information: Floats, linear: Floats, prior: Prior, state: Ints, sweeps: int
) -> SelectionDraws:
    """Sample under the log likelihood Σ_arms linear·θ - ½ θ'·information·θ, updating `state`."""
    terms = len(state)
    # Term j's coefficients are at 2j and 2j + 1.
    paired: Floats = np.zeros((terms, 2, terms, 2))
    paired[:, 0, :, 0], paired[:, 1, :, 1] = information
    paired, score = paired.reshape(terms, 2, 2 * terms), linear.T.ravel()
    coefficients, presence = np.zeros((sweeps, 2, terms, 2)), np.zeros(terms)
    for sweep in range(sweeps):
        # θ = R w with w standard normal a priori, and only the columns of R that are in use.
        term, column = np.nonzero(_USED[state])
        root: Floats = np.zeros((len(term), terms, 2))
        root[np.arange(len(term)), term] = ROOTS[state[term], :, column]
        root = root.reshape(len(term), 2 * terms)
        cross = root @ paired.reshape(2 * terms, -1)
        factor = np.linalg.cholesky(cross @ root.T + np.eye(len(term)))
        inverse = solve_triangular(factor, np.eye(len(term)), lower=True, check_finite=False)
        cross, centre = inverse @ cross, inverse @ (root @ score)
        noise = rng.standard_normal(len(term))
        coefficients[sweep] = (np.array([centre + noise, centre - noise]) @ inverse @ root).reshape(
            2, -1, 2
        )
        left = paired.reshape(2 * terms, -1) - cross.T @ cross
        odds = prior.draw(rng, state)
        _sweep(left, score - centre @ cross, _COVARIANCES, odds, rng.random(terms), state, presence)
    return SelectionDraws(
        coefficients.reshape(2 * sweeps, terms, 2).transpose(0, 2, 1), presence / sweeps
    )


@kernel(forceinline=True, _nrt=False)
def _change(
    old: Floats, new: Floats, m00: float, m01: float, m11: float
) -> tuple[float, float, float, float]:
    """det(I + Δ M) and the symmetric (I + Δ M)⁻¹ Δ, where Δ is the change in a prior covariance."""
    d00, d01, d11 = new[0, 0] - old[0, 0], new[0, 1] - old[0, 1], new[1, 1] - old[1, 1]
    both = d00 * d11 - d01 * d01
    det = 1 + d00 * m00 + 2 * d01 * m01 + d11 * m11 + both * (m00 * m11 - m01 * m01)
    det = max(det, 1e-300)
    return det, (d00 + both * m11) / det, (d01 - both * m01) / det, (d11 + both * m00) / det


@kernel()
def _sweep(
    left: Floats, score: Floats, covariances: Floats, odds: Floats, uniforms: Floats, state: Ints,
    presence: Floats,
) -> None:  # fmt: skip
    """Draw each term's state with all coefficients integrated out.

    `left` and `score` are the information and the score that remain once the present terms have
    explained their share. A change of state updates them for the terms still to come.
    """
    options = odds.shape[1] + 1
    fits, sizes = np.empty(options), np.empty(options)
    for j in range(len(state)):
        if state[j] >= options:
            presence[j] += 1
            continue
        a, b, old = 2 * j, 2 * j + 1, covariances[state[j]]
        for option in range(options):
            det, g00, g01, g11 = _change(
                old, covariances[option], left[a, a], left[a, b], left[b, b]
            )
            cross = g01 * score[a] * score[b]
            fits[option] = (g00 * score[a] ** 2 + g11 * score[b] ** 2) / 2 + cross
            sizes[option] = (odds[j, option - 1] if option else 1.0) / math.sqrt(det)
        best, total = fits.max(), 0.0
        for option in range(options):
            total += sizes[option] * math.exp(fits[option] - best)
            fits[option] = total
        presence[j] += 1 - fits[0] / total
        chosen = 0
        while chosen < options - 1 and fits[chosen] <= uniforms[j] * total:
            chosen += 1
        if chosen != state[j]:
            _, g00, g01, g11 = _change(old, covariances[chosen], left[a, a], left[a, b], left[b, b])
            state[j] = chosen
            for row in range(b + 1, len(score)):
                first = left[a, row] * g00 + left[b, row] * g01
                second = left[a, row] * g01 + left[b, row] * g11
                score[row] -= first * score[a] + second * score[b]
                target, upper, lower = left[row, row:], left[a, row:], left[b, row:]
                for k in range(len(target)):
                    target[k] -= first * upper[k] + second * lower[k]
