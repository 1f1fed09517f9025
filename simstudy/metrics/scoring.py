"""Apply metrics to one fit, in the same way during a run and after it."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from simstudy.cohort import Floats
from simstudy.metrics.metric import Metric, Score

_NUMBERS = ("estimate", "truth", "lower", "upper", "se", "p_value")


class Kept(NamedTuple):
    """One fit's individual effects, in the precision in which they are stored.

    Metrics see these whether or not a run keeps them, so a later score equals an earlier one.
    """

    #: As (1, n), or with the lower and upper limits as (3, n).
    effects: Floats
    #: As (1, n).
    truth: Floats

    @classmethod
    def of(
        cls, effect: Floats, lower: Floats | None, upper: Floats | None, truth: Floats
    ) -> "Kept":
        limits = [] if lower is None or upper is None else [lower, upper]
        return cls(_single([effect, *limits]), _single([truth]))

    def named(self) -> dict[str, Floats]:
        rows = zip(("estimate", "lower", "upper"), self.effects.astype(float), strict=False)
        return dict(rows, truth=self.truth[0].astype(float))


def _single(rows: list[Floats]) -> Floats:
    """In single precision, unless that overflows."""
    with np.errstate(over="ignore"):
        single = np.array(rows, np.float32)
    return single if np.isfinite(single).all() else np.array(rows, np.float64)


def score_fit(
    metrics: Iterable[Metric],
    values: Mapping[str, Any],
    kept: Kept | None = None,
    subjects: Mapping[str, Any] | None = None,
    key: tuple[object, ...] = (),
) -> dict[str, Score]:
    """Each metric's score by its fingerprint. `subjects` has `x` and `propensity`."""
    given = {name: value for name in _NUMBERS if (value := values.get(name)) == value}  # not NaN
    given |= {**(kept.named() if kept else {}), **(subjects or {})}
    return {metric.fingerprint: metric.score(given, key) for metric in metrics}
