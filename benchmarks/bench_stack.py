"""`aft_bcf` and `stack`, propensity score and intervals included, in units of one dbarts fit."""

from collections.abc import Iterator

from benchmarks.harness import Row, hu_cohort, seconds, unit
from simstudy.config.catalog import Catalog
from simstudy.estimands import MEDIAN, Estimand
from simstudy.methods import registry
from simstudy.methods.apply import individual_effects
from simstudy.methods.base import IndividualMethod
from simstudy.methods.context import Context


def cost(name: str, n: int, estimand: Estimand = MEDIAN) -> float:
    method, cohort = registry.build(Catalog(), name, IndividualMethod), hu_cohort(n)
    return seconds(lambda: individual_effects(method, cohort, estimand, Context((1,), name)), 1)


def rows() -> Iterator[Row]:
    for name in ("aft_bcf", "stack"):
        base = cost(name, 5000)
        for what, ours in (("medians", base), ("RMST", cost(name, 5000, Estimand("rmst", 3)))):
            detail = f"{ours:.3g} s; a unit is {unit():.3g} s"
            yield Row(f"`{name}`, {what}, n = 5,000", ours / unit(), "units", detail, at_most=2)
        large = cost(name, 50_000)
        yield Row(
            f"`{name}`, n = 50,000", large / base, "times as long", f"{large:.3g} s", at_most=15
        )
