"""A run's errors as estimates that can be pooled, and compared replication by replication."""

import numpy as np

from simstudy.metrics import contrasts
from simstudy.metrics.contrasts import Estimate, logarithm
from simstudy.report.run import Run


def score(run: Run, scenario: str, method: str, column: str | None = None) -> Estimate:
    """The mean of a column of the fits; by default, of the one that ranks methods."""
    numbers, values = (run.good(scenario, method, k) for k in ("replication", column or run.error))
    known = ~np.isnan(values)
    return contrasts.mean(run.cohorts(scenario), numbers[known], values[known])


def _losses(run: Run, scenario: str, method: str, rival: str) -> tuple[Estimate, Estimate]:
    own, other = run.losses(scenario, method), run.losses(scenario, rival)
    return contrasts.paired_means(run.cohorts(scenario), own, other)


def difference(run: Run, scenario: str, method: str, rival: str) -> Estimate:
    """Of mean losses, over the replications in which both methods succeeded."""
    own, other = _losses(run, scenario, method, rival)
    return own - other


def log_ratio(run: Run, scenario: str, method: str, rival: str) -> Estimate:
    """Of the error that ranks methods, over the replications in which both succeeded.

    Unlike a difference, it can be averaged over scenarios of any scale, and one wild replication
    does not make a method look as if it could not be told from the best.
    """
    own, other = _losses(run, scenario, method, rival)
    return (logarithm(own) - logarithm(other)) * (1 if run.target == "individual" else 0.5)
