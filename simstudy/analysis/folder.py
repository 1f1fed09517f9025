"""An analysis's folder: what may be written there, and how an earlier analysis is replaced."""

import itertools
import json
import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from simstudy.analysis.export import EFFECTS, PREDICTIONS
from simstudy.errors import InputError
from simstudy.files import explain
from simstudy.render.page import CONTENTS, INDEX, SUBJECTS, Page, write_page

_RUN = "run.json"


def _record(path: Path, kind: type) -> Any:
    """None if it is missing or damaged; the files that it listed then count as the user's."""
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    return record if isinstance(record, kind) else None


def _own_files(folder: Path) -> set[str]:
    """The files that an analysis wrote here, and so may replace."""
    subjects, page = _record(folder / SUBJECTS, list), _record(folder / CONTENTS, dict) or {}
    if subjects is None or page.get("source"):  # only a run's report has a source
        return set()
    present = itertools.chain(folder.glob("*"), folder.glob("tables/*"), folder.glob("figures/*"))
    names = {path.relative_to(folder).as_posix() for path in present}
    return names & {*subjects, *page.get("files", ())}


def _check_free(folder: Path, names: Iterable[str], own: set[str]) -> None:
    for name in names:
        if name not in own and (folder / name).exists():
            raise InputError(f"{folder / name} is not from an analysis; choose another folder")


def check_folder(folder: Path, inputs: Iterable[str | os.PathLike[str]]) -> None:
    """Refuse, before the work, a folder where an analysis would overwrite something else."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; the report needs a folder")
    real = folder.resolve()
    if (real / _RUN).exists() or (real.name == "report" and (real.parent / _RUN).exists()):
        raise InputError(f"{folder} belongs to a run; choose another folder")
    own = _own_files(folder)
    for path in (Path(file).expanduser() for file in inputs):
        if path.exists() and any(path.samefile(folder / name) for name in own):
            raise InputError(f"the analysis would replace its input, {path}; choose another folder")
    _check_free(folder, (EFFECTS, PREDICTIONS, INDEX), own)


def write_folder(folder: Path, page: Page, subjects: Mapping[str, pd.DataFrame]) -> Path | None:
    """Write the page and the files of subjects; nothing is replaced until all are complete.

    If an earlier analysis there has a file that this one lacks, all of it is kept in a subfolder,
    which is returned.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".draft-", dir=folder) as name:
            draft = Path(name)
            write_page(page, draft)
            for file, table in subjects.items():
                table.to_csv(draft / file, index=False, lineterminator="\n")
            (draft / SUBJECTS).write_text(json.dumps(list(subjects)))
            new, earlier = _own_files(draft), _own_files(folder)
            _check_free(folder, sorted(new), earlier)
            kept = _keep(folder, earlier) if earlier - new else None
            for file in earlier - new:
                (folder / file).unlink()
            # The lists go first, so that a folder left half written is still known as ours.
            for file in (SUBJECTS, CONTENTS, *new):
                (folder / file).parent.mkdir(exist_ok=True)
                os.replace(draft / file, folder / file)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {explain(error)}") from None
    return kept


def _keep(folder: Path, files: set[str]) -> Path:
    places = (folder / f"earlier-{number}" for number in itertools.count(1))
    place = next(place for place in places if not place.exists())
    for name in (SUBJECTS, CONTENTS, *files):
        if (folder / name).exists():
            (place / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(folder / name, place / name)
    return place
