"""How often `simstudy.analyze` finds a planted subgroup, and how often it claims a false one.

For other methods or numbers of cohorts: python -m benchmarks.bench_subgroups METHOD NULL PLANTED
"""

import sys
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import expit

import simstudy
from benchmarks.harness import Row
from simstudy.analysis.question import INDIVIDUAL_METHOD


def cohort(seed: int, gain: float, n: int = 1000) -> pd.DataFrame:
    """Confounded, with 40% censored. Treatment multiplies times by exp(gain) where marker > 0.5."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n, 4)), columns=["age", "size", "marker", "noise"])
    table["male"] = rng.integers(2, size=n)
    table["stage"] = rng.choice(["I", "II", "III"], n)
    treated = rng.random(n) < expit(0.6 * table.age - 0.4 * table["size"] + 0.4 * table.male - 0.2)
    location = -0.4 * table.age + 0.3 * np.sin(table["size"]) - 0.3 * (table.stage == "III")
    time = np.exp(location + gain * treated * (table.marker > 0.5)) * rng.weibull(1.5, n)
    censoring = rng.exponential(1.7, n)
    return table.assign(
        treatment=1 * treated, time=np.minimum(time, censoring), event=1 * (time <= censoring)
    )


def finds_marker(subgroups: pd.DataFrame) -> bool:
    """Whether the supported subgroups part at a marker within 0.25 of the true cut."""
    cuts = subgroups.rule.str.extract(r"^marker > (\S+)")[0].astype(float)
    return bool((abs(cuts - 0.5) <= 0.25).any())


def _rate(what: str, shares: list[float], **bounds: float) -> Row:
    error = np.std(shares, ddof=1) / np.sqrt(len(shares))
    detail = f"{len(shares)} cohorts; Monte Carlo error {100 * error:.1f}"
    return Row(what, 100 * float(np.mean(shares)), "%", detail, **bounds)


def rows(method: str = INDIVIDUAL_METHOD, null: int = 100, planted: int = 30) -> Iterator[Row]:
    def analyses(count: int, gain: float) -> Iterator["simstudy.Analysis"]:
        for seed in range(1000, 1000 + count):
            yield simstudy.analyze(cohort(seed, gain), method=method, seed=seed, resamples=40)

    own, robust, claims = [], [], []
    for found in analyses(null, 0.0):
        own.append(found.modifiers.excludes_zero.mean())
        robust.append(found.modifiers.robust_excludes_zero.mean())
        claims.append(len(found.subgroups) > 0)
    yield _rate(f"`{method}`, no effect: modifier intervals that exclude zero", own, at_most=8)
    yield _rate("The same for the doubly robust intervals", robust, at_least=3, at_most=8)
    yield _rate(f"`{method}`, no effect: a subgroup is claimed", claims, at_most=8)
    if planted:
        hits = [finds_marker(found.subgroups) for found in analyses(planted, 1.0)]
        yield _rate(f"`{method}`: the planted subgroup is found and supported", hits, at_least=80)


if __name__ == "__main__":
    for row in rows(sys.argv[1], *map(int, sys.argv[2:])):
        print(f"{row.what}: {row.value:.1f}% ({row.detail})", flush=True)
