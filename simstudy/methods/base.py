"""The interfaces that methods implement. A method is a frozen dataclass of its settings."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from simstudy.cohort import ARMS, Cohort, Flags, Floats, Ints, Sample
from simstudy.curves import Curves
from simstudy.errors import FitError, FunctionError
from simstudy.estimands import Estimand
from simstudy.methods.bootstrap import Spread, bootstrap
from simstudy.methods.capabilities import Capabilities, declared
from simstudy.methods.context import Context
from simstudy.methods.effects import Effects, contrast, join

#: The 97.5% point of the standard normal law.
_Z = 1.959963984540054

#: Called with each subclass of `Component` that is not ours. `guard` puts itself here.
PLUGIN_HOOKS: list[Callable[[type], object]] = []


def built_in(code: Any) -> bool:
    """Whether a class or a function is simstudy's own."""
    return str(code.__module__).partition(".")[0] == "simstudy"


class Component:
    """Anything that a config can name: a method, or a model that a method uses.

    Attributes
    ----------
    revision : int
        Raise this when a change alters the numbers, so that stored results are not extended.
    extras : dict of str to str
        The modules that it needs from an optional extra, as {module: extra}.
    preload : tuple of str
        Slow modules that it imports while fitting. A worker loads them before the clock starts.
    """

    revision: ClassVar[int] = 1
    extras: ClassVar[dict[str, str]] = {}
    preload: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for hook in () if built_in(cls) else PLUGIN_HOOKS:
            hook(cls)


@dataclass(frozen=True)
class Average:
    """An average effect, treated minus control.

    Parameters
    ----------
    estimate : float
        The effect.
    se : float, optional
        Its standard error; NaN if it has none.
    lower, upper : float, optional
        Its 95% interval; NaN if it has none.
    diagnostics : dict of str to float, optional
        Further numbers, such as an effective sample size or `p_value`. In a study each becomes
        a column.
    """

    estimate: float
    se: float = np.nan
    lower: float = np.nan
    upper: float = np.nan
    diagnostics: dict[str, float] = field(default_factory=dict)

    @classmethod
    def normal(
        cls, estimate: float, se: float, diagnostics: dict[str, float] | None = None
    ) -> "Average":
        """An average with the interval of a normal estimate.

        Parameters
        ----------
        estimate, se : float
            The effect and its standard error.
        diagnostics : dict of str to float, optional
            Further numbers.
        """
        return cls(estimate, se, estimate - _Z * se, estimate + _Z * se, diagnostics or {})

    @classmethod
    def resampled(
        cls, estimate: float, spread: Spread, diagnostics: dict[str, float] | None = None
    ) -> "Average":
        """An average with the standard error of a bootstrap, and its count of failed resamples.

        Parameters
        ----------
        estimate : float
            The effect.
        spread : Spread
            What `simstudy.methods.bootstrap.bootstrap` returns.
        diagnostics : dict of str to float, optional
            Further numbers.
        """
        counts = {"failed_resamples": float(spread.failed)} if spread.resamples else {}
        return cls.normal(estimate, spread.se, (diagnostics or {}) | counts)


@dataclass(frozen=True)
class Support:
    """What a weighted average rests on. The weights are in the cohort's order.

    Parameters
    ----------
    arm_values : list of float
        The estimand under (control, treated).
    treatment_weights : ndarray of shape (n,)
        Each subject's inverse probability of their own arm; 1 without a treatment model.
    censoring_weights : ndarray of shape (n,)
        Their inverse probability of remaining uncensored; 1 without a censoring model.
    """

    arm_values: list[float]
    treatment_weights: Floats
    censoring_weights: Floats


class Method(Component, ABC):
    """An estimator of the average effect. A subclass defines `average`."""

    @property
    def capabilities(self) -> Capabilities:
        """What it can do: what follows from its class, and what `declares` adds."""
        return replace(self._implied_capabilities(), **declared(self))

    def _implied_capabilities(self) -> Capabilities:
        return Capabilities(intervals=True if built_in(type(self)) else None)

    @property
    def oracle(self) -> bool:
        """Whether it is given the truth. Only such a method finds one in its context."""
        return False

    def check(self, estimand: Estimand, names: tuple[str, ...]) -> None:
        """Raise InputError, before any work, if it cannot serve this estimand or covariates.

        Parameters
        ----------
        estimand : Estimand
            What is to be compared between the arms.
        names : tuple of str
            The covariates.
        """

    @abstractmethod
    def average(self, cohort: Cohort, estimand: Estimand, context: Context) -> Average:
        """The effect of treatment, averaged over the population behind the cohort.

        Parameters
        ----------
        cohort : Cohort
            The observed data. Leave its arrays unchanged.
        estimand : Estimand
            What is compared between the arms.
        context : Context
            Random streams, and the number of bootstrap resamples.
        """

    def support_in(self, cohort: Cohort, estimand: Estimand, context: Context) -> Support | None:
        """The weights behind `average`, if any. An analysis refuses those that lie on a few.

        Parameters
        ----------
        cohort, estimand, context
            As for `average`.
        """
        return None

    def residual_coefficients(self, cohort: Cohort) -> int:
        """The size of each arm's regression, if in-sample residuals give the standard error.

        Overfitting shrinks such residuals, so an analysis refuses an arm that is too small.

        Parameters
        ----------
        cohort : Cohort
            The observed data.
        """
        return 0


