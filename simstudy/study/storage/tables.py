"""The three Parquet tables of a run, written from its journal in bounded memory."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from simstudy.cohort import Floats
from simstudy.config.catalog import Catalog
from simstudy.errors import InputError, one_line
from simstudy.files import explain, replacing, set_aside
from simstudy.metrics import average, individual, registry
from simstudy.metrics.individual import SCORES, SUBCLASSES
from simstudy.metrics.monte_carlo import Summary, mean
from simstudy.metrics.scoring import score_fit
from simstudy.render.terminal import tell
from simstudy.scenarios.model import case_name
from simstudy.study.columns import METRICS, SUBCLASS_METRICS, VALUES, message_column
from simstudy.study.storage import inventory
from simstudy.study.storage.inventory import NAMES
from simstudy.study.storage.journal import Journal
from simstudy.study.storage.manifest import Manifest, Pair, estimand_of, metrics_of, score_keys

_ROW_GROUP = 10_000
_GROUP_SCORES = 200_000  # replications times subclasses held at once
_COUNTS = {"n_ok": pa.int64(), "n_failed": pa.int64()}


def read_table(folder: Path, name: str, **options: Any) -> pd.DataFrame:
    try:
        # Absolute, because pyarrow takes a relative path with a colon for a URI.
        return pd.read_parquet(folder.absolute() / f"{name}.parquet", **options)
    except (OSError, ValueError) as error:
        reason = explain(error) if isinstance(error, OSError) else one_line(error)
        raise InputError(f"cannot read {folder / name}.parquet: {reason}") from None


def scenario_table(manifest: Manifest) -> pa.Table:
    """One row for each scenario: the columns that every table begins with."""
    scenarios = list(manifest["scenarios"].values())
    columns = {
        "scenario_id": pa.array(manifest["scenarios"].keys(), pa.string()),
        "scenario": pa.array([scenario["name"] for scenario in scenarios], pa.string()),
    }
    for key in dict.fromkeys(key for scenario in scenarios for key in scenario["settings"]):
        values = [scenario["settings"].get(key) for scenario in scenarios]
        if len({type(value) for value in values if value is not None}) > 1:
            values = [None if value is None else case_name(value) for value in values]
        columns[key] = pa.array(values)
    estimands = [estimand_of(scenario) for scenario in scenarios]
    columns["estimand"] = pa.array([estimand.name for estimand in estimands], pa.string())
    columns["horizon"] = pa.array([estimand.horizon for estimand in estimands], pa.float64())
    quantiles = [estimand.at if estimand.kind == "quantile" else None for estimand in estimands]
    return pa.table(columns | {"quantile": pa.array(quantiles, pa.float64())})


class _Writer:
    """Puts a scenario's and a method's columns before each row, and writes in large groups."""

    def __init__(
        self, path: Path, scenarios: pa.Table, columns: dict[str, pa.DataType], stamp: dict
    ) -> None:
        self._scenarios, self._own = scenarios, pa.schema({"method": pa.string(), **columns})
        self._schema = pa.schema([*scenarios.schema, *self._own], stamp)
        # Scores do not repeat, so a dictionary of them would only add to the file.
        repeating = [item.name for item in self._schema if not pa.types.is_floating(item.type)]
        self._file = pq.ParquetWriter(
            path,
            self._schema,
            compression="zstd",
            use_dictionary=repeating,
            write_page_checksum=True,
        )
        self._rows: list[dict[str, Any]] = []
        self._positions: list[int] = []

    def add(self, scenario: int, method: str, rows: list[dict[str, Any]]) -> None:
        for row in rows:
            row["method"] = method
        self._rows += rows
        self._positions += [scenario] * len(rows)
        if len(self._rows) >= _ROW_GROUP:
            self.flush()

    def flush(self) -> None:
        columns = self._scenarios.take(pa.array(self._positions, pa.int64())).columns + [
            pa.array([row.get(item.name) for row in self._rows], item.type, from_pandas=True)
            for item in self._own
        ]
        self._file.write_table(pa.table(columns, schema=self._schema))
        self._rows, self._positions = [], []

    def close(self) -> None:
        self._file.close()


class _Added:
    """The columns and the rows of the summary that methods and added metrics bring."""

    def __init__(self, manifest: Manifest, returned: list[str], settings: list[str]) -> None:
        self._metrics = metrics_of(manifest)
        own = {
            column: kind
            for name in self._metrics
            for column, kind in ((name, pa.float64()), (message_column(name), pa.string()))
        }
        # Another scenario's setting, or a metric, may have the name of a method's number.
        self._renamed = {name: f"method_{name}" for name in returned if name in (*own, *settings)}
        self.columns = {self._renamed.get(name, name): pa.float64() for name in returned} | own
        self._test = []
        if "p_value" in returned:
            self._test = [registry.build(Catalog(), registry.OF_P_VALUES)]

    def fill(
        self, row: dict[str, Any], keys: dict[str, str], found: dict[str, list[float]]
    ) -> None:
        """Give a fit's row its columns, and add its scores to those `found` in its series."""
        scores = row.pop(METRICS, {})
        for metric in self._test if row["status"] == "ok" else ():
            (score,) = score_fit([metric], row).values()
            if keys.get(metric.name) not in scores and isinstance(score, float):
                found[metric.name].append(score)
        for name in self._renamed.keys() & row.keys():
            row[self._renamed[name]] = row.pop(name)
        for name, key in keys.items():
            if isinstance(score := scores.get(key), str):
                row[message_column(name)] = score
                found[name].append(np.nan)
            elif score is not None:
                row[name], row[message_column(name)] = score, ""
                found[name].append(score)

    def summary_rows(self, found: Mapping[str, list[float]], total: int) -> list[dict[str, Any]]:
        names = dict.fromkeys([*self._metrics, *found])
        scores = {name: np.array(found[name]) for name in names if name in found}
        return [_row(name, mean(values), _count(values), total) for name, values in scores.items()]


