"""The causal survival forest against R's grf."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Row, hu_cohort, r_seconds, seconds, speedup
from simstudy.cohort import Cohort, Floats
from simstudy.estimands import Estimand
from simstudy.methods.context import Context
from simstudy.methods.learners.forest.causal import CausalModel, CausalSurvivalForest


def grf(cohort: Cohort, horizon: float) -> tuple[float, Floats]:
    """grf's seconds, and its out-of-bag effects on RMST."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "effects.txt")
        job = f"""fit <- causal_survival_forest(x, d$time, d$treatment, d$event,
                      horizon = {horizon}, num.threads = 1, seed = 1)
                  write(fit$predictions, "{out.as_posix()}", 1)"""
        return r_seconds("library(grf)", job, cohort), np.loadtxt(out)


def csf(cohort: Cohort, horizon: float) -> CausalModel:
    return CausalSurvivalForest().fit_effects(cohort, Estimand("rmst", horizon), Context((1,)))


def rows() -> Iterator[Row]:
    cohort = hu_cohort()
    ours = seconds(lambda: csf(cohort, 3.0).predict_own(cohort.x), 1)
    yield speedup("`csf`", ours, "grf", grf(cohort, 3.0)[0], 5)
