"""fits.sqlite: one row for each finished fit. The tables are derived from it."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from simstudy.cohort import Floats, Ints
from simstudy.metrics.individual import SCORES
from simstudy.study.outcome import Finished

FILE = "fits.sqlite"

_SCHEMA = """
BEGIN;
CREATE TABLE IF NOT EXISTS fits (
    series INTEGER, replication INTEGER, status TEXT, message TEXT, warning TEXT, seconds REAL,
    "values" TEXT,  -- JSON
    scores INTEGER, groups BLOB  -- little-endian float32, as (subclasses, scores)
);
CREATE UNIQUE INDEX IF NOT EXISTS fit ON fits (series, replication);
CREATE INDEX IF NOT EXISTS failure ON fits (series, status, message) WHERE status != 'ok';
CREATE TABLE IF NOT EXISTS value_names (name TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS flags (name TEXT PRIMARY KEY);
COMMIT;
"""
_CHUNK = 2000


class Journal:
    """SQLite makes each write all or nothing, whether the process is killed or the disk fills."""

    def __init__(self, folder: Path, write: bool = False) -> None:
        mode = "rwc" if write else "rw"  # a reader may have to roll back an interrupted write
        self._db = sqlite3.connect(
            f"{(folder / FILE).resolve().as_uri()}?mode={mode}", 600, uri=True
        )
        if write:
            self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    @property
    def ready(self) -> bool:
        """False for a file whose run has not yet set it up."""
        return bool(self._db.execute("SELECT 1 FROM sqlite_master").fetchall())

    def add(self, fits: Sequence[Finished]) -> None:
        """Store fits. One that was tried before, and failed, is replaced."""
        rows, names = [], set[str]()
        for series, replication, fit in fits:
            groups = np.empty((0, 0)) if fit.groups is None else fit.groups
            with np.errstate(over="ignore"):
                packed = groups.shape[1], groups.astype("<f4").tobytes()
            texts = fit.status, fit.message, fit.warning
            rows.append((series, replication, *texts, fit.seconds, json.dumps(fit.values), *packed))
            names.update(fit.values)
        with self._db:
            self._db.executemany("INSERT OR REPLACE INTO fits VALUES (?,?,?,?,?,?,?,?,?)", rows)
            self._db.executemany("INSERT OR IGNORE INTO value_names VALUES (?)", zip(names))
            self._db.execute("DELETE FROM flags WHERE name = 'exported'")

    def discard(self, series: set[int]) -> None:
        with self._db:
            self._db.executemany("DELETE FROM fits WHERE series = ?", zip(series))

    @property
    def exported(self) -> bool:
        """Whether the tables hold every fit."""
        return bool(self._db.execute("SELECT 1 FROM flags WHERE name = 'exported'").fetchall())

    @exported.setter
    def exported(self, value: bool) -> None:
        with self._db:
            self._db.execute("DELETE FROM flags WHERE name = 'exported'")
            if value:
                self._db.execute("INSERT INTO flags VALUES ('exported')")

    def value_names(self) -> list[str]:
        return [name for (name,) in self._db.execute("SELECT name FROM value_names ORDER BY name")]

    def counts(self) -> dict[int, int]:
        return dict(self._db.execute("SELECT series, count(*) FROM fits GROUP BY series"))

    def failures(self) -> list[tuple[int, str, str, int, int]]:
        """(series, status, message, how many, the first replication)"""
        return self._db.execute(
            "SELECT series, status, message, count(*), min(replication) FROM fits "
            "WHERE status != 'ok' GROUP BY series, status, message"
        ).fetchall()

    def replications(self, series: int, only_ok: bool = False) -> Ints:
        query = "SELECT replication FROM fits WHERE series = ?" + only_ok * " AND status = 'ok'"
        return np.fromiter((number for (number,) in self._db.execute(query, [series])), np.int64)

    def _chunks(self, columns: str, series: int, condition: str = "") -> Iterator[list[Any]]:
        query = f"SELECT {columns} FROM fits WHERE series = ? {condition} ORDER BY replication"
        cursor = self._db.execute(query, [series])
        while rows := cursor.fetchmany(_CHUNK):
            yield rows

    def fits(self, series: int) -> Iterator[list[dict[str, Any]]]:
        """A series' fits in order, a few thousand at a time."""
        names = ("replication", "status", "message", "warning", "seconds")
        for rows in self._chunks(", ".join(names) + ', "values"', series):
            yield [dict(zip(names, row, strict=False)) | json.loads(row[-1]) for row in rows]

    def groups(self, series: int, count: int, first: int, size: int) -> Floats:
        """Scores of the `count` good fits in `size` subclasses, as (count, size, scores)."""
        found = np.full((count, size, len(SCORES)), np.nan, dtype=np.float32)
        part = f"scores, substr(groups, 1 + 4 * scores * {first:d}, 4 * scores * {size:d})"
        rows = (row for chunk in self._chunks(part, series, "AND status = 'ok'") for row in chunk)
        for target, (scores, blob) in zip(found, rows, strict=True):
            stored = np.frombuffer(blob or b"", "<f4").reshape(-1, scores)
            target[: len(stored), :scores] = stored
        return found
