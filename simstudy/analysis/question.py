"""What is asked of a cohort: the estimand, the method and the seed, each with its default."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np

from simstudy.catalog import Catalog
from simstudy.cohort import ARMS, Cohort
from simstudy.errors import InputError
from simstudy.estimands import Estimand
from simstudy.methods import registry
from simstudy.methods.base import Method
from simstudy.methods.context import Context
from simstudy.settings import CountOrZero, Range, convert, estimand_from

INDIVIDUAL_METHOD = "stack"
AVERAGE_METHOD = "tmle"
#: The share of each arm that is still followed at the default horizon.
FOLLOWED = 0.1
#: An arm's follow-up ends when fewer than this many are at risk; in a small arm, fewer than a
#: tenth of it or than two.
AT_RISK = 5


def follow_up(cohort: Cohort) -> tuple[float, float]:
    """Where each arm's follow-up ends. A stray time far beyond the others does not move it."""
    ends = []
    for arm in (0, 1):
        time = cohort.time[cohort.treatment == arm]
        at_risk = min(max(int(FOLLOWED * len(time)), 2), AT_RISK, len(time))
        ends.append(float(np.partition(time, -at_risk)[-at_risk]))
    return ends[0], ends[1]


def default_horizon(cohort: Cohort) -> float:
    """The time up to which a tenth of each arm is followed, rounded down to two digits.

    It lies within `follow_up`.
    """
    arms = (cohort.time[cohort.treatment == arm] for arm in (0, 1))
    time = min(float(np.quantile(times, 1 - FOLLOWED, method="lower")) for times in arms)
    step = 10.0 ** (math.floor(math.log10(time)) - 1)
    return min(float(f"{math.floor(time / step + 1e-9) * step:.2g}"), time)


def estimand_for(cohort: Cohort, name: Any, horizon: Any, quantile: Any) -> Estimand:
    """By default RMST, at the default horizon."""
    if name is None:
        name = "rmst" if quantile is None else "quantile"
    timed = name in ("rmst", "survival")
    at = default_horizon(cohort) if timed and horizon is None else horizon
    estimand = estimand_from(name, at, quantile)
    if horizon is not None and not timed:
        raise InputError(f"a horizon goes with the estimand rmst or survival, not {name}")
    if quantile is not None and name != "quantile":
        raise InputError(f"a probability goes with the estimand quantile, not {name}")
    end, arm = min(zip(follow_up(cohort), ARMS, strict=True))
    if timed and estimand.at > end:
        raise InputError(
            f"horizon {estimand.at:g} lies beyond the {arm} arm's follow-up, which ends where too "
            f"few are left at risk; the largest horizon that works is {end!r}"
        )
    return estimand


@dataclass(frozen=True)
class Choice:
    """A method under its name, which keys its random streams."""

    name: str
    method: Method
    #: Those that the user changed.
    settings: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def built_in(cls, name: str) -> "Choice":
        return cls(name, registry.build(Catalog(), name, Method))

    @classmethod
    def of(cls, spec: Any, config_dir: str | os.PathLike[str] | None = None) -> "Choice":
        """From a name, or from a mapping of `method: name` and settings."""
        method = registry.build(Catalog.at(config_dir), spec, Method)
        settings = dict(spec) if isinstance(spec, Mapping) else {"method": spec}
        name = settings.pop("method")
        return cls(name if isinstance(name, str) else type(method).__name__, method, settings)

    def check(self, cohort: Cohort, estimand: Estimand) -> None:
        try:
            if self.method.oracle:
                raise InputError("it needs the truth, which only a simulated cohort has")
            self.method.check(estimand, cohort.names)
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None

    def context(self, seed: Any, bootstrap: Any = 0, called: str = "bootstrap") -> Context:
        seed = convert(Annotated[int, Range(0, 2**63 - 1)], seed, "seed")
        return Context((seed,), self.name, convert(CountOrZero, bootstrap, called))