def write_tables(
    folder: Path, manifest: Manifest, journal: Journal, given_up: Collection[Pair] = ()
) -> None:
    """Replace the tables, but never by fewer results: only the pairs `given_up` may go.

    Nothing else writes them. A damaged one is kept under another name.
    """
    old, damaged = inventory.read_all(folder, journal.note("tables"))
    inventory.check_kept(old.values(), manifest, journal, given_up)
    stamp = inventory.stamp(manifest)
    target, scenarios = manifest["target"], scenario_table(manifest)
    position = {key: at for at, key in enumerate(manifest["scenarios"])}
    number, text = pa.float64(), pa.string()
    added = _Added(manifest, journal.value_names(), scenarios.column_names)
    columns = {
        "replications": {"replication": pa.int64(), "status": text, "message": text}
        | dict.fromkeys(("seconds", *VALUES[target]), number)
        | added.columns
        | {"warning": text},
        "subclasses": {"subclass": pa.int64()}
        | {name + end: pa.float32() for name in SUBCLASS_METRICS for end in ("", "_mcse")}
        | _COUNTS,
        "summary": {"metric": text, "value": number, "mcse": number} | _COUNTS,
    }
    with ExitStack() as stack:
        # All three are complete before the first takes its place.
        paths = [stack.enter_context(replacing(folder / f"{name}.parquet")) for name in NAMES]
        fits, subclasses, summary = writers = [
            stack.enter_context(closing(_Writer(path, scenarios, columns[name], stamp)))
            for name, path in zip(NAMES, paths, strict=True)
        ]
        for series in sorted(manifest["series"], key=lambda item: position[item["scenario"]]):
            key = position[series["scenario"]], manifest["methods"][series["method"]]["label"]
            scenario = manifest["scenarios"][series["scenario"]]
            truth, keys = scenario.get("truth"), score_keys(metrics_of(manifest), scenario)
            parts, total = defaultdict(list), 0
            scores: dict[str, list[float]] = defaultdict(list)
            for rows in journal.fits(series["id"]):
                for row in rows:
                    if target == "average":
                        row["truth"] = truth
                    added.fill(row, keys, scores)
                good = [row for row in rows if row["status"] == "ok"]
                for name in VALUES[target]:
                    parts[name].append(np.array([row.get(name) for row in good], dtype=float))
                total += len(rows)
                fits.add(*key, rows)
            if total:
                values = {name: np.concatenate(parts.pop(name)) for name in VALUES[target]}
                summary.add(*key, _summary_rows(target, values, total))
                summary.add(*key, added.summary_rows(scores, total))
                if target == "individual" and (count := len(values["estimate"])):
                    subclasses.add(*key, _subclass_rows(journal, series["id"], count, total))
        for writer in writers:
            writer.flush()
        for name in damaged:
            kept = set_aside(folder / f"{name}.parquet")
            tell(f"{folder / name}.parquet was damaged, and is rebuilt. It is kept as {kept.name}.")
    journal.set_note("tables", {name: inventory.checksum(folder, name) for name in NAMES})
    journal.exported = True


def _count(values: Floats) -> int:
    return int(np.count_nonzero(~np.isnan(values)))


def _row(metric: str, summary: Summary, count: int, total: int) -> dict[str, Any]:
    numbers = {"value": float(summary.value), "mcse": float(summary.mcse)}
    return {"metric": metric, **numbers, "n_ok": count, "n_failed": total - count}


def _summary_rows(target: str, values: dict[str, Floats], total: int) -> list[dict[str, Any]]:
    good = len(values["estimate"])
    metrics = (individual if target == "individual" else average).summarise(values)
    # A metric of intervals counts the fits that gave one, and is left out where none did.
    counted = {"model_se": "se"} | dict.fromkeys(
        ("coverage", "width"), "width" if target == "individual" else "upper"
    )
    rows = []
    for name, summary in metrics.items():
        count = _count(values[counted[name]]) if name in counted else good
        if count or name not in counted:
            rows.append(_row(name, summary, count, total))
    return rows


def _subclass_rows(journal: Journal, series: int, good: int, total: int) -> list[dict[str, Any]]:
    rows, size = [], min(max(_GROUP_SCORES // good, 1), SUBCLASSES)
    for first in range(0, SUBCLASSES, size):
        groups = journal.groups(series, good, first, size)
        metrics = individual.summarise_groups(
            {name: groups[..., k] for k, name in enumerate(SCORES)}
        )
        columns = {
            name + end: values.tolist()
            for name, pair in metrics.items()
            for end, values in zip(("", "_mcse"), pair, strict=True)
        }
        for at, count in enumerate(np.count_nonzero(~np.isnan(groups[..., 0]), axis=0).tolist()):
            if count:
                row = {"subclass": first + at + 1, "n_ok": count, "n_failed": total - good}
                rows.append(row | {name: values[at] for name, values in columns.items()})
    covered, restored = journal.restored_subclasses(series)
    if covered > max((row["n_ok"] for row in rows), default=0):
        return [row | {"n_failed": total - good} for row in restored]
    return rows
