"""From a method's name and settings in a config to the object that does the work."""

import dataclasses
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Mapping
from contextlib import nullcontext
from functools import lru_cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from simstudy.config.catalog import Catalog
from simstudy.errors import InputError, one_line, unknown
from simstudy.identifiers import identifier
from simstudy.methods.base import Component, built_in
from simstudy.methods.seeds import seeded
from simstudy.settings import construct

C = TypeVar("C", bound=Component)

#: What pip installs for each of our extras.
EXTRAS = {"dask": '"dask[distributed]"', "pymc": "pymc", "sksurv": "scikit-survival"}


@lru_cache
def _entry_points() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group="simstudy.methods")}


def names(catalog: Catalog) -> list[str]:
    return sorted({*catalog.files("method"), *_entry_points()})


def definition(catalog: Catalog, name: Any, where: str = "") -> dict[str, Any]:
    """A method's YAML, or the equivalent for an installed package's entry point."""
    if isinstance(name, str) and name in catalog.files("method"):
        return catalog.load("method", name)
    if isinstance(name, str) and name in _entry_points():
        point = _entry_points()[name]
        return {"_target_": f"{point.module}.{point.attr}", "description": f"From {point.module}"}
    raise unknown("method", name, names(catalog), where)


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` applied at every depth. Naming another `method` starts afresh."""
    result = dict(base)
    for key, value in changes.items():
        old = result.get(key)
        if isinstance(value, Mapping) and "method" not in value:
            if isinstance(old, Mapping):
                value = merged(old, value)
            elif isinstance(old, str):
                value = {"method": old, **value}
        result[key] = value
    return result


def build(catalog: Catalog, spec: Any, kind: type[C], where: str = "") -> C:
    """Build a `kind` from a name, or from a mapping of `method: name` and settings.

    A setting that is annotated as a Component is built in the same way, and one that is annotated
    as a plain dataclass from a mapping of its fields.
    """
    if isinstance(spec, kind):
        return spec
    changes = dict(spec) if isinstance(spec, Mapping) else {"method": spec}
    if "method" not in changes:
        raise InputError(f"{where or 'a method'} needs a name, as in {{method: cox}}")
    name = changes.pop("method")
    settings = merged(definition(catalog, name, where), changes)
    where = where or f"method.{name}"
    settings.pop("description", None)
    cls = load_class(catalog, settings.pop("_target_", None), where)
    if not issubclass(cls, kind):
        raise InputError(f"{where}: {name!r} is not a {kind.__name__}, so it cannot be used here")
    if inspect.isabstract(cls):
        missing = ", ".join(sorted(vars(cls)["__abstractmethods__"]))
        raise InputError(f"{where}: the class {cls.__name__} must define {missing}")
    for module, extra in cls.extras.items():
        require(module, extra, where)
    for module in cls.preload:
        if any((folder / f"{module}.py").is_file() for folder in plugin_folders(catalog)):
            _load_module(catalog, module, where)

    def nested(annotation: type, value: Any, inner: str) -> Any:
        if issubclass(annotation, Component):
            return build(catalog, value, annotation, inner)
        if dataclasses.is_dataclass(annotation) and not isinstance(value, annotation):
            if not isinstance(value, Mapping):
                raise InputError(f"{inner} must be a mapping of settings, not {value!r}")
            return construct(annotation, value, inner, nested)
        return value

    if not {"__dataclass_fields__", "__init__"} & set(vars(cls)):
        for key in set(settings) & set(inspect.get_annotations(cls)):
            raise InputError(f"{where}: {cls.__name__} needs @dataclass to set {key!r}")
    try:
        # A plugin may draw here already, as for the first weights of a network.
        with nullcontext() if built_in(cls) else seeded("global", "construction"):
            return construct(cls, settings, where, nested)
    except InputError:
        raise
    except (Exception, SystemExit) as error:  # a user's class can fail in any way
        raise InputError(f"{where}: cannot make {cls.__name__} ({_reason(error)})") from error


def _reason(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return f"it called sys.exit({error.code!r})"
    return f"{type(error).__name__}: {one_line(error)}"


def require(module: str, extra: str, where: str) -> None:
    """Stop if `module` is missing. `extra` is one of ours, or else what pip calls the package."""
    if importlib.util.find_spec(module.partition(".")[0]) is None:
        what = f"the {extra!r} extra" if extra in EXTRAS else f"the package {extra}"
        command = f"pip install {EXTRAS.get(extra, extra)}"
        raise InputError(f"{where} needs {what}; install it with: {command}")


def plugin_folders(catalog: Catalog) -> list[Path]:
    return [catalog.folder, catalog.folder / "method"] if catalog.folder else []


def plugin_modules(catalog: Catalog) -> list[ModuleType]:
    """The modules that were imported from the user's config folder."""
    return [
        sys.modules[name] for name in _plugins.modules if catalog.folder and name in sys.modules
    ]


@dataclasses.dataclass
class _Plugins:
    """The config folder whose modules are loaded, and their source at that time."""

    folders: list[str] = dataclasses.field(default_factory=list)
    modules: dict[str, tuple[Path, bytes]] = dataclasses.field(default_factory=dict)


_plugins = _Plugins()


def _import(catalog: Catalog, module: str) -> ModuleType:
    folders = [str(folder) for folder in plugin_folders(catalog)]
    if not folders or module.startswith("simstudy."):
        return importlib.import_module(module)
    # A notebook may have edited a plugin, or moved to another folder, since the last call.
    edited = any(not p.is_file() or p.read_bytes() != text for p, text in _plugins.modules.values())
    if edited or folders != _plugins.folders:
        for name in _plugins.modules:
            sys.modules.pop(name, None)
        sys.path[:] = [path for path in sys.path if path not in _plugins.folders] + folders
        _plugins.folders, _plugins.modules = folders, {}
    importlib.invalidate_caches()
    before = set(sys.modules)
    # Cached bytecode is dated to the second, which would hide a quick edit.
    caching, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        return importlib.import_module(module)
    finally:
        sys.dont_write_bytecode = caching
        for name in set(sys.modules) - before:
            file = Path(getattr(sys.modules[name], "__file__", None) or "")
            roots = (Path(folder, name.partition(".")[0]) for folder in folders)
            if any(file == root.with_suffix(".py") or root in file.parents for root in roots):
                _plugins.modules[name] = file, file.read_bytes()


def _load_module(catalog: Catalog, module: str, where: str) -> ModuleType:
    try:
        with nullcontext() if module.startswith("simstudy.") else seeded("global", "import"):
            return _import(catalog, module)
    except (Exception, SystemExit) as error:  # a user's module can fail in any way
        absent = (error.name or "").split(".")[0] if isinstance(error, ModuleNotFoundError) else ""
        if absent in EXTRAS:
            require(absent, absent, where)
        raise InputError(f"{where}: cannot import {module} ({_reason(error)})") from error


def load_class(catalog: Catalog, target: Any, where: str) -> type:
    """Import `module.Class`. The module may be installed, or lie in the user's config folder."""
    if not isinstance(target, str) or "." not in target:
        raise InputError(f"{where} needs `_target_: module.Class`")
    module, _, name = target.rpartition(".")
    loaded = _load_module(catalog, module, where)
    cls = getattr(loaded, name, None)
    if not inspect.isclass(cls):
        for folder in plugin_folders(catalog):
            if (file := folder / f"{module}.py").is_file() and module not in _plugins.modules:
                raise InputError(f"{where}: another module is called {module}; rename {file}")
        classes = [key for key, _ in inspect.getmembers(loaded, inspect.isclass)]
        raise unknown("class", name, classes, where)
    return cls


def describe(value: Any) -> Any:
    """A method's class and all its settings, defaults included, as JSON-like data."""
    if isinstance(value, Mapping):
        return {str(key): describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    if inspect.isclass(value) or inspect.isroutine(value):
        return identifier(value)
    if dataclasses.is_dataclass(value):
        settings = {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
    elif isinstance(value, Component):
        settings = {key: item for key, item in vars(value).items() if not key.startswith("_")}
    else:
        return repr(value)
    return {"_target_": describe(type(value)), **describe(settings)}
