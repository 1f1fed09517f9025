"""Which fits are still to do, and in what order."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from simstudy.cohort import Flags
from simstudy.metrics.monte_carlo import mean
from simstudy.metrics.registry import monitored
from simstudy.study import backlog
from simstudy.study.execution.fit import Job, Setup
from simstudy.study.execution.parcel import pack
from simstudy.study.outcome import Batch, Finished
from simstudy.study.planning.plan import Plan, Series
from simstudy.study.storage.journal import Journal


@dataclass(frozen=True)
class Round:
    """For each series with work left, whether each replication from the first on is missing."""

    missing: dict[int, Flags]
    #: How many of those are stored, but without some of their scores or effects.
    again: int = 0

    def __len__(self) -> int:
        return sum(int(np.count_nonzero(flags)) for flags in self.missing.values())

    def without(self, fits: Iterable[Finished]) -> "Round":
        missing = {key: flags.copy() for key, flags in self.missing.items()}
        for fit in fits:
            missing.get(fit.series, np.zeros(0))[fit.replication - 1 : fit.replication] = False
        return Round({key: flags for key, flags in missing.items() if flags.any()})

    def notes(self) -> list[str]:
        text = (
            f"{self.again:,} of the fits to do are stored, and are made again for scores or "
            "effects that they lack."
        )
        return [text] if self.again else []


class Schedule:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._conditions: dict[str, list[Series]] = defaultdict(list)
        self._setups: dict[str, tuple[Setup, bytes]] = {}
        self._jobs: dict[int, bytes] = {}
        options, packed = plan.options, dict[tuple[str, int], bytes]()
        for series in plan.series:
            condition, labelled = series.condition, series.labelled
            if condition.id not in self._conditions:
                setup = Setup(
                    *(condition.scenario, condition.estimand, plan.target, options.seed),
                    *(plan.metrics, options.test_n, options.keep),
                )
                self._setups[condition.id] = setup, pack(setup, plan.catalog)
            self._conditions[condition.id].append(series)
            if (key := (labelled.fingerprint, series.bootstrap)) not in packed:
                job = Job(labelled.method, labelled.name, series.bootstrap, labelled.code)
                packed[key] = pack(job, plan.catalog)
            self._jobs[series.id] = packed[key]

    def _setup(self, condition: str, replication: int) -> bytes:
        setup, packed = self._setups[condition]
        if setup.scenario.replications is None:
            return packed
        scenario = setup.scenario.for_worker(replication)
        return pack(replace(setup, scenario=scenario), self.plan.catalog)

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
        """With the failures to retry, and the fits to make again for what they lack.

        A fit that was restored from the tables lacks its scores by subclass. The series' old rows
        by subclass serve for as long as they cover all of its good fits.
        """
        missing = self.next_round(journal, self.plan.options.retry_failed).missing
        if not journal:
            return Round(missing)
        again = dict(backlog.refits(self.plan, journal))
        for key in (series.id for series in self.plan.series):
            if len(restored := journal.ungrouped(key)):
                covered = journal.restored_subclasses(key)[0]
                if key in missing or covered < len(journal.replications(key, only_ok=True)):
                    again[key] = np.union1d(again.get(key, restored), restored)
        for key, numbers in again.items():
            flags = missing.get(key, np.zeros(0, dtype=bool))
            missing[key] = np.pad(flags, (0, max(numbers.max(initial=0) - len(flags), 0)))
            missing[key][numbers - 1] = True
        return Round(missing, sum(map(len, again.values())))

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
        name = monitored(self.plan.target)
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
        """Replication by replication across conditions: a partial run is a smaller study."""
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
                    setup = self._setup(condition, at + 1)
                    yield Batch(setup, at + 1, jobs, self.plan.options.time_limit)
