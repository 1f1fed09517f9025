"""Which summary of a survival curve is compared between the arms."""

from dataclasses import dataclass
from typing import Literal

NAMES = ("median", "quantile", "rmst", "survival")


@dataclass(frozen=True)
class Estimand:
    """`at` is a probability for a quantile, and the horizon for the other two kinds.

    The p-quantile is inf{t: S(t) <= 1 - p}, RMST is the area under S up to the horizon, and
    survival is S(horizon) = P(T > horizon).
    """

    kind: Literal["quantile", "rmst", "survival"]
    at: float

    @property
    def name(self) -> str:
        return "median" if self == MEDIAN else self.kind

    @property
    def horizon(self) -> float | None:
        return None if self.kind == "quantile" else self.at

    def __str__(self) -> str:
        return "median" if self == MEDIAN else f"{self.kind} at {self.at:g}"


MEDIAN = Estimand("quantile", 0.5)
