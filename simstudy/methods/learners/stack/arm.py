"""One arm's likelihood under h(y) = location(x) + scale(x) W, with y the standardised log time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from simstudy.cohort import Flags, Floats
from simstudy.curves.laws import Law
from simstudy.methods.learners.stack.terms import Columns, Part, Term, Variables
from simstudy.methods.regression.newton import Evaluation

WARP_COSINES = 8
_KNOTS = ndtr(np.linspace(-2.2, 2.2, 13))  # as quantiles of the event times
_FAR = 100.0
#: Past this chance of survival the log likelihood is a line, which bounds an outlier's pull.
_UNHEARD_OF = 1e-7


@dataclass(frozen=True)
class Warp:
    """h is linear between knots and fixes the events' median. Its log slope is a cosine series."""

    knots: Floats
    median: float

    @classmethod
    def of(cls, events: Floats) -> "Warp":
        inner = np.unique(np.quantile(events, _KNOTS).round(6))
        return cls(np.r_[inner[0] - _FAR, inner, inner[-1] + _FAR], float(np.median(events)))

    @property
    def cosines(self) -> Floats:
        """(WARP_COSINES, stretches); the faster ones are damped."""
        order, stretches = np.arange(1, WARP_COSINES + 1)[:, None], len(self.knots) - 1
        cosines = np.cos(np.pi * order * (np.arange(stretches) + 0.5) / stretches)
        return cosines * np.sqrt(2 / order) * (order < stretches)

    def lengths(self, y: Floats) -> Floats:
        """(stretches, n): the signed length of each stretch between the median and y."""
        low, high = np.r_[-np.inf, self.knots[1:-1]], np.r_[self.knots[1:-1], np.inf]
        return np.clip(y, low[:, None], high[:, None]) - np.clip(self.median, low, high)[:, None]

    def levels(self, coefficients: Floats) -> Floats:
        """h at the knots, as (knots, draws), for (draws, WARP_COSINES) coefficients."""
        return self.median + (np.exp(coefficients @ self.cosines) @ self.lengths(self.knots)).T


@dataclass(frozen=True)
class Residuals:
    """Each subject's score and information for the location and for the log scale."""

    scores: tuple[Floats, Floats]
    weights: tuple[Floats, Floats]
    #: The information that the two share.
    cross: Floats


class Arm:
    """The subjects of an arm, events first."""

    def __init__(self, variables: Variables, x: Floats, y: Floats, event: Flags) -> None:
        order = np.argsort(~event, kind="stable")
        self.y, self.events = y[order], int(np.count_nonzero(event))
        self.columns = Columns(variables, x[order])
        self.binned = variables.bins(x[order])[:, : len(y)].copy()
        self.warp = Warp.of(self.y[: self.events])
        self.lengths = self.warp.lengths(self.y)
        #: The cosines at each event.
        self.cosines = self.warp.cosines[:, np.searchsorted(self.warp.knots, y[event]) - 1]


class ArmLikelihood:
    """A function of the coefficients of `terms`, which are sorted by part.

    It is averaged over four points around each subject's gap h(y) - location and log scale, which
    `blur` gives as (2, n, 4). With the posterior's spread there, its mode and curvature are those
    of the closest normal posterior, and no scale can shrink onto a few well-fitted subjects.
    """

    def __init__(self, arm: Arm, law: Law, terms: list[Term], blur: Floats | None = None) -> None:
        self.arm, self.law, self.reach = arm, law, float(law.quantile(1 - _UNHEARD_OF))
        self.blur = np.zeros((2, len(arm.y), 1)) if blur is None else blur
        self.location, self.scale = (
            arm.columns([term for term in terms if term.part == part])
            for part in (Part.LOCATION, Part.SCALE)
        )
        self.splits = np.cumsum([len(self.location), len(self.scale)])
        # The gradient of the log of each event's Jacobian, h'(y) / scale.
        jacobian = np.vstack([-self.scale[:, : arm.events], arm.cosines])
        self._total, self._squares = jacobian.sum(axis=1), jacobian @ jacobian.T

    def _predictors(self, theta: Floats) -> tuple[Floats, Floats, Floats]:
        """The gaps, the log scales and the slopes of h, for one or more rows of coefficients."""
        location, scale, warp = np.split(theta, self.splits, axis=-1)
        slopes = np.exp(warp @ self.arm.warp.cosines)
        warped = self.arm.warp.median + slopes @ self.arm.lengths
        return warped - location @ self.location, scale @ self.scale, slopes

    def spread(self, draws: Floats) -> Floats:
        """The blur that has the covariance of these (draws, terms) coefficients."""
        gap, scale = (values - values.mean(axis=0) for values in self._predictors(draws)[:2])
        sd = np.sqrt((scale**2).mean(axis=0)) + 1e-12
        shared = (gap * scale).mean(axis=0) / sd
        own = np.sqrt(np.maximum((gap**2).mean(axis=0) - shared**2, 0))
        first, second = np.array([[1, 1, -1, -1], [1, -1, 1, -1]])
        return np.array([np.outer(shared, first) + np.outer(own, second), np.outer(sd, first)])

    def _at(self, theta: Floats) -> tuple[float, Callable[[], Residuals], Floats]:
        gap, scale, slopes = self._predictors(theta)
        rate = np.exp(-scale[:, None] - self.blur[1])
        u, points = (gap[:, None] + self.blur[0]) * rate, rate.shape[1]
        held = np.minimum(u.ravel(), self.reach)
        value, first, second = self.law.likelihood(held, self.arm.events * points)
        value += float(first @ (u.ravel() - held))

        def residuals() -> Residuals:
            share = np.full(points, 1 / points)
            slope, bend = first.reshape(u.shape), np.maximum(second, 0).reshape(u.shape)
            # A tail that is nearly a line would promise endless gains; a parabola about 0 does not.
            bend = np.maximum(bend, -slope * u / np.maximum(u**2, 1) * (np.abs(u) > 3))
            event = np.arange(len(u)) < self.arm.events
            return Residuals(
                (-(rate * slope) @ share, -(u * slope) @ share - event),
                ((rate**2 * bend) @ share, (u**2 * bend) @ share + event),
                (rate * u * bend) @ share,
            )

        return value / points + float(self._total @ theta[self.splits[0] :]), residuals, slopes

    def residuals(self, theta: Floats) -> Residuals:
        return self._at(theta)[1]()

    def __call__(self, theta: Floats) -> Evaluation:
        """The information is Gauss and Newton's, so it is never indefinite."""
        value, residuals, slopes = self._at(theta)

        def derivatives() -> tuple[Floats, Floats]:
            at, (a, b) = residuals(), self.splits
            warp = -(self.arm.warp.cosines * slopes) @ self.arm.lengths
            gradient = np.r_[
                self.location @ at.scores[0],
                self.scale @ at.scores[1],
                warp @ at.scores[0] + self._total[b - a :],
            ]
            root = np.sqrt(at.weights[0]) + 1e-150
            shared = at.cross / root
            rows = np.vstack([self.location * root, self.scale * shared, warp * root])
            information = rows @ rows.T
            own = at.weights[1] - (np.arange(len(root)) < self.arm.events) - shared**2
            information[a:b, a:b] += (self.scale * np.maximum(own, 0)) @ self.scale.T
            information[a:, a:] += self._squares
            return gradient, information

        return value, derivatives
