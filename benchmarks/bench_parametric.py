"""The two AFT models and Cox against R's survival."""

from collections.abc import Iterator

from benchmarks.harness import Row, hu_cohort, one_arm, r_seconds, seconds, speedup

MODEL = "Surv(arm$time, arm$event) ~ x_arm"
# The peer only fits; we also give the medians.
PEERS = {
    "aft_lognormal": f'survreg({MODEL}, dist = "lognormal")',
    "aft_weibull": f'survreg({MODEL}, dist = "weibull")',
    "cox": f"coxph({MODEL})",
}


def rows() -> Iterator[Row]:
    cohort = hu_cohort()
    for name, job in PEERS.items():
        theirs = r_seconds("library(survival)", job, cohort, repeats=30)
        yield speedup(f"`{name}`", seconds(one_arm(name, cohort), 30), "survival", theirs, 2)
