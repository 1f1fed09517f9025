"""run.json: a run's format version, its resolved config, and the software that made it."""

import inspect
import json
import os
import platform
import re
from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import simstudy
from simstudy.errors import InputError
from simstudy.estimands import Estimand
from simstudy.files import explain
from simstudy.methods.identity import description
from simstudy.metrics.metric import Metric
from simstudy.scenarios.model import case_name
from simstudy.streams import digest
from simstudy.study.columns import VALUES
from simstudy.study.planning.plan import Condition, Plan
from simstudy.study.storage import paths

FORMAT_VERSION = 2
FILE = "run.json"
_PACKAGES = (
    *("numpy", "scipy", "pandas", "pyarrow", "numba", "joblib", "hydra-core", "torch"),
    *("scikit-learn", "lightgbm", "lifelines", "scikit-survival", "pymc", "distributed"),
)

#: `scenarios`, `models` and `methods` map ids to definitions, and each item of `series` joins a
#: scenario to a method. docs/run-folder.md lists the fields.
Manifest = dict[str, Any]
#: A scenario's id and a method's label: what the tables know a series by.
Pair = tuple[str, str]

#: What all the results of a folder have in common.
FIXED = ("seed", "target", "test_n")

_RUN = {"seed": int, "target": str, "series": list, "commands": list}
_RUN |= dict.fromkeys(("scenarios", "models", "methods"), dict)
_RECORDS: dict[str, dict[str, Any]] = {
    "scenarios": {"name": str, "settings": dict, "estimand": dict, "constants": dict}
    | {"model": str, "law": str},
    "methods": {"label": str, "fingerprint": str, "config": dict, "resolved": dict},
    "series": {"id": int, "scenario": str, "method": str, "bootstrap": int, "replications": int}
    | {"target_mcse": float | int | None},
    "commands": {"words": list, "config_dir": str | None, "versions": dict},
}


class UnreadableError(InputError):
    """run.json is missing or damaged."""


def read_manifest(folder: Path) -> Manifest:
    path = folder / FILE
    try:
        manifest = json.loads(path.read_bytes())
        version = manifest["format_version"]
        if version <= FORMAT_VERSION:
            return checked(manifest)
    except (FileNotFoundError, NotADirectoryError):
        raise UnreadableError(f"{folder} is not a run folder: it has no {FILE}") from None
    except (KeyError, TypeError):
        raise UnreadableError(f"{path} was not written by simstudy") from None
    except (ValueError, RecursionError) as error:
        raise UnreadableError(f"cannot read {path}: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {explain(error)}") from None
    raise InputError(
        f"{folder} has format version {version}, and this simstudy reads up to {FORMAT_VERSION}; "
        "upgrade simstudy"
    )


def checked(manifest: Any) -> Manifest:
    """Raise ValueError unless every field is there, and every key that it uses is defined."""

    def check(record: Any, fields: dict[str, Any], what: str) -> None:
        for field, kind in fields.items():
            if not isinstance(record, dict) or not isinstance(record.get(field, ...), kind):
                raise ValueError(f"{what} has no field {field!r} of the right kind")

    check(manifest, _RUN | {"study": str | None, "description": str}, "it")
    for part, fields in _RECORDS.items():
        records = manifest[part]
        for record in records.values() if isinstance(records, dict) else records:
            check(record, fields, f"one of its {part}")
    check({"test_n": None, "metrics": {}} | manifest, {"test_n": int | None, "metrics": dict}, "it")
    for metric in metrics_of(manifest).values():
        check(metric, {"fingerprint": str, "source": str, "inputs": list}, "one of its metrics")
    for method in manifest["methods"].values():
        check(method["config"], {"method": str}, "a method's config")
    for scenario in manifest["scenarios"].values():
        check(scenario["estimand"], {"kind": str, "at": float | int}, "an estimand")
        check(scenario["settings"], {"n": int}, "a scenario")
        if manifest["target"] == "average":
            check(scenario, {"truth": float | int}, "a scenario")
        if scenario["model"] not in manifest["models"]:
            raise ValueError(f"it does not define the model {scenario['model']}")
    for item in manifest["series"]:
        for part in ("scenario", "method"):
            if item[part] not in manifest[f"{part}s"]:
                raise ValueError(f"it does not define the {part} {item[part]}")
    if manifest["target"] not in VALUES or not manifest["series"] or not manifest["commands"]:
        raise ValueError("it has no known target, no series or no commands")
    return manifest


