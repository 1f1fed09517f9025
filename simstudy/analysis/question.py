"""What is asked of a cohort: the estimand, the method and the seed, each with its default."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any, TypeAlias

from simstudy.cohort import ARMS, Cohort
from simstudy.config.catalog import Catalog
from simstudy.config.plugins import name_of
from simstudy.errors import InputError
from simstudy.estimands import Estimand
from simstudy.follow_up import default_horizon, follow_up
from simstudy.methods import apply, registry
from simstudy.methods.base import Method
from simstudy.methods.context import Context
from simstudy.settings import CountOrZero, Range, convert, estimand_from

INDIVIDUAL_METHOD = "stack"
AVERAGE_METHOD = "tmle"

#: A name, an object or a function, or a mapping with one of those under `method`, and settings.
MethodSpec: TypeAlias = str | Method | Callable[..., Any] | Mapping[str, Any]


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
        """From whatever `registry.build` takes."""
        method = registry.build(Catalog.at(config_dir), spec, Method)
        settings = dict(spec) if isinstance(spec, Mapping) else {"method": spec}
        name = settings.pop("method")
        if isinstance(name, partial):
            settings = name.keywords | settings
        return cls(name if isinstance(name, str) else name_of(name), method, settings)

    def check(self, cohort: Cohort, estimand: Estimand) -> None:
        try:
            if self.method.oracle:
                raise InputError("it needs the truth, which only a simulated cohort has")
            apply.check(self.method, estimand, cohort.names)
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None

    def context(self, seed: Any, bootstrap: Any = 0, called: str = "bootstrap") -> Context:
        seed = convert(Annotated[int, Range(0, 2**63 - 1)], seed, "seed")
        return Context((seed,), self.name, convert(CountOrZero, bootstrap, called))
