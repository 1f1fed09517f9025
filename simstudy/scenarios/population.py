"""The population that a model describes: its subjects, calibration and average effects."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.special import expit

from simstudy.cohort import Floats
from simstudy.config.formulas import Formula
from simstudy.curves.families import FAMILIES, Fixed, Moved, Times
from simstudy.errors import InputError
from simstudy.estimands import Estimand
from simstudy.scenarios.model import TREATMENT, Specification, TimeLaw
from simstudy.scenarios.subjects import CurveSampler, Subjects

_BLOCK = 1 << 16
_AVERAGE_BLOCKS = 16
#: A wide model takes a block of points in parts, of at most this many values each.
_PART_VALUES = 1 << 22


@dataclass(frozen=True)
class Population(CurveSampler):
    """A model with the two constants that give it its treated and censored shares."""

    model: Specification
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
        return self.model.draws

    @property
    def width(self) -> int:
        return self.model.width

    def subjects(self, uniforms: Floats) -> Subjects:
        return self._evaluate(uniforms, self.model.baseline, self.covariates)

    def _evaluate(
        self, uniforms: Floats, variables: Iterable[str], columns: tuple[str, ...] = ()
    ) -> Subjects:
        """Subjects for whom only these baseline `variables` are drawn, and `columns` kept."""
        model, n = self.model, uniforms.shape[1]
        values: dict[str, Floats] = {}
        for name in variables:
            formula = model.baseline[name]
            rows = iter(uniforms[model.first_draw[name] :])
            values[name] = _checked(formula, formula(values, rows), n, "finite")
        x = np.empty((n, len(columns)))
        for j, name in enumerate(columns):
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

    def average_effect(self, estimand: Estimand, replications: int = 1) -> float:
        """The mean of the subjects' effects, integrated over a million Sobol points."""
        variables = self.model.influential()
        # A Sobol coordinate is the same however many follow it.
        last = (self.model.first_draw[name] + self.model.baseline[name].draws for name in variables)
        effects = []
        for points in _sobol(max(last, default=0), _AVERAGE_BLOCKS, _part(self.model)):
            control, treated = self._evaluate(points[1:], variables).outcome
            effects.append(treated.value(estimand) - control.value(estimand))
        means = [np.mean(block) for block in np.split(np.concatenate(effects), _AVERAGE_BLOCKS)]
        return float(np.mean(means))


def calibrate(model: Specification) -> Population:
    """Solve for the model's shares, once, on a fixed set of Sobol points.

    This evaluates every formula on 65,536 subjects, so it also finds impossible values.
    """
    population = Population(model)
    parts, times = [], []
    size = _part(model)
    block = _calibration_points(model.draws) if size == _BLOCK else _sobol(model.draws, 1, size)
    for points in block:
        parts.append(population._evaluate(points[1:], model.baseline))
        if model.censored_share is not None:
            times.append([law.quantile(points[0])[:, None] for law in parts[-1].outcome])
    logit = np.concatenate([part.logit for part in parts])
    if (treated := model.treated_share) is not None:
        intercept = _solve(lambda a: expit(logit + a).mean(), treated, "treated")
        population = replace(population, intercept=intercept)
    if (censored := model.censored_share) is not None:
        propensity = expit(logit + population.intercept)

        def uncensored(arm: int, rate: float) -> Floats:
            pairs = zip(parts, times, strict=True)
            return np.concatenate([p.censoring[arm].survival(t[arm] * rate) for p, t in pairs])[
                :, 0
            ]

        def share(log_rate: float) -> float:
            control, treated = (uncensored(arm, np.exp(log_rate)) for arm in (0, 1))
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


def _part(model: Specification) -> int:
    """The number of points to evaluate at once: a power of two."""
    return min(_BLOCK, 1 << (_PART_VALUES // max(model.width, 1)).bit_length() - 1)


def _sobol(dimension: int, blocks: int, size: int) -> Iterator[Floats]:
    """Parts of shape (dimension + 1, size). Unscrambled, so no random state enters."""
    from scipy.stats import qmc

    engine = qmc.Sobol(dimension + 1, scramble=False)
    for _ in range(blocks * _BLOCK // size):
        yield np.add(engine.random(size).T, 0.5 / (_BLOCK * blocks), order="C")


@lru_cache(maxsize=1)
def _calibration_points(dimension: int) -> list[Floats]:
    return list(_sobol(dimension, 1, _BLOCK))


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
