"""Run Python afresh, as a user would, and watch its time and memory."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from tempfile import TemporaryFile

import psutil


@dataclass(frozen=True)
class Usage:
    seconds: float
    #: The most that the process and its workers held together.
    megabytes: float
    output: str


def python(*arguments: str) -> Usage:
    start, peak = time.perf_counter(), 0
    with TemporaryFile("w+") as output:
        process = psutil.Popen(
            [sys.executable, *arguments], stdout=output, stderr=subprocess.STDOUT
        )
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.02)
        output.seek(0)
        text = output.read()
    if process.returncode:
        raise SystemExit(f"python {' '.join(arguments)} failed:\n{text}")
    return Usage(time.perf_counter() - start, peak / 2**20, text)


def processor_cost(folder: str, *words: str) -> tuple[float, float]:
    """The processor seconds and the peak GB of a simstudy command that starts no workers."""
    command = [sys.executable, "-m", "simstudy", *words]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"simstudy {' '.join(words)} failed.")
    peak = usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    return usage.ru_utime + usage.ru_stime, peak
