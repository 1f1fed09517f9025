"""After a run: score its fits by further metrics, and give one fit's effects."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from simstudy.cohort import Ints
from simstudy.errors import InputError, counted, warn
from simstudy.metrics import registry
from simstudy.metrics.metric import FAILED, Metric, Score
from simstudy.metrics.scoring import Kept
from simstudy.render.terminal import tell
from simstudy.settings import construct
from simstudy.study.backlog import Backlog, redrawn
from simstudy.study.execution import parcel, replay, runner
from simstudy.study.outcome import Batch, Finished
from simstudy.study.planning.options import Options
from simstudy.study.storage import admission
from simstudy.study.storage.journal import other_fit
from simstudy.study.storage.kept import KeptEffects
from simstudy.study.storage.manifest import Manifest, metric_records, with_metrics
from simstudy.study.storage.recovery import Holdings
from simstudy.study.storage.store import Store, reopen_store, stored_manifest, system_errors

#: The replications of each series that a metric is tried on, before all are fitted again.
_TRIAL = 3


class _Refits:
    """Stored series, ready for workers. Making it refuses code that is missing or has changed."""

    def __init__(
        self,
        folder: Path,
        manifest: Manifest,
        series: Collection[int],
        config_dir: str | None,
        **wanted: Any,
    ) -> None:
        self._catalog = replay.catalog_of(folder, manifest, config_dir)
        self._scenarios, self._setups, self._jobs = {}, {}, {}
        for item in (item for item in manifest["series"] if item["id"] in series):
            key, label = item["scenario"], manifest["methods"][item["method"]]["label"]
            try:
                setup, job = replay.rebuild(folder, manifest, key, label, config_dir)
            except InputError as error:
                raise InputError(
                    f"the effects of {label} were not kept, and it cannot be fitted again: {error}"
                ) from None
            self._scenarios[item["id"]], self._setups[key] = key, replace(setup, **wanted)
            self._jobs[item["id"]] = parcel.pack(job, self._catalog)

    def batches(self, replications: Mapping[int, Ints | list[int]]) -> Iterator[Batch]:
        jobs = defaultdict(list)
        for series, numbers in replications.items():
            for number in numbers:
                jobs[int(number), self._scenarios[series]].append((series, self._jobs[series]))
        packed = {}
        for (number, key), due in sorted(jobs.items()):
            setup = self._setups[key]
            if key not in packed or setup.scenario.replications:  # a file travels with its batch
                scenario = setup.scenario.for_worker(number)
                packed[key] = parcel.pack(replace(setup, scenario=scenario), self._catalog)
            yield Batch(packed[key], number, tuple(due), None)


def score(
    folder: Path,
    specs: Sequence[Any],
    chosen: Collection[int] | None,
    replace: bool,
    jobs: int | None,
    config_dir: str | None,
) -> list[str]:
    """Add metrics to the `chosen` series, or to all, and return their names.

    Scores go to the journal as they are made, so a call that is stopped loses none. The tables
    and run.json change only at the end.
    """
    if not specs:
        raise InputError("name a metric, such as calibration_slope or module.function")
    options = construct(Options, {"jobs": jobs, "replace": replace}, "")
    run = stored_manifest(folder)
    catalog = replay.catalog_of(folder, run, config_dir)
    metrics = registry.build_all(catalog, specs, run["target"])

    def series_of(manifest: Manifest) -> list[dict[str, Any]]:
        return [item for item in manifest["series"] if chosen is None or item["id"] in chosen]

    discarded: list[str] = []

    def check(held: Holdings) -> None:
        admission.check_names(metrics, (), held.manifest, held.journal)
        named = {item["id"] for item in series_of(held.manifest)}
        discarded.extend(admission.superseded(held, metrics, named, options.replace))

    with reopen_store(folder, check) as store:
        run = store.manifest
        backlog = Backlog(run, store.journal, store.kept, series_of(run), metrics, retry=True)
        again = backlog.refits()
        refits = _Refits(folder, run, again, config_dir, metrics=metrics)
        backlog.score(lambda key: replay.rebuild_scenario(folder, run, key, config_dir))
        if again:
            count = counted(sum(map(len, again.values())), "fit")
            tell(f"Making {count} again, since their effects were not kept.")
            with closing(runner.open_pool(options)) as pool:
                for part in (slice(_TRIAL), slice(_TRIAL, None)):
                    due = {series: numbers[part] for series, numbers in again.items()}
                    _store(pool.run(refits.batches(due)), store, metrics)
                    backlog.check()
        else:
            backlog.check()
        store.publish(with_metrics(run, metric_records(metrics)))
        tell(*(f"replace=true discards {scores}." for scores in discarded), *backlog.notes())
    standard = [spec for spec in specs if isinstance(spec, str) and spec in registry.STANDARD]
    return [*standard, *(metric.name for metric in metrics)]


def _store(fits: Iterator[Finished | None], store: Store, metrics: Sequence[Metric]) -> None:
    waiting: list[Finished] = []
    due = 0.0
    try:
        for fit in filter(None, fits):
            if (record := fit.outcome).status != "ok":
                cause = f"{FAILED}its effects were not kept, and a refit failed: {record.message}"
                scores: dict[str, Score] = {metric.fingerprint: cause for metric in metrics}
                fit = fit._replace(outcome=replace(record, scores=scores))
            waiting.append(fit)
            if time.monotonic() >= due:
                ready, waiting, due = waiting, [], time.monotonic() + 1
                store.add(ready)
    finally:
        store.add(waiting)


def _refitted(
    folder: Path, manifest: Manifest, series: int, fit: dict[str, Any], config_dir: str | None
) -> Kept:
    refits = _Refits(folder, manifest, [series], config_dir, keep="effects")
    with closing(runner.open_pool(Options(jobs=1))) as pool:
        (made,) = filter(None, pool.run(refits.batches({series: [fit["replication"]]})))
    record = made.outcome
    if not record.kept or other_fit(fit, record.values):
        raise InputError(
            f"the effects of {fit['method']} were not kept, and fitting it again "
            + (f"failed: {record.message}" if record.message else "gave other numbers")
        )
    return record.kept


def effects(
    folder: Path,
    manifest: Manifest,
    series: dict[str, Any],
    fit: dict[str, Any],
    config_dir: str | None,
) -> pd.DataFrame:
    """The subjects of a good fit, which is given as its row of replications.parquet."""
    with system_errors(folder, "read"), closing(KeptEffects(folder, manifest)) as stored:
        kept = stored.read(series["id"], fit)
    values = (kept or _refitted(folder, manifest, series["id"], fit, config_dir)).named()
    names = {"estimate": "effect", "truth": "true_effect"}
    frame = pd.DataFrame(values).rename(columns=names)
    try:
        scenario = replay.rebuild_scenario(folder, manifest, series["scenario"], config_dir)
        drawn = redrawn(manifest, series["scenario"], scenario, fit)
    except InputError as error:
        warn([f"The kept effects come without their covariates: {error}"])
        return frame
    (x, truth), cohort = drawn.subjects, drawn.cohort
    if truth.propensity is not None:
        frame["true_propensity"] = truth.propensity
    if not manifest.get("test_n"):
        observed = {"treatment": cohort.treatment.astype(int), "time": cohort.time}
        frame = pd.DataFrame(observed | {"event": cohort.event.astype(int)}).join(frame)
    columns = [f"x_{name}" if name in frame else name for name in cohort.names]
    return pd.DataFrame(x, columns=columns, copy=True).join(frame)
