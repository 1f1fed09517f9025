"""Everything that a run folder holds, when its files are damaged, missing or of different ages.

run.json, the journal and the tables each back the others up: the journal and the tables carry
copies of run.json, and a fit that the journal lacks is restored from replications.parquet. Nothing
here writes to the folder.
"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from simstudy.errors import InputError, counted
from simstudy.study.columns import METRICS
from simstudy.study.storage import inventory, journal, manifest
from simstudy.study.storage.inventory import NAMES, Inventory
from simstudy.study.storage.journal import Journal, differ, other_fit, unless_damaged
from simstudy.study.storage.manifest import (
    FIXED,
    Manifest,
    Pair,
    UnreadableError,
    by_pair,
    metrics_of,
    with_metrics,
    with_series,
)

FILES = (manifest.FILE, journal.FILE, *(f"{name}.parquet" for name in NAMES))


@dataclass(frozen=True)
class Holdings:
    folder: Path
    #: run.json, with any series that only its copies list.
    manifest: Manifest
    #: Whether run.json says just that.
    recorded: bool
    journal: Journal
    #: Whether `journal` is a temporary one, which has yet to take the place of the folder's.
    temporary: bool
    #: Whether the journal's own copy of run.json shows it to be this run's.
    vouched: bool
    tables: dict[str, Inventory]
    #: What is wrong with each file that cannot be used as it is, by the file's name.
    faults: dict[str, str]
    #: The number of fits that `journal` has taken from the tables.
    restored: int = 0

    @property
    def ids(self) -> dict[Pair, int]:
        return {pair: item["id"] for pair, item in by_pair(self.manifest).items()}

    @property
    def exported(self) -> bool:
        """Whether all three tables are as the journal wrote them, and it has not changed since."""
        if sum(table.own for table in self.tables.values()) < len(NAMES) or self.temporary:
            return False
        if metrics_of(self.tables["replications"].manifest) != metrics_of(self.manifest):
            return False
        stored, listed = self.journal.tally(), self.tables["replications"].tally
        same = all(stored.get(key) == listed.get(pair) for pair, key in self.ids.items())
        return same and self.journal.exported

    @property
    def reportable(self) -> bool:
        """Whether run.json and the tables, as they are, show every fit in the folder."""
        if not self.recorded or len(self.tables) < len(NAMES):
            return False
        if self.exported:
            return True
        stored, fits = self.journal.counts(), self.tables["replications"]
        if not stored:
            return True
        if metrics_of(self.manifest):  # fits can gain scores, which no count shows
            return False
        good = {pair: tally[0] for pair, tally in fits.tally.items() if tally[0]}
        grouped = {pair: tally[0] for pair, tally in self.tables["subclasses"].tally.items()}
        if fits.tally != self.tables["summary"].tally or (self.grouped and grouped != good):
            return False
        none = np.empty(0, np.int64)
        for pair, key in self.ids.items():
            listed = fits.fits.get(pair, (none, none))
            for numbers, only_ok in zip(listed, (True, False), strict=True):
                if not np.isin(self.journal.replications(key, only_ok), numbers).all():
                    return False
        return True

    @property
    def grouped(self) -> bool:
        """Whether its fits have scores by subclass."""
        return self.manifest["target"] == "individual"

    def warnings(self) -> list[str]:
        return [f"{self.folder / name} {fault}." for name, fault in self.faults.items()]


@contextmanager
def survey(folder: Path, verify: bool = False) -> Iterator[Holdings]:
    """What each file holds. `verify` reads every row of the journal, not just its indexes."""
    faults: dict[str, str] = {}
    stated, unreadable = None, None
    try:
        stated = manifest.read_manifest(folder)
    except UnreadableError as error:
        unreadable = error
        faults[manifest.FILE] = "is damaged" if (folder / manifest.FILE).exists() else "is missing"
    with ExitStack() as stack:
        fits, temporary = _open_journal(folder, verify, faults)
        stack.callback(fits.close)
        tables, damaged = inventory.read_all(folder, fits.note("tables"))
        faults |= {f"{name}.parquet": "is damaged" for name in damaged}
        copy = None
        with suppress(ValueError):
            copy = manifest.checked(fits.note("run"))
        current = stated or _best_copy(copy, tables.values())
        if current is None:
            raise _no_manifest(folder, unreadable)
        for table in tables.values():
            current = _with_table(current, table)
        if copy and _other_run(copy, current):
            faults[journal.FILE] = f"is from a run with {_other_run(copy, current)}"
            fits, temporary, copy = stack.enter_context(closing(Journal(None))), True, None
        elif copy:
            current = _with_journal(current, copy, fits)
        for table in tables.values():
            _check_listed(current, table)
        recorded = current == stated
        yield Holdings(folder, current, recorded, fits, temporary, bool(copy), tables, faults)


def _open_journal(folder: Path, verify: bool, faults: dict[str, str]) -> tuple[Journal, bool]:
    """The folder's journal; or else a temporary one with all that is left of it, and True."""
    if not (folder / journal.FILE).exists():
        return Journal(None), True
    with ExitStack() as stack:
        fits = stack.enter_context(closing(Journal(folder)))
        with unless_damaged():
            if not fits.ready:
                return Journal(None), True
            _ = fits.tally(), fits.exported, fits.note("run"), fits.note("tables")
            if verify:
                fits.verify()
            stack.pop_all()
            return fits, False
    faults[journal.FILE] = "is damaged"
    return Journal.salvaged(folder), True


