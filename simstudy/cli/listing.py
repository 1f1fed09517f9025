"""`simstudy list`: what can be named in a command, and the settings of each."""

from typing import Any

import yaml

from simstudy.config.catalog import Catalog
from simstudy.errors import InputError, one_line, unknown
from simstudy.methods import registry
from simstudy.methods.base import Classifier, Component, IndividualMethod, Method
from simstudy.render.terminal import aligned

_ESTIMANDS = {
    "median": "The median survival time",
    "quantile": "The time by which a share has had the event, as in quantile=0.25",
    "rmst": "The restricted mean survival time up to horizon=",
    "survival": "The probability of surviving beyond horizon=",
}
_KINDS = (
    (IndividualMethod, "Methods for individual effects"),
    (Method, "Methods for average effects"),
    (Classifier, "Models for the propensity score"),
    (object, "Other models"),
)


def overview(catalog: Catalog) -> list[str]:
    sections: dict[str, dict[str, Any]] = {"Studies": {}, "Scenarios": {}}
    sections |= {title: {} for _, title in _KINDS} | {"Estimands": _ESTIMANDS, "Not usable": {}}
    names = [(group, name) for group in ("study", "scenario") for name in catalog.files(group)]
    for group, name in [*names, *(("method", name) for name in registry.names(catalog))]:
        try:
            if group == "method":
                config = registry.definition(catalog, name)
                cls = registry.load_class(catalog, config.get("_target_"), f"method.{name}")
                title = next(title for kind, title in _KINDS if issubclass(cls, kind))
            else:
                config, title = (
                    catalog.load(group, name),
                    "Studies" if group == "study" else "Scenarios",
                )
            sections[title][name] = config.get("description") or ""
        except InputError as error:
            sections["Not usable"][name] = error
    lines = []
    for title, items in sections.items():
        if items:
            rows = [[f"  {name}", one_line(text)] for name, text in items.items()]
            lines += [title, *aligned(rows, left=2), ""]
    return [*lines, "`simstudy list NAME` shows the settings of a study, a scenario or a method."]


def details(catalog: Catalog, name: str) -> list[str]:
    found = {
        f"{group}={name}": catalog.load(group, name)
        for group in ("study", "scenario")
        if name in catalog.files(group)
    }
    if name in registry.names(catalog):
        found[f"method.{name}"] = registry.describe(registry.build(catalog, name, Component))
    if not found:
        known = [*catalog.files("study"), *catalog.files("scenario"), *registry.names(catalog)]
        raise unknown("name", name, known)
    return yaml.safe_dump(found, sort_keys=False, allow_unicode=True, width=1000).splitlines()
