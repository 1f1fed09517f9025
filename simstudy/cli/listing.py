"""`simstudy list`: what can be named in a command, and the settings of each."""

import inspect
from typing import Any

import yaml

from simstudy.config import plugins
from simstudy.config.catalog import Catalog
from simstudy.errors import InputError, one_line, unknown
from simstudy.methods import registry
from simstudy.methods.base import Classifier, Component, IndividualMethod, Method
from simstudy.methods.identity import description
from simstudy.metrics import registry as metrics
from simstudy.render.terminal import aligned

_ESTIMANDS = {
    "median": "The median survival time",
    "quantile": "The time by which a share has had the event, as in quantile=0.25",
    "rmst": "The restricted mean survival time up to horizon=",
    "survival": "The probability of surviving beyond horizon=",
}
_KINDS = {
    "individual": "Methods for individual effects",
    "average": "Methods for average effects",
    "classifier": "Models for the propensity score",
    "other": "Other models",
}


def overview(catalog: Catalog) -> list[str]:
    sections: dict[str, dict[str, Any]] = {"Studies": {}, "Scenarios": {}}
    sections |= {title: {} for title in _KINDS.values()}
    for title, listed in (
        ("Standard metrics", metrics.STANDARD),
        ("Metrics to add with metrics=", metrics.FURTHER["individual"]),
    ):
        sections[title] = {name: metrics.describe(name).sentence for name in listed}
    sections |= {"Estimands": _ESTIMANDS, "Not usable": {}}
    names = [(group, name) for group in ("study", "scenario") for name in catalog.files(group)]
    for group, name in [*names, *(("method", name) for name in registry.names(catalog))]:
        try:
            if group == "method":
                config = registry.definition(catalog, name)
                title = _KINDS[_kind(catalog, name, config)]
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


def _kind(catalog: Catalog, name: str, config: dict[str, Any]) -> str:
    """A class is not built, since it may need an extra or a setting that has no default."""
    target = plugins.load(catalog, config.get("_target_"), f"method.{name}")
    if not inspect.isclass(target):
        individual = "new" in inspect.signature(target).parameters
    elif issubclass(target, Method):
        individual = issubclass(target, IndividualMethod)
    else:
        return "classifier" if issubclass(target, Classifier) else "other"
    return "individual" if individual else "average"


def details(catalog: Catalog, name: str) -> list[str]:
    found = {
        f"{group}={name}": catalog.load(group, name)
        for group in ("study", "scenario")
        if name in catalog.files(group)
    }
    if name in registry.names(catalog):
        found[f"method.{name}"] = description(registry.build(catalog, name, Component))
    if name in metrics.DESCRIPTIONS:
        about = metrics.describe(name)
        best = f"nearest {about.aim:g}" if about.direction == "nearest" else about.direction
        found[f"metrics=[{name}]"] = {"title": about.title, "best": best, "about": about.sentence}
    if not found:
        known = [*catalog.files("study"), *catalog.files("scenario"), *registry.names(catalog)]
        raise unknown("name", name, [*known, *metrics.DESCRIPTIONS])
    return yaml.safe_dump(found, sort_keys=False, allow_unicode=True, width=1000).splitlines()
