"""Kept effects: what they cost to store, and to score by a new metric. Times are processor time."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import simstudy
from benchmarks.bench_runner import cpu_seconds, idle_project, run
from benchmarks.harness import Row
from simstudy.cohort import Floats

N = 500


def absolute_error(estimate: Floats, truth: Floats) -> float:
    return float(np.abs(estimate - truth).mean())


def error_where_x1_is_high(estimate: Floats, truth: Floats, x: pd.DataFrame) -> float:
    return float(np.abs(estimate - truth)[x["x1"].to_numpy() > 0].mean())


def rows(fits: int = 10_000) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        idle_project(folder)
        # With one method, each fit has a cohort of its own.
        words = f"scenario=hu2021 scenario.n={N} methods=[idle] replications={fits} jobs=1"
        cost = run(folder, f"{words} keep=effects out=kept")
        detail = f"{fits:,} idle fits, start-up included"
        per_fit = 1000 * cost.cpu_seconds / fits
        yield Row("Overhead per fit with `keep=effects`", per_fit, "ms", detail, at_most=1.5)
        size = Path(folder, "kept", "effects.bin").stat().st_size / (fits * N * 4)
        detail = "the estimate, its two limits and the truth"
        yield Row("Kept effects, per subject and value", size, "bytes", detail, at_most=5)
        for metric, detail in (
            (absolute_error, "loaded, scored and tabulated"),
            (error_where_x1_is_high, "with each cohort drawn again for its covariates"),
        ):
            start = cpu_seconds()
            scored = simstudy.load(Path(folder, "kept")).score(metric)
            if scored.n_ok.sum() != fits:
                raise SystemExit(f"{metric.__name__} did not score every fit.")
            what = f"Scoring {fits:,} kept fits of n = {N}"
            yield Row(what, cpu_seconds() - start, "s", detail, at_most=10)
