"""What a method's results depend on: its settings, its revision, and a plugin's source code."""

import ast
import dataclasses
import hashlib
import inspect
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from simstudy.catalog import Catalog
from simstudy.methods.base import Component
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


def fingerprint(name: str, method: Component, catalog: Catalog) -> str:
    revisions, sources = [], set()
    for part in parts(method):
        if isinstance(part, Component):
            revisions.append(part.revision)
            code: tuple[Any, ...] = type(part).__mro__
        else:
            code = (part,) if inspect.isclass(part) or inspect.isfunction(part) else ()
        for item in code:
            sources |= _sources(item, plugin_folders(catalog))
    return digest(name, describe(method), revisions, sorted(sources))


def _sources(item: Any, folders: list[Path]) -> set[str]:
    """Hashes of the code behind a class or function that is neither ours nor Python's."""
    package = item.__module__.partition(".")[0]
    if package == "simstudy" or package in sys.stdlib_module_names - {"__main__"}:
        return set()
    path = getattr(sys.modules.get(package), "__file__", None)
    if path is None and hasattr(sys.modules.get(package), "__path__"):  # a namespace package
        path = getattr(sys.modules.get(item.__module__), "__file__", None)
    if path is None or not Path(path).is_file():  # typed into a notebook or a prompt
        members = vars(item).values() if inspect.isclass(item) else [item]
        return {_code_hash(f.__code__) for f in members if inspect.isfunction(f)}

    pending, hashes = [Path(path)], {}
    while pending:
        file = pending.pop()
        if file in hashes:
            continue
        content = file.read_bytes().replace(b"\r\n", b"\n")
        hashes[file] = hashlib.sha256(content).hexdigest()
        if file.name == "__init__.py":
            pending += file.parent.rglob("*.py")
        if file.suffix == ".py" and not {"site-packages", "dist-packages"} & set(file.parts):
            pending += _imported(content, [file.parent, *folders])
    return set(hashes.values())


def _imported(source: bytes, folders: list[Path]) -> Iterator[Path]:
    """The files in `folders` that the source imports."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            parent = (getattr(node, "module", None) or "").split(".")
            for alias in node.names:
                names = [name for name in parent + alias.name.split(".") if name]
                for folder in folders if names[0] != "simstudy" else ():
                    for depth in range(1, len(names) + 1):
                        stem = folder.joinpath(*names[:depth])
                        yield from filter(
                            Path.is_file, (stem.with_suffix(".py"), stem / "__init__.py")
                        )


def _code_hash(code: Any) -> str:
    constants = [
        _code_hash(c)
        if inspect.iscode(c)
        else repr(sorted(c, key=repr) if isinstance(c, frozenset) else c)
        for c in code.co_consts
    ]
    return digest(code.co_code.hex(), code.co_names, constants)
