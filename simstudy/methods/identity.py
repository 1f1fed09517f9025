"""What a method's results depend on: its settings, its revision, and a plugin's source code."""

import dataclasses
import hashlib
import inspect
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from simstudy.config import sources
from simstudy.config.catalog import Catalog
from simstudy.config.plugins import name_of, plugin_folders
from simstudy.errors import InputError
from simstudy.identifiers import unlocated
from simstudy.methods.base import Component
from simstudy.methods.components import describe
from simstudy.methods.guard import Guarded
from simstudy.methods.live_code import LiveCode, home, is_live, is_own
from simstudy.streams import digest

_DESCRIBED = (str, int, float, Mapping, list, tuple, type, Component)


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
    """The fingerprint of a method or of a user's function, and the code that it was taken from."""

    fingerprint: str
    #: The user's modules and scripts, as they were read. A built-in method has none.
    files: dict[Path, bytes] = dataclasses.field(default_factory=dict)
    #: Those of them that the code names in text, and so may run from the disk.
    scripts: frozenset[Path] = frozenset()
    #: The folders whose modules travel to a worker: the config's, and those of the user's code.
    folders: tuple[Path, ...] = ()
    #: The other packages that the user's code imports.
    libraries: frozenset[str] = frozenset()
    #: Whether any of it is not ours.
    plugin: bool = False
    #: The user's modules whose functions were hashed as objects, and so must travel as objects.
    by_value: frozenset[str] = frozenset()
    #: Whether it has a plain function or a script of the user's, and not only classes.
    function: bool = False


def code_of(name: str, method: Component, catalog: Catalog) -> Code:
    """The fingerprint changes with anything that a plugin does, and not with where it lives."""
    code = _code(list(parts(method)), catalog)
    if not code.plugin:
        return Code(_digest(name, describe(method), method, ()))
    mark = _digest(name, description(method, located=False), method, [code.fingerprint])
    return dataclasses.replace(code, fingerprint=mark)


def code_of_function(function: Callable[..., Any], catalog: Catalog) -> Code:
    """The fingerprint covers the function, its helpers and the values that they read.

    It leaves out comments, docstrings, the rest of their files, and what those are called. It
    differs between minor versions of Python, so it must key no random stream.
    """
    return _code([function], catalog)


def description(method: Component, located: bool = True) -> Any:
    """`describe`, without the address or the module in the text of any object."""
    settings = describe(method) if located else unlocated(describe(method))
    return json.loads(without_addresses(json.dumps(settings)))


def without_addresses(text: str) -> str:
    """`<module.Class object at 0x7f00>` becomes `<Class object>`."""
    return re.sub(r" at 0x\w+", "", re.sub(r"<[\w.]+\.(?=\w+ object at 0x)", "<", text))


def _code(values: list[Any], catalog: Catalog) -> Code:
    """A class in a module counts with its whole file; anything else with what it uses."""
    live = LiveCode()
    items = [*_definitions(values), *map(type, filter(dataclasses.is_dataclass, values))]
    items = [item for item in dict.fromkeys(items) if not sources.standard(home(item))]
    typed = [item for item in items if inspect.isclass(item) and is_live(item)]
    filed = [item for item in items if not is_own(home(item)) or inspect.isclass(item)]
    filed = [item for item in filed if item not in typed]
    others = [value for value in values if _undescribed(value)]
    functions = [value for value in others if callable(value)]
    folders = plugin_folders(catalog)
    settings = [os.fspath(value) for value in values if isinstance(value, str | Path)]
    scripts = list(sources.named(settings, folders))
    if not (items or others or scripts):
        return Code("")
    outlines = [digest(live.outline(function)) for function in functions]
    for name in sorted(live.generators):
        raise InputError(
            f"{name_of(functions[0])} reads the random generator {name!r} from outside itself, so "
            "every worker would draw the same numbers; draw from the function's argument `rng`"
        )
    outlines += [digest(live.outline(item)) for item in [*typed, *others]]
    function = bool(functions or (scripts and not items))
    homes = {_file_of(module) for module in live.own}
    near = [*folders, *(file.parent for file in homes)]
    roots = {_file(home(item)) for item in filed}
    used = [*sources.own_packages(live.modules), *sources.locate(live.modules, near)]
    scripts += sources.named(live.texts, near)
    for value in values:
        used += sources.locate(value.preload, folders) if isinstance(value, Component) else ()
    # A script may name itself, and of that only what the function uses counts.
    scripts = [script for script in scripts if script.absolute() not in homes]
    files, named = sources.reached([*filter(None, roots), *used], scripts, folders)
    hashes = [
        f"{'' if file in roots else file.name} {sources.code_hash(file, text)}"
        for file, text in files.items()
    ]
    imported = live.modules.union(
        *(sources.imports(text) for file, text in files.items() if not sources.installed(file))
    )
    return Code(
        digest(sorted(hashes), outlines),
        files,
        frozenset(named),
        tuple(dict.fromkeys([*near, _file_of("__main__").parent])),
        frozenset(name.partition(".")[0] for name in imported if not sources.standard(name)),
        plugin=True,
        by_value=frozenset(live.own - {"__main__"}),
        function=function,
    )


def _undescribed(value: Any) -> bool:
    """Whether `describe` gives only a name or a text for it, as for a function or an array."""
    if inspect.isfunction(value):
        return not home(value).startswith("simstudy.")
    if dataclasses.is_dataclass(value) and not isinstance(value, _DESCRIBED):
        return callable(value)
    return not (value is None or isinstance(value, _DESCRIBED))


def fingerprint(name: str, method: Component, catalog: Catalog) -> str:
    """The fingerprint from a plugin's very bytes, which scenarios and older run folders hold.

    For a built-in method it is that of `code_of`.
    """
    hashes: set[str] = set()
    for item in _definitions(parts(method)):
        if sources.standard(item.__module__):
            continue
        if file := _file(item.__module__):
            contents = sources.modules(file, plugin_folders(catalog)).values()
            hashes |= {hashlib.sha256(content).hexdigest() for content in contents}
        else:  # typed into a notebook or a prompt
            members = vars(item).values() if inspect.isclass(item) else [item]
            functions = (m.method if isinstance(m, Guarded) else m for m in members)
            hashes |= {_code_hash(f.__code__) for f in functions if inspect.isfunction(f)}
    return _digest(name, describe(method), method, hashes)


def revisions(method: Component) -> list[tuple[str, int]]:
    """The class and the revision of the method and of each model in its settings."""
    components = (part for part in parts(method) if isinstance(part, Component))
    return [(type(part).__name__, part.revision) for part in components]


def _digest(name: str, settings: Any, method: Component, hashes: Iterable[str]) -> str:
    numbers = [revision for _, revision in revisions(method)]
    return digest(name, settings, numbers, sorted(hashes))


def _definitions(values: Iterable[Any]) -> Iterator[Any]:
    """The classes and functions that the parts of a method are made of."""
    for part in values:
        if isinstance(part, Component):
            yield from type(part).__mro__
        elif inspect.isclass(part) or inspect.isfunction(part):
            yield part


def _file_of(module: str) -> Path:
    """At a prompt there is no such file, and what lies beside it is the working folder."""
    return Path(getattr(sys.modules.get(module), "__file__", None) or "_").absolute()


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
