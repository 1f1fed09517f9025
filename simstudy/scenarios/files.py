"""A scenario whose cohorts are files, one for each replication.

Every file is read and checked before the run, one at a time, and only its hash and a few numbers
are kept. A worker is sent the bytes of the one file that it needs.
"""

import glob
import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar, NoReturn

import numpy as np
import pandas as pd

from simstudy.cohort import Cohort
from simstudy.errors import InputError, unknown, warn
from simstudy.estimands import Estimand
from simstudy.files import explain
from simstudy.io import roles, screening
from simstudy.io.cells import Column, InputTable
from simstudy.io.covariates import not_numbers
from simstudy.io.layout import LISTS, Layout, fold, position, rows, some
from simstudy.io.reading import read_table
from simstudy.scenarios import frames
from simstudy.scenarios.frames import Schema
from simstudy.scenarios.process import Columns, Record, Sampler, Settings
from simstudy.scenarios.table_settings import ROLES, TableProcess, layout_of
from simstudy.streams import digest
from simstudy.truth import Truth

_TRUTHS = ("true_effect", "true_propensity")
_LISTS = [key for key in LISTS if key != "independent"]
_OPTIONS = (*ROLES, *_TRUTHS, "sheet", "encoding", "decimal", *_LISTS)


@contextmanager
def _about(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


@dataclass(frozen=True)
class Reader:
    """Turns each file, however it spells its cells, into a frame as a function would return it."""

    options: dict[str, Any]
    #: Whether each covariate is a factor, and the folded names of all columns, by the first file.
    covariates: dict[str, bool] = field(default_factory=dict)
    names: frozenset[str] = frozenset()

    @cached_property
    def layout(self) -> Layout:
        return layout_of(self.options)

    def table(self, path: Path) -> InputTable:
        sheet, encoding = self.options.get("sheet"), self.options.get("encoding")
        return InputTable(
            read_table(path, self.layout, sheet=sheet, encoding=encoding), self.layout
        )

    def _places(self, table: InputTable) -> dict[str, int]:
        """The position of the time, the event, the treatment and each truth that is there."""
        # R and spreadsheets respell true_effect as true.effect or True Effect.
        spelt = {re.sub(r"[. ]", "_", fold(name)): name for name in table.frame.columns}
        names = {key: spelt[key] for key in (*_TRUTHS, frames.AVERAGE) if key in spelt}
        names = {key: key for key in frames.REQUIRED} | names
        names |= {key: self.options[key] for key in (*ROLES, *_TRUTHS) if key in self.options}
        places = {k: position(table.frame, name, f"scenario.{k}") for k, name in names.items()}
        if len(set(places.values())) < len(places):
            raise InputError(f"{some(places, 6)} must be different columns")
        return places

    def settled(self, table: InputTable) -> "Reader":
        """With the covariates of this, the first, file."""
        frame, layout = table.frame, self.layout

        def places(option: str) -> list[int]:
            names = getattr(layout, option) or ()
            return [position(frame, name, f"scenario.{option}") for name in names]

        named, factors = places("covariates"), places("factors")
        taken = {*self._places(table).values()}
        taken |= {j for j, name in enumerate(frame.columns) if frames.is_truth(name)}
        for j in taken.intersection(named):
            raise InputError(
                f"{frame.columns[j]!r} is an outcome, the arm or a truth, not a covariate"
            )
        taken |= {*places("exclude"), *places("id")}
        covariates, left_out = {}, []
        for j in (j for j in named or range(frame.shape[1]) if j not in taken):
            column = table.column(j)
            # Fractions are measurements, whatever the column is called.
            plain = j in named or j in factors or (column.numbers % 1 > 0).any()
            if plain or not (reason := screening.reason_to_leave_out(column, layout)):
                covariates[column.name] = j in factors or screening.is_factor(column, layout)
            elif column.name:
                left_out.append(f"{column.name!r} ({reason})")
        warn([f"Not used as covariates: {some(left_out, 20)}."] if left_out else [])
        return Reader(self.options, covariates, frozenset(map(fold, frame.columns)))

    def frame(self, table: InputTable) -> pd.DataFrame:
        layout, cells = self.layout, dict[str, Any]()
        for name in table.frame.columns if layout.covariates is None else ():
            if fold(name) not in {"", *self.names} and not frames.is_truth(name):
                raise InputError(f"it has the column {name!r}, which the first file lacks")
        for name, factor in self.covariates.items():
            column = _complete(table.column(position(table.frame, name), truth=not factor))
            if not factor and column.words.any():
                raise not_numbers(column, column.words, layout)
            # A covariate may be called as one of our columns is, where the file's is not.
            cells[f"{name} (covariate)" if name in ROLES else name] = (
                pd.Categorical.from_codes(column.levels.codes, pd.Index(column.levels.keys))
                if factor
                else column.numbers
            )
        for key, j in self._places(table).items():
            column = _complete(table.column(j, truth=False))
            if key == "event":
                cells[key] = roles.events(column, layout)[0]
            elif key == "treatment":
                cells[key], compared, _ = roles.treatments(column, layout)
                if not compared.all():
                    raise InputError(
                        f"{column.name!r} has a third level, {column.shown(~compared)}"
                    )
            elif column.words.any() or column.dated:
                found = column.shown(column.words) if column.words.any() else "dates"
                raise InputError(f"{column.name!r} must hold numbers, but has {found}")
            else:
                cells[key] = column.numbers
        return pd.DataFrame(cells, index=table.frame.index)


def _complete(column: Column) -> Column:
    if column.missing.any():
        raise InputError(f"{column.name!r} is missing in {rows(column.index, column.missing)}")
    return column


@dataclass(frozen=True)
class File:
    path: Path
    hash: str
    #: The number, mean and variance of its true effects, and the average that it states.
    moments: tuple[int, float, float]
    average: float | None
    #: Its bytes, on the way to a worker.
    content: bytes | None = None

    def read(self) -> bytes:
        content = self.content or _bytes(self.path)
        if _hash(content) != self.hash:
            raise InputError(f"{self.path} has changed since this command began; repeat it")
        return content


def _bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {explain(error)}") from None


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


@dataclass(frozen=True)
class FileSampler(Sampler):
    name: str
    reader: Reader
    schema: Schema
    count: int
    #: By replication. A worker has only the one that it is to draw.
    files: dict[int, File]
    curves: ClassVar[bool] = False

    @classmethod
    def of(cls, name: str, paths: list[Path], options: dict[str, Any]) -> "FileSampler":
        reader, files = Reader(options), dict[str, File]()
        for path in paths:
            table, mark = reader.table(path), _hash(_bytes(path))
            if mark in files:
                raise InputError(
                    f"{path} is a copy of {files[mark].path}, and no further replication"
                )
            with _about(path):
                reader = reader if files else reader.settled(table)
                frame = reader.frame(table)
                if not files:
                    schema = Schema.of(frame)
                schema = schema.joined(frame)
                effects = schema.read(frame)[1].given
                assert effects is not None
                files[mark] = File(
                    path, mark, frames.moments(effects), frames.stated_average(frame)
                )
        return cls(name, reader, schema, len(files), dict(enumerate(files.values(), 1)))

    @property
    def propensities(self) -> bool:
        return self.schema.propensities

    @property
    def replications(self) -> int:
        return self.count

    @property
    def width(self) -> int:
        return len(self.schema.columns)

    def cohort(
        self, rng: np.random.Generator, n: int, replication: int, estimand: Estimand
    ) -> tuple[Cohort, Truth]:
        file = self.files[replication]
        with TemporaryDirectory() as folder:  # the readers of some formats need a file
            (copy := Path(folder, file.path.name)).write_bytes(file.read())
            cohort, truth = self.schema.read(self.reader.frame(self.reader.table(copy)))
        if n == len(cohort):
            return cohort, truth
        kept = np.sort(rng.permutation(len(cohort))[:n])
        return cohort.take(kept), truth.take(kept)

    def fresh(self, rng: np.random.Generator, n: int, estimand: Estimand) -> NoReturn:
        self.check_fresh(n, estimand)

    def check_fresh(self, n: int, estimand: Estimand) -> NoReturn:
        raise InputError(
            f"scenario {self.name} is read from files, and has no new subjects for a test set; "
            "drop test_n, and the methods are scored on each file's own subjects"
        )

    def averaged(self, replications: int) -> int:
        return self.count

    def average_effect(self, estimand: Estimand, replications: int) -> float:
        """That which the files state, or else the mean over the subjects of all of them."""
        try:
            if len(stated := {file.average for file in self.files.values()}) > 1:
                raise InputError(f"{frames.AVERAGE} must be the same in every file")
            if (average := stated.pop()) is not None:
                return average
            return frames.pooled_mean(file.moments for file in self.files.values())
        except InputError as error:
            raise InputError(f"scenario {self.name}: {error}") from None

    @cached_property
    def _fields(self) -> dict[str, Any]:
        names = [name for name, _ in self.schema.columns]
        return {"covariates": names, "files": [file.hash for file in self.files.values()]}

    @cached_property
    def fingerprint(self) -> str:
        return digest(self._fields, self.reader.options)

    def record(self, stored: Record) -> dict[str, Any]:
        return self._fields if self.count >= len(stored.get("files", ())) else {}

    def continues(self, stored: Record) -> bool:
        """A level that only an added file has would change the columns of the earlier ones."""
        own = self._fields
        options = {key: value for key, value in stored["settings"].items() if key in _OPTIONS}
        return (
            stored.get("covariates") == own["covariates"]
            and options == self.reader.options
            and "files" in stored
            and all(a == b for a, b in zip(stored["files"], own["files"], strict=False))
        )

    def for_worker(self, replication: int) -> "FileSampler":
        file = self.files[replication]
        sent = replace(file, path=Path(file.path.name), content=file.read())
        return replace(self, files={replication: sent})


@dataclass(frozen=True)
class Files(TableProcess):
    name: str
    model: dict[str, str]
    whole: ClassVar[str] = "all"
    one_effect = True
    _samplers: dict[str, FileSampler] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def of(cls, name: str, pattern: Any) -> "Files":
        if not isinstance(pattern, str | os.PathLike):
            raise InputError(f"scenario {name}: files must be a pattern such as bench/rep*.csv")
        return cls(name, {"files": os.fspath(pattern)})

    @cached_property
    def _paths(self) -> list[Path]:
        """In natural order: rep2 comes before rep10."""

        def order(path: str) -> tuple[list[Any], str]:
            pieces = re.split(r"(\d+)", path.casefold())
            return [int(piece) if k % 2 else piece for k, piece in enumerate(pieces)], path

        pattern = os.path.expanduser(self.model["files"])
        # A folder's name may hold brackets, so * and ? are the only wildcards.
        found = sorted(glob.glob(pattern.replace("[", "[[]")), key=order)
        paths = [Path(path).absolute() for path in found if os.path.isfile(path)]
        # Excel keeps such a file beside a workbook that is open.
        if not (paths := [path for path in paths if not path.name.startswith("~$")]):
            raise InputError(
                f"scenario {self.name}: no file matches {self.model['files']}; give a pattern "
                "such as bench/rep*.csv, which is absolute or starts from the working folder"
            )
        return paths

    def defaults(self, stated: Settings) -> dict[str, Any]:
        for key in stated.keys() - {"n", "hidden", *_OPTIONS}:
            raise unknown("setting", key, ("n", "hidden", *_OPTIONS), f"scenario {self.name}")
        return {"n": self.whole, **stated}

    def optional(self, given: Settings) -> tuple[str, ...]:
        return _OPTIONS

    def replications(self) -> int:
        return len(self._paths)

    def _read(self, settings: Settings) -> FileSampler:
        options = {key: value for key, value in settings.items() if key in _OPTIONS}
        if (key := digest(options)) not in self._samplers:
            self._samplers[key] = FileSampler.of(self.name, self._paths, options)
        return self._samplers[key]

    def size(self, settings: Settings) -> int:
        files = sorted(self._read(settings).files.values(), key=lambda file: file.moments[0])
        least, most = files[0].moments[0], files[-1].moments[0]
        n = most if settings["n"] == self.whole else settings["n"]
        if least < max(n, 2):
            wanted = f"{files[-1].path} has {most:,}" if n == most else f"scenario.n is {n:,}"
            raise InputError(
                f"{files[0].path} has {least:,} subjects, but {wanted}; complete the file, or take "
                f"a random sample of each with scenario.n={least}"
            )
        return int(n)

    def columns(self, settings: Settings, estimand: Estimand) -> Columns:
        self.size(settings)
        return self._read(settings).schema.columns

    def fingerprint(self, settings: Settings) -> str:
        return self._read(settings).fingerprint

    def stream_key(self, settings: Settings, fingerprint: str) -> str:
        """A method's draws do not change when a file is added, moved or saved in another format."""
        return "files"

    def sampler(self, settings: Settings, estimand: Estimand, fingerprint: str) -> FileSampler:
        return self._read(settings)

    def continues(self, settings: Settings, stored: Record) -> bool:
        return self._read(settings).continues(stored)
