"""The runner through its command line: start-up, cost per fit, memory, resuming and two workers."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.harness import Row, seconds

#: A method that does no work, so that all the time of its fits is the runner's.
IDLE = """\
import numpy as np

from simstudy.methods.base import IndividualMethod
from simstudy.methods.effects import Effects


class Idle(IndividualMethod):
    def effects(self, cohort, estimand, context):
        zero = np.zeros(len(cohort))
        return Effects(zero, zero, zero - 1, zero + 1)
"""
#: Ten scenarios. With one method, every fit pays for drawing a cohort.
GRID = "scenario=hu2021 scenario.n=range(500,510) methods=[idle] jobs=1"
BART = "scenario=hu2021 scenario.n=500 methods=[cox,aft_bart_np]"


@dataclass(frozen=True)
class Cost:
    seconds: float
    #: The peak of the command and its workers together.
    megabytes: float
    #: Of the command and its workers together.
    cpu_seconds: float


def cpu_seconds() -> float:
    """The processor time of this process and of those that it has waited for."""
    return sum(os.times()[:4])


def idle_project(folder: str) -> None:
    Path(folder, "configs", "method").mkdir(parents=True)
    Path(folder, "configs", "idle.py").write_text(IDLE)
    Path(folder, "configs", "method", "idle.yaml").write_text("_target_: idle.Idle\n")


def run(folder: str, words: str) -> Cost:
    command = [sys.executable, "-m", "simstudy", "run", "seed=100", "report=false", *words.split()]
    start, cpu, peak = time.perf_counter(), cpu_seconds(), 0
    process = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    workers: list[psutil.Process] = []
    while process.poll() is None:
        with suppress(psutil.Error):
            workers = workers or process.children()
            peak = max(peak, sum(member.memory_info().rss for member in (process, *workers)))
        workers = [worker for worker in workers if worker.is_running()]
        time.sleep(0.05)
    if process.returncode:
        raise SystemExit(f"simstudy run {words} failed.")
    return Cost(time.perf_counter() - start, peak / 1e6, cpu_seconds() - cpu)


def bookkeeping(folder: str, fits: int = 100_000) -> Iterator[Row]:
    idle_project(folder)
    small = run(folder, f"{GRID} replications={fits // 100} out=small")
    large = run(folder, words := f"{GRID} replications={fits // 10} out=large")
    yield Row(
        "Overhead per fit at n = 500",
        1000 * large.cpu_seconds / fits,
        "ms",
        f"processor time of {fits:,} idle fits: drawn, scored, stored and tabulated",
        at_most=1.5,
    )
    yield Row(
        f"Peak memory at {fits:,} fits against {fits // 10:,}",
        large.megabytes / small.megabytes,
        "times",
        f"{large.megabytes:.0f} MB against {small.megabytes:.0f} MB",
        at_most=1.2,
    )
    yield Row(f"Resuming {fits:,} finished fits", run(folder, words).seconds, "s", at_most=10)


def two_workers(folder: str, replications: int = 300) -> Row:
    run(folder, f"{BART} replications=1 out=compiled")
    one, two = (
        run(folder, f"{BART} replications={replications} jobs={jobs} out=jobs{jobs}").seconds
        for jobs in (1, 2)
    )
    detail = f"{two:.3g} s against {one:.3g} s for {2 * replications} fits, start-up included"
    return Row("Two workers against one", one / two, "times faster", detail, at_least=1.8)


def rows() -> Iterator[Row]:
    command = [sys.executable, "-m", "simstudy", "--help"]
    answer = seconds(lambda: subprocess.run(command, check=True, capture_output=True))
    yield Row("`simstudy --help`", answer, "s", at_most=0.5)
    with tempfile.TemporaryDirectory() as folder:
        yield from bookkeeping(folder)
        yield two_workers(folder)
