"""How a verdict follows from comparisons, each a claim that some quantity lies in a range."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from simstudy.metrics.contrasts import FEWEST, Estimate, ratio
from simstudy.render.table import Cell, rounded, significant

HOLDS, FAILS, OPEN = "holds", "does not hold", "too few replications to say"
RULE = (
    "A finding is split into parts, and each part into comparisons. A comparison is supported if "
    "its 95% interval lies inside the claimed range. It is contradicted if the interval, widened "
    "by Bonferroni's rule for the number of the finding's comparisons, lies outside. Otherwise, "
    f"or with under {FEWEST} replications, it is open. A finding holds if all of its comparisons "
    "are supported, and does not hold if any is contradicted."
)


@dataclass(frozen=True)
class Claim:
    what: str
    #: None where the run lacks the scenarios or the methods. A ratio is held as its logarithm.
    estimate: Estimate | None
    unit: Literal["ratio", "percent", "points", "time"]
    above: float = -math.inf
    below: float = math.inf

    def _natural(self, value: float) -> float:
        return ratio(value) if self.unit == "ratio" else value

    def ends(self, comparisons: int = 1) -> list[float]:
        assert self.estimate
        return [self._natural(end) for end in self.estimate.interval(comparisons)]

    def state(self, comparisons: int) -> str:
        if self.estimate is None:
            return "not run"
        (low, high), (lowest, highest) = self.ends(), self.ends(comparisons)
        if highest < self.above or lowest > self.below:
            return "contradicted"
        return "supported" if self.above < low and high < self.below else "open"

    @property
    def margin(self) -> float:
        """How far inside the claimed range the estimate lies; for a ratio, on the log scale."""
        if self.estimate is None or math.isnan(value := self.estimate.value):
            return math.inf
        low, high = self.above, self.below
        if self.unit == "ratio":
            low, high = (math.log(end) if end > 0 else -math.inf for end in (low, high))
        return min(value - low, high - value)

    def _text(self, value: float) -> str:
        if self.unit in ("ratio", "time"):
            return significant(value) if self.unit == "ratio" else rounded(value)
        return rounded(100 * value, 1) + ("%" if self.unit == "percent" else "")

    def cell(self) -> Cell:
        if self.estimate is None:
            return Cell("–")
        value, (low, high) = self._natural(self.estimate.value), self.ends()
        text = self._text(value) + (" points" if self.unit == "points" else "")
        text += f" [{self._text(low)}, {self._text(high)}]" if high < math.inf else ""
        return Cell(text, {"": value, "lower": low, "upper": high})


@dataclass(frozen=True)
class FindingPart:
    #: A few words, and then the rule in full.
    name: str
    rule: str
    claims: Sequence[Claim]


@dataclass(frozen=True)
class Finding:
    text: str
    parts: Sequence[FindingPart]
    #: The names of the tables and figures that show it.
    exhibits: Sequence[str]

    @cached_property
    def _comparisons(self) -> int:
        return max(sum(c.estimate is not None for part in self.parts for c in part.claims), 1)

    def states(self, part: FindingPart | None = None) -> list[str]:
        parts = [part] if part else self.parts
        return [claim.state(self._comparisons) for part in parts for claim in part.claims]

    def verdict(self, part: FindingPart | None = None) -> str:
        """What was not run has had no replications, and so leaves the finding open."""
        states = set(self.states(part))
        return FAILS if "contradicted" in states else HOLDS if states == {"supported"} else OPEN

    def weakest(self, part: FindingPart | None = None) -> tuple[FindingPart, Claim]:
        """The comparison that speaks most against the finding, or against one of its parts."""
        order = ("contradicted", "open", "supported", "not run")
        return min(
            ((own, claim) for own in ([part] if part else self.parts) for claim in own.claims),
            key=lambda pair: (order.index(pair[1].state(self._comparisons)), pair[1].margin),
        )

    def tally(self, part: FindingPart | None = None) -> str:
        states = self.states(part)
        names = ("supported", "contradicted", "open", "not run")
        return ", ".join(f"{states.count(name)} {name}" for name in names if name in states)
