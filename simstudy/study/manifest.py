"""run.json: a run's format version, its resolved config, and the software that made it."""

import json
import os
import platform
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import simstudy
from simstudy.errors import InputError
from simstudy.estimands import Estimand
from simstudy.methods.registry import describe
from simstudy.scenarios.model import case_name
from simstudy.streams import digest
from simstudy.study.plan import Cell, Plan

FORMAT_VERSION = 1
FILE = "run.json"
_PACKAGES = (
    *("numpy", "scipy", "pandas", "pyarrow", "numba", "joblib", "hydra-core", "torch"),
    *("scikit-learn", "lightgbm", "lifelines", "scikit-survival", "pymc", "distributed"),
)

#: `scenarios`, `models` and `methods` map ids to definitions, and each item of `series` joins a
#: scenario to a method. docs/run-folder.md lists the fields.
Manifest = dict[str, Any]


def read_manifest(folder: Path) -> Manifest:
    try:
        manifest = json.loads((folder / FILE).read_bytes())
        newer = manifest["format_version"] > FORMAT_VERSION
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{folder} is not a run folder: it has no {FILE}") from None
    except (KeyError, TypeError):
        raise InputError(f"{folder / FILE} was not written by simstudy") from None
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {folder / FILE}: {error}") from None
    if newer:
        raise InputError(
            f"{folder} has format version {manifest['format_version']}, and this simstudy reads "
            f"up to {FORMAT_VERSION}; upgrade simstudy"
        )
    for field in ("seed", "target", "scenarios", "models", "methods", "series", "commands"):
        if field not in manifest:
            raise InputError(f"cannot read {folder / FILE}: it has no field {field!r}")
    return manifest


def estimand_of(scenario: dict[str, Any]) -> Estimand:
    return Estimand(**scenario["estimand"])


def name_of(scenario: dict[str, Any]) -> str:
    settings = " ".join(f"{key}={value}" for key, value in scenario["settings"].items())
    return f"{scenario['name']} ({settings})"


def _scenario(cell: Cell, plan: Plan, model: str) -> dict[str, Any]:
    scenario = cell.scenario
    record: dict[str, Any] = {
        "name": scenario.name,
        "settings": scenario.settings,
        "estimand": {"kind": cell.estimand.kind, "at": cell.estimand.at},
        "model": model,
        "law": scenario.law,
        "constants": scenario.constants,
    }
    if plan.target == "average":
        record["truth"] = scenario.average_effect(cell.estimand)
    return record


def _with_text_keys(node: Any) -> Any:
    if isinstance(node, dict):
        return {case_name(key): _with_text_keys(value) for key, value in node.items()}
    return node


def extended(stored: Manifest | None, plan: Plan, words: list[str]) -> Manifest:
    """The manifest with the plan added. Refuses to mix results made with different settings."""
    manifest: Manifest = stored or {
        "format_version": FORMAT_VERSION,
        "study": plan.study,
        "description": plan.description,
        "seed": plan.options.seed,
        "target": plan.target,
        **{key: {} for key in ("scenarios", "models", "methods")},
        **{key: [] for key in ("series", "commands")},
    }
    for key, value in (("seed", plan.options.seed), ("target", plan.target)):
        if manifest[key] != value:
            raise InputError(
                f"{plan.folder} holds results with {key}={manifest[key]}, not {value}; "
                "choose another folder with out="
            )
    stale = _stale(manifest, plan)
    if stale and not plan.options.replace:
        raise InputError(
            f"{plan.folder} holds results {next(iter(stale.values()))}; choose another folder "
            "with out=, or discard those results with replace=true"
        )

    series = {item["id"]: item for item in manifest["series"] if item["id"] not in stale}
    scenarios, models, methods = (dict(manifest[k]) for k in ("scenarios", "models", "methods"))
    for cell in {planned.cell.id: planned.cell for planned in plan.series}.values():
        model = _with_text_keys(cell.template.model)
        models[digest(model)] = model
        if scenarios.get(cell.id, {}).get("law") != cell.scenario.law:
            scenarios[cell.id] = _scenario(cell, plan, digest(model))
    for planned in plan.series:
        contender = planned.contender
        key = digest(contender.label, contender.fingerprint)
        if key not in methods:
            methods[key] = {
                "label": contender.label,
                "fingerprint": contender.fingerprint,
                "config": contender.spec,
                "resolved": describe(contender.method),
            }
        before = series.get(planned.id, {}).get("replications", 0)
        series[planned.id] = {
            "id": planned.id,
            "scenario": planned.cell.id,
            "method": key,
            "bootstrap": planned.bootstrap,
            "replications": max(before, planned.replications),
            "target_mcse": plan.options.target_mcse,
        }

    def used(definitions: dict[str, Any], users: Any, field: str) -> dict[str, Any]:
        return {user[field]: definitions[user[field]] for user in users}

    scenarios = used(scenarios, series.values(), "scenario")
    return manifest | {
        "scenarios": scenarios,
        "models": used(models, scenarios.values(), "model"),
        "methods": used(methods, series.values(), "method"),
        "series": list(series.values()),
        "commands": _with_command(manifest["commands"], plan, words),
    }