class IndividualMethod(Method):
    """An estimator of the effect on each subject of a cohort. A subclass defines `effects`.

    It cannot predict for new subjects; an `EffectLearner` can.
    """

    def _implied_capabilities(self) -> Capabilities:
        ours = built_in(type(self))
        return Capabilities(
            individual=True,
            intervals=False if ours else None,
            arm_values=True if ours else None,
            own_average=type(self).average is not IndividualMethod.average,
        )

    @abstractmethod
    def effects(self, cohort: Cohort, estimand: Estimand, context: Context) -> Effects:
        """The effect of treatment on each subject, in the cohort's order.

        Parameters
        ----------
        cohort, estimand, context
            As for `Method.average`.
        """

    def average(self, cohort: Cohort, estimand: Estimand, context: Context) -> Average:
        """The mean effect; its standard error is from posterior draws, or else the bootstrap.

        Parameters
        ----------
        cohort, estimand, context
            As for `Method.average`.
        """
        effects = self.effects(cohort, estimand, context)
        return mean_effect(self, effects, cohort, estimand, context)


def mean_effect(
    method: IndividualMethod, effects: Effects, cohort: Cohort, estimand: Estimand, context: Context
) -> Average:
    """`IndividualMethod.average`, given the `effects` that the method finds in the cohort."""

    def mean(cohort: Cohort, context: Context) -> float:
        return float(method.effects(cohort, estimand, context).effect.mean())

    estimate, diagnostics = float(effects.effect.mean()), dict(effects.diagnostics)
    if estimand.horizon is None and effects.control is not None:
        diagnostics["unreached"] = float(effects.unreached.mean())
    if (se := effects.posterior_se) is not None:
        return Average.normal(estimate, se, diagnostics)
    return Average.resampled(estimate, bootstrap(mean, cohort, context), diagnostics)


class EffectModel(ABC):
    """A method fitted to one cohort, for one estimand. A subclass defines `predict`."""

    @abstractmethod
    def predict(self, x: Floats) -> Effects:
        """The effects on new subjects.

        Parameters
        ----------
        x : ndarray of shape (m, p)
            Their covariates.
        """

    def predict_own(self, x: Floats) -> Effects:
        """The effects on the cohort. A model that can predict out of bag overrides this.

        Parameters
        ----------
        x : ndarray of shape (n, p)
            The covariates of the whole cohort that was fitted, in its order.
        """
        return self.predict(x)

    def arm_models(self) -> "ArmModels | None":
        """The survival models behind the effects, if there are any."""
        return None

    def average(self) -> Average | None:
        """For a method that overrides `average`: its result from this fit, to spare another."""
        return None

    def support(self) -> Support | None:
        """The weights behind `average`, if it has any."""
        return None


class EffectLearner(IndividualMethod):
    """A method that is fitted once, and then predicts for anyone. It defines `fit_effects`."""

    def _implied_capabilities(self) -> Capabilities:
        # What a subclass does in `effects` would be missing from its model's predictions.
        predicts = type(self).effects is EffectLearner.effects
        return replace(super()._implied_capabilities(), new_subjects=predicts)

    @abstractmethod
    def fit_effects(self, cohort: Cohort, estimand: Estimand, context: Context) -> EffectModel:
        """Fit to a cohort, or raise FitError with the cause.

        Parameters
        ----------
        cohort, estimand, context
            As for `Method.average`.
        """

    def effects(self, cohort: Cohort, estimand: Estimand, context: Context) -> Effects:
        return self.fit_effects(cohort, estimand, context).predict_own(cohort.x)


class Model(ABC):
    """A fitted survival regression. A subclass defines `predict`.

    Attributes
    ----------
    block : int
        How many subjects to predict for at once; it bounds the memory that their curves take.
    """

    block: int = 4096

    @abstractmethod
    def predict(self, x: Floats) -> Curves:
        """The survival curve of each subject.

        Parameters
        ----------
        x : ndarray of shape (m, p)
            Their covariates.
        """

    def predict_own(self, x: Floats, training: Ints) -> Curves:
        """As `predict`. A model that can leave a subject out of its own prediction overrides this.

        Parameters
        ----------
        x : ndarray of shape (m, p)
            The subjects' covariates.
        training : ndarray of shape (m,)
            Each one's row in the sample that was fitted, or -1 for a new subject.
        """
        return self.predict(x)