def _best_copy(journals: Manifest | None, tables: Iterable[Inventory]) -> Manifest | None:
    """The journal's copy is the latest, but says nothing about tables from elsewhere."""
    for table in tables:
        if not table.own:
            return table.manifest
        journals = journals or table.manifest
    return journals


def _no_manifest(folder: Path, error: UnreadableError | None) -> InputError:
    found = [name for name in FILES if (folder / name).exists()]
    if not found or found == [manifest.FILE]:
        return UnreadableError(str(error))
    what = error if manifest.FILE in found else f"{folder} holds {found[0]} but no {manifest.FILE}"
    return UnreadableError(
        f"{what}, and no other file there has a copy; put {manifest.FILE} back from a backup, or "
        "choose another folder"
    )


def _other_run(first: Manifest, second: Manifest) -> str:
    values = ((key, first.get(key), second.get(key)) for key in FIXED)
    return next((f"{key}={one}, not {other}" for key, one, other in values if one != other), "")


def _adopt_metrics(current: Manifest, other: Manifest, prevail: bool = False) -> Manifest:
    """Add the metrics of another copy. The journal holds each version's scores apart."""
    ours = metrics_of(current)
    theirs = {name: item for name, item in metrics_of(other).items() if prevail or name not in ours}
    return with_metrics(current, theirs)


def _adopt(
    current: Manifest, other: Manifest, pairs: Iterable[Pair]
) -> tuple[Manifest, list[Pair]]:
    """Add these series of another copy, but for those in which a name has another meaning."""
    ours, theirs, added, clashes = by_pair(current), by_pair(other), [], []
    labels = {method["label"] for method in current["methods"].values()}
    models = {(scenario["name"], scenario["model"]) for scenario in current["scenarios"].values()}
    names = {name for name, _ in models}
    for pair in pairs:
        if not (item := theirs.get(pair)) or ours.get(pair, {}).get("id") == item["id"]:
            continue
        scenario, known = other["scenarios"][pair[0]], current["scenarios"].get(pair[0])
        if known:
            redefined = known["law"] != scenario["law"]
        else:
            name = scenario["name"]
            redefined = name in names and (name, scenario["model"]) not in models
        revised = pair[1] in labels and item["method"] not in current["methods"]
        if pair in ours or redefined or revised:
            clashes.append(pair)
        else:
            added.append(item)
    series = [
        item | {"replications": max(item["replications"], theirs[pair]["replications"])}
        if theirs.get(pair, {}).get("id") == item["id"]
        else item
        for pair, item in ours.items()
    ]
    if series + added != current["series"]:
        commands = current["commands"] + [
            command for command in other["commands"] if command not in current["commands"]
        ]
        current = with_series(current | {"commands": commands}, series + added, other)
    return current, clashes


