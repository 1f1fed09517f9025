"""The causal survival forest's error against grf's, on the same cohorts of Cui's four settings.

grf is slow, so the benchmark pools two cohorts of each. For a table by setting, from more cohorts:

    python -m benchmarks.bench_csf_accuracy COHORTS
"""

import sys
from collections.abc import Iterator

import numpy as np

from benchmarks.bench_csf import csf, grf
from benchmarks.harness import Row
from simstudy.cohort import Floats
from simstudy.estimands import Estimand
from simstudy.scenarios.scenario import load

#: Few controls in setting 3 are followed to its own horizon of 15.
HORIZONS = {1: 1.5, 2: 2.0, 3: 12.0, 4: 3.0}


def squared_errors(setting: int, cohorts: int) -> Floats:
    """The mean squared errors of the out-of-bag effects on RMST, as (ours and grf's, cohorts)."""
    scenario, horizon, errors = load("cui", setting=setting, n=1000), HORIZONS[setting], []
    for replication in range(1, cohorts + 1):
        cohort, truth = scenario.draw(1, replication)
        both = np.array(
            [csf(cohort, horizon).predict_own(cohort.x).effect, grf(cohort, horizon)[1]]
        )
        errors.append(np.mean((both - truth.effect(Estimand("rmst", horizon))) ** 2, axis=1))
    return np.transpose(errors)


def ratio(ours: Floats, theirs: Floats) -> tuple[float, float]:
    """The ratio of paired means, and its standard error."""
    value = ours.mean() / theirs.mean()
    return value, np.std(ours - value * theirs, ddof=1) / np.sqrt(len(ours)) / theirs.mean()


def pooled(errors: list[Floats]) -> tuple[float, float]:
    """`ratio`, with each setting in units of grf's error there."""
    return ratio(*np.hstack([pair / pair[1].mean() for pair in errors]))


def rows() -> Iterator[Row]:
    value, se = pooled([squared_errors(setting, 2) for setting in HORIZONS])
    what = "`csf`, squared error on Cui's four settings"
    # No worse than grf, to within 5%: about what another seed does to either side.
    yield Row(what, value, "times grf's", f"8 cohorts; standard error {se:.2g}", at_most=1.05)


def main(cohorts: int) -> None:
    print("| Setting | `csf` | grf | Ratio (SE) |\n|---|--:|--:|--:|")
    errors = []
    for setting in HORIZONS:
        errors.append(pair := squared_errors(setting, cohorts))
        (ours, theirs), (value, se) = pair.mean(axis=1), ratio(*pair)
        print(f"| {setting} | {ours:.3g} | {theirs:.3g} | {value:.2f} ({se:.2f}) |", flush=True)
    print("| All | | | {:.2f} ({:.2f}) |".format(*pooled(errors)))


if __name__ == "__main__":
    main(int(sys.argv[1]))
