"""A run folder, opened for writing by one process at a time."""

import errno
import json
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout

from simstudy.errors import InputError, RunError, counted, one_line
from simstudy.files import explain, replacing, set_aside
from simstudy.metrics.metric import FAILED
from simstudy.render.terminal import tell
from simstudy.study.columns import METRICS
from simstudy.study.outcome import Finished
from simstudy.study.planning.plan import Plan
from simstudy.study.storage import admission, journal, manifest, recovery, tables
from simstudy.study.storage.conflicts import Replacement, following_moves, replacement
from simstudy.study.storage.journal import Journal, other_fit, unless_damaged
from simstudy.study.storage.kept import KeptEffects
from simstudy.study.storage.manifest import Manifest, metrics_of
from simstudy.study.storage.recovery import Holdings, recovered, survey

_OTHER_FIT = f"{FAILED}its effects were not kept, and fitting it again gave other numbers"


class BusyError(InputError):
    """Another process is writing to the folder."""


@dataclass(frozen=True)
class Store:
    folder: Path
    manifest: Manifest
    journal: Journal
    kept: KeptEffects

    def add(self, fits: Sequence[Finished]) -> None:
        """Store fits. One that is stored already gains only what it lacks, if it is the same."""
        new, scores = [], []
        for fit in fits:
            series, replication, record = fit
            further = record.scores or record.kept
            if further and (stored := self.journal.good_fit(series, replication)):
                lacking = {
                    key: score
                    for key, score in record.scores.items()
                    if not isinstance(stored.get(METRICS, {}).get(key), float)
                }
                if other_fit(stored, record.values):
                    lacking = dict.fromkeys(lacking, _OTHER_FIT)
                    fit = fit._replace(outcome=replace(record, kept=None))
                scores.append((series, replication, lacking))
            new.append(fit)
        # The effects go first, so that no stored fit is without them.
        self.kept.add(new)
        self.journal.add(new)
        self.journal.add_scores(scores)

    def publish(self, current: Manifest) -> None:
        """Write the tables for a manifest with other metrics, and then record it."""
        self.journal.exported = False
        tables.write_tables(self.folder, current, self.journal)
        _record(self.folder, current)
        self.journal.set_note("run", current)

    def export(self) -> None:
        """Bring the Parquet tables up to date with the journal."""
        if not self.journal.exported:
            tables.write_tables(self.folder, self.manifest, self.journal)


@contextmanager
def system_errors(folder: Path, action: str = "write to") -> Iterator[None]:
    """Turn what the system or SQLite raises into one line that names the cause."""
    try:
        yield
    except (OSError, sqlite3.DatabaseError) as error:
        if isinstance(error, OSError):
            reason = explain(error)
            if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN):
                action = "go on with"  # the folder is not to blame
        elif journal.is_damage(error):
            raise RunError(
                f"{folder / journal.FILE} is damaged: {error}. Repeat the command to mend it"
            ) from error
        elif error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            reason = f"{error}; check the free space and your quota on that disk"
        elif error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_CANTOPEN:
            reason = f"{error}; check the permissions, and the limit on open files (`ulimit -n`)"
        else:
            reason = one_line(error)
        raise RunError(
            f"cannot {action} {folder}: {reason}. Everything stored so far is intact, and "
            "repeating the command goes on from there"
        ) from error


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    # The system releases this lock when its process ends, however it ends.
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise BusyError(
            f"another process is writing to {folder}; wait, or choose another out="
        ) from None
    try:
        yield
    finally:
        lock.release()


def _holds_a_run(folder: Path) -> bool:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"out={folder} is a file; name a folder")
    return any((folder / name).exists() for name in recovery.FILES)


def stored_manifest(folder: Path) -> Manifest:
    """run.json, mended from its copies where that is needed and they agree."""
    try:
        with system_errors(folder, "read"), survey(folder) as held:
            return held.manifest
    except manifest.UnreadableError:
        raise
    except InputError:
        return manifest.read_manifest(folder)


def located(plan: Plan) -> Plan:
    """The plan, with the ids under which its folder already knows its cohorts."""
    if any(condition.cohort_file for condition in plan.conditions) and _holds_a_run(plan.folder):
        return following_moves(plan, stored_manifest(plan.folder))
    return plan


def _finished(held: Holdings, plan: Plan) -> bool:
    """Whether the plan leaves the journal's rows unread, so that they need no check."""
    reads = plan.options.retry_failed or plan.metrics or plan.options.keep == "effects"
    if reads or not held.recorded or not held.exported:
        return False
    stored, known = held.journal.counts(), set(held.ids.values())
    return all(s.id in known and stored.get(s.id, 0) >= s.replications for s in plan.series)


