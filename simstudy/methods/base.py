"""The interfaces that methods implement. A method is a frozen dataclass of its settings."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from simstudy.cohort import ARMS, Cohort, Flags, Floats, Ints, Sample
from simstudy.curves import Curves
from simstudy.errors import FitError
from simstudy.estimands import Estimand
from simstudy.methods.bootstrap import Spread, bootstrap
from simstudy.methods.context import Context
from simstudy.methods.effects import Effects, contrast, join

#: The 97.5% point of the standard normal law.
_Z = 1.959963984540054


def built_in(code: Any) -> bool:
    """Whether a class or a function is simstudy's own."""
    return str(code.__module__).partition(".")[0] == "simstudy"


class Component:
    """Anything that a config can name: a method, or a model that a method uses."""

    #: Raise this when a change alters the numbers, so that stored results are not extended.
    revision: ClassVar[int] = 1
    #: The modules that it needs from an optional extra, as {module: extra}.
    extras: ClassVar[dict[str, str]] = {}
    #: Slow modules that it imports while fitting. A worker loads them before the clock starts.
    preload: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not built_in(cls):
            from simstudy.methods.guard import guard  # which imports this module

            guard(cls)


@dataclass(frozen=True)
class Average:
    """An average effect, with its standard error and 95% interval where the method has them."""

    estimate: float
    se: float = np.nan
    lower: float = np.nan
    upper: float = np.nan
    #: Figures to judge the estimate by, such as an effective sample size; each becomes a column.
    diagnostics: dict[str, float] = field(default_factory=dict)

    @classmethod
    def normal(
        cls, estimate: float, se: float, diagnostics: dict[str, float] | None = None
    ) -> "Average":
        """With the interval of a normal estimate."""
        return cls(estimate, se, estimate - _Z * se, estimate + _Z * se, diagnostics or {})

    @classmethod
    def resampled(
        cls, estimate: float, spread: Spread, diagnostics: dict[str, float] | None = None
    ) -> "Average":
        """With the standard error of a bootstrap, and the number of its resamples that failed."""
        counts = {"failed_resamples": float(spread.failed)} if spread.resamples else {}
        return cls.normal(estimate, spread.se, (diagnostics or {}) | counts)


class Method(Component, ABC):
    """An estimator of the average effect."""

    @property
    def oracle(self) -> bool:
        """Whether it is given the truth. Only such a method finds one in its context."""
        return False

    def check(self, estimand: Estimand, names: tuple[str, ...]) -> None:
        """Raise InputError, before any work, if it cannot serve this estimand or covariates."""

    @abstractmethod
    def average(self, cohort: Cohort, estimand: Estimand, context: Context) -> Average:
        """The effect of treatment, averaged over the population behind the cohort."""


class IndividualMethod(Method):
    """An estimator of each subject's effect, and through their mean of the average effect."""

    @abstractmethod
    def effects(self, cohort: Cohort, estimand: Estimand, context: Context) -> Effects:
        """The effect of treatment on each subject, in the cohort's order."""

    def average(self, cohort: Cohort, estimand: Estimand, context: Context) -> Average:
        """The mean effect; its standard error is from posterior draws, or else the bootstrap."""

        def mean(cohort: Cohort, context: Context) -> float:
            return float(self.effects(cohort, estimand, context).effect.mean())

        effects = self.effects(cohort, estimand, context)
        estimate = float(effects.effect.mean())
        tail = {"unreached": float(effects.unreached.mean())} if estimand.horizon is None else {}
        if (se := effects.posterior_se) is not None:
            return Average.normal(estimate, se, tail)
        return Average.resampled(estimate, bootstrap(mean, cohort, context), tail)


class Model(ABC):
    """A fitted survival regression."""

    #: How many subjects to predict for at once; it bounds the memory that their curves take.
    block: int = 4096

    @abstractmethod
    def predict(self, x: Floats) -> Curves:
        """The survival curve at each row of `x`."""

    def predict_own(self, x: Floats, training: Ints) -> Curves:
        """As `predict`, where x[i] is training row `training[i]`, or a new subject if that is -1.

        A model that can leave a subject out of its own prediction overrides this.
        """
        return self.predict(x)


@dataclass(frozen=True)
class ArmModels:
    """A model for each arm. `training[z]` is each subject's row in model z's sample, or -1."""

    control: Model
    treated: Model
    training: tuple[Ints, Ints] | None = None

    def effects(self, x: Floats, estimand: Estimand, own: bool = False) -> Effects:
        """Effects at the rows of `x`; `own` says that they are the cohort that was fitted."""
        models = (self.control, self.treated)
        size = min(model.block for model in models)
        parts = []
        for start in range(0, len(x), size):
            rows = slice(start, start + size)
            curves = [
                model.predict_own(x[rows], self.training[arm][rows])
                if own and self.training
                else model.predict(x[rows])
                for arm, model in enumerate(models)
            ]
            parts.append(contrast(curves[0], curves[1], estimand))
        return join(parts)


class CurveMethod(IndividualMethod):
    """A method that gives survival curves under both arms, and so every estimand."""

    @abstractmethod
    def fit_arms(self, cohort: Cohort, context: Context) -> ArmModels: ...

    def effects(self, cohort: Cohort, estimand: Estimand, context: Context) -> Effects:
        return self.fit_arms(cohort, context).effects(cohort.x, estimand, own=True)


class Learner(CurveMethod):
    """A survival regression. As a method, it is fitted to each arm on its own."""

    @abstractmethod
    def fit(self, sample: Sample, rng: np.random.Generator) -> Model:
        """Fit to a sample with at least one event, or raise FitError with the cause."""

    def fit_arm(self, sample: Sample, arm: int, context: Context) -> Model:
        """Override this to share work with other methods through `context.shared`."""
        return self.fit(sample, context.rng(arm))

    def fit_arms(self, cohort: Cohort, context: Context) -> ArmModels:
        models, training = [], []
        for arm, name in enumerate(ARMS):
            sample = cohort.arm(arm)
            try:
                if not sample.event.any():
                    raise FitError(f"no events among its {len(sample)} subjects")
                models.append(self.fit_arm(sample, arm, context))
            except FitError as error:
                raise FitError(f"{name} arm: {error}") from error
            member = cohort.treatment == arm
            training.append(np.where(member, np.cumsum(member) - 1, -1))
        return ArmModels(models[0], models[1], (training[0], training[1]))


class Probabilities(ABC):
    """A fitted classifier."""

    @abstractmethod
    def predict(self, x: Floats) -> Floats:
        """P(label = 1) at each row of `x`."""


class Classifier(Component, ABC):
    """A regression for a binary label, such as the propensity score."""

    @abstractmethod
    def fit(self, x: Floats, label: Flags, rng: np.random.Generator) -> Probabilities: ...
