"""The population that a model describes: its subjects, calibration and average effects."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.special import expit

from simstudy.cohort import Floats
from simstudy.errors import InputError
from simstudy.estimands import Estimand
from simstudy.formulas import Formula
from simstudy.scenarios.families import FAMILIES, Fixed, Moved, Times
from simstudy.scenarios.model import TREATMENT, Model, TimeLaw

_BLOCK = 1 << 16
_AVERAGE_BLOCKS = 16


@dataclass(frozen=True)
class Subjects:
    x: Floats
    logit: Floats
    outcome: tuple[Times, Times]
    censoring: tuple[Times, Times]


@dataclass(frozen=True)
class Population:
    """A model with the two constants that give it its treated and censored shares."""

    model: Model
    #: Added to the logit of the propensity.
    intercept: float = 0.0
    #: Divides the censoring times, and so multiplies an exponential rate.
    censoring_rate: float = 1.0

    @property
    def covariates(self) -> tuple[str, ...]:
        return self.model.covariates

    @property
    def constants(self) -> dict[str, float]:
        return {"intercept": self.intercept, "censoring_rate": self.censoring_rate}

    @property
    def dimension(self) -> int:
        """The number of uniforms that a subject's covariates take."""
        return sum(formula.draws for formula in self.model.baseline.values())

    def subjects(self, uniforms: Floats) -> Subjects:
        """The subjects for uniforms of shape (dimension, n)."""
        model, n = self.model, uniforms.shape[1]
        # Dealt out by name, so that the order of lines in a file changes no number.
        rows = iter(uniforms)
        dealt = {
            name: [next(rows) for _ in range(model.baseline[name].draws)]
            for name in sorted(model.baseline)
        }
        values: dict[str, Floats] = {}
        for name, formula in model.baseline.items():
            values[name] = _checked(formula, formula(values, iter(dealt[name])), n, "finite")
        x = np.empty((n, len(model.covariates)))
        for j, name in enumerate(model.covariates):
            x[:, j] = values[name]
        logit = _checked(model.logit, model.logit(values), n, "a probability") + self.intercept

        outcome, censoring = [], []
        for arm in (0, 1):
            values[TREATMENT] = np.array(float(arm))
            for name, formula in model.by_arm.items():
                values[name] = formula(values)
            outcome.append(_times(model.outcome, values, n, 1.0))
            censoring.append(
                _times(model.censoring, values, n, 1 / self.censoring_rate)
                if model.censoring
                else Fixed(np.full(n, np.inf))
            )
        return Subjects(x, logit, (outcome[0], outcome[1]), (censoring[0], censoring[1]))

    def average_effect(self, estimand: Estimand) -> float:
        """The mean of the subjects' effects, integrated over a million Sobol points."""
        means = []
        for points in _sobol(self.dimension, _AVERAGE_BLOCKS):
            control, treated = self.subjects(points[1:]).outcome
            means.append(np.mean(treated.value(estimand) - control.value(estimand)))
        return float(np.mean(means))


def calibrate(model: Model) -> Population:
    """Solve for the model's shares, once, on a fixed set of Sobol points.

    This evaluates every formula on 65,536 subjects, so it also finds impossible values.
    """
    population = Population(model)
    points = _calibration_points(population.dimension)
    subjects = population.subjects(points[1:])
    if (treated := model.treated_share) is not None:
        intercept = _solve(lambda a: expit(subjects.logit + a).mean(), treated, "treated")
        population = replace(population, intercept=intercept)
    if (censored := model.censored_share) is not None:
        propensity = expit(subjects.logit + population.intercept)
        times = [law.quantile(points[0])[:, None] for law in subjects.outcome]

        def share(log_rate: float) -> float:
            control, treated = (
                law.survival(time * np.exp(log_rate))[:, 0]
                for law, time in zip(subjects.censoring, times, strict=True)
            )
            return 1 - float(np.mean(control + propensity * (treated - control)))

        rate = float(np.exp(_solve(share, censored, "censored")))
        population = replace(population, censoring_rate=rate)
    return population


def _solve(share: Callable[[float], float], target: float, what: str) -> float:
    from scipy.optimize import brentq

    for reach in (4.0, 32.0, 256.0):
        if share(-reach) <= target <= share(reach):
            return float(brentq(lambda at: share(at) - target, -reach, reach, xtol=1e-10))
    raise InputError(f"no constant gives this scenario a {what} share of {target:g}")


def _sobol(dimension: int, blocks: int) -> Iterator[Floats]:
    """Blocks of shape (dimension + 1, points). Unscrambled, so no random state enters."""
    from scipy.stats import qmc

    engine = qmc.Sobol(dimension + 1, scramble=False)
    for _ in range(blocks):
        yield np.ascontiguousarray(engine.random(_BLOCK).T) + 0.5 / (_BLOCK * blocks)


@lru_cache(maxsize=1)
def _calibration_points(dimension: int) -> Floats:
    return next(_sobol(dimension, 1))


_CONDITIONS: dict[str, Callable[[Floats], np.ndarray]] = {
    "finite": np.isfinite,
    "positive": lambda value: np.isfinite(value) & (value > 0),
    "zero or more": lambda value: np.isfinite(value) & (value >= 0),
    # Tested on its logit, which is infinite at 0 and 1 and NaN outside them.
    "a probability": lambda logit: ~np.isnan(logit),
}


def _checked(formula: Formula, value: Floats, n: int, condition: str) -> Floats:
    value = np.broadcast_to(value, n)
    holds = _CONDITIONS[condition](value)
    if not holds.all():
        raise InputError(
            f"{formula.where} must be {condition}, but is not for "
            f"{100 * (1 - holds.mean()):.3g}% of subjects; check the formula and its settings"
        )
    return value


def _times(law: TimeLaw, values: dict[str, Floats], n: int, stretch: float) -> Times:
    names, make = FAMILIES[law.family]
    conditions = {"meanlog": "finite", "mean": "zero or more"}
    parameters = [
        _checked(formula, formula(values), n, conditions.get(name, "positive"))
        for name, formula in zip(names, law.parameters, strict=True)
    ]
    shift = _checked(law.shift, law.shift(values), n, "zero or more")
    return Moved(make(*parameters), shift * stretch, stretch)
