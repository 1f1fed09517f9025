"""fits.sqlite: one row for each finished fit. The tables are derived from it."""

import json
import math
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from simstudy.cohort import Floats, Ints
from simstudy.limits import MAX_REPLICATIONS
from simstudy.metrics.individual import SCORES, SUBCLASSES
from simstudy.metrics.metric import Score
from simstudy.metrics.registry import headline
from simstudy.study.columns import METRICS
from simstudy.study.outcome import Finished
from simstudy.study.storage.paths import public_message

FILE = "fits.sqlite"
#: The columns that a fit's row in the tables takes from the journal, beside its `values`.
FIELDS = ("replication", "status", "message", "warning", "seconds")
_ERRORS = (sqlite3.DatabaseError, UnicodeDecodeError)

_SCHEMA = """
BEGIN;
CREATE TABLE IF NOT EXISTS fits (
    series INTEGER, replication INTEGER, status TEXT, message TEXT, warning TEXT, seconds REAL,
    "values" TEXT,  -- JSON
    scores INTEGER, groups BLOB  -- little-endian float32, as (subclasses, scores); null if unknown
);
CREATE UNIQUE INDEX IF NOT EXISTS fit ON fits (series, replication);
CREATE INDEX IF NOT EXISTS failure ON fits (series, status, message) WHERE status != 'ok';
CREATE INDEX IF NOT EXISTS restored ON fits (series, replication) WHERE groups IS NULL;
CREATE TABLE IF NOT EXISTS value_names (name TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS flags (name TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value TEXT);
COMMIT;
"""
_CHUNK = 2000
# A good fit is never replaced, and a failed one only by a finished retry.
_ADD = """
INSERT INTO fits VALUES (?1,?2,?3,?4,?5,?6,?7,?8,?9) ON CONFLICT (series, replication) DO UPDATE
SET (status, message, warning, seconds, "values", scores, groups) = (?3,?4,?5,?6,?7,?8,?9)
WHERE status != 'ok'
"""
_ADD_GROUPS = """
UPDATE fits SET scores = ?, groups = ? WHERE series = ? AND replication = ? AND groups IS NULL
"""
_SOUND = f"""
typeof(series) = 'integer' AND typeof(replication) = 'integer'
AND replication BETWEEN 1 AND {MAX_REPLICATIONS}
AND typeof(status) = 'text' AND typeof(message) = 'text' AND typeof(warning) = 'text'
AND typeof(seconds) IN ('real', 'null') AND typeof("values") = 'text'
AND typeof(scores) = 'integer' AND scores BETWEEN 0 AND {len(SCORES)}
AND (typeof(groups) = 'null' AND scores > 0 OR typeof(groups) = 'blob'
     AND length(groups) % max(4 * scores, 1) = 0 AND length(groups) <= {4 * SUBCLASSES} * scores)
"""


