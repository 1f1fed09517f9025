"""A method's name and its spec as JSON, whether it is a name, a function or an object."""

import dataclasses
from collections.abc import Mapping
from functools import partial
from typing import Any

from simstudy.config.catalog import Catalog
from simstudy.config.plugins import name_of
from simstudy.methods import registry
from simstudy.methods.base import Component, built_in
from simstudy.methods.components import settings_of
from simstudy.methods.identity import without_addresses
from simstudy.study.planning.choices import plain
from simstudy.study.planning.study import Study, stated


def method_name(method: Any, catalog: Catalog) -> str:
    """The name that keys a method's random streams. It has no module, and is never the label."""
    if isinstance(method, Component):
        return _built_in_name(method) or type(method).__name__
    if not isinstance(method, str):
        return name_of(method)
    return method if method in registry.names(catalog) else method.rpartition(".")[2]


def as_json(value: Any) -> Any:
    """A spec with import paths for its objects, which builds them again if they can be imported."""
    if isinstance(value, Mapping):
        spec = {str(key): as_json(item) for key, item in value.items()}
        named = spec.pop("method") if isinstance(spec.get("method"), dict) else {}
        return registry.merged(named, spec) if named else spec
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Component):
        name = _built_in_name(value) or as_json(type(value))
        return {"method": name, **as_json(settings_of(value))}
    if isinstance(value, partial):
        return {"method": as_json(value.func), **as_json(value.keywords)}
    if callable(value):
        named = value if hasattr(value, "__qualname__") else type(value)
        return f"{getattr(named, '__module__', None) or '__main__'}.{named.__qualname__}"
    if dataclasses.is_dataclass(value):
        return as_json(settings_of(value))
    return without_addresses(repr(value))


def keywords_of(study: Study) -> tuple[str, ...]:
    """The keywords that state a study, with import paths for its functions and objects."""
    given = {key: as_json(plain(value)) for key, value in stated(study).items()}
    return tuple(f"{key}={value!r}" for key, value in given.items())


def _built_in_name(method: Component) -> str | None:
    """The built-in name that says most about an object, so that both give the same numbers."""
    if not built_in(type(method)):
        return None
    catalog, path, found = Catalog(), as_json(type(method)), {}
    for name in catalog.files("method"):
        config = catalog.load("method", name)
        if config.pop("_target_") == path:
            config.pop("description", None)
            own, its = map(registry.describe, (method, registry.build(catalog, name, Component)))
            found[name] = sum(1 if own.get(key) == its.get(key) else -1 for key in config)
    return max(found, key=found.__getitem__, default=None)
