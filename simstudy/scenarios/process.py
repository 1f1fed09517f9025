"""What every kind of scenario provides: a `Process`, and at given settings a `Sampler`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, ClassVar, TypeAlias

import numpy as np

from simstudy.cohort import Cohort, Floats
from simstudy.errors import InputError
from simstudy.estimands import Estimand
from simstudy.limits import MAX_SUBJECTS
from simstudy.methods.identity import Code
from simstudy.settings import Range, convert
from simstudy.truth import Truth

#: Keys of a scenario's file that give a study's defaults, and are not settings of the model.
STUDY_DEFAULTS = ("target", "estimand", "horizon", "quantile")

Settings: TypeAlias = Mapping[str, Any]
#: A scenario's entry in run.json.
Record: TypeAlias = Mapping[str, Any]
#: The name of each column of `x`, with that of the covariate that it encodes.
Columns: TypeAlias = Sequence[tuple[str, str]]


class Sampler(ABC):
    """Draws cohorts with all their covariates, hidden ones included."""

    #: Whether its truth has curves.
    curves: ClassVar[bool] = True

    @property
    def propensities(self) -> bool:
        return True

    @property
    def constants(self) -> dict[str, float]:
        """What calibration solved for."""
        return {}

    @property
    def replications(self) -> int | None:
        """How many cohorts there are, if they are not drawn afresh."""
        return None

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of values that are held for each subject."""

    @abstractmethod
    def cohort(
        self, rng: np.random.Generator, n: int, replication: int, estimand: Estimand
    ) -> tuple[Cohort, Truth]: ...

    @abstractmethod
    def fresh(self, rng: np.random.Generator, n: int, estimand: Estimand) -> tuple[Floats, Truth]:
        """The covariates and the truth of new subjects."""

    def check_fresh(self, n: int, estimand: Estimand) -> None:  # noqa: B027
        """Raise InputError unless `n` new subjects can test a fit to a cohort."""

    @abstractmethod
    def average_effect(self, estimand: Estimand, replications: int) -> float:
        """The population's, precise enough for a study of so many replications."""

    def averaged(self, replications: int) -> int:
        """The number of cohorts that `average_effect` is a mean over; 0 if it is none."""
        return 0

    @cached_property
    def averages(self) -> dict[tuple[Estimand, int], float]:
        """Those already computed, by estimand and number of cohorts."""
        return {}

    def record(self, stored: Record) -> dict[str, Any]:
        """Its own fields of the scenario's entry in run.json."""
        return {}

    def continues(self, stored: Record) -> bool:
        """Whether it gives the cohorts of a stored scenario that has another fingerprint."""
        return False

    def for_worker(self, replication: int) -> "Sampler":
        """One that can draw this replication on a machine that has none of our files."""
        return self


class Process(ABC):
    """A data-generating process, before its settings are chosen."""

    #: The settings for which a list of names is one value, and not a sweep.
    lists: ClassVar[tuple[str, ...]] = ("hidden",)
    #: The setting that names the file of a real cohort.
    file_setting: ClassVar[str | None] = None
    #: Whether it has one true effect, and cannot be asked for another estimand's.
    one_effect = False
    #: That of a user's function.
    code: Code | None = None
    #: What run.json stores, as JSON-like data. `Template.stored` makes the process from it.
    model: Any

    @abstractmethod
    def defaults(self, stated: Settings) -> dict[str, Any]:
        """The default of each setting, given those that the scenario's file states."""

    def optional(self, given: Settings) -> tuple[str, ...]:
        """The settings without a default. They are columns of the tables only where set."""
        return ()

    def checked(self, key: str, value: Any, default: Any) -> Any:
        """A setting's value as the tables show it. Checking it again changes nothing."""
        where = f"scenario.{key}"
        if key == "n":
            return convert(Annotated[int, Range(2, MAX_SUBJECTS)], value, where)
        if key == "hidden":
            items = convert(list[str], [] if value is None else value, where)
            names = {name.strip() for item in items for name in item.split("+")} - {"none", ""}
            return "+".join(sorted(names, key=lambda name: (len(name), name))) or "none"
        if isinstance(default, str):
            return str(value) if isinstance(value, int | float) else convert(str, value, where)
        return convert(bool if isinstance(default, bool) else float, value, where)

    def hidden(self, settings: Settings, covariates: list[str]) -> list[str]:
        """The names under `hidden`, spelt as among `covariates` if they are there."""
        return [] if settings["hidden"] == "none" else settings["hidden"].split("+")

    def horizon(self, settings: Settings) -> float | None:
        """The default where the scenario's file gives none."""
        return None

    def replications(self) -> int | None:
        """How many cohorts there are, if they are not drawn afresh."""
        return None

    def size(self, settings: Settings) -> int:
        return int(settings["n"])

    @abstractmethod
    def columns(self, settings: Settings, estimand: Estimand) -> Columns:
        """Those of its cohorts, after the quick checks of these settings."""

    @abstractmethod
    def fingerprint(self, settings: Settings) -> str:
        """Identifies the law of the data. Hiding covariates leaves it unchanged."""

    def stream_key(self, settings: Settings, fingerprint: str) -> str:
        """What the random streams depend on, besides the seed, `n` and the replication."""
        return fingerprint

    @abstractmethod
    def sampler(self, settings: Settings, estimand: Estimand, fingerprint: str) -> Sampler: ...

    def recall(
        self, settings: Settings, estimand: Estimand, stored: Record, test_n: int | None
    ) -> bool:
        """Take from a record what trying a user's function would show. False if it lacks that."""
        return False

    def continues(self, settings: Settings, stored: Record) -> bool:
        """As `Sampler.continues`, for the sampler at these settings."""
        return False


def with_size(name: str, stated: Settings) -> dict[str, Any]:
    """The stated defaults of a scenario whose file must give `n`."""
    if "n" not in stated:
        raise InputError(f"scenario {name} needs the key 'n'")
    return dict(stated)
