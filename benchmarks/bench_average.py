"""AIPTW-AIPCW with Cox models: against riskRegression, and as the cohort grows."""

from collections.abc import Callable, Iterator

from benchmarks.harness import Row, r_seconds, seconds, speedup
from benchmarks.processes import Usage, python
from simstudy.cohort import Cohort
from simstudy.config.catalog import Catalog
from simstudy.estimands import Estimand
from simstudy.methods import registry
from simstudy.methods.apply import average_effect
from simstudy.methods.base import Method
from simstudy.methods.context import Context
from simstudy.scenarios.scenario import load

SURVIVAL, RMST = Estimand("survival", 25.0), Estimand("rmst", 25.0)
ESTIMATORS = [
    "naive", "km", "ipcw", "ipcw_km", "bj", "aipcw", "iptw_km", "iptw_ipcw", "iptw_ipcw_km",
    "iptw_bj", "gformula", "gformula_pooled", "aiptw_aipcw",
]  # fmt: skip

# The same three models. With known.nuisance the peer, like us, leaves the models' own error out of
# its influence function, which is its fastest way to a standard error.
PEER_SETUP = """
    library(survival); library(riskRegression)
    d$treatment <- factor(d$treatment)
"""
PEER = """
    per_arm <- Surv(time, event) ~ strata(treatment) * (x1 + x2 + x3 + x4)
    ate(event = coxph(per_arm, d, x = TRUE),
        censor = coxph(update(per_arm, Surv(time, event == 0) ~ .), d, x = TRUE),
        treatment = glm(treatment ~ x1 + x2 + x3 + x4, binomial, d),
        data = d, times = 25, estimator = "AIPTW", known.nuisance = TRUE, verbose = FALSE)
"""


def cohort_of(n: int) -> Cohort:
    return load("voinot_linear", n=n, design="obs", dependent_censoring=True).draw(1, 1)[0]


def job(cohort: Cohort, estimand: Estimand, names: list[str]) -> Callable[[], object]:
    methods = [registry.build(Catalog(), name, Method) for name in names]

    def run() -> object:
        context = Context((1,), bootstrap=0)
        return [average_effect(method, cohort, estimand, context) for method in methods]

    return run


def fresh(n: int, names: list[str]) -> Usage:
    """A new process that runs these estimators; it prints their seconds, after a warm-up."""
    script = f"""
import time
from benchmarks.bench_average import RMST, cohort_of, job
job(cohort_of(500), RMST, {names})()
run, start = job(cohort_of({n}), RMST, {names}), time.perf_counter()
run()
print(time.perf_counter() - start)
"""
    return python("-W", "ignore", "-c", script)


def rows() -> Iterator[Row]:
    memory = fresh(100_000, ESTIMATORS).megabytes
    yield Row("All 13 average-effect estimators, n = 100,000", memory, "MB at peak", at_most=2000)

    cohort = cohort_of(8000)
    ours = seconds(job(cohort, SURVIVAL, ["aiptw_aipcw"]))
    theirs = r_seconds(PEER_SETUP, PEER, cohort)
    yield speedup("`aiptw_aipcw`, n = 8,000", ours, "riskRegression", theirs, 5)
    together = seconds(job(cohort, RMST, ESTIMATORS))
    yield Row("All 13 average-effect estimators, n = 8,000", together, "s")

    small, large = (seconds(job(cohort_of(n), RMST, ["aiptw_aipcw"])) for n in (10_000, 100_000))
    detail = f"{small:.3g} s, then {large:.3g} s"
    what = "`aiptw_aipcw` from n = 10,000 to 100,000"
    yield Row(what, large / small, "times the time", detail, at_most=15)