def by_pair(manifest: Manifest) -> dict[Pair, dict[str, Any]]:
    return {
        (item["scenario"], manifest["methods"][item["method"]]["label"]): item
        for item in manifest["series"]
    }


def with_series(manifest: Manifest, series: Iterable[dict[str, Any]], *more: Manifest) -> Manifest:
    """The manifest with these series and just the definitions they use, its own before others."""

    def used(part: str, users: Iterable[dict[str, Any]]) -> dict[str, Any]:
        known = {k: v for source in (*more, manifest) for k, v in source[f"{part}s"].items()}
        return {user[part]: known[user[part]] for user in users}

    series = list(series)
    scenarios = used("scenario", series)
    return manifest | {
        "scenarios": scenarios,
        "models": used("model", scenarios.values()),
        "methods": used("method", series),
        "series": series,
    }


def metrics_of(manifest: Manifest | None) -> dict[str, dict[str, Any]]:
    """The record of each added metric, by its name."""
    return (manifest or {}).get("metrics", {})


def metric_records(metrics: Iterable[Metric]) -> dict[str, dict[str, Any]]:
    return {
        metric.name: paths.public(
            {
                "source": metric.source,
                "settings": json.loads(json.dumps(metric.settings)),
                "inputs": list(metric.inputs),
                "fingerprint": metric.fingerprint,
                "description": (inspect.getdoc(metric.function) or "").partition("\n")[0],
            }
        )
        for metric in metrics
    }


def score_keys(records: dict[str, dict[str, Any]], scenario: dict[str, Any]) -> dict[str, str]:
    """The key of each metric's scores in the journal, for the fits of one scenario.

    It names the metric's version, and a true average effect that a longer run can refine.
    """
    cohorts = scenario.get("truth_cohorts")
    return {
        name: record["fingerprint"]
        + (f" {cohorts}" if cohorts and "truth" in record["inputs"] else "")
        for name, record in records.items()
    }


def with_metrics(manifest: Manifest, records: dict[str, dict[str, Any]]) -> Manifest:
    """The manifest with these metrics in the place of any of the same names.

    A release that reads only format 1 would drop their rows from the summary, and would mix scores
    from a test set with others. A folder that has neither stays in format 1.
    """
    if records:
        manifest = manifest | {"metrics": metrics_of(manifest) | records}
    if metrics_of(manifest) or manifest.get("test_n"):
        manifest = manifest | {"format_version": 2}
    return manifest


def estimand_of(scenario: dict[str, Any]) -> Estimand:
    return Estimand(**scenario["estimand"])


def cohort_file(scenario: dict[str, Any]) -> str:
    """The file behind a scenario that is built from a cohort, as `paths.public` gives it."""
    return scenario.get("file", scenario["settings"].get("cohort", ""))


def _with_text_keys(node: Any) -> Any:
    if isinstance(node, dict):
        return {case_name(key): _with_text_keys(value) for key, value in node.items()}
    return node


def _locate_cohort(scenarios: dict[str, Any], condition: Condition, new: bool) -> None:
    """Show a cohort's file by its name alone, unless that is the name of another of the run's."""
    file, record = paths.public(condition.cohort_file), scenarios[condition.id]
    shown = record["settings"]["cohort"]
    if new and file != shown:
        shown = re.split(r"[/\\]", file)[-1]
        others = (other for other in scenarios.values() if other is not record)
        if any(o["settings"].get("cohort") == shown and cohort_file(o) != file for o in others):
            shown = file
    record = record | {"settings": record["settings"] | {"cohort": shown}}
    scenarios[condition.id] = record | ({"file": file} if file != shown or "file" in record else {})


