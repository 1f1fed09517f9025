"""Which summary of a survival curve is compared between the arms."""

from dataclasses import dataclass
from typing import Literal

NAMES = ("median", "quantile", "rmst", "survival")


@dataclass(frozen=True)
class Estimand:
    """The summary of a survival curve S that is compared between the arms.

    The p-quantile is inf{t: S(t) <= 1 - p}, RMST is the area under S up to the horizon, and
    survival is S(horizon) = P(T > horizon).

    Parameters
    ----------
    kind : {"quantile", "rmst", "survival"}
        Which summary. The median is the quantile at 0.5.
    at : float
        The probability for a quantile, and the horizon for the other two kinds.
    """

    kind: Literal["quantile", "rmst", "survival"]
    at: float

    @property
    def name(self) -> str:
        """As a study's key `estimand` spells it: "median", or else its kind."""
        return "median" if self == MEDIAN else self.kind

    @property
    def horizon(self) -> float | None:
        """The horizon, or None for a quantile."""
        return None if self.kind == "quantile" else self.at

    def __str__(self) -> str:
        return "median" if self == MEDIAN else f"{self.kind} at {self.at:g}"


MEDIAN = Estimand("quantile", 0.5)
