"""Run fits in a process of their own, so that a crash or a hang costs one fit and no more."""

import contextlib
import io
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from simstudy.compiled import can_cache
from simstudy.errors import RunError
from simstudy.study.outcome import Batch, Finished, FitRecord

_ONE_THREAD = dict.fromkeys(
    [f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA", "NUMEXPR")]
    + ["VECLIB_MAXIMUM_THREADS", "LOKY_MAX_CPU_COUNT"],
    "1",
)
# Left to itself glibc hands each large array back to the system, and faults it in again.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(256 << 20)}
_starting = threading.Lock()
_GRACE = 0.5


@cache
def _spare_cache() -> "tempfile.TemporaryDirectory[str] | None":
    """Where a read-only install has no cache folder, workers share one until this process ends."""
    if can_cache():
        return None
    return tempfile.TemporaryDirectory(prefix="simstudy-", ignore_cleanup_errors=True)


def environment() -> dict[str, str]:
    with _starting:
        spare = _spare_cache()
    # The worker sees the modules that we see, and nothing from its working folder.
    paths = os.pathsep.join(str(Path(path).resolve()) for path in sys.path)
    cache_folder = {"NUMBA_CACHE_DIR": spare.name} if spare else {}
    return {**os.environ, **_KEEP_MEMORY, **_ONE_THREAD, **cache_folder, "PYTHONPATH": paths}


class Supervisor:
    """Owns one worker process at a time, and replaces it when it dies."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        #: The two ends of a pipe that carries nothing. The worker dies when it closes.
        self._lifeline: tuple[int, ...] = ()
        self.closed = False
        self._lock = threading.Lock()

    def run(self, batch: Batch) -> Iterator[Finished]:
        false_starts = 0
        while batch.jobs and (process := self._worker()):
            assert process.stdin and isinstance(process.stdout, io.BufferedReader)
            started, timed_out = None, False
            try:
                pickle.dump(batch, process.stdin)
                process.stdin.flush()
                pickle.load(process.stdout)
                while batch.jobs:
                    started = time.perf_counter()
                    if timed_out := process.stdout.peek(1).startswith(b"T"):  # "Timeout (0:01)!"
                        raise EOFError
                    outcome = pickle.load(process.stdout)
                    if isinstance(outcome, RunError):
                        self.close()
                        raise outcome
                    # Whatever a fit has leaked would fail every later one.
                    if exhausted := outcome.status == "out_of_memory":
                        self._reap(process)
                    series, batch = batch.jobs[0][0], batch._replace(jobs=batch.jobs[1:])
                    yield Finished(series, batch.replication, outcome)
                    if exhausted:
                        break
            except (EOFError, OSError, pickle.UnpicklingError):
                ended = time.perf_counter()
                # If the whole run is being killed, let that happen before a fit takes the blame.
                time.sleep(0 if timed_out else _GRACE)
                code = self._reap(process)
                if self.closed:
                    return
                if started is not None:
                    series, batch = batch.jobs[0][0], batch._replace(jobs=batch.jobs[1:])
                    cause = _timeout(batch) if timed_out else _death(code, ended - started)
                    yield Finished(series, batch.replication, cause)
                elif (false_starts := false_starts + 1) == 3:
                    raise RunError(f"worker processes cannot start (exit code {code})") from None

    def _worker(self) -> "subprocess.Popen[bytes] | None":
        with self._lock:
            if self._process is None and not self.closed:
                if sys.platform == "linux":
                    self._lifeline = os.pipe()
                held = self._lifeline[:1]
                self._process = subprocess.Popen(
                    [
                        sys.executable,
                        "-P",
                        "-m",
                        "simstudy.study.execution.worker",
                        *map(str, held),
                    ],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    pass_fds=held,
                    env=environment(),
                    start_new_session=True,
                )
            return None if self.closed else self._process

    def _reap(self, process: "subprocess.Popen[bytes]") -> int:
        with self._lock:
            if process is self._process:
                self._process = None
                with contextlib.suppress(OSError):
                    if hasattr(os, "killpg"):  # with any processes that a method started
                        os.killpg(process.pid, signal.SIGKILL)
                process.kill()
                for end in self._lifeline:
                    os.close(end)
        with contextlib.suppress(OSError):
            assert process.stdin
            process.stdin.close()
        return process.wait()

    def close(self) -> None:
        """End the worker now. Safe to call from another thread while `run` is waiting."""
        with self._lock:
            self.closed, process = True, self._process
        if process:
            self._reap(process)


def _timeout(batch: Batch) -> FitRecord:
    limit = batch.time_limit or float("nan")
    return FitRecord("timeout", f"stopped at the time limit of {limit:g} s", seconds=limit)


def _death(code: int, seconds: float) -> FitRecord:
    message = f"the worker exited with code {code}"
    if -code in set(signal.Signals):
        message = f"the worker was killed by {signal.Signals(-code).name}"
        message += ", as happens when memory runs out" if code == -9 else ""
    return FitRecord("killed", message, seconds=seconds)
