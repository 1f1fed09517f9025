"""Fan batches out over this machine's cores with joblib."""

import queue
import threading
from collections.abc import Iterable, Iterator

from joblib import Parallel, cpu_count, delayed

from simstudy.study.execution.supervisor import Supervisor
from simstudy.study.outcome import Batch, Finished


class LocalPool:
    """Each joblib thread supervises one worker process.

    joblib's own process pool gives up on every task in flight when one worker dies, and cannot
    limit the time of a single task.
    """

    def __init__(self, jobs: int | None) -> None:
        self.size = jobs or cpu_count()
        self._supervisors = [Supervisor() for _ in range(self.size)]
        self._closed = False

    def run(self, batches: Iterable[Batch]) -> Iterator[Finished | None]:
        """Yield fits as they finish, and None at least twice a second while none does."""
        finished: queue.SimpleQueue[Finished | BaseException | None] = queue.SimpleQueue()
        pending, turn = iter(batches), threading.Lock()

        def serve(supervisor: Supervisor, offset: float) -> None:
            while not self._closed:
                with turn:
                    batch = next(pending, None)
                if batch is None:
                    return
                # Each worker starts at another method, so that they compile different kernels.
                first, offset = int(offset * len(batch.jobs)), 0.0
                batch = batch._replace(jobs=batch.jobs[first:] + batch.jobs[:first])
                for fit in supervisor.run(batch):
                    finished.put(fit)

        def fan_out() -> None:
            try:
                threads = Parallel(n_jobs=self.size, backend="threading", batch_size=1)
                threads(
                    delayed(serve)(supervisor, at / self.size)
                    for at, supervisor in enumerate(self._supervisors)
                )
                finished.put(None)
            except BaseException as error:
                finished.put(error)

        # In the background, so that the caller can store results and answer Ctrl-C meanwhile.
        threading.Thread(target=fan_out, daemon=True).start()
        while True:
            try:
                item = finished.get(timeout=0.2)
            except queue.Empty:
                yield None
                continue
            if item is None:
                return
            if isinstance(item, BaseException):
                raise item
            yield item

    def close(self) -> None:
        self._closed = True
        for supervisor in self._supervisors:
            supervisor.close()
