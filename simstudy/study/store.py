"""A run folder, opened for writing by one process at a time."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from simstudy.errors import InputError, RunError, one_line
from simstudy.files import replacing
from simstudy.study import journal, manifest, tables
from simstudy.study.journal import Journal
from simstudy.study.manifest import Manifest
from simstudy.study.plan import Plan


class BusyError(InputError):
    """Another process is writing to the folder."""


@dataclass(frozen=True)
class Store:
    folder: Path
    manifest: Manifest
    journal: Journal

    def export(self) -> None:
        """Bring the Parquet tables up to date with the journal."""
        if not self.journal.exported or not all(path.exists() for path in _tables(self.folder)):
            tables.write_tables(self.folder, self.manifest, self.journal)
            self.journal.exported = True


def _tables(folder: Path) -> list[Path]:
    return [folder / f"{name}.parquet" for name in tables.NAMES]


@contextmanager
def disk_errors(folder: Path, action: str = "write to") -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        reason = one_line(getattr(error, "strerror", None) or error)
        raise RunError(
            f"cannot {action} {folder}: {reason}. Everything stored so far is intact; check the "
            "folder and the free space on its disk, then repeat the command"
        ) from error
    except sqlite3.DatabaseError as error:
        raise RunError(f"{folder / journal.FILE} is damaged: {error}") from error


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


def stored_manifest(folder: Path) -> Manifest | None:
    """The manifest of the run that a command would extend, if there is one."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"out={folder} is a file; name a folder")
    stored = manifest.read_manifest(folder) if (folder / manifest.FILE).exists() else None
    found = [path.name for path in [*_tables(folder), folder / journal.FILE] if path.exists()]
    for needed in (manifest.FILE, journal.FILE) if found else ():
        if not (folder / needed).exists():
            raise InputError(
                f"{folder} holds {found[0]} but no {needed}, so it cannot be extended; "
                "choose another folder with out="
            )
    return stored


@contextmanager
def open_store(plan: Plan, words: list[str]) -> Iterator[Store]:
    """Open or create the plan's folder, and record the plan in it."""
    folder = plan.folder
    with disk_errors(folder), ExitStack() as stack:
        stored_manifest(folder)  # refuse a foreign folder before a lock file is left in it
        folder.mkdir(parents=True, exist_ok=True)
        stack.enter_context(_locked(folder))
        stored = stored_manifest(folder)
        current = manifest.extended(stored, plan, words)

        def record() -> None:
            with replacing(folder / manifest.FILE) as draft:
                draft.write_text(json.dumps(current, indent=1) + "\n")

        if stored is None:
            record()
        fits = stack.enter_context(closing(Journal(folder, write=True)))
        if stored is not None and current != stored:
            if current["series"] != stored["series"]:
                fits.exported = False
            record()
            before, after = ({item["id"] for item in m["series"]} for m in (stored, current))
            fits.discard(before - after)  # what replace=true gave up
        yield Store(folder, current, fits)


def refresh(folder: Path) -> Manifest:
    """Export what an interrupted run left in its journal, unless a run is writing there now."""
    stored = manifest.read_manifest(folder)
    if (folder / journal.FILE).exists():
        with disk_errors(folder, "read"), closing(Journal(folder)) as fits:
            if fits.ready and fits.exported and all(path.exists() for path in _tables(folder)):
                return stored
        try:
            with disk_errors(folder), _locked(folder), closing(Journal(folder, write=True)) as fits:
                stored = manifest.read_manifest(folder)
                Store(folder, stored, fits).export()
        except BusyError:
            pass  # that run exports its tables itself
    return stored
