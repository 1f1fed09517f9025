"""A job or a setup as it reaches a worker, which must run the very code that was planned."""

import importlib.util
import itertools
import pickle
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.abc import SourceLoader
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from simstudy.config import sources
from simstudy.config.catalog import Catalog
from simstudy.config.plugins import plugin_modules
from simstudy.errors import InputError, RunError, one_line
from simstudy.methods.identity import Code, revisions
from simstudy.study.execution import pickling
from simstudy.study.execution.fit import Job, Setup


class _Sent(SourceLoader):
    """Imports the user's modules from the source that came with the jobs."""

    def __init__(self) -> None:
        self.files: dict[str, Path] = {}
        self.contents: dict[str, bytes] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in self.files:
            return importlib.util.spec_from_file_location(name, self.files[name], loader=self)
        return None

    def get_filename(self, fullname: str) -> str:
        return str(self.files[fullname])

    def get_data(self, path: str) -> bytes:
        if path in self.contents:
            return self.contents[path]
        return Path(path).read_bytes()


_sent = _Sent()


def _modules(code: Code) -> dict[str, Path]:
    """By name, the user's modules. An installed one of the same name comes first."""
    found: dict[str, Path] = {}
    for file in itertools.filterfalse(sources.installed, code.files):
        inside = [file.relative_to(folder) for folder in code.folders if folder in file.parents]
        for path in inside if file.suffix == ".py" else ():
            names = path.with_suffix("").parts
            names = names[:-1] if names[-1] == "__init__" else names
            root = file.parents[len(path.parts) - 1].joinpath(*names[:1])
            if names and all(name.isidentifier() for name in names) and _resolves_to(root):
                found[".".join(names)] = file
                for depth in range(1, len(names)):  # a package needs no __init__.py
                    package = root.joinpath(*names[1:depth], "__init__.py")
                    found.setdefault(".".join(names[:depth]), package)
    return found


def _resolves_to(root: Path) -> bool:
    spec = sources.find(root.name)
    places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
    return bool({str(root), f"{root}.py"} & set(places))


def pack(contents: Job | Setup, catalog: Catalog) -> bytes:
    """A pickled `Parcel`. The user's code travels in it, so a remote worker needs no copy."""
    if isinstance(contents, Job):
        name, codes = contents.name, [contents.code]
    else:
        parts: list[Any] = [contents.scenario, *contents.metrics]
        codes = [part.code for part in parts if part.code]
        name = " or ".join(part.name for part in parts if part.code) or contents.scenario.name
    return pack_code(name, contents, codes, catalog)


def pack_code(name: str, contents: Any, codes: list[Code], catalog: Catalog) -> bytes:
    """As `pack`, for anything that holds the user's functions of these `codes`."""
    by_value = [module.__name__ for module in plugin_modules(catalog)]
    try:
        pickled = pickling.dumps(contents, set(by_value).union(*(c.by_value for c in codes)))
    except Exception as error:
        raise InputError(
            f"{name} cannot be sent to a worker, with all that it reads: {one_line(error)}"
        ) from error
    modules: dict[str, tuple[Path, bytes]] = {}
    hashes: dict[Path, str] = {}
    for code in codes:
        own = _modules(code)
        modules |= {key: (file, code.files.get(file, b"")) for key, file in own.items()}
        on_disk = code.files.keys() - (set(own.values()) - code.scripts)
        hashes |= {file: sources.code_hash(file, code.files[file]) for file in on_disk}
    libraries = frozenset[str]().union(*(code.libraries for code in codes))
    return pickle.dumps(Parcel(name, pickled, _revisions(contents), libraries, modules, hashes))


def _revisions(contents: Job | Setup) -> list[tuple[str, int]]:
    return revisions(contents.method) if isinstance(contents, Job) else []


@dataclass(frozen=True)
class Parcel:
    """A pickled job or setup, with what a worker needs to know before it unpickles it."""

    name: str
    contents: bytes
    revisions: list[tuple[str, int]]
    #: The other packages that a plugin imports.
    libraries: frozenset[str]
    #: By name, the file and the source of each of the user's modules.
    modules: dict[str, tuple[Path, bytes]]
    #: The hashes of the files that a worker reads from its own disk.
    hashes: dict[Path, str]
    #: The size and the time of each of those when it was last found unchanged.
    _stamps: dict[Path, tuple[int, int]] = field(default_factory=dict)

    @cached_property
    def opened(self) -> Any:
        """The contents. An import within a fit gets the source that the run began with."""
        if self.modules and _sent not in sys.meta_path:
            sys.meta_path.insert(0, _sent)
        for name, (file, source) in self.modules.items():
            _sent.files[name], _sent.contents[str(file)] = file, source
        contents = pickle.loads(self.contents)
        for theirs, ours in itertools.zip_longest(
            self.revisions, _revisions(contents), fillvalue=("", 0)
        ):
            if ours != theirs:
                raise RunError(
                    f"a worker has revision {ours[1]} of {ours[0]}, not {theirs[1]} as here. "
                    "Install the same code for the workers, and repeat the command"
                )
        for planned, file in self._installed_copies():
            self._compare(planned, file)
        return contents

    def _installed_copies(self) -> Iterator[tuple[Path, Path]]:
        """Each file of an installed plugin, and where it lies on this machine."""
        for file in self.hashes:
            root = file
            while root.with_name("__init__.py") in self.hashes:
                root = root.parent
            origin = getattr(sys.modules.get(root.stem), "__file__", None)
            if origin and file.suffix == ".py" and root.stem not in sys.stdlib_module_names:
                if root != file:
                    yield file, Path(origin).parent / file.relative_to(root)
                elif Path(origin).name == file.name and root.stem not in self.modules:
                    yield file, Path(origin)

    def check_files(self) -> None:
        """Refuse to go on once a file that a fit may read from the disk has been edited."""
        for file in self._editable:
            try:
                status = file.stat()
            except OSError:  # as on another machine; a fit that needs the file fails
                continue
            if self._stamps.get(file) != (stamp := (status.st_size, status.st_mtime_ns)):
                self._compare(file, file)
                self._stamps[file] = stamp

    @cached_property
    def _editable(self) -> list[Path]:
        return [file for file in self.hashes if not sources.installed(file)]

    def _compare(self, planned: Path, file: Path) -> None:
        content = sources.read(file) if file.is_file() else b""
        if sources.code_hash(planned, content) != self.hashes[planned]:
            raise RunError(
                f"{file} is not as it was when this command read {self.name}'s code, so the run "
                "has stopped, and no fit made with it is stored. Put it back and repeat the "
                "command, or give the new version another label"
            )
