"""The three Parquet tables of a run, written from its journal in bounded memory."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from simstudy.cohort import Floats
from simstudy.errors import InputError, one_line
from simstudy.files import explain, replacing, set_aside
from simstudy.metrics import average, individual
from simstudy.metrics.individual import SCORES, SUBCLASSES
from simstudy.render.terminal import tell
from simstudy.scenarios.model import case_name
from simstudy.study.columns import SUBCLASS_METRICS, VALUES
from simstudy.study.storage import inventory
from simstudy.study.storage.inventory import NAMES
from simstudy.study.storage.journal import Journal
from simstudy.study.storage.manifest import Manifest, Pair, estimand_of

_ROW_GROUP = 10_000
_GROUP_SCORES = 200_000  # replications times subclasses held at once
_COUNTS = {"n_ok": pa.int64(), "n_failed": pa.int64()}


@dataclass(frozen=True, eq=False, repr=False)
class Results(Mapping[str, pd.DataFrame]):
    """A run's tables, as attributes or by name."""

    replications: pd.DataFrame
    subclasses: pd.DataFrame
    summary: pd.DataFrame
    folder: Path

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in NAMES:
            raise KeyError(name)
        return getattr(self, name)

    def __iter__(self) -> Iterator[str]:
        return iter(NAMES)

    def __len__(self) -> int:
        return len(NAMES)

    def __repr__(self) -> str:
        return (
            f"Results({self.folder}: " + ", ".join(f"{len(self[n]):,} {n} rows" for n in self) + ")"
        )


def read_table(folder: Path, name: str, **options: Any) -> pd.DataFrame:
    try:
        # Absolute, because pyarrow takes a relative path with a colon for a URI.
        return pd.read_parquet(folder.absolute() / f"{name}.parquet", **options)
    except (OSError, ValueError) as error:
        reason = explain(error) if isinstance(error, OSError) else one_line(error)
        raise InputError(f"cannot read {folder / name}.parquet: {reason}") from None


def read_results(folder: Path) -> Results:
    return Results(**{name: read_table(folder, name) for name in NAMES}, folder=folder)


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
    columns = {
        "replications": {"replication": pa.int64(), "status": text, "message": text}
        | dict.fromkeys(("seconds", *VALUES[target], *journal.value_names()), number)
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
            truth = manifest["scenarios"][series["scenario"]].get("truth")
            parts, total = defaultdict(list), 0
            for rows in journal.fits(series["id"]):
                for row in rows if target == "average" else ():
                    row["truth"] = truth
                good = [row for row in rows if row["status"] == "ok"]
                for name in VALUES[target]:
                    parts[name].append(np.array([row.get(name) for row in good], dtype=float))
                total += len(rows)
                fits.add(*key, rows)
            if total:
                values = {name: np.concatenate(parts.pop(name)) for name in VALUES[target]}
                summary.add(*key, _summary_rows(target, values, total))
                if target == "individual" and (count := len(values["pehe"])):
                    subclasses.add(*key, _subclass_rows(journal, series["id"], count, total))
        for writer in writers:
            writer.flush()
        for name in damaged:
            kept = set_aside(folder / f"{name}.parquet")
            tell(f"{folder / name}.parquet was damaged, and is rebuilt. It is kept as {kept.name}.")
    journal.set_note("tables", {name: inventory.checksum(folder, name) for name in NAMES})
    journal.exported = True


def _summary_rows(target: str, values: dict[str, Floats], total: int) -> list[dict[str, Any]]:
    good = len(values["estimate"])
    metrics = (individual if target == "individual" else average).summarise(values)
    # A metric of intervals counts the fits that gave one, and is left out where none did.
    counted = {"model_se": "se"} | dict.fromkeys(
        ("coverage", "width"), "width" if target == "individual" else "upper"
    )
    rows = []
    for name, (value, mcse) in metrics.items():
        count = int(np.count_nonzero(~np.isnan(values[counted[name]]))) if name in counted else good
        if count or name not in counted:
            row = {"metric": name, "value": float(value), "mcse": float(mcse)}
            rows.append(row | {"n_ok": count, "n_failed": total - count})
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
