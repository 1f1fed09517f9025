"""The additive proportional hazards model against R's mgcv."""

from collections.abc import Iterator

from benchmarks.harness import Row, hu_cohort, one_arm, r_seconds, seconds, speedup

# The peer gives everyone's log risk; we also give the medians.
PEER = """predict(gam(time ~ s(x1) + s(x2) + s(x3) + s(x4) + s(x5) + x6 + x7 + x8 + x9 + x10,
                      family = cox.ph(), weights = event, data = arm), d)"""


def rows() -> Iterator[Row]:
    cohort = hu_cohort()
    theirs = r_seconds("library(mgcv)", PEER, cohort, repeats=2)
    yield speedup("`gaph`", seconds(one_arm("gaph", cohort)), "mgcv", theirs, 5)
