"""One fit: draw a replication's cohort, run a method on it, and score the result."""

import errno
import importlib
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from types import ModuleType
from typing import Any

import numpy as np
from numba.core import event

from simstudy.cohort import Floats, Ints
from simstudy.config import seeds
from simstudy.errors import FitError, FunctionError, one_line
from simstudy.estimands import Estimand
from simstudy.methods.apply import average_effect, individual_effects
from simstudy.methods.base import Component, Method
from simstudy.methods.context import Context
from simstudy.methods.identity import Code, parts
from simstudy.metrics import individual
from simstudy.metrics.metric import FAILED, Metric, Score, has_failed
from simstudy.metrics.scoring import Kept, score_fit
from simstudy.scenarios.scenario import Scenario
from simstudy.study.columns import RESERVED
from simstudy.study.outcome import FitRecord
from simstudy.study.planning.options import Target
from simstudy.truth import Truth

_COMPILING = "simstudy:compiling"


@dataclass(frozen=True)
class Setup:
    """What the replications of a condition have in common."""

    scenario: Scenario
    estimand: Estimand
    target: Target
    seed: int
    metrics: tuple[Metric, ...] = ()
    test_n: int | None = None
    keep: str = "scores"


@dataclass(frozen=True)
class Job:
    method: Method
    #: Keys the method's random streams.
    name: str
    bootstrap: int
    code: Code = field(default_factory=lambda: Code(""))


@dataclass
class Replication:
    """One cohort, and the work that its methods share."""

    setup: Setup
    number: int
    memo: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.cohort, self.truth = self.setup.scenario.draw(
            self.setup.seed, self.number, self.setup.estimand
        )

    @cached_property
    def subjects(self) -> tuple[Floats, Truth]:
        """The covariates and the truth of those who are scored: the test set, or the cohort."""
        setup = self.setup
        if setup.test_n is None:
            return self.cohort.x, self.truth
        return setup.scenario.draw_test(setup.seed, self.number, setup.test_n, setup.estimand)

    @cached_property
    def true_effects(self) -> Floats:
        effects = self.subjects[1].effect(self.setup.estimand)
        if not np.isfinite(effects).all():
            raise FitError(f"the scenario's true {self.setup.estimand} overflows for some subjects")
        return effects

    @cached_property
    def _subclasses(self) -> Ints:
        propensity = self.subjects[1].propensity
        if propensity is None:
            return np.zeros(len(self.true_effects), np.intp)
        return individual.subclasses(propensity)

    def described(self, metrics: Iterable[Metric]) -> dict[str, Any]:
        """What these metrics may ask about the subjects, besides their effects."""
        x, truth = self.subjects
        if not any(metric.asks("x") for metric in metrics):
            return {"propensity": truth.propensity}
        import pandas as pd  # which most workers never need

        return {"propensity": truth.propensity, "x": pd.DataFrame(x, None, self.cohort.names)}

    def describe(self) -> dict[str, float]:
        shares = {
            "treated_share": float(self.cohort.treatment.mean()),
            "censored_share": float(1 - self.cohort.event.mean()),
        }
        if (propensity := self.truth.propensity) is not None:
            extreme = (propensity < 0.1) | (propensity > 0.9)
            shares["extreme_propensity_share"] = float(extreme.mean())
        return shares

    def context(self, job: Job) -> Context:
        scenario = self.setup.scenario
        key = (self.setup.seed, scenario.stream_key, scenario.settings["n"], self.number)
        truth = self.truth if job.method.oracle else None
        return Context(key, job.name, job.bootstrap, truth, self.memo)

    def run(
        self, job: Job, context: Context
    ) -> tuple[dict[str, float], Floats | None, Kept | None]:
        """The fit's values, its scores by subclass, and its effects where they are wanted.

        A failure is raised.
        """
        setup = self.setup
        if setup.target == "average":
            average = average_effect(job.method, self.cohort, setup.estimand, context)
            values = {k: float(getattr(average, k)) for k in ("estimate", "se", "lower", "upper")}
            return values | self._columns(average.diagnostics), None, None
        new = self.subjects[0] if setup.test_n else None
        effects = individual_effects(job.method, self.cohort, setup.estimand, context, new)
        effect, lower, upper = effects.effect, effects.lower, effects.upper
        values, groups = individual.score(effect, lower, upper, self.true_effects, self._subclasses)
        values |= {"estimate": float(effect.mean()), "unreached": float(effects.unreached.mean())}
        kept = None
        if setup.metrics or setup.keep == "effects":
            kept = Kept.of(effect, lower, upper, self.true_effects)
        return values | self._columns(effects.diagnostics), groups, kept

    def _columns(self, diagnostics: dict[str, float]) -> dict[str, float]:
        settings = self.setup.scenario.settings
        return {
            f"method_{key}" if key in RESERVED or key in settings else str(key): float(value)
            for key, value in diagnostics.items()
        }

    def scores(self, values: dict[str, float], kept: Kept | None) -> dict[str, Score]:
        """The added metrics of a good fit.

        Those of an average effect are taken from its stored row, against the truth that the run
        has recorded. Here they are only tried, with the first cohort's mean effect as the truth.
        """
        setup = self.setup
        if not setup.metrics or (setup.target == "average" and self.number > 1):
            return {}
        if setup.target == "average":
            values = values | {"truth": float(self.truth.effect(setup.estimand).mean())}
        key = setup.seed, self.number
        return score_fit(setup.metrics, values, kept, self.described(setup.metrics), key)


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
    values, groups, kept, failure, faults = replication.describe(), None, None, ("ok", ""), []
    context = replace(replication.context(job), clock=stopwatch.cpu_now)
    seed_globals(context)
    with warnings.catch_warnings(record=True) as caught:
        for category in (UserWarning, RuntimeWarning):
            warnings.simplefilter("always", category)
        try:
            _ = replication.subjects  # no method is charged for drawing them
            with stopwatch.running():
                found, groups, kept = replication.run(job, context)
            values |= found
        except (Exception, SystemExit) as error:
            failure = classify(error)
            faults = [failure[1]] if isinstance(error, FunctionError) else []
    scores = replication.scores(values, kept) if failure[0] == "ok" else {}
    faults += [str(score).removeprefix(FAILED) for score in scores.values() if has_failed(score)]
    warned = [w for w in caught if issubclass(w.category, UserWarning | RuntimeWarning)]
    # What the method would cost alone, whatever else the machine is doing.
    values["cpu_seconds"] = stopwatch.cpu + sum(context.borrowed.values())
    return FitRecord(
        *failure,
        warning=_storable(warned[0].message) if warned else "",
        seconds=stopwatch.used,
        values=values,
        groups=groups,
        scores=scores if kept else {},
        kept=kept if replication.setup.keep == "effects" else None,
        fault=faults[0] if faults else "",
    )


def _storable(message: object) -> str:
    return one_line(message)[:1000].encode(errors="replace").decode()


def classify(error: BaseException) -> tuple[str, str]:
    """The status and message for an exception."""
    text = _storable(error)
    cause = error.__cause__ if isinstance(error, FunctionError) else None
    if isinstance(cause, Exception) and not isinstance(cause, FitError):
        return classify(cause)[0], text  # what a user's function raised
    if isinstance(error, FitError):
        return "failed", text
    refused = isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM
    # torch raises a RuntimeError.
    status = "out_of_memory" if refused or "can't allocate memory" in text else "error"
    return status, f"{type(error).__name__}: {text}"
