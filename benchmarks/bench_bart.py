"""The two BART learners, on censored times, against dbarts on uncensored ones."""

from collections.abc import Iterator
from functools import partial

import simstudy
from benchmarks.harness import Row, seconds, speedup, unit


def rows() -> Iterator[Row]:
    cohort = simstudy.simulate(scenario={"name": "hu2021", "n": 5000, "heterogeneity": "ii"})
    covariates = [name for name in cohort if name.startswith("x")]
    job = partial(simstudy.estimate, cohort, covariates=covariates, estimand="median")
    for name, target in (("aft_bart_sp", 10), ("aft_bart_np", 4)):
        # `estimate` fits both arms, and a unit is one.
        one_arm = seconds(partial(job, method=name, extrapolate=True)) / 2
        yield speedup(f"`{name}`", one_arm, "dbarts", unit(), target)
