"""What the Parquet tables in a folder hold, and the check that new ones will hold no less."""

import base64
import hashlib
import json
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from simstudy.cohort import Ints
from simstudy.errors import RunError, counted
from simstudy.limits import MAX_REPLICATIONS
from simstudy.study.columns import METRICS, message_column
from simstudy.study.storage.journal import FIELDS, Journal
from simstudy.study.storage.manifest import (
    FIXED,
    Manifest,
    Pair,
    by_pair,
    checked,
    metrics_of,
    score_keys,
)

NAMES = ("replications", "subclasses", "summary")
_KEYS = ["scenario_id", "method"]
_STAMP = b"simstudy"
_BATCH = 10_000


def stamp(manifest: Manifest) -> dict[bytes, bytes]:
    """Parquet metadata with a copy of run.json, which says which version each label stands for."""
    return {_STAMP: base64.b64encode(zlib.compress(json.dumps(manifest).encode()))}


def checksum(folder: Path, name: str) -> str:
    with (folder / f"{name}.parquet").open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class Inventory:
    """The results in one table."""

    path: Path
    #: The run as it was when the table was written. The first release did not record it.
    manifest: Manifest | None
    #: Whether the folder's journal wrote exactly this file.
    own: bool
    #: The numbers of good fits and of all fits behind each pair's rows.
    tally: dict[Pair, tuple[int, int]]
    #: For replications.parquet, each pair's good replications and all its replications.
    fits: dict[Pair, tuple[Ints, Ints]]

    def absent_from(self, journal: Journal, ids: dict[Pair, int]) -> int:
        """How many of these pairs' fits the journal lacks, or has only as failures."""
        tally, absent = journal.tally(), 0
        for pair in self.tally.keys() & ids.keys():
            if pair in self.fits:
                lacking = (
                    np.setdiff1d(numbers, journal.replications(ids[pair], only_ok))
                    for numbers, only_ok in zip(self.fits[pair], (True, False), strict=True)
                )
                absent += len(np.union1d(*lacking))
            else:
                absent += max(*np.subtract(self.tally[pair], tally.get(ids[pair], 0)), 0)
        return int(absent)

    def rows(self) -> Iterator[tuple[Pair, list[dict[str, Any]]]]:
        """Each pair's rows, a few thousand at a time, with the columns that follow `method`.

        The scores of added metrics are gathered as the journal holds them.
        """
        metrics = metrics_of(self.manifest) if self.path.stem == "replications" else {}
        messages = list(map(message_column, metrics))
        scenarios = self.manifest["scenarios"] if self.manifest else {}
        keys = {key: score_keys(metrics, scenario) for key, scenario in scenarios.items()}
        with self.path.open("rb") as source:
            file = pq.ParquetFile(source)
            names = file.schema_arrow.names
            own = [
                name
                for name in names[names.index("method") + 1 :]
                if name in (*FIELDS, *messages, "subclass", "n_ok", "n_failed")
                or pa.types.is_floating(file.schema_arrow.field(name).type)
            ]
            for batch in file.iter_batches(_BATCH, columns=[*_KEYS, *own], use_threads=False):
                found = defaultdict(list)
                for row in batch.to_pylist():
                    for name, key in keys.get(row["scenario_id"], {}).items():
                        value, message = row.pop(name, None), row.pop(message_column(name), None)
                        if (score := message or value) is not None:
                            row.setdefault(METRICS, {})[key] = score
                    found[row.pop("scenario_id"), row.pop("method")].append(row)
                yield from found.items()


def read_all(folder: Path, checksums: Any = None) -> tuple[dict[str, Inventory], list[str]]:
    """The tables that can be read, and the names of those that are damaged.

    `checksums` are the journal's, of the tables that it wrote.
    """
    found, damaged = {}, []
    for name in NAMES:
        try:
            own = isinstance(checksums, dict) and checksums.get(name) == checksum(folder, name)
            found[name] = _read(folder / f"{name}.parquet", own)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except (
            OSError,
            ValueError,
            LookupError,
            TypeError,
            zlib.error,
            pa.ArrowException,
        ) as error:
            if getattr(error, "errno", None) or isinstance(error, MemoryError):
                raise  # the machine's fault, not the file's
            damaged.append(name)
    return found, damaged


def _read(path: Path, own: bool) -> Inventory:
    of_fits = path.stem == "replications"
    needed = [*_KEYS, *(("replication", "status") if of_fits else ("n_ok", "n_failed"))]
    tally: dict[Pair, tuple[int, int]] = {}
    parts = defaultdict(list)
    with path.open("rb") as source:
        file = pq.ParquetFile(source, read_dictionary=_KEYS, page_checksum_verification=True)
        if of_fits and not {"message", "warning"} <= set(file.schema_arrow.names):
            raise ValueError("a column is missing")
        packed = (file.schema_arrow.metadata or {}).get(_STAMP)
        manifest = packed and checked(json.loads(zlib.decompress(base64.b64decode(packed))))
        # Only reading every column shows that a file from elsewhere is whole.
        for batch in file.iter_batches(_BATCH, columns=needed if own else None, use_threads=False):
            batch.validate(full=True)
            frame = batch.select(needed).to_pandas(strings_to_categorical=True)
            if frame.isna().any(axis=None):
                raise ValueError("a row has no key")
            first, second = (frame[name] for name in needed[2:])
            for pair, at in frame.groupby(_KEYS, observed=True, sort=False).indices.items():
                parts[pair].append(_part(first, second, at, of_fits))
    fits = {}
    for pair, found in parts.items():
        good, every = map(np.concatenate, zip(*found, strict=True))
        if of_fits and not 1 <= every.min() <= every.max() <= MAX_REPLICATIONS:
            raise ValueError("a replication is out of range")
        if of_fits:
            fits[pair], tally[pair] = (good, every), (len(good), len(every))
        else:
            tally[pair] = int(good.max()), int(every.max())
    return Inventory(path, manifest, own, tally, fits)


def _part(first: pd.Series, second: pd.Series, at: Any, of_fits: bool) -> tuple[Ints, Ints]:
    numbers = first.to_numpy(np.int64)[at]
    if of_fits:
        return numbers[np.asarray(second.array[at] == "ok")], numbers
    return numbers, numbers + second.to_numpy(np.int64)[at]


def check_kept(
    tables: Iterable[Inventory], manifest: Manifest, journal: Journal, given_up: Collection[Pair]
) -> None:
    """Stop unless tables written from this manifest and journal would hold all that these do."""
    new = by_pair(manifest)
    for table in tables:
        source = table.manifest or manifest
        same_run = all(source.get(key) == manifest.get(key) for key in FIXED)
        old, pairs = by_pair(source), table.tally.keys() - set(given_up)
        ids = {pair: new[pair]["id"] for pair in pairs & new.keys() & old.keys() if same_run}
        ids = {pair: key for pair, key in ids.items() if key == old[pair]["id"]}
        lost = table.absent_from(journal, ids) + sum(table.tally[p][1] for p in pairs - ids.keys())
        metrics = metrics_of(source).keys() - metrics_of(manifest).keys()
        if lost or metrics:
            what = counted(lost, "fit") if lost else f"scores of {min(metrics)}"
            raise RunError(
                f"{table.path} has changed during the command, and holds {what} "
                "that new tables would lack. Nothing is lost; repeat the command to merge them"
            )
