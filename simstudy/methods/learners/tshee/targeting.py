"""Targeting: tilt one arm's hazards until its mean curve solves the efficient score equations.

With S_k = Π_{j≤k} (1 - h_j), the clever covariate of S_k in period j is
H_kj = -1(j ≤ k) w_j S_k / S_j, where 1 / w_j is the chance of being in the arm and uncensored.
Hazards h and weights w are (subjects, periods).
"""

from collections.abc import Iterable
from functools import partial

import numpy as np

from simstudy.cohort import Flags, Floats
from simstudy.methods.classifiers.logistic import RIDGE, likelihood, probability
from simstudy.methods.learners.tshee.hazards import Spells
from simstudy.methods.regression.newton import maximise, penalised

_LEAST = 1e-6


def bounded(hazard: Floats) -> Floats:
    return np.clip(hazard, _LEAST, 1 - _LEAST)


def tilted(hazard: Floats, weight: Floats, steps: Iterable[Floats]) -> Floats:
    """The hazards after adding Σ_k ε_k H_kj to their logits, for each ε of `steps` in turn."""
    for epsilon in steps:
        # A_j = Σ_{k≥j} ε_k S_k / S_j, by a recursion that never divides by S.
        ahead = np.full(hazard.shape, epsilon)
        for j in range(len(epsilon) - 2, -1, -1):
            ahead[:, j] += (1 - hazard[:, j + 1]) * ahead[:, j + 1]
        hazard = bounded(probability(_logit(hazard) - weight * ahead))
    return hazard


def target(
    hazard: Floats, weight: Floats, spells: Spells, tolerance: float, iterations: int
) -> list[Floats]:
    """The steps for `tilted`, from the arm's own subjects.

    They stop once the norm of the score, Σ_ij H_kj (N_ij - h_ij), is under `tolerance`, or else
    at the iterate where it was smallest.
    """
    subject, period, outcome = spells.rows()
    steps: list[Floats] = []
    norms = []
    while True:
        clever = np.zeros((spells.periods, len(subject)))
        first = np.where(period == np.arange(spells.periods)[:, None], -weight[subject, period], 0)
        running = np.zeros(len(subject))
        for k, survives in enumerate(1 - hazard.T):
            running = clever[k] = running * survives[subject] + first[k]
        fitted = hazard[subject, period]
        norms.append(np.linalg.norm(clever @ (outcome - fitted)))
        if norms[-1] < tolerance or len(steps) == iterations:
            return steps[: np.argmin(norms)]
        steps.append(_fluctuation(clever, outcome, _logit(fitted)))
        hazard = tilted(hazard, weight, steps[-1:])


def _fluctuation(clever: Floats, outcome: Flags, offset: Floats) -> Floats:
    """The least penalised ridge logistic regression, on a grid of penalties, with ‖ε‖ ≤ 1."""
    objective = partial(likelihood, clever, outcome, offset=offset)
    origin = np.zeros(len(clever))
    # The quadratic expansion says where on the grid to begin.
    gradient, information = objective(origin)[1]()
    values, vectors = np.linalg.eigh(information)
    ridge = RIDGE
    while np.linalg.norm(gradient @ vectors / (np.abs(values) + ridge)) > 1:
        ridge *= 2
    while True:
        epsilon = maximise(penalised(objective, origin + ridge), origin, 1e-6).point
        if np.linalg.norm(epsilon) <= 1:
            return epsilon
        ridge = max(2 * ridge, 1e-3)


def _logit(hazard: Floats) -> Floats:
    return np.log(hazard / (1 - hazard))
