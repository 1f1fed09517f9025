"""A scenario whose cohorts come from a user's function, `draw(n, rng, **settings)`."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from simstudy.cohort import Cohort, Floats
from simstudy.config import plugins
from simstudy.config.catalog import Catalog
from simstudy.config.seeds import seeded
from simstudy.errors import FunctionError, InputError, unknown
from simstudy.estimands import Estimand
from simstudy.methods.identity import code_of_function
from simstudy.scenarios import frames
from simstudy.scenarios.frames import Schema
from simstudy.scenarios.process import STUDY_DEFAULTS, Columns, Process, Record, Sampler, Settings
from simstudy.settings import convert
from simstudy.streams import digest, stream
from simstudy.truth import Truth

_SCALARS = (str, bool, np.bool_, Real)
#: The levels of text covariates are gathered from this many subjects, in at most so many cohorts.
_LEVEL_SUBJECTS, _LEVEL_COHORTS = 50_000, 500
#: The true average is a mean over this many cohorts for each replication of a study, and of at
#: least so many replications. Its error is then a tenth of that of the study's own mean effect.
_AVERAGED, _FEWEST_REPLICATIONS = 100, 20


@dataclass(frozen=True)
class Call:
    """The function with its settings."""

    function: Callable[..., Any]
    settings: dict[str, Any]
    #: Those of `rng` and `estimand` that it takes.
    asks: tuple[str, ...]

    def __call__(self, rng: np.random.Generator, n: int, estimand: Estimand) -> pd.DataFrame:
        offered = {"rng": rng, "estimand": estimand}
        arguments = self.settings | {key: offered[key] for key in self.asks}
        try:
            with seeded("global", int(rng.integers(1 << 62))):
                frame = self.function(n=n, **arguments)
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:  # a user's function can fail in any way
            cause = f"{plugins.reason(error)}{plugins.line(self.function, error)}"
            if "estimand" in self.asks and estimand.horizon is None and "NoneType" in cause:
                cause += f"; the estimand is the {estimand.name}, which has no horizon"
            raise FunctionError(f"{self} failed: {cause}") from error
        with self.blamed():
            return frames.check_frame(frame, n)

    def __str__(self) -> str:
        settings = "".join(f", {key}={value!r}" for key, value in self.settings.items())
        return f"the scenario's function {plugins.name_of(self.function)}(n, rng{settings})"

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise FunctionError(f"{self} returned an unusable cohort: {error}") from None


@contextmanager
def _before_the_run() -> Iterator[None]:
    """What would fail a fit is bad input while no fit has begun."""
    try:
        yield
    except FunctionError as error:
        raise InputError(str(error)) from error.__cause__


@dataclass(frozen=True)
class FunctionSampler(Sampler):
    call: Call
    n: int
    schema: Schema
    #: The size of test set that it is already known to give.
    tested: int | None = None
    curves: ClassVar[bool] = False

    @classmethod
    def tried(cls, call: Call, n: int, estimand: Estimand) -> "FunctionSampler":
        """Check the function on a few cohorts, which no seed enters, and fix the encoding."""
        with _before_the_run(), call.blamed():
            first = call(stream("trial", 0), n, estimand).copy()
            schema = Schema.of(first)
            schema.read(first)
            frames.stated_average(first)
            again = call(stream("trial", 0), n, estimand).copy()
            if not _same(first, again):
                raise FunctionError(
                    f"{call} returned two cohorts for one state of `rng`, so no run could be "
                    "repeated; draw every random number from `rng`"
                )
            factors = any(schema.levels.values())
            more = min(_LEVEL_COHORTS, _LEVEL_SUBJECTS // n) if factors else 0
            for number in range(1, 2 + more):
                other = call(stream("trial", number), n, estimand)
                schema = schema.joined(other)
                # A handful of subjects with discrete values can be the same by chance.
                if number == 1 and n >= 20 and _same(first, other):
                    raise FunctionError(
                        f"{call} returned one cohort for two states of `rng`, so every replication "
                        "would be the same; draw from `rng`, and set no seed in the function"
                    )
        return cls(call, n, schema)

    @property
    def propensities(self) -> bool:
        return self.schema.propensities

    @property
    def width(self) -> int:
        return len(self.schema.columns)

    def cohort(
        self, rng: np.random.Generator, n: int, replication: int, estimand: Estimand
    ) -> tuple[Cohort, Truth]:
        with self.call.blamed():
            return self.schema.read(self.call(rng, n, estimand))

    def fresh(self, rng: np.random.Generator, n: int, estimand: Estimand) -> tuple[Floats, Truth]:
        cohort, truth = self.cohort(rng, n, 0, estimand)
        return cohort.x, truth

    def check_fresh(self, n: int, estimand: Estimand) -> None:
        """A test set is a further call, which must not bring another model of the effect.

        A line is fitted to the true effects of half a cohort. However badly it fits, it misses
        the other half by as much as it misses a test set from the same model.
        """
        if n == self.tested:
            return
        from scipy.stats import mannwhitneyu

        misses: list[Floats] = []
        with _before_the_run():
            for purpose, size in (("cohort", max(self.n, 100)), ("test", max(n, 100))):
                x, truth = self.fresh(stream("trial", purpose), size, estimand)
                kept = stream("trial", "rows").permutation(size)[:2000]
                design = np.column_stack([np.ones(len(kept)), x[kept]])
                effects = truth.effect(estimand)[kept]
                if not misses:
                    half, rounding = len(kept) // 2, 1e-6 * np.abs(effects).max()
                    line = np.linalg.lstsq(design[:half], effects[:half], rcond=None)[0]
                    design, effects = design[half:], effects[half:]
                misses.append(np.maximum(np.abs(design @ line - effects), rounding))
        if mannwhitneyu(*misses).pvalue < frames.FALSE_ALARM:
            raise InputError(
                f"{self.call} gives another relation of true_effect to the covariates in each "
                "call, as when it draws its coefficients or they depend on n, so a test set would "
                "not come from the model that was fitted; fix the coefficients, or drop test_n"
            )

    def averaged(self, replications: int) -> int:
        return _AVERAGED * max(replications, _FEWEST_REPLICATIONS)

    def average_effect(self, estimand: Estimand, replications: int) -> float:
        """Over cohorts of the scenario's own size, on which the function's model may depend."""
        with _before_the_run(), self.call.blamed():
            found, stated = [], set()
            for number in range(self.averaged(replications)):
                frame = self.call(stream("average", number), self.n, estimand)
                found.append(frames.moments(frames.numbers(frame["true_effect"])))
                if (average := frames.stated_average(frame)) is not None:
                    stated.add(average)
                    if len(stated) > 1:
                        raise InputError(f"{frames.AVERAGE} must be the same in every cohort")
                    if number:
                        return average
            return frames.pooled_mean(found)

    def record(self, stored: Record) -> dict[str, Any]:
        record: dict[str, Any] = {"covariates": [name for name, _ in self.schema.columns]}
        if all(isinstance(name, str | int) for name in self.schema.levels):
            levels = [[name, known and list(known)] for name, known in self.schema.levels.items()]
            record["schema"] = {"levels": levels, "propensities": self.schema.propensities}
        return record


def _same(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    return first.reset_index(drop=True).equals(second.reset_index(drop=True))


class Function(Process):
    """Its settings are the function's arguments besides `n`, `rng` and `estimand`."""

    def __init__(self, catalog: Catalog, name: Any, source: Any) -> None:
        where = f"scenario {name}: function" if name else "scenario.function"
        self.function = source if callable(source) else plugins.load(catalog, source, where)
        self.name = str(name or plugins.name_of(self.function))
        self.model = {"function": _import_path(source) if callable(source) else source}
        self.code = code_of_function(self.function, catalog)
        self._where = f"the scenario's function {plugins.name_of(self.function)}"
        try:
            every = inspect.signature(self.function).parameters.values()
        except ValueError:  # some compiled functions have no signature
            raise InputError(f"{self._where} must be written as draw(n, rng, ...)") from None
        self._takes_any = any(p.kind is p.VAR_KEYWORD for p in every)
        named = {p.name: p for p in every if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
        if "n" not in named:
            raise InputError(f"{self._where} must take the argument `n`, as in draw(n, rng, ...)")
        self._asks = tuple(key for key in ("rng", "estimand") if named.pop(key, None))
        self.one_effect = "estimand" not in self._asks
        for key in named.keys() & {*STUDY_DEFAULTS, "hidden", "name", "function", "files", "model"}:
            hint = (
                "take `estimand`, which has it" if key in ("horizon", "quantile") else "rename it"
            )
            raise InputError(f"{self._where} has the argument {key!r}, a key of a study; {hint}")
        self._parameters = named
        self._samplers: dict[tuple[str, Estimand], FunctionSampler] = {}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Function) and (self.name, self._mark) == (other.name, other._mark)

    def __hash__(self) -> int:
        return hash((self.name, self._mark))

    @cached_property
    def _mark(self) -> str:
        return self.code.fingerprint if self.code else ""

    def defaults(self, stated: Settings) -> dict[str, Any]:
        for key in stated.keys() - {"hidden", *self._parameters, *self.optional(stated)}:
            raise unknown("setting", key, self._parameters, self._where)
        # A default that no table could show, such as an array, stays the function's own.
        own = {k: p.default for k, p in self._parameters.items() if isinstance(p.default, _SCALARS)}
        return own | dict(stated)

    def optional(self, given: Settings) -> tuple[str, ...]:
        further = given.keys() - {"hidden", "rng", "estimand", *self._parameters}
        own = (k for k, p in self._parameters.items() if not isinstance(p.default, _SCALARS))
        return (*own, *(sorted(further) if self._takes_any else ()))

    def checked(self, key: str, value: Any, default: Any) -> Any:
        """A number is a float if the function says so, and otherwise an int where it is whole."""
        value = value.item() if isinstance(value, np.generic) else value
        parameter = self._parameters.get(key)
        own = parameter.default if parameter else None
        annotation = parameter.annotation if parameter else None
        if key in ("n", "hidden") or isinstance(own, str | bool):
            return super().checked(key, value, own)
        if isinstance(value, str | bool) and not isinstance(own, Real):
            return value
        if not isinstance(value, _SCALARS):
            raise InputError(
                f"scenario.{key} must be one number, word or true/false, not {value!r}"
            )
        if annotation in (int, "int"):
            return convert(int, value, f"scenario.{key}")
        infinite = value in (np.inf, -np.inf)
        number = float(value if infinite else convert(float, value, f"scenario.{key}"))
        fractional = isinstance(own, float) or annotation in (float, "float")
        return number if fractional or not number.is_integer() else int(number)

    def _call(self, settings: Settings) -> Call:
        for key, parameter in self._parameters.items():
            if parameter.default is parameter.empty and key not in settings:
                raise InputError(
                    f"{self._where} needs a value for {key}; give it as scenario.{key}="
                )
        own = {key: value for key, value in settings.items() if key not in ("n", "hidden")}
        return Call(self.function, own, self._asks)

    def recall(
        self, settings: Settings, estimand: Estimand, stored: Record, test_n: int | None
    ) -> bool:
        if "schema" not in stored:
            return False
        levels = {name: known and tuple(known) for name, known in stored["schema"]["levels"]}
        schema = Schema(levels, stored["schema"]["propensities"])
        sampler = FunctionSampler(self._call(settings), settings["n"], schema, test_n)
        self._samplers[self.fingerprint(settings), estimand] = sampler
        return True

    def columns(self, settings: Settings, estimand: Estimand) -> Columns:
        return self.sampler(settings, estimand, self.fingerprint(settings)).schema.columns

    def fingerprint(self, settings: Settings) -> str:
        return digest(self._mark, self._call(settings).settings, settings["n"])

    def stream_key(self, settings: Settings, fingerprint: str) -> str:
        return digest(plugins.name_of(self.function), self._call(settings).settings)

    def sampler(self, settings: Settings, estimand: Estimand, fingerprint: str) -> FunctionSampler:
        if (key := (fingerprint, estimand)) not in self._samplers:
            self._samplers[key] = FunctionSampler.tried(
                self._call(settings), settings["n"], estimand
            )
        return self._samplers[key]


def _import_path(function: Any) -> str:
    while isinstance(function, partial):
        function = function.func
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}.{named.__qualname__}"
