"""The bootstrap of subjects, for the standard error of an average effect."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from simstudy.cohort import ARMS, Cohort, Ints
from simstudy.errors import FitError
from simstudy.methods.context import Context
from simstudy.streams import stream

#: Roughly how many numbers all of a cohort's resamples may keep for the next method to use.
_KEPT_VALUES = 1 << 26


@dataclass(frozen=True)
class Resample(Context):
    """The context of one resample."""

    #: The subject of the original cohort that each row copies.
    rows: Ints = field(kw_only=True)


@dataclass(frozen=True)
class Spread:
    se: float
    resamples: int
    failed: int = 0


def bootstrap(
    statistic: Callable[[Cohort, Context], float],
    cohort: Cohort,
    context: Context,
    share: bool = False,
) -> Spread:
    """The standard deviation of `statistic` over `context.bootstrap` resamples.

    Every method sees the same resamples. With `share`, what a method fits to them is kept for the
    next one while memory allows; that suits small models only. If any resample fails there is no
    standard error but a warning, because those that fail are the extreme ones.
    """
    n, count = len(cohort), context.bootstrap
    if not count:
        return Spread(np.nan, 0)
    kept: dict[int, dict[str, Any]] = context.shared("resamples", lambda _: {})
    room = _KEPT_VALUES // (count * n * (len(cohort.names) + 2)) if share else 0
    values, causes = [], []
    for number in range(count):
        key = (*context.key, "resample", number)
        rows = stream(*key).integers(n, size=n)
        truth = context.truth and context.truth.take(rows)
        inner = Resample(key, context.method, 0, truth, dict(kept.get(number, {})), rows=rows)
        try:
            values.append(_evaluate(statistic, cohort.take(rows), inner))
        except FitError as error:
            causes.append(str(error))
        if len(inner.memo) <= room:
            kept[number] = inner.memo
    if causes or count < 2:
        why = f"{len(causes)} of {count} resamples failed" if causes else "one resample is too few"
        cause = f" ({causes[0]})" if causes else ""
        warnings.warn(f"no standard error: {why}{cause}", RuntimeWarning, stacklevel=2)
        return Spread(np.nan, count, len(causes))
    return Spread(float(np.std(values, ddof=1)), count)


def _evaluate(
    statistic: Callable[[Cohort, Context], float], cohort: Cohort, context: Context
) -> float:
    for arm, name in enumerate(ARMS):
        if not (cohort.treatment == arm).any():
            raise FitError(f"the {name} arm has no subjects")
    value = statistic(cohort, context)
    if not np.isfinite(value):
        raise FitError(f"the estimate is {value}")
    return value
