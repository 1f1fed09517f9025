"""A job as it reaches a worker, which must run the very code that the run was planned with."""

import importlib.util
import pickle
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.abc import SourceLoader
from importlib.machinery import ModuleSpec
from itertools import zip_longest
from pathlib import Path
from types import ModuleType
from typing import Any

from simstudy.config import sources
from simstudy.errors import RunError
from simstudy.methods.identity import Code, revisions


class _Sent(SourceLoader):
    """Imports the config folder's modules from the source that came with the jobs."""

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


def _config_modules(code: Code) -> dict[str, Path]:
    """By name, the modules of the config folder. An installed one of the same name comes first."""
    found: dict[str, Path] = {}
    for file in code.files:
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


@dataclass(frozen=True)
class Parcel:
    """A pickled job, with what a worker needs to know before it unpickles it."""

    name: str
    job: bytes
    revisions: list[tuple[str, int]]
    #: The other packages that a plugin imports.
    libraries: frozenset[str]
    #: By name, the file and the source of each module of the config folder.
    modules: dict[str, tuple[Path, bytes]]
    #: The hashes of the files that a worker reads from its own disk.
    hashes: dict[Path, str]
    #: The size and the time of each of those when it was last found unchanged.
    _stamps: dict[Path, tuple[int, int]] = field(default_factory=dict)

    @staticmethod
    def describe(code: Code) -> tuple[Any, ...]:
        """`libraries`, `modules` and `hashes`."""
        modules = _config_modules(code)
        sent = set(modules.values()) - code.scripts
        return (
            code.libraries,
            {name: (file, code.files.get(file, b"")) for name, file in modules.items()},
            {f: sources.code_hash(f, text) for f, text in code.files.items() if f not in sent},
        )

    @cached_property
    def opened(self) -> Any:
        """The job. An import in the middle of a fit gets the source that the run began with."""
        if self.modules and _sent not in sys.meta_path:
            sys.meta_path.insert(0, _sent)
        for name, (file, source) in self.modules.items():
            _sent.files[name], _sent.contents[str(file)] = file, source
        job = pickle.loads(self.job)()
        for theirs, ours in zip_longest(self.revisions, revisions(job.method), fillvalue=("", 0)):
            if ours != theirs:
                raise RunError(
                    f"a worker has revision {ours[1]} of {ours[0]}, not {theirs[1]} as here. "
                    "Install the same code for the workers, and repeat the command"
                )
        for planned, file in self._installed_copies():
            self._compare(planned, file)
        return job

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
