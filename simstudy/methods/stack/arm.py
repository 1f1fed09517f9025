"""One arm's likelihood under h(y) = location(x) + scale(x) W, with y the standardised log time."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from simstudy.cohort import Flags, Floats
from simstudy.curves.laws import Law
from simstudy.methods.newton import Evaluation
from simstudy.methods.stack.terms import Columns, Part, Term, Variables

WARP_WAVES = 8
_KNOTS = ndtr(np.linspace(-2.2, 2.2, 13))  # as quantiles of the event times
_FAR = 100.0


@dataclass(frozen=True)
class Warp:
    """h is linear between knots and fixes the events' median. Its log slope is a sum of waves."""

    knots: Floats
    median: float

    @classmethod
    def of(cls, events: Floats) -> "Warp":
        inner = np.unique(np.quantile(events, _KNOTS).round(6))
        return cls(np.r_[inner[0] - _FAR, inner, inner[-1] + _FAR], float(np.median(events)))

    @property
    def waves(self) -> Floats:
        """(WARP_WAVES, stretches); the faster ones are damped."""
        order, stretches = np.arange(1, WARP_WAVES + 1)[:, None], len(self.knots) - 1
        waves = np.cos(np.pi * order * (np.arange(stretches) + 0.5) / stretches)
        return waves * np.sqrt(2 / order) * (order < stretches)

    def lengths(self, y: Floats) -> Floats:
        """(stretches, n): the signed length of each stretch between the median and y."""
        low, high = np.r_[-np.inf, self.knots[1:-1]], np.r_[self.knots[1:-1], np.inf]
        return np.clip(y, low[:, None], high[:, None]) - np.clip(self.median, low, high)[:, None]

    def levels(self, coefficients: Floats) -> Floats:
        """h at the knots, as (knots, draws), for (draws, WARP_WAVES) coefficients."""
        return self.median + (np.exp(coefficients @ self.waves) @ self.lengths(self.knots)).T


@dataclass(frozen=True)
class Residuals:
    """Each subject's score and information for the location and for the log scale."""

    scores: tuple[Floats, Floats]
    weights: tuple[Floats, Floats]


class Arm:
    """The subjects of an arm, events first."""

    def __init__(self, variables: Variables, x: Floats, y: Floats, event: Flags) -> None:
        order = np.argsort(~event, kind="stable")
        self.y, self.events = y[order], int(np.count_nonzero(event))
        self.columns = Columns(variables, x[order])
        self.binned = variables.bins(x[order])[:, : len(y)].copy()
        self.warp = Warp.of(self.y[: self.events])
        self.lengths = self.warp.lengths(self.y)
        #: The waves at each event.
        self.waves = self.warp.waves[:, np.searchsorted(self.warp.knots, y[event]) - 1]


class Likelihood:
    """A function of the coefficients of `terms`, which are sorted by part."""

    def __init__(self, arm: Arm, law: Law, terms: list[Term]) -> None:
        self.arm, self.law = arm, law
        self.location, self.scale = (
            arm.columns([term for term in terms if term.part == part])
            for part in (Part.LOCATION, Part.SCALE)
        )
        self.splits = np.cumsum([len(self.location), len(self.scale)])
        # The gradient of the log of each event's Jacobian, h'(y) / scale.
        jacobian = np.vstack([-self.scale[:, : arm.events], arm.waves])
        self._total, self._squares = jacobian.sum(axis=1), jacobian @ jacobian.T

    def _standardise(self, theta: Floats) -> tuple[Floats, Floats, Floats]:
        """u, its derivative in h, and the slopes of h."""
        location, scale, warp = np.split(theta, self.splits)
        slopes, rate = np.exp(warp @ self.arm.warp.waves), np.exp(-scale @ self.scale)
        warped = self.arm.warp.median + slopes @ self.arm.lengths
        return (warped - location @ self.location) * rate, rate, slopes

    def __call__(self, theta: Floats) -> Evaluation:
        """The information is Gauss and Newton's, so it is never indefinite."""
        u, rate, slopes = self._standardise(theta)
        value, first, second = self.law.likelihood(u, self.arm.events)
        rest = slice(self.splits[0], None)

        def derivatives() -> tuple[Floats, Floats]:
            warp = (self.arm.warp.waves * slopes) @ self.arm.lengths
            du = np.vstack([self.location * -rate, self.scale * -u, warp * rate])
            gradient = du @ first
            du *= np.sqrt(np.maximum(second, 0))
            information = du @ du.T
            gradient[rest] += self._total
            information[rest, rest] += self._squares
            return gradient, information

        return value + float(self._total @ theta[rest]), derivatives

    def residuals(self, theta: Floats) -> Residuals:
        u, rate, _ = self._standardise(theta)
        _, first, second = self.law.likelihood(u, self.arm.events)
        event, second = np.arange(len(u)) < self.arm.events, np.maximum(second, 0)
        return Residuals(
            (-rate * first, -u * first - event), (rate**2 * second, u**2 * second + event)
        )