def _stale(manifest: Manifest, plan: Plan) -> dict[int, str]:
    """The stored series that could not share a table with the plan's, each with the reason."""
    planned = {(series.cell.id, series.contender.label): series for series in plan.series}
    cells = {series.cell.id: series.cell for series in plan.series}
    # A label or a scenario's name must mean one thing throughout a table.
    meanings: dict[str, dict[str, Any]] = {}
    for series in plan.series:
        meanings.setdefault(series.contender.label, {})[series.contender.fingerprint] = series
    known = {(method["label"], method["fingerprint"]) for method in manifest["methods"].values()}
    templates = {cell.template.name: cell.template for cell in cells.values()}
    changed = {
        key
        for key, scenario in manifest["scenarios"].items()
        if scenario["name"] in templates
        and scenario["law"] != templates[scenario["name"]].law(scenario["settings"])
    }

    stale = {}
    for item in manifest["series"]:
        scenario, method = (
            manifest["scenarios"][item["scenario"]],
            manifest["methods"][item["method"]],
        )
        label = method["label"]
        rival = planned.get((item["scenario"], label))
        if (
            not rival
            and label in meanings
            and not any((label, f) in known for f in meanings[label])
        ):
            rival = next(iter(meanings[label].values()))
        if item["scenario"] in changed:
            stale[item["id"]] = f"from another definition of the scenario {scenario['name']}"
        elif rival and rival.contender.fingerprint != method["fingerprint"]:
            difference = _difference(method["resolved"], describe(rival.contender.method))
            stale[item["id"]] = f"of {label} made with {difference or 'other code'}"
        elif rival and rival.cell.id == item["scenario"] and rival.bootstrap != item["bootstrap"]:
            stale[item["id"]] = f"made with bootstrap={item['bootstrap']}, not {rival.bootstrap}"
    return stale


def _difference(old: Any, new: Any, path: str = "") -> str:
    if isinstance(old, dict) and isinstance(new, dict):
        found = (_difference(old.get(k), new.get(k), f"{path}.{k}".lstrip(".")) for k in old | new)
        return next(filter(None, found), "")
    return "" if old == new else f"{path}={old}, not {new}"


def _with_command(commands: list[dict[str, Any]], plan: Plan, words: list[str]) -> list[Any]:
    versions = {"simstudy": simstudy.__version__, "python": platform.python_version()}
    for package in _PACKAGES:
        found = next(iter(metadata.distributions(name=package)), None)
        versions |= {package: found.version} if found else {}
    # Relative to the run, so that a project can be moved or published with its runs.
    config_dir = str(plan.catalog.folder) if plan.catalog.folder else None
    with suppress(ValueError):  # on another drive
        config_dir = config_dir and os.path.relpath(config_dir, plan.folder.resolve())
    command = {"words": words, "config_dir": config_dir, "versions": versions}
    if commands and commands[-1].items() >= command.items():
        return commands
    return [*commands, command | {"started": datetime.now(UTC).isoformat(timespec="seconds")}]
