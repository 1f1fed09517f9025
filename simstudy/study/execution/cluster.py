"""Fan batches out over a Dask cluster. Code and results travel through its scheduler."""

import logging
import math
import pickle
import queue
import threading
import time
import uuid
from collections import deque
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from simstudy.config.plugins import require
from simstudy.errors import InputError, RunError, one_line
from simstudy.study.execution import versions
from simstudy.study.execution.supervisor import Supervisor
from simstudy.study.outcome import Batch, Finished, FitRecord

#: A task hands back what it has once this many seconds have passed, so that it reaches the disk.
_SLICE = 2.0
#: A worker process that no task has used for this many seconds is ended.
_IDLE = 30.0
_CONNECT = 10.0

#: Each with the run that it served. Another run's plugin may differ under the same module name.
_idle: list[tuple[Supervisor, threading.Timer, str]] = []
_idle_lock = threading.Lock()
_log = logging.getLogger("distributed.client")


def _retire(supervisor: Supervisor) -> None:
    with _idle_lock:
        unused = [entry for entry in _idle if entry[0] is supervisor]
        for entry in unused:
            _idle.remove(entry)
    if unused:
        supervisor.close()


@lru_cache(maxsize=64)
def _require(software: tuple[tuple[str, str], ...], worker: str, run: str) -> None:
    """Once in each run, because reading the versions takes longer than a quick fit."""
    versions.require(dict(software), worker)


def run_slice(batch: Batch, software: dict[str, str], run: str) -> tuple[list[Finished], str]:
    """On a Dask worker: run the batch's first fits in a supervised process, as a local run does."""
    from distributed import get_worker

    worker = get_worker()
    _require(tuple(software.items()), worker.address, run)
    task = worker.state.tasks.get(worker.get_current_task())
    with _idle_lock:
        if ours := next((entry for entry in reversed(_idle) if entry[2] == run), None):
            _idle.remove(ours)
            ours[1].cancel()
    supervisor = ours[0] if ours else Supervisor()

    finished: list[Finished] = []
    done = threading.Event()

    def watch() -> None:  # Dask cannot interrupt a task whose client has gone
        while not done.wait(0.5):
            if task is not None and task.state == "cancelled":
                return supervisor.close()

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    try:
        for job in batch.jobs:
            finished += supervisor.run(batch._replace(jobs=(job,)))
            if time.perf_counter() - start > _SLICE:
                break
    finally:
        done.set()
    if not supervisor.closed:
        timer = threading.Timer(_IDLE, _retire, [supervisor])
        timer.daemon = True
        with _idle_lock:
            _idle.append((supervisor, timer, run))
        timer.start()
    return finished, worker.address


def _without_traceback(record: logging.LogRecord) -> bool:
    """Dask logs a lost connection with its traceback, and we report that in one line."""
    return not record.exc_info


class ClusterPool:
    def __init__(self, address: str) -> None:
        require("distributed", "dask", "scheduler=")
        from distributed import Client

        try:
            self._client = Client(address, timeout=_CONNECT, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"no Dask scheduler answers at {address}: {one_line(error)}") from None
        #: The threads that the cluster had when last asked; workers may come and go.
        self.size = 0
        self._run = uuid.uuid4().hex
        self._software = versions.installed(versions.LIBRARIES)
        self._seen: set[int] = set()
        _log.addFilter(_without_traceback)

    def _software_for(self, batch: Batch) -> dict[str, str]:
        """The versions to insist on, with those of the libraries that users' code imports."""
        for series, packed in batch.jobs:
            if series not in self._seen:
                self._seen.add(series)
                imported = pickle.loads(packed).libraries | pickle.loads(batch.setup).libraries
                libraries = versions.providers(imported)
                if new := libraries - self._software.keys():
                    self._software = self._software | versions.installed(new)
        return self._software

    def run(self, batches: Iterable[Batch]) -> Iterator[Finished | None]:
        """Yield fits as they finish, and None at least twice a second while none does."""
        from distributed import KilledWorker

        pending = iter(batches)
        running: dict[Any, Batch] = {}
        arrived: queue.SimpleQueue[Any] = queue.SimpleQueue()
        # Dask blames every task that was on a worker when it died. So a blamed fit is tried
        # again with nothing else of ours running, before the deaths are put down to it.
        suspects: deque[Batch] = deque()
        on_trial, counted = None, -math.inf

        def submit(batch: Batch, where: str | None = None) -> Any:
            future = self._client.submit(
                run_slice, batch, self._software_for(batch), self._run,
                key=f"fit-{uuid.uuid4().hex}", priority=-batch.replication,
                workers=where, allow_other_workers=bool(where),
            )  # fmt: skip
            running[future] = batch
            future.add_done_callback(arrived.put)
            return future

        try:
            while True:
                if time.monotonic() - counted > 2:
                    self.size, counted = sum(self._client.nthreads().values()), time.monotonic()
                if suspects and not running:
                    on_trial = submit(suspects.popleft())
                room = 0 if suspects or on_trial is not None else 2 * self.size + 2
                while len(running) < room and (fresh := next(pending, None)):
                    submit(fresh)
                if not running:
                    return
                try:
                    future = arrived.get(timeout=0.2)
                except queue.Empty:
                    yield None
                    continue
                batch, tried = running.pop(future), future is on_trial
                on_trial = None if tried else on_trial
                try:
                    finished, where = future.result()
                except KilledWorker:
                    if tried:
                        outcome = FitRecord("killed", "it killed every Dask worker that ran it")
                        yield Finished(batch.jobs[0][0], batch.replication, outcome)
                    else:
                        suspects += (batch._replace(jobs=(job,)) for job in batch.jobs)
                    continue
                finally:
                    future.release()
                if rest := batch.jobs[len(finished) :]:
                    submit(batch._replace(jobs=rest), where)
                yield from finished
        except RunError:
            raise
        except Exception as error:  # Dask has many ways to say that its scheduler has gone
            reason = f"{type(error).__name__}: {one_line(error)[:300]}"
            raise RunError(
                f"the Dask cluster failed ({reason}). Everything stored so far is intact; check "
                "that the scheduler and the workers run and have simstudy, then repeat the command"
            ) from error

    def close(self) -> None:
        self._client.close(timeout=2)
        _log.removeFilter(_without_traceback)
