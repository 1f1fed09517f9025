"""A plain function as a method: `my_method(train, new, estimand, rng)`.

It is given by name the arguments that it asks for. One that asks for `new` estimates those
subjects' effects, and any other the average effect.
"""

import copy
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from types import SimpleNamespace
from typing import Any, ClassVar, TypeVar, get_type_hints

import numpy as np

from simstudy.cohort import Cohort, Floats
from simstudy.config import plugins
from simstudy.config.seeds import Scope
from simstudy.errors import FitError, FunctionError, InputError, unknown
from simstudy.estimands import Estimand
from simstudy.identifiers import identified
from simstudy.methods.adapters import returns
from simstudy.methods.base import Average, EffectLearner, EffectModel, Method
from simstudy.methods.bootstrap import bootstrap
from simstudy.methods.capabilities import Capabilities, declared
from simstudy.methods.context import Context
from simstudy.methods.effects import Effects
from simstudy.methods.guard import plugin_call
from simstudy.settings import Builder, convert

T = TypeVar("T")

#: What a function may ask for. Its other arguments are its settings.
INPUTS = ("train", "new", "estimand", "rng", "nuisance")
#: The columns of `train` that follow the covariates.
_OUTCOMES = ("treatment", "time", "event")


@dataclass(frozen=True)
class _Function(Method):
    function: Callable[..., Any]
    settings: Mapping[str, Any] = field(default_factory=dict)

    preload: ClassVar[tuple[str, ...]] = ("pandas", "simstudy.methods.nuisance.crossfit")

    @property
    def capabilities(self) -> Capabilities:
        implied = self._implied_capabilities()
        found = replace(implied, intervals=None, arm_values=None if implied.individual else False)
        return replace(found, **declared(self.function))

    def check(self, estimand: Estimand, names: tuple[str, ...]) -> None:
        for name in sorted(set(names) & set(_OUTCOMES)):
            raise InputError(f"`train` has a column {name!r} already; rename that covariate")

    def call(
        self,
        cohort: Cohort,
        estimand: Estimand,
        context: Context,
        read: Callable[[Any], T],
        new: Floats | None = None,
    ) -> T:
        """Call the function, and `read` what it returns.

        Every call starts from the same random streams, so it repeats the fit for other rows.
        """
        import pandas as pd

        from simstudy.methods.nuisance.crossfit import CrossFit

        def covariates(x: Floats | None) -> pd.DataFrame:
            return pd.DataFrame(x, columns=list(cohort.names), copy=True)

        def train() -> pd.DataFrame:
            treatment, event = cohort.treatment.astype(np.int64), cohort.event.astype(np.int64)
            return covariates(cohort.x).assign(
                treatment=treatment, time=cohort.time.copy(), event=event
            )

        make: dict[str, Callable[[], Any]] = {
            "train": train,
            "new": partial(covariates, new),
            "estimand": lambda: estimand,
            "rng": context.rng,
            "nuisance": partial(CrossFit, cohort, estimand, context),
        }
        self.check(estimand, cohort.names)
        name, asked = plugins.name_of(self.function), inspect.signature(self.function).parameters
        inputs = {key: make[key]() for key in INPUTS if key in asked}
        with Scope(*context.global_key), plugin_call(name):
            try:
                # What one call leaves in an object must not reach the next cohort.
                function, settings = copy.deepcopy((self.function, self.settings))
                value = function(**inputs, **settings)
            except (FitError, MemoryError):
                raise
            except Exception as error:
                cause = f"{plugins.reason(error)}{plugins.line(_source(self.function), error)}"
                raise FunctionError(f"{name} raised {cause}") from error
            return read(value)


