"""A worker process: read batches from standard input, and answer with one outcome per fit."""

import faulthandler
import os
import pickle
import queue
import signal
import sys
import threading
import time
from dataclasses import replace
from functools import lru_cache, partial
from typing import IO, Any

from simstudy.errors import FunctionError, RunError
from simstudy.imports import after_import
from simstudy.study.execution.fit import (
    Replication,
    Stopwatch,
    attempt,
    classify,
    exempt_compiling,
    preload,
)
from simstudy.study.outcome import Batch, FitRecord

_load_job, _load_setup = (lru_cache(maxsize=2048)(pickle.loads) for _ in range(2))


def _listen(pipe: IO[bytes], batches: "queue.SimpleQueue[Batch]") -> None:
    """The pipe closes when the runner ends, however it ends; a fit in progress ends with it."""
    try:
        while True:
            batches.put(pickle.load(pipe))
    finally:
        if hasattr(os, "killpg"):
            os.killpg(os.getpid(), signal.SIGKILL)
        os._exit(0)


def _hold(lifeline: int) -> None:
    """Have Linux kill our process group when this pipe closes.

    `_listen` cannot while a fit is stuck in compiled code that keeps the interpreter to itself.
    """
    if sys.platform == "linux":
        import fcntl

        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _set_alarm(limit: float | None, answers: IO[Any], used: float | None) -> None:
    # This watchdog is a C thread, so it also ends a fit that never releases the interpreter.
    # Its last words take the place of the fit's answer, and tell the supervisor the cause.
    if limit is not None:
        faulthandler.cancel_dump_traceback_later()
        if used is not None:
            faulthandler.dump_traceback_later(max(limit - used, 1e-3), exit=True, file=answers)


def main() -> None:
    for lifeline in sys.argv[1:]:
        _hold(int(lifeline))
    # A batch scheduler sends SIGTERM to every process of a job. That is no fit's failure.
    signal.signal(signal.SIGTERM, lambda *_: None)
    # Move the pipes aside, so that a method can print or read without touching them.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    sink = open(os.devnull, "r+b")  # noqa: SIM115
    os.dup2(sink.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr

    def disown() -> None:
        """A method's own children must not keep our pipe open, and it must be able to end them."""
        os.dup2(sink.fileno(), answers.fileno())
        signal.signal(signal.SIGTERM, signal.SIG_DFL)

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=disown)
    batches: queue.SimpleQueue[Batch] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, batches), daemon=True).start()

    def answer(message: FitRecord | RunError | None) -> None:
        answers.write(pickle.dumps(message))
        answers.flush()

    after_import("pytensor", exempt_compiling)
    replication = None
    while True:
        batch = batches.get()
        if replication and replication.setup.scenario.replications:  # its setup holds its file
            _load_setup.cache_clear()
        answer(None)  # from here on, a death is a fit's doing
        for _, packed in batch.jobs:
            start = time.perf_counter()
            try:
                parcels = _load_setup(batch.setup), _load_job(packed)
                for parcel in parcels:
                    parcel.check_files()
                setup, job = parcels[0].opened, parcels[1].opened
                preload(job.method)
                loading = time.perf_counter() - start
                if (
                    not replication
                    or replication.setup is not setup
                    or replication.number != batch.replication
                ):
                    replication = None  # free one cohort before drawing the next
                    replication = Replication(setup, batch.replication)
                start = time.perf_counter()
                stopwatch = Stopwatch(partial(_set_alarm, batch.time_limit, answers))
                outcome = attempt(replication, job, stopwatch)
                compiling = time.perf_counter() - start - stopwatch.used
                outcome = replace(outcome, warm_up=loading + compiling)
                for parcel in parcels:
                    parcel.check_files()
            except RunError as error:  # the machine's fault, and not the fit's
                answer(error)
                break
            except ModuleNotFoundError as error:
                answer(RunError(f"a worker lacks the module {error.name}, which the study needs"))
                break
            except (Exception, SystemExit) as error:
                status, message = classify(error)
                at_fault = status == "error" or isinstance(error, FunctionError)
                outcome = FitRecord(status, message, fault=message if at_fault else "")
            answer(outcome)
            if outcome.status == "out_of_memory":  # the rest of the batch goes to a new worker
                break


if __name__ == "__main__":
    main()
