"""Time our code and an R peer on the same data, on one core."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from simstudy.cohort import Cohort
from simstudy.config.catalog import Catalog
from simstudy.estimands import MEDIAN
from simstudy.methods import registry
from simstudy.methods.base import Learner
from simstudy.scenarios.scenario import load


@dataclass(frozen=True)
class Row:
    """One measured figure, and the bound that it should meet."""

    what: str
    value: float
    unit: str
    detail: str = ""
    at_least: float = -np.inf
    at_most: float = np.inf


def speedup(what: str, ours: float, peer: str, theirs: float, target: float) -> Row:
    detail = f"{ours:.3g} s against {theirs:.3g} s"
    return Row(f"{what} against {peer}", theirs / ours, "times faster", detail, at_least=target)


def seconds(job: Callable[[], object], repeats: int = 5) -> float:
    """The shortest of `repeats` runs, after one that warms up."""
    job()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def r_seconds(setup: str, job: str, cohort: Cohort, repeats: int = 1) -> float:
    """The shortest of `repeats` runs of the R code `job`, after `setup`.

    Both see the cohort as the data frame `d` and its covariates as the matrix `x`;
    `arm` and `x_arm` hold the treated rows of each.
    """
    rscript = os.environ.get("RSCRIPT") or shutil.which("Rscript")
    if not rscript:
        raise SystemExit("The peers need R: put Rscript on PATH or in $RSCRIPT.")
    frame = pd.DataFrame(cohort.x, columns=list(cohort.names)).assign(
        treatment=cohort.treatment.astype(int), time=cohort.time, event=cohort.event.astype(int)
    )
    script = f"""
        d <- read.csv("cohort.csv"); x <- as.matrix(d[, seq_len({len(cohort.names)})])
        arm <- d[d$treatment == 1, ]; x_arm <- x[d$treatment == 1, ]
        suppressMessages({{ {setup} }})
        job <- function() {{ {job} }}
        once <- function() {{ start <- Sys.time(); job(); as.numeric(Sys.time() - start, "secs") }}
        cat("\\n", min(replicate({repeats}, once())))
    """
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(Path(folder, "cohort.csv"), index=False)
        Path(folder, "peer.R").write_text(script)
        done = subprocess.run([rscript, "peer.R"], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"The R peer failed:\n{done.stderr}")
    return float(done.stdout.split()[-1])


def hu_cohort(n: int = 5000) -> Cohort:
    return load("hu2021", n=n, heterogeneity="ii").draw(seed=1, replication=1)[0]


def one_arm(name: str, cohort: Cohort, **settings: object) -> Callable[[], object]:
    """The standard job: fit a learner to the treated arm, and give everyone's median."""
    learner = registry.build(Catalog(), {"method": name, **settings}, Learner)
    sample = cohort.arm(1)
    own = np.where(cohort.treatment, np.cumsum(cohort.treatment) - 1, -1)

    def job() -> object:
        model = learner.fit(sample, np.random.default_rng(1))
        blocks = [slice(at, at + model.block) for at in range(0, len(cohort), model.block)]
        return [model.predict_own(cohort.x[rows], own[rows]).value(MEDIAN) for rows in blocks]

    return job


@cache
def unit() -> float:
    """Seconds for dbarts to fit the treated arm at n = 5,000 and predict for everyone.

    It returns the fits of its own rows for nothing, so only the other arm is test data.
    """
    job = """bart(x_arm, log(arm$time), x[d$treatment == 0, ], ntree = 200, nskip = 100,
                  ndpost = 1000, nthread = 1, verbose = FALSE)"""
    return r_seconds("library(dbarts)", job, hu_cohort(), repeats=2)