@dataclass(frozen=True)
class ArmModels:
    """A survival model for each arm.

    Parameters
    ----------
    control, treated : Model
        The models.
    training : pair of ndarray of shape (n,), optional
        For each model, each subject's row in its sample, or -1; see `Model.predict_own`.
    """

    control: Model
    treated: Model
    training: tuple[Ints, Ints] | None = None

    def effects(self, x: Floats, estimand: Estimand, own: bool = False) -> Effects:
        """The contrast of each subject's two curves.

        Parameters
        ----------
        x : ndarray of shape (m, p)
            The subjects' covariates.
        estimand : Estimand
            What is compared between the arms.
        own : bool, default False
            Whether they are the cohort that was fitted.
        """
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


def training_rows(member: Flags) -> Ints:
    """Each subject's row among the members, or -1."""
    return np.where(member, np.cumsum(member) - 1, -1)


def fit_by_arm(
    cohort: Cohort, fit: Callable[[Sample, int], Model], among: Flags | bool = True
) -> ArmModels:
    """`fit(sample, arm)` on each arm's subjects `among` the cohort. A FitError names its arm."""
    everyone = Sample(cohort.x, cohort.time, cohort.event, cohort.names)
    models, training = [], []
    for arm, name in enumerate(ARMS):
        member = (cohort.treatment == arm) & among
        try:
            models.append(fit(everyone.take(np.flatnonzero(member)), arm))
        except FitError as error:
            kind = FunctionError if isinstance(error, FunctionError) else FitError
            raise kind(f"{name} arm: {error}") from error
        training.append(training_rows(member))
    return ArmModels(models[0], models[1], (training[0], training[1]))


def require_events(cohort: Cohort) -> None:
    """Refuse a cohort in which an arm has no events."""
    for arm, name in enumerate(ARMS):
        event = cohort.event[cohort.treatment == arm]
        if not event.any():
            raise FitError(f"{name} arm: no events among its {len(event)} subjects")


@dataclass(frozen=True)
class CurveContrast(EffectModel):
    """Effects from a survival model of each arm."""

    arms: ArmModels
    estimand: Estimand

    def predict(self, x: Floats) -> Effects:
        return self.arms.effects(x, self.estimand)

    def predict_own(self, x: Floats) -> Effects:
        return self.arms.effects(x, self.estimand, own=True)

    def arm_models(self) -> ArmModels:
        return self.arms


class CurveMethod(EffectLearner):
    """A method that gives survival curves under both arms, and so every estimand.

    A subclass defines `fit_arms`.
    """

    def _implied_capabilities(self) -> Capabilities:
        implied = super()._implied_capabilities()
        return replace(implied, arm_values=True) if implied.new_subjects else implied

    @abstractmethod
    def fit_arms(self, cohort: Cohort, context: Context) -> ArmModels:
        """Fit a survival model of each arm, or raise FitError with the cause.

        Parameters
        ----------
        cohort, context
            As for `Method.average`.
        """

    def fit_effects(self, cohort: Cohort, estimand: Estimand, context: Context) -> EffectModel:
        return CurveContrast(self.fit_arms(cohort, context), estimand)


class Learner(CurveMethod):
    """A survival regression. As a method, it is fitted to each arm on its own (a T-learner).

    A subclass defines `fit`.
    """

    @abstractmethod
    def fit(self, sample: Sample, rng: np.random.Generator) -> Model:
        """Fit the regression, or raise FitError with the cause.

        Parameters
        ----------
        sample : Sample
            Right-censored data with at least one event. Leave its arrays unchanged.
        rng : numpy.random.Generator
            The source of all randomness.
        """

    def fit_arm(self, sample: Sample, arm: int, context: Context) -> Model:
        """Fit one arm. Override this to share work with other methods through `context.shared`.

        Parameters
        ----------
        sample : Sample
            The arm's subjects.
        arm : int
            0 for control, 1 for treated.
        context : Context
            Random streams and shared work.
        """
        return self.fit(sample, context.rng(arm))

    def fit_arms(self, cohort: Cohort, context: Context) -> ArmModels:
        require_events(cohort)
        return fit_by_arm(cohort, lambda sample, arm: self.fit_arm(sample, arm, context))


class Probabilities(ABC):
    """A fitted classifier. A subclass defines `predict`."""

    @abstractmethod
    def predict(self, x: Floats) -> Floats:
        """P(label = 1) for each subject.

        Parameters
        ----------
        x : ndarray of shape (m, p)
            Their covariates.
        """


class Classifier(Component, ABC):
    """A regression for a binary label, such as the propensity score. A subclass defines `fit`."""

    @abstractmethod
    def fit(self, x: Floats, label: Flags, rng: np.random.Generator) -> Probabilities:
        """Fit the regression, or raise FitError with the cause.

        Parameters
        ----------
        x : ndarray of shape (n, p)
            The covariates.
        label : ndarray of bool, of shape (n,)
            The label of each subject.
        rng : numpy.random.Generator
            The source of all randomness.
        """
