"""Which fits are still to do, and in what order."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import cloudpickle
import numpy as np

from simstudy.cohort import Flags
from simstudy.errors import InputError, one_line
from simstudy.methods.registry import plugin_modules
from simstudy.metrics.monte_carlo import mean
from simstudy.study.execution.fit import Job, Setup
from simstudy.study.outcome import Batch
from simstudy.study.planning.plan import Plan, Series
from simstudy.study.storage.journal import Journal


@dataclass(frozen=True)
class Round:
    """For each series with work left, whether each replication from the first on is missing."""

    missing: dict[int, Flags]
    #: How many of those are stored, but without their scores by subclass.
    again: int = 0

    def __len__(self) -> int:
        return sum(int(np.count_nonzero(flags)) for flags in self.missing.values())

    def notes(self) -> list[str]:
        text = f"{self.again:,} of the fits to do are stored, but lack their scores by subclass."
        return [text] if self.again else []


class Schedule:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._conditions: dict[str, list[Series]] = defaultdict(list)
        self._setups, self._jobs = {}, {}
        packed: dict[tuple[str, int], bytes] = {}
        for series in plan.series:
            condition, labelled = series.condition, series.labelled
            if condition.id not in self._conditions:
                setup = Setup(
                    condition.scenario, condition.estimand, plan.target, plan.options.seed
                )
                self._setups[condition.id] = cloudpickle.dumps(setup)
            self._conditions[condition.id].append(series)
            key = labelled.fingerprint, series.bootstrap
            if key not in packed:
                job = Job(labelled.method, labelled.spec["method"], key[1], labelled.code)
                packed[key] = self._pack(job)
            self._jobs[series.id] = packed[key]

    def _pack(self, job: Job) -> bytes:
        # A plugin's code travels with the job: a remote worker needs no copy of it, and an edit
        # during the run cannot reach a worker.
        modules = plugin_modules(self.plan.catalog)
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            return cloudpickle.dumps(job)
        except Exception as error:
            raise InputError(f"{job.name} cannot be sent to a worker: {one_line(error)}") from error
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)

    def next_round(self, journal: Journal | None, retry_failed: bool = False) -> Round:
        missing = {}
        for series in self.plan.series:
            flags = np.ones(self._goal(series, journal)[0], dtype=bool)
            if journal:
                done = journal.replications(series.id, only_ok=retry_failed)
                flags[done[done <= len(flags)] - 1] = False
            if flags.any():
                missing[series.id] = flags
        return Round(missing)

    def first_round(self, journal: Journal | None) -> Round:
        """With the failures to retry, and the fits to make again for their scores by subclass.

        A fit that was restored from the tables lacks those. The series' old rows by subclass serve
        for as long as they cover all of its good fits.
        """
        missing, again = self.next_round(journal, self.plan.options.retry_failed).missing, 0
        for key in (series.id for series in self.plan.series):
            if not journal or not len(restored := journal.ungrouped(key)):
                continue
            covered = journal.restored_subclasses(key)[0]
            if key in missing or covered < len(journal.replications(key, only_ok=True)):
                flags = missing.get(key, np.zeros(0, dtype=bool))
                missing[key] = np.pad(flags, (0, max(restored.max() - len(flags), 0)))
                missing[key][restored - 1] = True
                again += len(restored)
        return Round(missing, again)

    def imprecise(self, journal: Journal) -> int:
        """The number of series that have not reached the target error."""
        return sum(not self._goal(series, journal)[1] for series in self.plan.series)

    def _goal(self, series: Series, journal: Journal | None) -> tuple[int, bool]:
        """The replications that the stored fits call for, and whether they meet the target error.

        The error is judged only at fixed counts, and only from the replications up to each, so
        the stopping point does not depend on the order in which fits finish.
        """
        options = self.plan.options
        if options.target_mcse is None:
            return series.replications, True
        name = "pehe" if self.plan.target == "individual" else "estimate"
        values: list[float] = []
        for fit in (fit for rows in journal.fits(series.id) for fit in rows) if journal else ():
            if fit["replication"] != len(values) + 1:
                break
            values.append(fit.get(name, np.nan))
        count = min(options.min_replications, series.replications)
        while count <= len(values):
            good = np.count_nonzero(~np.isnan(values[:count]))
            # A few good fits among many failures say little about the error.
            enough = good >= min(options.min_replications, series.replications)
            if enough and mean(np.array(values[:count])).mcse <= options.target_mcse:
                return count, True
            if count == series.replications:
                break
            count = min(math.ceil(1.2 * count), series.replications)
        return count, False

    def batches(self, work: Round) -> Iterator[Batch]:
        """Replication by replication across conditions, so that a partial run is a smaller study."""
        missing = work.missing
        conditions = {
            condition: ids for condition, members in self._conditions.items()
            if (ids := [series.id for series in members if series.id in missing])
        }  # fmt: skip
        first = min((int(flags.argmax()) for flags in missing.values()), default=0)
        for at in range(first, max(map(len, missing.values()), default=0)):
            for condition, ids in conditions.items():
                due = [i for i in ids if at < len(missing[i]) and missing[i][at]]
                if due:
                    jobs = tuple((i, self._jobs[i]) for i in due)
                    yield Batch(self._setups[condition], at + 1, jobs, self.plan.options.time_limit)
