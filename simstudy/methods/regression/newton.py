"""Newton's method for the concave likelihoods of the regression models."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from simstudy.cohort import Floats
from simstudy.errors import FitError

NO_MAXIMUM = (
    "the likelihood has no finite maximum; there are too few events for the model, "
    "or the covariates predict them perfectly"
)

#: The objective at a point, and a function for its gradient and negated Hessian there.
Evaluation: TypeAlias = tuple[float, Callable[[], tuple[Floats, Floats]]]
Objective: TypeAlias = Callable[[Floats], Evaluation]


@dataclass(frozen=True)
class Optimum:
    point: Floats
    value: float
    #: The negated Hessian where the last step began.
    information: Floats
    #: The last step. It stays large along a direction in which the maximum lies at infinity.
    step: Floats


def maximise(objective: Objective, start: Floats, tolerance: float = 1e-9) -> Optimum:
    """Take halved Newton steps until the predicted relative gain is under `tolerance`."""
    point = start
    with np.errstate(all="ignore"):  # a trial point may overflow; it is then rejected
        value, derivatives = objective(point)
        for _ in range(100):
            gradient, information = derivatives()
            if not np.isfinite(information).all():
                break
            # The tiny ridge keeps a direction that the data say nothing about at its start.
            ridge = 1e-13 * np.abs(information.diagonal()) + 1e-12
            step = np.linalg.solve(information + np.diag(ridge), gradient)
            gain = float(gradient @ step) / 2
            if abs(gain) <= tolerance * (abs(value) + 1):
                return Optimum(point + step, value + gain, information, step)
            for _ in range(40):
                trial, derivatives = objective(point + step)
                if np.isfinite(trial) and trial >= value:
                    break
                step = step / 2
            else:
                break
            point, value = point + step, trial
    raise FitError(NO_MAXIMUM)


def penalised(objective: Objective, penalty: Floats) -> Objective:
    """`objective` less ½ Σ penalty_j point_j²."""

    def evaluate(point: Floats) -> Evaluation:
        value, unpenalised = objective(point)

        def derivatives() -> tuple[Floats, Floats]:
            gradient, information = unpenalised()
            return gradient - penalty * point, information + np.diag(penalty)

        return value - float(penalty @ point**2) / 2, derivatives

    return evaluate
