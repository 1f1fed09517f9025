"""Rebuild a stored fit: for `simstudy replay`, and for effects or scores that were not kept.

A run folder holds no pickles. A user's objects are at hand in the process that ran the study, and
elsewhere they are imported by the names in run.json.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from simstudy.config.catalog import Catalog
from simstudy.errors import InputError, unknown
from simstudy.scenarios.scenario import Scenario, Template
from simstudy.settings import convert
from simstudy.study.execution.fit import Job, Replication, Setup, preload, seed_globals
from simstudy.study.planning.options import Replications
from simstudy.study.planning.plan import LabelledMethod, Plan
from simstudy.study.storage import paths
from simstudy.study.storage.continuation import is_stored_as
from simstudy.study.storage.manifest import Manifest, cohort_file, estimand_of
from simstudy.study.storage.store import stored_manifest

#: By fingerprint, the spec of each method and the function of each scenario that Python gave.
_given: dict[str, Any] = {}
_WAY_OUT = (
    "repeat the call of simstudy.run that made the folder, which fits nothing again, and use the "
    "results that it returns; or keep the code in a module that can be imported"
)


def remember(plan: Plan) -> None:
    """Keep a plan's live objects, which may have no name by which to import them."""
    for series in plan.series:
        labelled, source = series.labelled, series.condition.source
        if labelled.code.plugin:
            _given[labelled.fingerprint] = labelled.spec
        function = source.get("function") if isinstance(source, dict) else source
        if callable(function):
            _given[series.condition.scenario.fingerprint] = {"function": function}


def catalog_of(folder: Path, manifest: Manifest, config_dir: str | Path | None = None) -> Catalog:
    """The config folder that is given, or else the last one that the run used and that exists."""
    named = paths.restored([item["config_dir"] for item in manifest["commands"]])
    used = [folder / name for name in named if name]
    return Catalog.at(config_dir or next(filter(Path.is_dir, reversed(used)), None))


def stored_scenario(
    manifest: Manifest, key: str, cohort: str | None = None, catalog: Catalog | None = None
) -> Scenario:
    """A scenario as the run defined it, whatever its config says now.

    `cohort` says where the file is now, or the files, for a scenario that is built from them.
    """
    record = manifest["scenarios"][key]
    name, settings = record["name"], paths.restored(record["settings"])
    model = _given.get(record["law"]) or paths.restored(manifest["models"][record["model"]])
    try:
        template = Template.stored(catalog or Catalog(), name, model, settings)
    except InputError as error:
        raise _out_of_reach(f"scenario {name}", error) if "function" in model else error from None
    if template.file_setting:
        cohort = cohort or paths.restored(cohort_file(record))
        if not Path(cohort).expanduser().is_file():
            raise InputError(f"cannot find the cohort {cohort}; say where it is with --cohort FILE")
    template = template.located(cohort) if cohort else template
    scenario = template.build(estimand_of(record)).continuing(record)
    if scenario.fingerprint != record["law"]:
        if scenario.code:
            raise _changed(f"scenario {name}")
        if cohort or scenario.replications:
            raise InputError(f"{cohort or f'a file of scenario {name}'} has changed since the run")
    return scenario


def rebuild_scenario(
    folder: Path,
    manifest: Manifest,
    scenario_id: str,
    config_dir: str | Path | None = None,
    cohort: str | None = None,
) -> Scenario:
    return stored_scenario(manifest, scenario_id, cohort, catalog_of(folder, manifest, config_dir))


def rebuild(
    folder: Path,
    manifest: Manifest,
    scenario_id: str,
    label: str,
    config_dir: str | Path | None = None,
    cohort: str | None = None,
) -> tuple[Setup, Job]:
    """What a stored series was fitted from. Refuses a method that has changed since."""
    catalog = catalog_of(folder, manifest, config_dir)
    setup, job, unchanged = _rebuilt(manifest, scenario_id, label, catalog, cohort)
    if not unchanged:
        raise _changed(f"method {label}")
    return setup, job


def _rebuilt(
    manifest: Manifest, key: str, label: str | None, catalog: Catalog, cohort: str | None
) -> tuple[Setup, Job, bool]:
    members = {
        manifest["methods"][series["method"]]["label"]: series
        for series in manifest["series"]
        if series["scenario"] == key
    }
    series = members[_pick("method", label, members)]
    stored = manifest["methods"][series["method"]]
    spec = _given.get(stored["fingerprint"]) or paths.restored(stored["config"])
    try:
        labelled = LabelledMethod.build(catalog, stored["label"], spec)
    except InputError as error:
        imported = "." in stored["config"]["method"]
        raise _out_of_reach(f"method {stored['label']}", error) if imported else error from None
    setup = Setup(
        stored_scenario(manifest, key, cohort, catalog),
        estimand_of(manifest["scenarios"][key]),
        manifest["target"],
        manifest["seed"],
        test_n=manifest.get("test_n"),
    )
    job = Job(labelled.method, labelled.name, series["bootstrap"], labelled.code)
    return setup, job, is_stored_as(labelled, stored, catalog)


def _out_of_reach(what: str, error: InputError) -> InputError:
    cause = "it was defined in a script, a notebook or another function"
    if "__main__" not in str(error) and "<locals>" not in str(error):
        cause = str(error)
    return InputError(f"cannot rebuild the {what} from its name ({cause}). In Python, {_WAY_OUT}")


def _changed(what: str) -> InputError:
    return InputError(
        f"the {what} does not have the settings, the code or the global values that it had in the "
        f"run, so it would give other numbers. Put them back; or, in Python, {_WAY_OUT}"
    )


@dataclass(frozen=True)
class Replay:
    """One stored fit again, in this process, so that its exception is raised."""

    replication: Replication
    job: Job
    #: Whether the method's settings and code are still those that the run used.
    unchanged: bool

    def __call__(self) -> dict[str, float]:
        preload(self.job.method)
        context = self.replication.context(self.job)
        seed_globals(context)
        with threadpool_limits(1):
            return self.replication.run(self.job, context)[0]


def prepare(
    folder: Path,
    scenario: str | None,
    replication: int,
    method: str | None,
    config_dir: str | None = None,
    cohort: str | None = None,
) -> Replay:
    """`scenario` and `method` may be left out where the run has only one."""
    manifest = stored_manifest(folder)
    key = _pick("scenario", scenario, manifest["scenarios"])
    catalog = catalog_of(folder, manifest, config_dir)
    setup, job, unchanged = _rebuilt(manifest, key, method, catalog, cohort)
    number = convert(Replications, replication, "--replication")
    return Replay(Replication(setup, number), job, unchanged)


def _pick(kind: str, name: str | None, known: dict[str, Any]) -> str:
    if name is None and len(known) > 1:
        raise InputError(
            f"the run has several {kind}s; name one, such as --{kind}={next(iter(known))}"
        )
    if name is not None and name not in known:
        raise unknown(kind, name, known)
    return next(iter(known)) if name is None else name