@contextmanager
def preview(plan: Plan) -> Iterator[tuple[Holdings | None, Replacement]]:
    """What the plan's folder holds, and what has to go. Refuses whatever a run would refuse."""
    settings = {key for condition in plan.conditions for key in condition.scenario.settings}
    if not _holds_a_run(plan.folder):
        admission.check_names(plan.metrics, settings, None, None)
        yield None, Replacement()
        return
    with ExitStack() as stack:
        held = stack.enter_context(survey(plan.folder))
        if not _finished(held, plan):
            stack.close()
            held = stack.enter_context(_complete(plan.folder))
        options, stored = plan.options, held.manifest
        admission.check_test_set(plan.folder, stored, options.test_n)
        admission.check_names(plan.metrics, settings, stored, held.journal)
        replaced = replacement(stored, held.journal.counts(), plan)
        scores = _superseded(held, plan, replaced)
        if options.dry_run:
            tell(*(f"replace=true would discard {text}." for text in scores))
        yield held, replaced


def _superseded(held: Holdings, plan: Plan, replaced: Replacement) -> list[str]:
    named = {*(series.id for series in plan.series), *replaced.series.values()}
    return admission.superseded(held, plan.metrics, named, plan.options.replace)


@contextmanager
def _complete(folder: Path) -> Iterator[Holdings]:
    with recovered(folder) as held:
        recovery.check_complete(held)
        yield held


def _record(folder: Path, current: Manifest) -> None:
    with replacing(folder / manifest.FILE) as draft:
        draft.write_text(json.dumps(current, indent=1) + "\n")


def _mend(held: Holdings) -> None:
    """Make run.json and the journal hold everything. A faulty file is kept under another name."""

    def keep(name: str, instead: str) -> None:
        path = held.folder / name
        kept = f" It is kept as {set_aside(path).name}." if path.exists() else ""
        tell(f"{path} {held.faults[name]}, and {instead}.{kept}")

    if manifest.FILE in held.faults:
        keep(manifest.FILE, "is restored from a copy")
    if not held.recorded:
        _record(held.folder, held.manifest)
    if not held.temporary:
        return
    with replacing(held.folder / journal.FILE) as draft:
        held.journal.exported = False
        held.journal.save(draft)
        if journal.FILE in held.faults:
            keep(journal.FILE, "is rebuilt")
        # SQLite would roll the old file's unfinished write back into the new one.
        if (unfinished := held.folder / f"{journal.FILE}-journal").exists():
            set_aside(unfinished)
    if held.restored:
        tell(f"Restored {counted(held.restored, 'fit')} from the tables to {journal.FILE}.")


@contextmanager
def open_store(plan: Plan) -> Iterator[Store]:
    """Open or create the plan's folder, and record the plan in it."""
    folder = plan.folder
    with system_errors(folder), ExitStack() as stack:
        if _holds_a_run(folder) and not (folder / ".lock").exists():
            stored_manifest(folder)  # refuse a foreign folder before a lock file is left in it
        folder.mkdir(parents=True, exist_ok=True)
        stack.enter_context(_locked(folder))
        with preview(plan) as (held, replaced):
            stored = held.manifest if held else None
            current = manifest.extended(stored, plan, set(replaced.series.values()))
            exported = held and held.exported and held.manifest["series"] == current["series"]
            exported = exported and metrics_of(stored) == metrics_of(current)
            if held:
                tell(*(f"replace=true discards {s}." for s in _superseded(held, plan, replaced)))
                _mend(held)
            else:
                _record(folder, current)
        manifest.remember_paths(plan)
        fits = stack.enter_context(closing(Journal(folder, write=True)))
        if not exported:
            fits.exported = False
        if replaced.series:
            # In this order, a kill at any point leaves each table's rows with their own version.
            tell(*replaced.lines("discards"))
            tables.write_tables(folder, current, fits, replaced.series.keys())
        if stored and current != stored:
            _record(folder, current)
        fits.discard(replaced.series.values())
        fits.set_note("run", current)
        kept = stack.enter_context(closing(KeptEffects(folder, current)))
        if stored and replaced.series:
            kept.discard(stored)
        yield Store(folder, current, fits, kept)


@contextmanager
def reopen_store(folder: Path, check: Callable[[Holdings], None]) -> Iterator[Store]:
    """Open a folder to add to its stored fits. `check` may refuse before anything is written."""
    with system_errors(folder), _locked(folder):
        with _complete(folder) as held:
            check(held)
            _mend(held)
        with (
            closing(Journal(folder, write=True)) as fits,
            closing(KeptEffects(folder, held.manifest)) as kept,
        ):
            fits.set_note("run", held.manifest)
            yield Store(folder, held.manifest, fits, kept)


def refresh(folder: Path, what: str = "report") -> None:
    """Make the tables show every fit in the folder, unless a run is writing there now."""
    with system_errors(folder, "read"), survey(folder) as held, unless_damaged():
        if held.reportable:
            tell(*(f"{line} The {what} is from the tables." for line in held.warnings()))
            return

    def check(held: Holdings) -> None:
        if not held.journal.counts() and (held.faults or held.temporary):
            faults = " ".join([*held.warnings(), f"No fit can be read in {folder}"])
            raise InputError(f"{faults}; its `simstudy run` command makes them")

    try:
        with reopen_store(folder, check) as store:
            tables.write_tables(folder, store.manifest, store.journal)
    except BusyError:
        pass  # that run exports its tables itself
