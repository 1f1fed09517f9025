"""What a scenario knows about a cohort that it drew."""

from dataclasses import dataclass

from simstudy.cohort import Floats, Rows
from simstudy.curves import Curves
from simstudy.estimands import Estimand


@dataclass(frozen=True)
class Truth:
    """Each subject's true propensity, and true curves or else true effect.

    Parameters
    ----------
    propensity : ndarray of shape (n,) or None
        The chance of treatment, if the scenario knows it.
    outcome, censoring : pair of Curves or None
        The curves under (control, treated). A scenario from a function or from files has none.
    given : ndarray of shape (n,), optional
        The effects that such a scenario gave, for the estimand that the cohort was drawn for.
    """

    propensity: Floats | None
    outcome: tuple[Curves, Curves] | None
    censoring: tuple[Curves, Curves] | None
    given: Floats | None = None

    def effect(self, estimand: Estimand) -> Floats:
        """Each subject's true effect, treated minus control.

        Parameters
        ----------
        estimand : Estimand
            What is compared between the arms. Without curves, the one that was drawn for.
        """
        if self.outcome is None:
            assert self.given is not None
            return self.given
        return self.outcome[1].value(estimand) - self.outcome[0].value(estimand)

    def take(self, rows: Rows) -> "Truth":
        """The truth about some of the subjects.

        Parameters
        ----------
        rows : ndarray or slice
            Their positions, or a flag for each subject.
        """
        propensity, given = (a if a is None else a[rows] for a in (self.propensity, self.given))
        outcome, censoring = (
            arms and (arms[0].take(rows), arms[1].take(rows))
            for arms in (self.outcome, self.censoring)
        )
        return Truth(propensity, outcome, censoring, given)
