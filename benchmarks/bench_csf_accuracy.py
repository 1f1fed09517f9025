"""The causal survival forest's error against grf's, on the same cohorts."""

from collections.abc import Iterator

import numpy as np

from benchmarks.bench_csf import csf, grf
from benchmarks.harness import Row
from simstudy.estimands import Estimand
from simstudy.scenarios.scenario import load

CUI_HORIZONS = {1: 1.5, 2: 2.0, 3: 15.0, 4: 3.0}
CUI_REPLICATIONS = 6


def rows() -> Iterator[Row]:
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
