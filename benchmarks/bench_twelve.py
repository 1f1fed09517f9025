"""The paper's twelve methods on one replication, in units of one dbarts fit."""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness import Row, hu_cohort, seconds, unit
from simstudy.cohort import Cohort
from simstudy.config.catalog import Catalog
from simstudy.estimands import MEDIAN
from simstudy.methods import registry
from simstudy.methods.apply import individual_effects
from simstudy.methods.base import IndividualMethod
from simstudy.methods.context import Context

TWELVE = (
    *("aft_lognormal", "aft_weibull", "cox", "aft_bart_sp", "aft_bart_np", "aft_bart_np_ps"),
    *("rsf", "deepsurv", "dr_dl", "bj_dl", "tshee", "gaph"),
)


def replication(cohort: Cohort) -> None:
    """As in a study, the methods share the propensity score and the nuisance forests."""
    memo: dict[str, object] = {}
    for name in TWELVE:
        method = registry.build(Catalog(), name, IndividualMethod)
        individual_effects(method, cohort, MEDIAN, Context((1,), name, memo=memo))


def rows() -> Iterator[Row]:
    for n, target in ((500, 0.8), (5000, 4)):
        ours = seconds(partial(replication, hu_cohort(n)), 1)
        detail = f"{ours:.3g} s; a unit is {unit():.3g} s"
        yield Row(f"All twelve, n = {n:,}", ours / unit(), "units", detail, at_most=target)
