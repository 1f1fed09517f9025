"""How long a real cohort is followed, and so which horizons it supports."""

import math

import numpy as np

from simstudy.cohort import Cohort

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
