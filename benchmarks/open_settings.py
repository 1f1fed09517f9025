"""python -m benchmarks.open_settings: our defaults against the heavier ones of the paper's code.

It prints each one's error, and the paired difference, on six cohorts of 2,000 subjects.
docs/methods.md has the table.
"""

import time
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from simstudy.cohort import Cohort
from simstudy.config.catalog import Catalog
from simstudy.estimands import MEDIAN
from simstudy.methods import registry
from simstudy.methods.base import Classifier, Component
from simstudy.methods.context import Context
from simstudy.scenarios.scenario import load
from simstudy.truth import Truth

SCENARIOS = [
    {"heterogeneity": "i", "hazards": "nph"},
    {"heterogeneity": "ii"},
    {"heterogeneity": "iv", "censoring": 0.6, "overlap": 2.5},
]
NETWORKS = {
    **{"horizons": 50, "batch": 32, "epochs": 100, "learning_rate": 0.001, "penalty": 0},
    "nuisance": {"method": "rsf", "mtry": "sqrt", "nodesize": 15},
}
LIBRARY = ["probit_bart", "logistic_gam", {"method": "boosting", "rounds": 1000}]
HEAVIER = {
    "deepsurv": {"epochs": 1000, "patience": 50},
    "dr_dl": NETWORKS,
    "bj_dl": NETWORKS,
    "tshee": {"bins": 50, "folds": 10},
    "super_learner": {"folds": 10, "library": LIBRARY},
}


def measure(method: Any, cohort: Cohort, truth: Truth) -> tuple[float, float]:
    """PEHE, or the root mean squared error of a propensity score, and the processor seconds."""
    context, start = Context((1,)), time.process_time()
    if isinstance(method, Classifier):
        model = method.fit(cohort.x, cohort.treatment, context.rng())
        error = model.predict(cohort.x) - truth.propensity
    else:
        error = method.effects(cohort, MEDIAN, context).effect - truth.effect(MEDIAN)
    return float(np.sqrt(np.mean(error**2))), time.process_time() - start


def main() -> None:
    draws = [load("hu2021", n=2000, **s).draw(101, r) for s in SCENARIOS for r in (1, 2)]
    print("| Method | Error, ours | Error, heavier | Difference (SE) | Times as long |")
    print("|---|---|---|---|---|")
    for name, settings in HEAVIER.items():
        pair = [registry.build(Catalog(), {"method": name, **s}, Component) for s in ({}, settings)]
        measure(pair[0], *draws[0])  # warms up
        errors, seconds = np.transpose([[measure(m, *draw) for m in pair] for draw in draws])
        gap = errors[1] - errors[0]
        print(
            f"| `{name}` | {errors[0].mean():.3f} | {errors[1].mean():.3f} "
            f"| {gap.mean():+.3f} ({gap.std(ddof=1) / np.sqrt(len(gap)):.3f}) "
            f"| {seconds[1].sum() / seconds[0].sum():.2g} |",
            flush=True,
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