@dataclass(frozen=True)
class _FunctionModel(EffectModel):
    """A function fits and predicts in one call, so its model is the cohort itself."""

    method: _Function
    cohort: Cohort
    estimand: Estimand
    context: Context

    def predict(self, x: Floats) -> Effects:
        read = partial(returns.effects, n=len(x), covariates=self.cohort.names)
        return self.method.call(self.cohort, self.estimand, self.context, read, x)

    def __reduce__(self) -> tuple[Any, ...]:
        context = replace(self.context, memo={}, borrowed={})
        return _FunctionModel, (self.method, self.cohort, self.estimand, context)


@identified("methods.function.IndividualFunction")
@dataclass(frozen=True)
class IndividualFunction(_Function, EffectLearner):
    """A function that returns the effects on the subjects in `new`."""

    def fit_effects(self, cohort: Cohort, estimand: Estimand, context: Context) -> EffectModel:
        return _FunctionModel(self, cohort, estimand, context)


@identified("methods.function.AverageFunction")
@dataclass(frozen=True)
class AverageFunction(_Function):
    """A function that returns the average effect. One that states no error is bootstrapped."""

    def average(self, cohort: Cohort, estimand: Estimand, context: Context) -> Average:
        def estimate(cohort: Cohort, context: Context) -> float:
            return self.call(cohort, estimand, context, returns.average)[0].estimate

        found, has_error = self.call(cohort, estimand, context, returns.average)
        if has_error:
            return found
        spread = bootstrap(estimate, cohort, context)
        return Average.resampled(found.estimate, spread, found.diagnostics)


def class_for(function: Callable[..., Any], where: str) -> type[_Function]:
    return IndividualFunction if "new" in _parameters(function, where) else AverageFunction


def adapt(
    function: Callable[..., Any], settings: Mapping[str, Any], where: str, builder: Builder
) -> Method:
    """The method of a function, with its settings checked against its annotations."""
    name = plugins.name_of(function)
    while isinstance(function, partial):
        if function.args:
            raise InputError(f"{where}: give the settings of {name} to partial by name")
        settings = {**function.keywords, **settings}
        function = function.func
    parameters = _parameters(function, where)
    inputs = ", ".join(INPUTS)
    named = {
        key: parameter
        for key, parameter in parameters.items()
        if key not in INPUTS
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    for key in settings:
        if key in INPUTS:
            raise InputError(f"{where}: `{key}` is given to {name} at each fit, and is no setting")
        if key not in named and not takes_any:
            raise unknown("setting", key, named, where)
    for key, parameter in parameters.items():
        if parameter.kind is parameter.POSITIONAL_ONLY:
            raise InputError(f"{where}: {name} must take `{key}` by name")
        if key in named and key not in settings and parameter.default is parameter.empty:
            raise InputError(
                f"{where}: {name} takes `{key}`, which is neither one of {inputs} nor a setting "
                "with a value"
            )
    if not {"train", "new", "nuisance"} & parameters.keys():
        raise InputError(f"{where}: {name} asks for no data; name its arguments from {inputs}")
    # With the defaults written out, stating one changes nothing.
    plain = str | int | float | None
    values = {key: p.default for key, p in named.items() if isinstance(p.default, plain)}
    for key, value in settings.items():
        annotation = _annotation(function, named[key]) if key in named else Any
        values[key] = convert(annotation, value, f"{where}.{key}", builder)
    return class_for(function, where)(function, values)


def _parameters(function: Callable[..., Any], where: str) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except (TypeError, ValueError):
        name = plugins.name_of(function)
        raise InputError(f"{where}: {name} does not name its arguments; wrap it") from None


def _source(function: Callable[..., Any]) -> Any:
    """The Python function behind a decorated one, or behind a callable object."""
    function = inspect.unwrap(function)
    return function if inspect.isroutine(function) else type(function).__call__


def _annotation(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    """Each is resolved alone, since another may name what is imported only for a type checker."""
    if parameter.annotation is parameter.empty:
        return Any
    holder = SimpleNamespace(__annotations__={"setting": parameter.annotation})
    try:
        names = getattr(_source(function), "__globals__", {})
        return get_type_hints(holder, names, include_extras=True)["setting"]
    except (NameError, SyntaxError):
        return Any
