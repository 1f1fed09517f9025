"""The twelve methods on ten times the rows or covariates, through `run` and through `estimate`."""

import json
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import simstudy
from benchmarks.bench_twelve import TWELVE
from benchmarks.harness import Row
from benchmarks.processes import Usage, python

#: (rows, covariates): the base, and each of them times ten.
BASE, TALL, WIDE = (5000, 10), (50_000, 10), (5000, 100)


def scenario(folder: str, n: int, p: int) -> list[str]:
    """The words for setting ii with covariates of noise, half of them binary, to make up p."""
    noise = {f"x{j + 1}": "bernoulli(0.5)" if j % 2 else "normal(0, 1)" for j in range(10, p)}
    config = {"defaults": ["hu2021", "_self_"], "n": n, "model": {"covariates": noise}}
    Path(folder, "scenario").mkdir()
    Path(folder, "scenario", "padded.yaml").write_text(json.dumps(config))
    return ["scenario=padded", "scenario.heterogeneity=ii", "--config-dir", folder]


def through_run(n: int, p: int) -> tuple[Usage, pd.Series]:
    """The whole command, and each method's processor seconds."""
    with tempfile.TemporaryDirectory() as folder:
        words = [f"methods=[{','.join(TWELVE)}]", "replications=1", "jobs=1", "report=false"]
        usage = python(
            "-m", "simstudy", "run", *words, f"out={folder}/run", *scenario(folder, n, p)
        )
        fits = pd.read_parquet(Path(folder, "run", "replications.parquet")).set_index("method")
    if (fits.status != "ok").any():
        raise SystemExit(f"A fit failed:\n{fits.message}")
    return usage, fits.cpu_seconds


def through_estimate(n: int, p: int) -> tuple[Usage, pd.Series]:
    usage = python("-m", "benchmarks.bench_scaling", str(n), str(p))
    return usage, pd.Series(json.loads(usage.output.splitlines()[-1]))


def estimates(n: int, p: int) -> dict[str, float]:
    """The processor seconds of each method's call, after one on a few rows that warms it up."""
    with tempfile.TemporaryDirectory() as folder:
        cohort = simstudy.simulate(*scenario(folder, n, p))
    warnings.simplefilter("ignore", simstudy.DataWarning)
    covariates, seconds = [f"x{j + 1}" for j in range(p)], {}
    for name in TWELVE:
        simstudy.estimate(cohort[:200], covariates=covariates[:10], method=name)
        start = time.process_time()
        simstudy.estimate(cohort, covariates=covariates, method=name)
        seconds[name] = time.process_time() - start
    return seconds


def rows() -> Iterator[Row]:
    for interface, measure in (("simstudy run", through_run), ("estimate", through_estimate)):
        base, base_seconds = measure(*BASE)
        for size, what in ((TALL, "n = 50,000"), (WIDE, "p = 100")):
            usage, seconds = measure(*size)
            what = f"`{interface}`, {what}"
            detail = f"{seconds.sum():.3g} s against {base_seconds.sum():.3g} s in the fits; "
            detail += f"{usage.seconds:.3g} s against {base.seconds:.3g} s from start to end"
            ratio = seconds.sum() / base_seconds.sum()
            yield Row(f"{what}, all twelve", ratio, "times as long", detail, at_most=15)

            name = (seconds / base_seconds).idxmax()
            detail = f"{seconds[name]:.3g} s against {base_seconds[name]:.3g} s"
            # A regression's work grows with the square of p, so only n has a bound for each method.
            bound = {"at_most": 15} if size == TALL else {}
            ratio = seconds[name] / base_seconds[name]
            yield Row(f"{what}, the steepest (`{name}`)", ratio, "times as long", detail, **bound)

            detail = f"{usage.megabytes:,.0f} MB against {base.megabytes:,.0f} MB, all processes"
            ratio = usage.megabytes / base.megabytes
            yield Row(what, ratio, "times the memory", detail, at_most=10)


if __name__ == "__main__":
    print(json.dumps(estimates(*map(int, sys.argv[1:]))))
