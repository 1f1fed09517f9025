"""The one door between simstudy and a plugin's code.

`Component` has `guard` put it in front of each method of a class that is not ours, when the class
is defined. So it holds wherever the plugin is used, and no caller has to know. On the way in the
global generators are seeded, and on the way out the result is checked.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from simstudy.cohort import Floats, Ints
from simstudy.config import seeds
from simstudy.curves import Curves
from simstudy.errors import FunctionError, InputError
from simstudy.methods import base, checks
from simstudy.methods.context import Context
from simstudy.methods.effects import Effects

C = TypeVar("C", bound=type)


@contextmanager
def plugin_call(where: str, source: object = None) -> Iterator[None]:
    """Around a call of `where`, a plugin's `Class.method`, and the check of its result.

    Outside any fit's scope, the seed comes from `source`: the call's context or generator.
    """
    with ExitStack() as stack:
        if (scope := seeds.current()) is None:
            stack.enter_context(scope := _scope(source))
        scope.seed()
        try:
            yield
        except checks.Invalid as error:
            raise FunctionError(f"{where} returned {error}") from None
        except SystemExit as error:
            raise FunctionError(f"{where} called sys.exit({error.code!r})") from error


def _scope(source: object) -> seeds.Scope:
    if isinstance(source, Context):
        return seeds.Scope(*source.global_key)
    if isinstance(source, np.random.Generator):  # its state: a draw would change what it gives
        return seeds.Scope("global", repr(source.bit_generator.state))
    return seeds.Scope("global")


@dataclass(frozen=True, eq=False)
class _Fitted:
    """Stands in for what a plugin has fitted."""

    fitted: Any
    plugin: str

    def __getattr__(self, name: str) -> Any:
        if name == "fitted" or name.startswith("__"):  # while it is unpickled
            raise AttributeError(name)
        return getattr(self.fitted, name)

    def _predicting(self) -> Any:
        return plugin_call(f"{self.plugin}: {type(self.fitted).__name__}.predict")


@dataclass(frozen=True, eq=False)
class CheckedModel(_Fitted, base.Model):
    #: A few times across the follow-up of the sample that it was fitted to.
    times: Floats
    block: int

    def predict(self, x: Floats) -> Curves:
        with self._predicting():
            return checks.curves(self.fitted.predict(x), len(x), self.times)

    def predict_own(self, x: Floats, training: Ints) -> Curves:
        with self._predicting():
            return checks.curves(self.fitted.predict_own(x, training), len(x), self.times)


class CheckedProbabilities(_Fitted, base.Probabilities):
    def predict(self, x: Floats) -> Floats:
        with self._predicting():
            return checks.probabilities(self.fitted.predict(x), len(x))


class CheckedEffectModel(_Fitted, base.EffectModel):
    def predict(self, x: Floats) -> Effects:
        with self._predicting():
            return checks.effects(self.fitted.predict(x), len(x))

    def predict_own(self, x: Floats) -> Effects:
        with self._predicting():
            return checks.effects(self.fitted.predict_own(x), len(x))

    def arm_models(self) -> base.ArmModels | None:
        return self.fitted.arm_models()

    def average(self) -> base.Average | None:
        with plugin_call(f"{self.plugin}: {type(self.fitted).__name__}.average"):
            return None if (found := self.fitted.average()) is None else checks.average(found)

    def support(self) -> base.Support | None:
        return self.fitted.support()


def _effect_model(value: Any, plugin: str, cohort: Any) -> base.EffectModel:
    return CheckedEffectModel(checks.instance(value, base.EffectModel), plugin)


def _model(value: Any, plugin: str, data: Any) -> base.Model:
    if isinstance(model := checks.model(value), CheckedModel):
        return model
    times = np.sort(data.time[data.time > 0]) if data.time.any() else np.ones(1)
    return CheckedModel(model, plugin, times[np.arange(5) * (len(times) - 1) // 4], model.block)


def _arm_models(value: Any, plugin: str, cohort: Any) -> base.ArmModels:
    arms = checks.arm_models(value, len(cohort))
    control, treated = (_model(model, plugin, cohort) for model in (arms.control, arms.treated))
    return replace(arms, control=control, treated=treated)


def _classifier(value: Any, plugin: str, x: Any) -> base.Probabilities:
    fitted = checks.instance(value, base.Probabilities)
    return CheckedProbabilities(fitted, plugin)


#: (result, the plugin's name, the call's first argument) -> the result to go on with
_Check = Callable[[Any, str, Any], Any]
_CHECKS: dict[tuple[type, str], _Check | None] = {
    (base.Method, "check"): None,
    (base.Method, "average"): lambda value, *_: checks.average(value),
    (base.IndividualMethod, "effects"): lambda value, _, data: checks.effects(value, len(data)),
    (base.EffectLearner, "fit_effects"): _effect_model,
    (base.CurveMethod, "fit_arms"): _arm_models,
    (base.Learner, "fit_arm"): _model,
    (base.Learner, "fit"): _model,
    (base.Classifier, "fit"): _classifier,
}


class Guarded:
    """Takes the place of a method in a plugin's class. A call through `super()` passes it by."""

    def __init__(self, kind: type, name: str, method: Any) -> None:
        self.kind, self.name, self.method = kind, name, method

    def __get__(self, plugin: Any, cls: type | None = None) -> Any:
        bind = getattr(type(self.method), "__get__", None)
        method = bind(self.method, plugin, cls) if bind else self.method
        if plugin is None or inspect.getattr_static(type(plugin), self.name) is not self:
            return method
        return partial(self._call, type(plugin).__name__, method)

    def _call(self, plugin: str, method: Any, /, *arguments: Any, **keywords: Any) -> Any:
        where, check = f"{plugin}.{self.name}", _CHECKS[self.kind, self.name]
        if check is None:
            try:
                return method(*arguments, **keywords)
            except SystemExit as error:
                raise InputError(f"{where} called sys.exit({error.code!r})") from error
        given = (
            inspect.signature(method).bind(*arguments, **keywords).args if keywords else arguments
        )
        with plugin_call(where, given[-1]):
            return check(method(*arguments, **keywords), plugin, given[0])


def guard(cls: C) -> C:
    """Guard the methods that `cls` defines, or has from any other class that is not ours."""
    for kind, name in _CHECKS:
        if issubclass(cls, kind):
            owner = next(parent for parent in cls.__mro__ if name in vars(parent))
            method = vars(owner)[name]
            abstract = getattr(method, "__isabstractmethod__", False)
            ours = owner is not cls and base.built_in(owner)
            if not (ours or abstract or isinstance(method, Guarded)):
                setattr(cls, name, Guarded(kind, name, method))
    return cls


base.PLUGIN_HOOKS.append(guard)
