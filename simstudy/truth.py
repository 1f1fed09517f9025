"""What a scenario knows about a cohort that it drew."""

from dataclasses import dataclass

from simstudy.cohort import Floats, Rows
from simstudy.curves import Curves
from simstudy.estimands import Estimand


@dataclass(frozen=True)
class Truth:
    """Each subject's true propensity, and true curves under (control, treated)."""

    propensity: Floats
    outcome: tuple[Curves, Curves]
    censoring: tuple[Curves, Curves]

    def effect(self, estimand: Estimand) -> Floats:
        return self.outcome[1].value(estimand) - self.outcome[0].value(estimand)

    def take(self, rows: Rows) -> "Truth":
        return Truth(
            self.propensity[rows],
            (self.outcome[0].take(rows), self.outcome[1].take(rows)),
            (self.censoring[0].take(rows), self.censoring[1].take(rows)),
        )
