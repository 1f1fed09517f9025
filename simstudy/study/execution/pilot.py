"""A dry run: the grid, and the time that a short pilot predicts for it. Nothing is written."""

import time
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import replace

import numpy as np
from joblib import cpu_count

from simstudy.errors import counted
from simstudy.render.terminal import aligned
from simstudy.study.execution.progress import duration, resampled, target_line
from simstudy.study.execution.runner import open_pool
from simstudy.study.execution.schedule import Round, Schedule
from simstudy.study.execution.trial import trial
from simstudy.study.planning.plan import Plan, Series
from simstudy.study.storage.manifest import extended
from simstudy.study.storage.store import preview, system_errors
from simstudy.study.summary import scenario_titles

#: The pilot stops after this long, once it has a time for each method at each sample size.
_SECONDS = 15.0
#: What a fit costs outside the method: drawing the cohort, messages and storage.
_OVERHEAD = 0.002
_MOST_LINES = 100


def _kind(series: Series) -> tuple[object, ...]:
    scenario = series.condition.scenario
    return series.labelled.label, scenario.name, scenario.settings["n"], series.bootstrap


def dry_run_lines(plan: Plan) -> list[str]:
    # With a target error the number of fits is not known, so predict for the maximum.
    schedule = Schedule(replace(plan, options=replace(plan.options, target_mcse=None)))
    with system_errors(plan.folder, "read"), preview(plan) as (held, replaced):
        work = schedule.first_round(held.journal if held else None)
    notes = [*(held.warnings() if held else ()), *replaced.lines("would discard"), *work.notes()]
    left = {key: int(flags.sum()) for key, flags in work.missing.items()}

    shared, titles = scenario_titles(extended(None, plan))
    conditions: dict[str, list[Series]] = defaultdict(list)
    for series in plan.series:
        conditions[series.condition.id].append(series)
    grid = [
        [
            titles[key] or "(the only one)",
            str(len(members)),
            f"{max(s.replications for s in members):,}",
            f"{sum(left.get(s.id, 0) for s in members):,}",
        ]
        for key, members in conditions.items()
    ]
    lines = [counted(len(conditions), "scenario") + (f": {shared}" if shared else "")]
    lines += [target_line(plan), ""]
    lines += aligned([["scenario", "methods", "replications", "fits to do"], *grid[:_MOST_LINES]])
    if len(grid) > _MOST_LINES:
        lines.append(f"... and {len(grid) - _MOST_LINES:,} more")
    lines += ["", *notes] if notes else []
    if not left:
        return [*lines, "", f"Nothing is left to do in {plan.folder}."]

    todo = [series for series in plan.series if series.id in left]
    seconds, failed, resamples, workers = _pilot(plan, schedule, todo, left)
    total: dict[str, float] = defaultdict(float)
    count = Counter[str]()
    for series in todo:
        total[series.labelled.label] += left[series.id] * (seconds[_kind(series)] + _OVERHEAD)
        count[series.labelled.label] += left[series.id]
    rows = [
        [
            label,
            f"{count[label]:,}",
            f"{resamples[label]:,}",
            duration(spent / count[label]),
            duration(spent),
            str(failed[label]),
        ]
        for label, spent in total.items()
    ]
    header = ["method", "fits to do", "resamples", "per fit", "on one core", "pilot failures"]
    lines += ["", *aligned([header, *rows])]
    most = "at most " if plan.options.target_mcse else ""
    predicted = f"{duration(sum(total.values()) / workers)} on {counted(workers, 'worker')}"
    return [*lines, "", f"{most}{count.total():,} fits: about {predicted}, into {plan.folder}"]


def _pilot(
    plan: Plan, schedule: Schedule, todo: list[Series], left: dict[int, int]
) -> tuple[dict[tuple[object, ...], float], Counter[str], Counter[str], int]:
    """Mean seconds for each kind of fit, failures and resamples by method, and the workers."""
    by_id, timed = {series.id: series for series in todo}, defaultdict(list)
    failed, resamples = Counter[str](), Counter[str]()
    # One series of each kind first; then, while there is time, a tenth of the rest.
    first = {
        series.id: np.ones(1, bool) for series in {_kind(s): s for s in reversed(todo)}.values()
    }
    more = {key: np.arange(min(1 + count // 10, 20)) > 0 for key, count in left.items()}
    # Workers beyond the cores add no speed.
    jobs = plan.options.jobs and min(plan.options.jobs, cpu_count())
    with closing(open_pool(replace(plan.options, jobs=jobs))) as pool:
        trial(schedule, pool.run)  # a dry run refuses whatever the run would
        deadline = time.monotonic() + _SECONDS
        for work in (first, more):
            for fit in pool.run(schedule.batches(Round(work))):
                if fit:
                    series = by_id[fit.series]
                    timed[_kind(series)].append(np.nan_to_num(fit.outcome.seconds))
                    failed[series.labelled.label] += fit.outcome.status != "ok"
                    if resampled(fit):
                        resamples[series.labelled.label] = series.bootstrap
                if work is more and time.monotonic() > deadline:
                    break
        workers = max(pool.size, 1)
    seconds = {kind: float(np.mean(times)) for kind, times in timed.items()}
    return seconds, failed, resamples, workers
