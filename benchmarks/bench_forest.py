"""`rsf` against ranger and randomForestSRC, and `csf` against grf."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import Row, hu_cohort, one_arm, r_seconds, seconds, speedup
from simstudy.cohort import Cohort, Floats
from simstudy.estimands import Estimand
from simstudy.methods.context import Context
from simstudy.methods.forest.causal import CausalModel, CausalSurvivalForest
from simstudy.scenarios.scenario import load

SETUP = """library(survival); library(ranger); library(randomForestSRC); options(rf.cores = 1)
           train <- data.frame(x_arm, time = arm$time, event = arm$event)"""
# The peers keep 150 times, where we keep all. ranger splits a node of over min.node.size rows.
PEERS = {
    "ranger": """predict(ranger(Surv(time, event) ~ ., train, num.trees = 1000, mtry = 3,
        min.node.size = 5, min.bucket = 1, replace = FALSE, splitrule = "extratrees",
        num.random.splits = 10, time.interest = 150, oob.error = FALSE, num.threads = 1,
        verbose = FALSE), data.frame(x), num.threads = 1, verbose = FALSE)""",
    "randomForestSRC": """predict(rfsrc(Surv(time, event) ~ ., train, ntree = 1000, mtry = 3,
        nodesize = 3, nsplit = 10, ntime = 150, perf.type = "none"), data.frame(x))""",
}
CUI_HORIZONS = {1: 1.5, 2: 2.0, 3: 15.0, 4: 3.0}
CUI_REPLICATIONS = 6


def peak_megabytes(n: int) -> float:
    """The most memory that a fresh process holds while `rsf` gives everyone's effect."""
    script = f"""if True:
        from pathlib import Path
        from benchmarks.harness import MEDIAN, hu_cohort
        from simstudy.methods.context import Context
        from simstudy.methods.forest.survival import SurvivalForest
        SurvivalForest().effects(hu_cohort({n}), MEDIAN, Context((1,)))
        print(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    """
    return float(subprocess.check_output([sys.executable, "-c", script])) / 1024


def grf(cohort: Cohort, horizon: float) -> tuple[float, Floats]:
    """grf's seconds, and its out-of-bag effects on RMST."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "effects.txt")
        job = f"""fit <- causal_survival_forest(x, d$time, d$treatment, d$event,
                      horizon = {horizon}, num.threads = 1, seed = 1)
                  write(fit$predictions, "{out.as_posix()}", 1)"""
        return r_seconds("library(grf)", job, cohort), np.loadtxt(out)


def csf(cohort: Cohort, horizon: float) -> CausalModel:
    return CausalSurvivalForest().fit(cohort, Estimand("rmst", horizon), Context((1,)))


def survival_rows() -> Iterator[Row]:
    cohort = hu_cohort()
    ours = seconds(one_arm("rsf", cohort), 3)
    for peer, job in PEERS.items():
        yield speedup("`rsf`", ours, peer, r_seconds(SETUP, job, cohort), 15)
    large = seconds(one_arm("rsf", hu_cohort(50_000)), 1)
    yield Row("`rsf`, ten times the rows", large / ours, "times as long", at_most=15)
    memory = peak_megabytes(5000)
    yield Row("`rsf`, both arms", memory, "MB", "the whole process", at_most=500)
    growth = peak_megabytes(50_000) / memory
    yield Row("`rsf`, ten times the rows", growth, "times the memory", at_most=10)


def causal_rows() -> Iterator[Row]:
    cohort, large = hu_cohort(), hu_cohort(50_000)
    ours = seconds(lambda: csf(cohort, 3.0).effects(), 2)
    yield speedup("`csf`", ours, "grf", grf(cohort, 3.0)[0], 5)
    growth = seconds(lambda: csf(large, 3.0).effects(), 1) / ours
    yield Row("`csf`, ten times the rows", growth, "times as long", at_most=15)


def accuracy_rows() -> Iterator[Row]:
    for setting, horizon in CUI_HORIZONS.items():
        scenario, errors = load("cui", setting=setting, n=1000), []
        for replication in range(1, CUI_REPLICATIONS + 1):
            cohort, truth = scenario.draw(1, replication)
            at = min(horizon, *(cohort.arm(arm).time.max() for arm in (0, 1)))
            both = np.array([csf(cohort, at).effects().effect, grf(cohort, at)[1]])
            errors.append(np.mean((both - truth.effect(Estimand("rmst", at))) ** 2, axis=1))
        ours, theirs = np.transpose(errors)
        ratio = ours.mean() / theirs.mean()
        se = np.std(ours - ratio * theirs, ddof=1) / np.sqrt(len(ours)) / theirs.mean()
        what = f"`csf`, squared error on Cui's setting {setting}"
        detail = f"{ours.mean():.3g} against {theirs.mean():.3g}; the ratio's SE is {se:.2g}"
        # No worse than grf, to within 5%: about what another seed does to either side.
        yield Row(what, ratio, "times grf's", detail, at_most=1.05)


def rows() -> Iterator[Row]:
    yield from survival_rows()
    yield from causal_rows()
    yield from accuracy_rows()
