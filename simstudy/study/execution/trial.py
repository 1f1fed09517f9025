"""Try a user's functions on one cohort, on a worker, before anything is written."""

import time
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from simstudy.errors import InputError
from simstudy.render.terminal import tell
from simstudy.study.execution.schedule import Round, Schedule
from simstudy.study.outcome import Batch, Finished
from simstudy.study.planning.plan import Series
from simstudy.study.storage.manifest import metrics_of
from simstudy.study.storage.store import preview, system_errors

#: A trial that takes longer than this says what it is doing.
_QUIET_SECONDS = 10.0


def trial(
    schedule: Schedule, run: Callable[[Iterable[Batch]], Iterator[Finished | None]]
) -> list[Finished]:
    """The trial's fits, which are fits of the run. Raises InputError if a function is at fault.

    An honest failure, a crash or a timeout is stored as it would be in the run.
    """
    plan = schedule.plan
    if not (needed := _needed(schedule)):
        return []
    batches = (
        batch
        for key, replication in needed.items()
        for batch in schedule.batches(Round({key: np.arange(replication) == replication - 1}))
    )
    by_id, fits = {series.id: series for series in plan.series}, []
    notice = time.monotonic() + _QUIET_SECONDS
    for fit in run(batches):
        if fit and fit.outcome.fault:
            raise InputError(_message(by_id[fit.series], fit))
        fits += [fit] if fit else []
        if time.monotonic() > notice:
            tell("Trying your functions on one cohort before the run starts.")
            notice = float("inf")
    return fits


def _message(series: Series, fit: Finished) -> str:
    scenario = series.condition.scenario
    return (
        f"{fit.outcome.fault.rstrip('.')}. This was in a trial of {series.labelled.label} on "
        f"replication {fit.replication} of {scenario.name}, with n={scenario.settings['n']}; "
        "nothing has been written"
    )


def _needed(schedule: Schedule) -> dict[int, int]:
    """The replication to try in each series, for the functions that the folder has not yet seen."""
    plan = schedule.plan
    metrics = {metric.fingerprint for metric in plan.metrics if metric.code}
    if not metrics and not any(_functions(series) for series in plan.series):
        return {}
    with system_errors(plan.folder, "read"), preview(plan) as (held, _):
        missing = schedule.first_round(held.journal if held else None).missing
        counts = held.journal.counts() if held else {}
        if held and counts:
            metrics -= {record["fingerprint"] for record in metrics_of(held.manifest).values()}
    seen = {name for series in plan.series if counts.get(series.id) for name in _functions(series)}
    todo = [series for series in plan.series if series.id in missing]
    needed = {}
    for series in todo:
        # Each method is scored, since one may fail or lack what a metric asks for.
        scored = metrics and series.condition.id == todo[0].condition.id
        if scored or _functions(series) - seen:
            seen |= _functions(series)
            needed[series.id] = int(missing[series.id].argmax()) + 1
    return needed


def _functions(series: Series) -> set[tuple[str, str]]:
    """Names for the scenario and the method of a series, where they are a user's functions."""
    scenario, labelled = series.condition.scenario, series.labelled
    found = {("scenario", scenario.name)} if scenario.code else set()
    return found | ({("method", labelled.label)} if labelled.code.function else set())
