"""The random survival forest against R's ranger and randomForestSRC."""

from collections.abc import Iterator

from benchmarks.harness import Row, hu_cohort, one_arm, r_seconds, seconds, speedup
from benchmarks.processes import python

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
BOTH_ARMS = """
from benchmarks.harness import MEDIAN, hu_cohort
from simstudy.methods.context import Context
from simstudy.methods.learners.forest.survival import SurvivalForest
SurvivalForest().effects(hu_cohort(), MEDIAN, Context((1,)))
"""


def rows() -> Iterator[Row]:
    cohort = hu_cohort()
    ours = seconds(one_arm("rsf", cohort), 3)
    for peer, job in PEERS.items():
        yield speedup("`rsf`", ours, peer, r_seconds(SETUP, job, cohort), 15)
    memory = python("-c", BOTH_ARMS).megabytes
    yield Row("`rsf`, both arms", memory, "MB", "the whole process", at_most=500)
