"""What a method's results depend on: its settings, its revision, and a plugin's source code."""

import dataclasses
import hashlib
import inspect
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from simstudy.config import sources
from simstudy.config.catalog import Catalog
from simstudy.methods.base import Component
from simstudy.methods.guard import Guarded
from simstudy.methods.live_code import LiveCode, is_live
from simstudy.methods.registry import describe, plugin_folders
from simstudy.streams import digest


def parts(value: Any) -> Iterator[Any]:
    """A method and everything nested in its settings."""
    yield value
    inner: Any = ()
    if isinstance(value, Mapping):
        inner = value.values()
    elif isinstance(value, list | tuple):
        inner = value
    elif dataclasses.is_dataclass(value) and not inspect.isclass(value):
        inner = [getattr(value, item.name) for item in dataclasses.fields(value) if item.init]
    elif isinstance(value, Component):
        inner = [item for key, item in vars(value).items() if not key.startswith("_")]
    for item in inner:
        yield from parts(item)


@dataclasses.dataclass(frozen=True)
class Code:
    """A method's fingerprint, and the code that it was taken from."""

    fingerprint: str
    #: The user's modules and scripts, as they were read. A built-in method has none.
    files: dict[Path, bytes] = dataclasses.field(default_factory=dict)
    #: Those of them that the code names in text, and so may run from the disk.
    scripts: frozenset[Path] = frozenset()
    #: The config folders.
    folders: tuple[Path, ...] = ()
    #: The other packages that the user's code imports.
    libraries: frozenset[str] = frozenset()
    #: Whether any of it is not ours.
    plugin: bool = False


def code_of(name: str, method: Component, catalog: Catalog) -> Code:
    """The fingerprint changes with anything that a plugin does, and not with how it is laid out."""
    folders, live = plugin_folders(catalog), LiveCode()
    items = [item for item in _definitions(method) if not sources.standard(item.__module__)]
    if not items:
        return Code(_digest(name, method, ()))
    outlines = [digest(live.outline(item)) for item in items if is_live(item)]
    # At a prompt there is no such file, and what lies beside it is the working folder.
    main = Path(getattr(sys.modules["__main__"], "__file__", "_")).absolute()
    near = [*folders, main.parent]
    roots = [_file(item.__module__) for item in items if not is_live(item)]
    roots += [*sources.own_packages(live.modules), *sources.locate(live.modules, near)]
    scripts = list(sources.named(live.texts, near))
    settings = [os.fspath(part) for part in parts(method) if isinstance(part, str | Path)]
    scripts += sources.named(settings, folders)
    for part in parts(method):
        roots += sources.locate(part.preload, folders) if isinstance(part, Component) else ()
    files, named = sources.reached(filter(None, roots), scripts, folders)
    if outlines:  # a script may name itself, and of that only what the method uses counts
        files.pop(main, None)
    hashes = [f"{file.name} {sources.code_hash(file, text)}" for file, text in files.items()]
    imported = live.modules.union(
        *(sources.imports(text) for file, text in files.items() if not sources.installed(file))
    )
    libraries = frozenset(
        module.partition(".")[0] for module in imported if not sources.standard(module)
    )
    mark = _digest(name, method, {*hashes, *outlines})
    return Code(mark, files, frozenset(named), tuple(folders), libraries, plugin=True)


def fingerprint(name: str, method: Component, catalog: Catalog) -> str:
    """The fingerprint from a plugin's very bytes, which scenarios and older run folders hold.

    For a built-in method it is that of `code_of`.
    """
    hashes: set[str] = set()
    for item in _definitions(method):
        if sources.standard(item.__module__):
            continue
        if file := _file(item.__module__):
            contents = sources.modules(file, plugin_folders(catalog)).values()
            hashes |= {hashlib.sha256(content).hexdigest() for content in contents}
        else:  # typed into a notebook or a prompt
            members = vars(item).values() if inspect.isclass(item) else [item]
            functions = (m.method if isinstance(m, Guarded) else m for m in members)
            hashes |= {_code_hash(f.__code__) for f in functions if inspect.isfunction(f)}
    return _digest(name, method, hashes)


def revisions(method: Component) -> list[tuple[str, int]]:
    """The class and the revision of the method and of each model in its settings."""
    components = (part for part in parts(method) if isinstance(part, Component))
    return [(type(part).__name__, part.revision) for part in components]


def _digest(name: str, method: Component, hashes: Iterable[str]) -> str:
    numbers = [revision for _, revision in revisions(method)]
    return digest(name, describe(method), numbers, sorted(hashes))


def _definitions(method: Component) -> Iterator[Any]:
    """The classes and functions that a method and its settings are made of."""
    for part in parts(method):
        if isinstance(part, Component):
            yield from type(part).__mro__
        elif inspect.isclass(part) or inspect.isfunction(part):
            yield part


def _file(module: str) -> Path | None:
    """The first file of an imported module's package."""
    package = sys.modules.get(module.partition(".")[0])
    path = getattr(package, "__file__", None)
    if path is None and hasattr(package, "__path__"):  # a namespace package
        path = getattr(sys.modules.get(module), "__file__", None)
    return Path(path) if path and Path(path).is_file() else None


def _code_hash(code: Any) -> str:
    constants = [
        _code_hash(c)
        if inspect.iscode(c)
        else repr(sorted(c, key=repr) if isinstance(c, frozenset) else c)
        for c in code.co_consts
    ]
    return digest(code.co_code.hex(), code.co_names, constants)