def _with_table(current: Manifest, table: Inventory) -> Manifest:
    if table.manifest is None:
        return current
    if difference := _other_run(table.manifest, current):
        raise _mismatch(table, f"is from a run with {difference}")
    current, clashes = _adopt(current, table.manifest, table.tally)
    for scenario, label in clashes:
        raise _mismatch(
            table,
            f"holds another version of {label} or of the scenario {scenario} than {manifest.FILE} "
            "describes",
        )
    return _adopt_metrics(current, table.manifest, prevail=table.path.stem == "replications")


def _with_journal(current: Manifest, copy: Manifest, fits: Journal) -> Manifest:
    """Fits of a version that run.json no longer lists stay in the journal, out of the tables."""
    stored, current = fits.counts(), _adopt_metrics(current, copy)
    return _adopt(current, copy, (p for p, s in by_pair(copy).items() if s["id"] in stored))[0]


def _check_listed(current: Manifest, table: Inventory) -> None:
    for scenario, label in sorted(table.tally.keys() - by_pair(current).keys()):
        raise _mismatch(
            table, f"holds fits of {label} in {scenario}, which {manifest.FILE} does not list"
        )


def _mismatch(table: Inventory, problem: str) -> InputError:
    other = f"move {manifest.FILE} away" if table.manifest else f"put back their {manifest.FILE}"
    return InputError(
        f"{table.path} {problem}. Nothing was changed. To go on with the tables, {other}; to go on "
        "without them, move the three .parquet files away"
    )


@contextmanager
def recovered(folder: Path) -> Iterator[Holdings]:
    """The holdings with a sound journal that has every fit of the tables too.

    Where both have a good fit, the table's numbers stand: they may have been published.
    """
    with survey(folder, verify=True) as held, ExitStack() as stack:
        if table := held.tables.get("replications"):
            absent = table.absent_from(held.journal, held.ids)
            if absent or not table.own:
                held = replace(_with_fits(held, table, stack), restored=absent)
            if metrics_of(table.manifest) and not held.exported:
                held = _with_scores(held, table, stack)
        if held.grouped and (groups := held.tables.get("subclasses")):
            held = _with_subclasses(held, groups, stack)
        yield held


@contextmanager
def overview(folder: Path) -> Iterator[Holdings]:
    """As `recovered`, for counting: a journal that lacks no fit is not read row by row."""
    with survey(folder) as held:
        table, complete = held.tables.get("replications"), False
        with unless_damaged():
            complete = not table or not table.absent_from(held.journal, held.ids)
        if complete:
            yield held
            return
    with recovered(folder) as held:
        yield held


def check_complete(held: Holdings) -> None:
    """Stop if the summaries count fits that no file holds, since new ones would show fewer."""
    for table in held.tables.values():
        if absent := table.absent_from(held.journal, held.ids):
            raise InputError(
                f"{table.path} covers {counted(absent, 'fit')} that can be read neither from "
                f"replications.parquet nor from {journal.FILE}. Nothing was changed. Put one of "
                "those back from a backup; or, to go on without these fits, move summary.parquet "
                "and subclasses.parquet away"
            )


def _writable(held: Holdings, stack: ExitStack) -> Holdings:
    if held.temporary:
        return held
    return replace(held, journal=stack.enter_context(closing(held.journal.copy())), temporary=True)


def _beside(
    held: Holdings, table: Inventory
) -> Iterator[tuple[int, list[tuple[dict[str, Any], dict[str, Any] | None]]]]:
    """Each series' rows in the table, each with the journal's row for that fit."""
    ids = held.ids
    for pair, rows in table.rows():
        numbers = [row["replication"] for row in rows]
        chunks = held.journal.fits(ids[pair], min(numbers), max(numbers))
        stored = {fit["replication"]: fit for chunk in chunks for fit in chunk}
        yield ids[pair], [(row, stored.get(row["replication"])) for row in rows]


