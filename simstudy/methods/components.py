"""Build a component from its name and settings, and describe one that is built."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import lru_cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, TypeAlias, TypeVar

from simstudy.config import plugins
from simstudy.config.catalog import Catalog
from simstudy.config.seeds import seeded
from simstudy.errors import InputError, unknown
from simstudy.identifiers import identifier
from simstudy.methods.base import Component, built_in
from simstudy.settings import Builder, construct

C = TypeVar("C", bound=Component)

#: Makes a component of a plain function: (function, settings, where, builder of its settings).
Adapter: TypeAlias = Callable[[Any, Mapping[str, Any], str, Builder], Component]


@lru_cache
def _entry_points() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group="simstudy.methods")}


def names(catalog: Catalog) -> list[str]:
    return sorted({*catalog.files("method"), *_entry_points()})


def definition(catalog: Catalog, name: Any, where: str = "") -> dict[str, Any]:
    """A method's YAML, or the equivalent for an entry point or for `module.name`."""
    if isinstance(name, str) and name in catalog.files("method"):
        return catalog.load("method", name)
    if isinstance(name, str) and name in _entry_points():
        point = _entry_points()[name]
        return {"_target_": f"{point.module}.{point.attr}", "description": f"From {point.module}"}
    if isinstance(name, str) and "." in name:
        return {"_target_": name}
    raise unknown("method", name, names(catalog), where)


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` applied at every depth. Naming another `method` starts afresh."""
    result = dict(base)
    for key, value in changes.items():
        old = result.get(key)
        if isinstance(value, Mapping) and "method" not in value:
            if isinstance(old, Mapping):
                value = merged(old, value)
            elif isinstance(old, str | Component):
                value = {"method": old, **value}
            elif dataclasses.is_dataclass(old):
                value = merged(settings_of(old), value)
        result[key] = value
    return result


def build(
    catalog: Catalog, spec: Any, kind: type[C], where: str = "", adapter: Adapter | None = None
) -> C:
    """Build a `kind` from a name, an object, or a mapping of either under `method` and settings.

    A setting that is annotated as a Component is built in the same way, and one that is annotated
    as a plain dataclass from a mapping of its fields. A function needs an `adapter`.
    """
    changes = dict(spec) if isinstance(spec, Mapping) else {"method": spec}
    if "method" not in changes:
        raise InputError(f"{where or 'a method'} needs a name, as in {{method: cox}}")
    source = changes.pop("method")
    if isinstance(source, kind) and not changes:
        return source
    if isinstance(source, Component) or callable(source):
        name = plugins.name_of(source)
        where = where or f"method.{name}"
        made = isinstance(source, Component)
        target, settings = (type(source), settings_of(source)) if made else (source, {})
        settings = merged(settings, changes)
    else:
        name, settings = source, merged(definition(catalog, source, where), changes)
        where = where or f"method.{name}"
        settings.pop("description", None)
        if "_target_" not in settings:
            raise InputError(f"{where} needs `_target_: module.Class` or `module.function`")
        target = plugins.load(catalog, settings.pop("_target_"), where)

    def nested(annotation: type, value: Any, inner: str) -> Any:
        if issubclass(annotation, Component):
            return build(catalog, value, annotation, inner, adapter)
        if dataclasses.is_dataclass(annotation) and not isinstance(value, annotation):
            if not isinstance(value, Mapping):
                raise InputError(f"{inner} must be a mapping of settings, not {value!r}")
            return construct(annotation, value, inner, nested)
        return value

    if not inspect.isclass(target):
        if adapter and isinstance(adapted := adapter(target, settings, where, nested), kind):
            return adapted
    elif issubclass(target, kind):
        return _instance(catalog, target, settings, where, nested)
    raise InputError(f"{where}: {name!r} is not a {kind.__name__}, so it cannot be used here")


def _instance(
    catalog: Catalog, cls: type[C], settings: Mapping[str, Any], where: str, nested: Builder
) -> C:
    if inspect.isabstract(cls):
        missing = ", ".join(sorted(vars(cls)["__abstractmethods__"]))
        raise InputError(f"{where}: the class {cls.__name__} must define {missing}")
    for module, extra in cls.extras.items():
        plugins.require(module, extra, where)
    for module in cls.preload:
        if any((folder / f"{module}.py").is_file() for folder in plugins.plugin_folders(catalog)):
            plugins.load_module(catalog, module, where)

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
        raise InputError(
            f"{where}: cannot make {cls.__name__} ({plugins.reason(error)})"
        ) from error


def settings_of(value: Any) -> dict[str, Any]:
    """The settings of a dataclass, or of any other component."""
    if dataclasses.is_dataclass(value):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
    return {key: item for key, item in vars(value).items() if not key.startswith("_")}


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
    if dataclasses.is_dataclass(value) or isinstance(value, Component):
        return {"_target_": describe(type(value)), **describe(settings_of(value))}
    return repr(value)