def extended(stored: Manifest | None, plan: Plan, without: Collection[int] = ()) -> Manifest:
    """The manifest with the plan added, and `without` the series that conflict with it."""
    manifest: Manifest = stored or {
        "format_version": 1,
        "study": plan.study,
        "description": plan.description,
        "seed": plan.options.seed,
        "target": plan.target,
        **({"test_n": plan.options.test_n} if plan.options.test_n else {}),
        **{key: {} for key in ("scenarios", "models", "methods")},
        **{key: [] for key in ("series", "commands")},
    }
    series = {item["id"]: item for item in manifest["series"] if item["id"] not in without}
    scenarios, models, methods = (dict(manifest[k]) for k in ("scenarios", "models", "methods"))
    most: dict[str, int] = {}
    for planned in plan.series:
        most[planned.condition.id] = max(most.get(planned.condition.id, 0), planned.replications)
    for condition in plan.conditions:
        scenario, estimand = condition.scenario, condition.estimand
        model = _with_text_keys(condition.template.model)
        if scenario.replications:  # a pattern of files, where a formula's "/" would be no path
            model = paths.public(model)
        models[digest(model)] = model
        earlier = scenarios.get(condition.id, {})
        average = estimand if plan.target == "average" else None
        record = scenario.record(earlier, average, most[condition.id])
        record |= {"estimand": {"kind": estimand.kind, "at": estimand.at}, "model": digest(model)}
        scenarios[condition.id] = record
        if condition.cohort_file:
            _locate_cohort(scenarios, condition, earlier.get("law") != scenario.fingerprint)
        else:
            record["settings"] = paths.public(record["settings"])
    for planned in plan.series:
        labelled = planned.labelled
        key = digest(labelled.label, labelled.fingerprint)
        # A user's module may have been renamed since the record was made.
        methods[key] = methods.get(key, {}) | paths.public(
            {
                "label": labelled.label,
                "fingerprint": labelled.fingerprint,
                "config": labelled.config,
                "resolved": description(labelled.method),
            }
        )
        if labelled.fingerprint != labelled.code.fingerprint:
            methods[key] = methods[key] | {"code": labelled.code.fingerprint}
        before = series.get(planned.id, {}).get("replications", 0)
        series[planned.id] = {
            "id": planned.id,
            "scenario": planned.condition.id,
            "method": key,
            "bootstrap": planned.bootstrap,
            "replications": max(before, planned.replications),
            "target_mcse": plan.options.target_mcse,
        }
    definitions = {"scenarios": scenarios, "models": models, "methods": methods}
    commands = _with_command(manifest["commands"], plan)
    manifest = with_metrics(manifest, metric_records(plan.metrics))
    if plan.exhibits:
        manifest = manifest | {"exhibits": paths.public(plan.exhibits)}
    return with_series(manifest | definitions | {"commands": commands}, series.values())


def remember_paths(plan: Plan) -> None:
    """Note, outside the run folder, the paths that `extended` hides."""
    specs = {series.labelled.fingerprint: series.labelled.config for series in plan.series}
    cohorts = {condition.cohort_file for condition in plan.conditions}
    scenarios = [[c.template.model, c.scenario.settings] for c in plan.conditions]
    metrics = [metric.settings for metric in plan.metrics]
    words = list(plan.words)
    paths.remember([words, *specs.values(), *cohorts, *scenarios, *metrics, _config_dir(plan)])


def _config_dir(plan: Plan) -> str | None:
    """Relative to the run where they share a project, so that it can move with its runs."""
    if not (configs := plan.catalog.folder):
        return None
    run = plan.folder.resolve()
    projects = {configs.parent, Path.cwd()} - {Path.home(), *Path.home().parents}
    if configs.parent in (run, run.parent, run.parent.parent) or any(
        run.is_relative_to(project) and configs.is_relative_to(project) for project in projects
    ):
        return os.path.relpath(configs, run)
    return str(configs)


def _with_command(commands: list[dict[str, Any]], plan: Plan) -> list[Any]:
    versions = {"simstudy": simstudy.__version__, "python": platform.python_version()}
    for package in _PACKAGES:
        found = next(iter(metadata.distributions(name=package)), None)
        versions |= {package: found.version} if found else {}
    words = [re.sub(r"^(\+*scheduler=).*", r"\1ADDRESS", str(word)) for word in plan.words]
    command = paths.public({"words": words, "config_dir": _config_dir(plan), "versions": versions})
    command |= {"python": True} if plan.python else {}
    if commands and commands[-1].items() >= command.items():
        return commands
    return [*commands, command | {"started": datetime.now(UTC).isoformat(timespec="seconds")}]
