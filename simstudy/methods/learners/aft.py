"""Linear accelerated failure time models: log T = x'β + σW."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from simstudy.cohort import Floats, Sample
from simstudy.curves import EXTREME, NORMAL, ShiftCurves
from simstudy.curves.laws import Law
from simstudy.errors import FitError
from simstudy.identifiers import identified
from simstudy.methods.base import Learner, Model
from simstudy.methods.regression.design import Design
from simstudy.methods.regression.newton import Evaluation, maximise


def log_times(sample: Sample) -> Floats:
    zeros = np.count_nonzero(sample.time <= 0)
    if zeros:
        raise FitError(f"{zeros} times are zero, and a model of log time needs positive ones")
    return np.log(sample.time)


@dataclass(frozen=True)
class AFTModel(Model):
    law: Law
    design: Design
    intercept: float
    #: On the design's standardised columns.
    coefficients: Floats
    scale: float
    #: The covariates whose coefficients have their maximum at infinity.
    diverging: tuple[str, ...]
    block: int = 1 << 20

    def predict(self, x: Floats) -> ShiftCurves:
        location = self.intercept + self.design.combine(x, self.coefficients)
        return ShiftCurves(self.law, location, self.scale)


class _AFT(Learner):
    """Maximum likelihood in (β/σ, 1/σ), where the log likelihood is concave."""

    law: ClassVar[Law]

    def fit(self, sample: Sample, rng: np.random.Generator) -> AFTModel:
        model = self.solve(sample)
        if model.diverging:
            raise FitError(
                f"the coefficient of {', '.join(model.diverging)} is infinite, "
                "as when one of its levels has no events"
            )
        return model

    def solve(self, sample: Sample) -> AFTModel:
        order = np.argsort(~sample.event, kind="stable")
        events = int(np.count_nonzero(sample.event))
        design = Design.of(sample.x)
        y = log_times(sample)[order]
        centre = y.mean()
        # u = θ @ columns, with θ = (-β/σ, 1/σ).
        columns = np.vstack([np.ones(len(y)), design(sample.x[order]).T, y - centre])
        gram = columns @ columns.T
        beta = np.linalg.solve(gram[:-1, :-1], gram[:-1, -1])
        variance = (gram[-1, -1] - beta @ gram[:-1, -1]) / len(y)
        if variance <= 1e-12 * gram[-1, -1] / len(y) + 1e-20:
            raise FitError(
                f"the covariates fit all {len(y)} times exactly, so their spread cannot be "
                "estimated; there are too few subjects or distinct times"
            )

        def objective(theta: Floats) -> Evaluation:
            value, first, second = self.law.likelihood(theta @ columns, events)

            def derivatives() -> tuple[Floats, Floats]:
                gradient, information = columns @ first, (columns * second) @ columns.T
                gradient[-1] += events / theta[-1]
                information[-1, -1] += events / theta[-1] ** 2
                return gradient, information

            return value + events * np.log(theta[-1]), derivatives

        start = np.append(-beta, 1.0) / np.sqrt(variance)
        # An outlier's exp(u) would swamp the first steps, so start with a scale that covers it.
        start /= max(1.0, float((start @ columns).max()) / 5)
        optimum = maximise(objective, start)
        scale = 1 / optimum.point[-1]
        beta = -optimum.point[:-1] * scale
        # A converging step is about 1e-5; a diverging one moves some subject's u by over 0.1.
        reach = np.abs(optimum.step[1:-1]) * np.abs(columns[1:-1]).max(axis=1)
        diverging = tuple(sample.names[j] for j in design.kept[reach > 0.02])
        return AFTModel(self.law, design, centre + beta[0], beta[1:], scale, diverging)


@identified("methods.aft.Lognormal")
@dataclass(frozen=True)
class Lognormal(_AFT):
    """W is standard normal."""

    law: ClassVar[Law] = NORMAL


@identified("methods.aft.Weibull")
@dataclass(frozen=True)
class Weibull(_AFT):
    """W has the minimum extreme value law."""

    law: ClassVar[Law] = EXTREME
