"""`simstudy analyze` with its defaults, from a CSV file to the report, in a fresh process."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.harness import Row, unit
from benchmarks.processes import processor_cost


def cohort(n: int) -> pd.DataFrame:
    """15 covariates: nine numbers, four yes or no, and two of text. One subgroup benefits."""
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.normal(size=(n, 9)).round(4), columns=[f"x{j}" for j in range(9)])
    for j in range(4):
        table[f"b{j}"] = rng.integers(2, size=n)
    table["stage"] = rng.choice(["I", "II", "III", "IV"], n)
    table["site"] = rng.choice(["north", "south", "west"], n)
    treated = rng.random(n) < expit(0.6 * table.x0 - 0.4 * table.x1 + 0.4 * table.b0 - 0.4)
    location = 0.4 * table.x0 + 0.3 * np.sin(table.x2) - 0.3 * (table.stage == "IV")
    time = np.exp(location + 0.5 * treated * (table.x3 > 0.5)) * rng.weibull(1.5, n)
    censoring = rng.exponential(2, n)
    return table.assign(
        treatment=1 * treated, time=np.minimum(time, censoring), event=1 * (time <= censoring)
    )


def cost(n: int) -> tuple[float, float]:
    """The command's processor seconds, and its peak memory in GB."""
    with tempfile.TemporaryDirectory() as folder:
        cohort(n).to_csv(Path(folder, "cohort.csv"), index_label="id")
        return processor_cost(folder, "analyze", "cohort.csv")


def rows() -> Iterator[Row]:
    cost(300)  # compiles the kernels
    small, _ = cost(8000)
    detail = f"{small:.3g} s against {unit():.3g} s"
    yield Row("`analyze`, 8,000 × 15, with its report", small / unit(), "units", detail, at_most=10)
    large, peak = cost(80_000)
    yield Row("`analyze`, 80,000 × 15", large / small, "times that", f"{large:.3g} s", at_most=15)
    yield Row("`analyze`, 80,000 × 15, peak memory", peak, "GB", at_most=4)