def _disagree(row: dict[str, Any], fit: dict[str, Any]) -> bool:
    return row["status"] == fit["status"] == "ok" and other_fit(row, fit)


def _wins(row: dict[str, Any], fit: dict[str, Any] | None) -> bool:
    if fit is None or (row["status"] == "ok" and fit["status"] != "ok"):
        return True
    return _disagree(row, fit)


def _with_fits(held: Holdings, table: Inventory, stack: ExitStack) -> Holdings:
    disputed, foreign, wins = set(), False, not held.journal.counts()
    for key, rows in () if wins else _beside(held, table):
        wins = wins or any(_wins(*both) for both in rows)
        # Where either file does not say what made it, only the numbers can show a difference.
        for row, fit in rows if not (held.vouched and table.manifest) else ():
            foreign = foreign or bool(fit and differ(row, fit, "treated_share", "censored_share"))
            if fit and _disagree(row, fit):
                disputed.add(key)
    if foreign and held.vouched:
        raise _mismatch(table, f"is from other cohorts than {journal.FILE}, as with another seed")
    if foreign:
        fault = {journal.FILE: "is from other cohorts than the tables, as with another seed"}
        empty = stack.enter_context(closing(Journal(None)))
        held = replace(held, journal=empty, temporary=True, faults=held.faults | fault)
    elif not wins:
        return held
    elif _in_mid_replace(held, table):
        raise _mismatch(table, "may hold fits that an interrupted replace=true had given up")
    elif disputed:
        fault = {journal.FILE: "has other numbers than the tables for the same fits"}
        held = replace(_writable(held, stack), faults=fault | held.faults)
        held.journal.discard(disputed)
    held = _writable(held, stack)
    for key, rows in _beside(held, table):
        held.journal.restore(key, [row for row, fit in rows if _wins(row, fit)], held.grouped)
    return held


def _with_scores(held: Holdings, table: Inventory, stack: ExitStack) -> Holdings:
    """Take the scores of added metrics that the table has for fits that the journal has too."""

    def lacking(key: int, row: dict[str, Any], fit: dict[str, Any] | None) -> Any:
        ours = (fit or {}).get(METRICS, {})
        scores = {
            metric: score
            for metric, score in row.get(METRICS, {}).items()
            if metric not in ours or (isinstance(score, float) and score != ours[metric])
        }
        return [(key, row["replication"], scores)] if scores else []

    def batches() -> Iterator[list[Any]]:
        for key, rows in _beside(held, table):
            yield [scores for both in rows for scores in lacking(key, *both)]

    if any(batches()):
        held = _writable(held, stack)
        for scores in batches():
            held.journal.add_scores(scores)
    return held


def _in_mid_replace(held: Holdings, table: Inventory) -> bool:
    """The first release rewrote run.json first, so its tables could be of a version given up."""
    if table.manifest or held.vouched or held.temporary or held.journal.exported:
        return False
    replaced = any("replace=true" in str(c["words"]).lower() for c in held.manifest["commands"])
    return replaced and held.journal.counts().keys() <= set(held.ids.values())


def _with_subclasses(held: Holdings, table: Inventory, stack: ExitStack) -> Holdings:
    """Keep the rows by subclass that the journal could not work out again."""
    ids = held.ids
    wanted: dict[Pair, list[dict[str, Any]]] = {
        pair: []
        for pair, (good, _) in table.tally.items()
        if len(held.journal.ungrouped(ids[pair]))
        and held.journal.restored_subclasses(ids[pair])[0] < good
    }
    if wanted:
        held = _writable(held, stack)
        for pair, rows in table.rows():
            wanted.get(pair, []).extend(rows)
        for pair, rows in wanted.items():
            held.journal.restore_subclasses(ids[pair], rows)
    return held
