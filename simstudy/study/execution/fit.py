"""One fit: draw a replication's cohort, run a method on it, and score the result."""

import errno
import importlib
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, wraps
from types import ModuleType
from typing import Any

import cloudpickle
import numpy as np
from numba.core import event

from simstudy.cohort import Floats, Ints
from simstudy.errors import FitError, one_line
from simstudy.estimands import Estimand
from simstudy.methods import seeds
from simstudy.methods.apply import average_effect, individual_effects
from simstudy.methods.base import Component, IndividualMethod, Method
from simstudy.methods.context import Context
from simstudy.methods.identity import Code, parts, revisions
from simstudy.metrics import individual
from simstudy.scenarios.scenario import Scenario
from simstudy.study.columns import RESERVED
from simstudy.study.execution.parcel import Parcel
from simstudy.study.outcome import FitRecord
from simstudy.study.planning.options import Target

_COMPILING = "simstudy:compiling"


@dataclass(frozen=True)
class Setup:
    """What the replications of a cell have in common."""

    scenario: Scenario
    estimand: Estimand
    target: Target
    seed: int


@dataclass(frozen=True)
class Job:
    method: Method
    #: Keys the method's random streams.
    name: str
    bootstrap: int
    code: Code = field(default_factory=lambda: Code(""))

    def __reduce__(self) -> tuple[Any, ...]:
        """It unpickles as a `Parcel`, so that the method's code can be checked before it runs."""
        inner = cloudpickle.dumps(partial(Job, self.method, self.name, self.bootstrap))
        return Parcel, (self.name, inner, revisions(self.method), *Parcel.describe(self.code))


@dataclass
class Replication:
    """One cohort, and the work that its methods share."""

    setup: Setup
    number: int
    memo: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.cohort, self.truth = self.setup.scenario.draw(self.setup.seed, self.number)

    @cached_property
    def _true_effects(self) -> tuple[Floats, Ints]:
        effects = self.truth.effect(self.setup.estimand)
        if not np.isfinite(effects).all():
            raise FitError(f"the scenario's true {self.setup.estimand} overflows for some subjects")
        return effects, individual.subclasses(self.truth.propensity)

    def describe(self) -> dict[str, float]:
        propensity = self.truth.propensity
        return {
            "treated_share": float(self.cohort.treatment.mean()),
            "censored_share": float(1 - self.cohort.event.mean()),
            "extreme_propensity_share": float(np.mean((propensity < 0.1) | (propensity > 0.9))),
        }

    def context(self, job: Job) -> Context:
        scenario = self.setup.scenario
        key = (self.setup.seed, scenario.law, scenario.settings["n"], self.number)
        truth = self.truth if job.method.oracle else None
        return Context(key, job.name, job.bootstrap, truth, self.memo)

    def run(self, job: Job, context: Context) -> tuple[dict[str, float], Floats | None]:
        """The fit's values, and its scores by subclass. A failure is raised."""
        estimand = self.setup.estimand
        if self.setup.target == "average":
            average = average_effect(job.method, self.cohort, estimand, context)
            values = {key: getattr(average, key) for key in ("estimate", "se", "lower", "upper")}
            for key, value in average.diagnostics.items():
                taken = key in RESERVED or key in self.setup.scenario.settings
                values[f"method_{key}" if taken else str(key)] = value
            return {key: float(value) for key, value in values.items()}, None
        assert isinstance(job.method, IndividualMethod)
        effects = individual_effects(job.method, self.cohort, estimand, context)
        effect = effects.effect
        values, groups = individual.score(effect, effects.lower, effects.upper, *self._true_effects)
        if not np.isfinite(values["pehe"]):
            raise FitError(
                f"the estimated effects are too large to score, up to {abs(effect).max():.3g}"
            )
        values |= {"estimate": float(effect.mean()), "unreached": float(effects.unreached.mean())}
        return values, groups


class Stopwatch(event.Listener):
    """Times a fit, less the time that Numba and PyTensor spend compiling or loading code.

    `on_change` is told the seconds used so far whenever the clock starts, and None when it stops.
    """

    def __init__(self, on_change: Callable[[float | None], None] = lambda used: None) -> None:
        self.used = self.cpu = 0.0
        self._since, self._depth, self._on_change = (0.0, 0.0), 1, on_change

    def on_start(self, event: object = None) -> None:
        self._depth += 1
        if self._depth == 1:
            self.used += time.perf_counter() - self._since[0]
            self.cpu += time.process_time() - self._since[1]
            self._on_change(None)

    def on_end(self, event: object = None) -> None:
        self._depth -= 1
        if self._depth == 0:
            self._on_change(self.used)
            self._since = time.perf_counter(), time.process_time()

    def cpu_now(self) -> float:
        """The processor seconds used so far, while the clock is running."""
        return self.cpu + time.process_time() - self._since[1]

    @contextmanager
    def running(self) -> Iterator[None]:
        with (
            event.install_listener("numba:compiler_lock", self),
            event.install_listener(_COMPILING, self),
        ):
            self.on_end()
            try:
                yield
            finally:
                self.on_start()


def exempt_compiling(pytensor: ModuleType) -> None:
    """Have PyTensor stop a `Stopwatch` while it compiles, as Numba does."""

    def exempt(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def compile_(*arguments: Any, **keywords: Any) -> Any:
            with event.trigger_event(_COMPILING):
                return function(*arguments, **keywords)

        return compile_

    vars(pytensor)["function"] = exempt(pytensor.function)
    # Constants are folded, and so compiled, while a model is being defined too.
    linker = importlib.import_module("pytensor.link.c.basic").CLinker
    linker.cthunk_factory = exempt(linker.cthunk_factory)


def preload(method: Method) -> None:
    for part in parts(method):
        for module in part.preload if isinstance(part, Component) else ():
            importlib.import_module(module)


def seed_globals(context: Context) -> None:
    """The library behind a built-in method may draw from the global generators too."""
    seeds.seed_globals(*context.global_key)


def attempt(replication: Replication, job: Job, stopwatch: Stopwatch) -> FitRecord:
    """Run one fit. Whatever goes wrong becomes its status and message."""
    values, groups, failure = replication.describe(), None, ("ok", "")
    context = replace(replication.context(job), clock=stopwatch.cpu_now)
    seed_globals(context)
    with warnings.catch_warnings(record=True) as caught:
        for category in (UserWarning, RuntimeWarning):
            warnings.simplefilter("always", category)
        try:
            with stopwatch.running():
                found, groups = replication.run(job, context)
            values |= found
        except (Exception, SystemExit) as error:
            failure = classify(error)
    warned = [w for w in caught if issubclass(w.category, UserWarning | RuntimeWarning)]
    # What the method would cost alone, whatever else the machine is doing.
    values["cpu_seconds"] = stopwatch.cpu + sum(context.borrowed.values())
    return FitRecord(
        *failure,
        warning=_storable(warned[0].message) if warned else "",
        seconds=stopwatch.used,
        values=values,
        groups=groups,
    )


def _storable(message: object) -> str:
    return one_line(message)[:1000].encode(errors="replace").decode()


def classify(error: BaseException) -> tuple[str, str]:
    """The status and message for an exception."""
    text = _storable(error)
    if isinstance(error, FitError):
        return "failed", text
    refused = isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM
    # torch raises a RuntimeError.
    status = "out_of_memory" if refused or "can't allocate memory" in text else "error"
    return status, f"{type(error).__name__}: {text}"
