"""Carry out a plan: hand its missing fits to a pool, and store each one as it finishes."""

import signal
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Protocol

from simstudy.errors import Interrupted
from simstudy.render.terminal import tell
from simstudy.study import backlog
from simstudy.study.command import spelt
from simstudy.study.execution.local import LocalPool
from simstudy.study.execution.progress import Progress, target_line
from simstudy.study.execution.schedule import Schedule
from simstudy.study.execution.trial import trial
from simstudy.study.outcome import Batch, Finished
from simstudy.study.planning.options import Options
from simstudy.study.planning.plan import Plan
from simstudy.study.storage.store import Store, open_store

_COMMIT_SECONDS = 1.0
_EXPORT_SECONDS = 60.0
#: The tables of this many fits are written in a second or two.
_QUICK_EXPORT = 20_000


class Pool(Protocol):
    @property
    def size(self) -> int: ...

    def run(self, batches: Iterable[Batch]) -> Iterator[Finished | None]: ...

    def close(self) -> None: ...


def open_pool(options: Options) -> Pool:
    if options.scheduler:
        from simstudy.study.execution.cluster import ClusterPool

        return ClusterPool(options.scheduler)
    return LocalPool(options.jobs)


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Turn the first Ctrl-C or SIGTERM into a flag, so that it cannot cut a write short."""
    stop = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield stop
        return

    def request(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    before = {number: signal.signal(number, request) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def execute(plan: Plan) -> int:
    """Return the number of fits that had to be made."""
    schedule = Schedule(plan)
    with ExitStack() as stack:
        pool = stack.enter_context(closing(open_pool(plan.options)))
        tried = trial(schedule, pool.run)
        store = stack.enter_context(open_store(plan))
        backlog.score_stored(store, plan)
        with _stop_requests() as stop, closing(Progress(plan, lambda: pool.size)) as progress:
            work = schedule.first_round(store.journal)
            tell(*work.notes())
            if len(work) and plan.resamples:
                tell(target_line(plan))
            if tried:
                store.add(tried)
                work = work.without(tried)
                work = work if len(work) else schedule.next_round(store.journal)
            while len(work) and not stop.is_set():
                progress.expect(len(work))
                _collect(pool.run(schedule.batches(work)), store, progress, stop)
                work = schedule.next_round(store.journal)
            pool.close()
        if plan.target == "average" and not stop.is_set():  # these are scored from the stored rows
            backlog.score_stored(store, plan)
        # A large export would keep Ctrl-C waiting, and the next command does it anyway.
        stored = sum(store.journal.counts().values())
        if not stop.is_set() or stored <= _QUICK_EXPORT:
            store.export()
        tell(*backlog.notes(store, plan))
        if not stop.is_set() and (short := schedule.imprecise(store.journal)):
            print(
                f"{short:,} of {len(plan.series):,} pairs of scenario and method have not reached "
                f"target_mcse={plan.options.target_mcse:g}; raise replications= to go on.",
                file=sys.stderr,
            )
    if stop.is_set():
        raise Interrupted(
            f"Stopped, with {stored:,} fits stored in {plan.folder}. To go on, repeat the "
            f"{'call' if plan.python else 'command'}: {spelt(plan.words, plan.python)}"
        )
    return len(tried) + progress.done


def _collect(
    fits: Iterator[Finished | None], store: Store, progress: Progress, stop: threading.Event
) -> None:
    waiting: list[Finished] = []
    next_commit, next_export = 0.0, time.monotonic() + _EXPORT_SECONDS
    try:
        for fit in fits:
            if fit:
                waiting.append(fit)
            progress.advance(fit)
            if stop.is_set():
                break
            now = time.monotonic()
            if waiting and now >= next_commit:
                ready, waiting = waiting, []
                store.add(ready)
                next_commit = now + _COMMIT_SECONDS
                # Keep the tables fresh for anyone who looks, while that is quick enough not to
                # hold up the journal.
                if now >= next_export:
                    if quick := sum(store.journal.counts().values()) <= 2 * _QUICK_EXPORT:
                        store.export()
                        quick = time.monotonic() - now < 3
                    next_export = now + _EXPORT_SECONDS if quick else float("inf")
    finally:
        if waiting:
            store.add(waiting)