def is_damage(error: Exception) -> bool:
    """Whether SQLite's error is the fault of the file's content, and not of the machine."""
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
    return code in (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


@contextmanager
def unless_damaged() -> Iterator[None]:
    """Leave the block quietly if it meets damage in a journal."""
    try:
        yield
    except _ERRORS as error:
        if not is_damage(error):
            raise


def _values(text: Any, status: Any) -> dict[str, Any]:
    with suppress(ValueError, TypeError, AttributeError):
        values = json.loads(text)
        scores = values.pop(METRICS, {})
        numbers = set(map(type, values.values())) <= {float, int}
        if numbers and (status != "ok" or "estimate" in values):
            if not scores:
                return values
            if set(map(type, scores.values())) <= {float, str}:
                return values | {METRICS: scores}
    raise sqlite3.DatabaseError("a fit's values cannot be read")


def _public(scores: Mapping[str, Score]) -> dict[str, Score]:
    return {k: public_message(v) if isinstance(v, str) else v for k, v in scores.items()}


def differ(first: Mapping[str, Any], second: Mapping[str, Any], *names: str) -> bool:
    """Whether two rows differ in a value that both have, beyond another processor's rounding."""
    pairs = ((first.get(name), second.get(name)) for name in names)
    return any(
        not math.isclose(a, b, rel_tol=1e-6, abs_tol=1e-12)
        for a, b in pairs
        if a is not None and b is not None and not math.isnan(a - b)
    )


def other_fit(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    """Whether the values of two good fits show that they are not the same fit."""
    return differ(first, second, "estimate", "se", headline("individual"))


def _connect(path: Path, mode: str) -> sqlite3.Connection:
    try:
        return sqlite3.connect(f"{path.resolve().as_uri()}?mode={mode}", 600, uri=True)
    except sqlite3.OperationalError:
        path.open("ab" if mode == "rwc" else "rb").close()  # SQLite hides the system's reason
        raise


def _readable(db: sqlite3.Connection, table: str, condition: str = "1") -> Iterator[list[Any]]:
    """A damaged table's rows, one at a time, taking ever longer steps over what cannot be read."""
    query = f"SELECT rowid, {condition}, * FROM {table} WHERE rowid >= ? ORDER BY rowid LIMIT 1"
    at, misses = 0, 0
    while at < 2**40:
        found: Any = ()
        with unless_damaged():
            found = db.execute(query, [at]).fetchone()
        if found == ():
            misses += 1
            at += 1 << (misses // 16)
            continue
        if found is None:
            return
        at, misses = max(found[0], at) + 1, 0
        if found[1]:
            yield found[2:]


class Journal:
    """SQLite makes each write all or nothing, whether the process is killed or the disk fills."""

    def __init__(self, folder: Path | None, write: bool = False) -> None:
        """Without a folder it is temporary, and vanishes when it is closed."""
        mode = "rwc" if write else "rw"  # a reader may have to roll back an interrupted write
        self._db = _connect(folder / FILE, mode) if folder else sqlite3.connect("")
        if write or not folder:
            self._db.executescript(_SCHEMA)

    @classmethod
    def salvaged(cls, folder: Path) -> "Journal":
        """A temporary journal of all that can be read in the folder's own."""
        saved = cls(None)
        with closing(_connect(folder / FILE, "rw")) as db, saved._db as copy:
            db.execute("PRAGMA writable_schema = ON")  # or a truncated file is refused whole
            names = set[str]()
            for row in _readable(db, "fits", _SOUND):
                with suppress(sqlite3.DatabaseError):
                    names.update(_values(row[6], row[2]))
                    copy.execute(_ADD, row)
            for name, text in _readable(db, "notes"):
                with suppress(ValueError, TypeError):
                    json.loads(text)
                    copy.execute("INSERT OR REPLACE INTO notes VALUES (?,?)", (name, text))
            saved._name(names)
        return saved

    def copy(self) -> "Journal":
        """A temporary journal with the same content."""
        other = Journal(None)
        self._db.backup(other._db)
        other._db.executescript(_SCHEMA)
        return other

    def save(self, path: Path) -> None:
        path.unlink(missing_ok=True)
        with closing(_connect(path, "rwc")) as file:
            self._db.backup(file)

    def close(self) -> None:
        self._db.close()

    @property
    def ready(self) -> bool:
        """False for a file whose run has not yet set it up."""
        return bool(self._db.execute("SELECT 1 FROM sqlite_master").fetchall())

    def verify(self) -> None:
        """Read everything, and raise an error of SQLite's at the first fault."""
        if self._db.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]:
            raise sqlite3.DatabaseError("it fails SQLite's integrity check")
        names = set[str]()
        query = f'SELECT {_SOUND}, "values", status, message, warning FROM fits'
        for sound, text, status, _, _ in self._db.execute(query):
            if not sound:
                raise sqlite3.DatabaseError("a fit's row cannot be read")
            names.update(_values(text, status))
        if names - {METRICS, *self.value_names()}:
            raise sqlite3.DatabaseError("its list of value names is incomplete")

    def add(self, fits: Sequence[Finished]) -> None:
        """Store fits. A restored one that was made again only gains its scores by subclass."""
        rows, names = [], set[str]()
        for series, replication, fit in fits:
            groups = np.empty((0, 0)) if fit.groups is None else fit.groups
            with np.errstate(over="ignore"):
                packed = groups.shape[1], groups.astype("<f4").tobytes()
            texts = fit.status, public_message(fit.message), public_message(fit.warning)
            values = fit.values | ({METRICS: _public(fit.scores)} if fit.scores else {})
            rows.append((series, replication, *texts, fit.seconds, json.dumps(values), *packed))
            names.update(fit.values)
        with self._db:
            self._db.executemany(_ADD, rows)
            self._db.executemany(_ADD_GROUPS, (row[7:] + row[:2] for row in rows if row[8]))
            self._name(names)

    def good_fit(self, series: int, replication: int) -> dict[str, Any] | None:
        """The values of a fit, if it is stored and has not failed."""
        query = 'SELECT "values", status FROM fits WHERE series = ? AND replication = ?'
        found = self._db.execute(query, [series, replication]).fetchone()
        return _values(*found) if found and found[1] == "ok" else None

    def add_scores(self, scores: Sequence[tuple[int, int, Mapping[str, Score]]]) -> None:
        """Add scores to good fits, each given by its series and replication."""
        query = 'UPDATE fits SET "values" = ? WHERE series = ? AND replication = ?'
        with self._db:
            for series, replication, new in scores:
                if values := self.good_fit(series, replication):
                    values[METRICS] = values.get(METRICS, {}) | _public(new)
                    self._db.execute(query, [json.dumps(values), series, replication])
            if scores:
                self._name(())

    def restore(self, series: int, rows: Sequence[dict[str, Any]], grouped: bool) -> None:
        """Store rows of replications.parquet, over any that are here.

        `grouped` says that good fits have scores by subclass, which that table does not hold.
        """
        packed = []
        for row in rows:
            values = {k: v for k, v in row.items() if k not in FIELDS and v is not None}
            groups = (len(SCORES), None) if grouped and row["status"] == "ok" else (0, b"")
            packed.append((series, *map(row.get, FIELDS), json.dumps(values), *groups))
        with self._db:
            self._db.executemany("INSERT OR REPLACE INTO fits VALUES (?,?,?,?,?,?,?,?,?)", packed)
            self._name(rows[0].keys() - set(FIELDS) if rows else ())

    def _name(self, names: Iterable[str]) -> None:
        self._db.executemany(
            "INSERT OR IGNORE INTO value_names VALUES (?)", zip(set(names) - {METRICS})
        )
        self._db.execute("DELETE FROM flags WHERE name = 'exported'")

    def discard(self, series: Iterable[int]) -> None:
        with self._db:
            for key in series:
                self._db.execute("DELETE FROM fits WHERE series = ?", [key])
                self._db.execute("DELETE FROM notes WHERE name = ?", [f"subclasses {key}"])

    def note(self, name: str) -> Any:
        """What `set_note` stored, or None."""
        if not self._db.execute("SELECT 1 FROM sqlite_master WHERE name = 'notes'").fetchall():
            return None
        found = self._db.execute("SELECT value FROM notes WHERE name = ?", [name]).fetchone()
        with suppress(ValueError, TypeError):  # a note is a copy, so a damaged one is no loss
            return json.loads(found[0])
        return None

    def set_note(self, name: str, value: Any) -> None:
        if self.note(name) != value:
            with self._db:
                row = name, json.dumps(value)
                self._db.execute("INSERT OR REPLACE INTO notes VALUES (?,?)", row)

    def restored_subclasses(self, series: int) -> tuple[int, list[dict[str, Any]]]:
        """A series' rows from an earlier subclasses.parquet, after the fits that they cover."""
        rows = self.note(f"subclasses {series}") or []
        return max((row["n_ok"] for row in rows), default=0), rows

    def restore_subclasses(self, series: int, rows: list[dict[str, Any]]) -> None:
        self.set_note(f"subclasses {series}", rows)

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
        found = self._db.execute(
            "SELECT series, status, message, count(*), min(replication) FROM fits "
            "WHERE status != 'ok' GROUP BY series, status, message"
        ).fetchall()
        if any(tuple(map(type, row)) != (int, str, str, int, int) for row in found):
            raise sqlite3.DatabaseError("a failed fit's row cannot be read")
        return found

    def tally(self) -> dict[int, tuple[int, int]]:
        """For each series, the number of good fits and of all fits."""
        counts = self.counts()
        good = dict(counts)
        for series, _, _, count, _ in self.failures():
            good[series] = good.get(series, 0) - count
        return {series: (good[series], count) for series, count in counts.items()}

    def replications(self, series: int, only_ok: bool = False) -> Ints:
        found = self._numbers(series)
        return (
            np.setdiff1d(found, self._numbers(series, "AND status != 'ok'")) if only_ok else found
        )

    def ungrouped(self, series: int) -> Ints:
        """The good fits that came from the tables, and so have no scores by subclass."""
        return self._numbers(series, "AND groups IS NULL")

    def _numbers(self, series: int, condition: str = "") -> Ints:
        # As one text, which is several times quicker than a row for each.
        query = f"SELECT group_concat(replication) FROM fits WHERE series = ? {condition}"
        (text,) = self._db.execute(query, [series]).fetchone()
        try:
            return np.array(json.loads(f"[{text or ''}]"), np.int64)
        except (ValueError, TypeError):
            raise sqlite3.DatabaseError("a fit's number cannot be read") from None

    def _chunks(self, columns: str, series: int, condition: str = "") -> Iterator[list[Any]]:
        query = f"SELECT {columns} FROM fits WHERE series = ? {condition} ORDER BY replication"
        cursor = self._db.execute(query, [series])
        while rows := cursor.fetchmany(_CHUNK):
            yield rows

    def fits(
        self, series: int, first: int = 1, last: int = MAX_REPLICATIONS
    ) -> Iterator[list[dict[str, Any]]]:
        """A series' fits in order, a few thousand at a time."""
        within = f"AND replication BETWEEN {first:d} AND {last:d}"
        for rows in self._chunks(", ".join(FIELDS) + ', "values"', series, within):
            yield [dict(zip(FIELDS, row, strict=False)) | _values(row[-1], row[1]) for row in rows]

    def groups(self, series: int, count: int, first: int, size: int) -> Floats:
        """Scores of the `count` good fits in `size` subclasses, as (count, size, scores)."""
        found = np.full((count, size, len(SCORES)), np.nan, dtype=np.float32)
        part = f"scores, substr(groups, 1 + 4 * scores * {first:d}, 4 * scores * {size:d})"
        rows = (row for chunk in self._chunks(part, series, "AND status = 'ok'") for row in chunk)
        for target, (scores, blob) in zip(found, rows, strict=True):
            stored = np.frombuffer(blob or b"", "<f4").reshape(-1, scores)
            target[: len(stored), :scores] = stored
        return found
