"""`simstudy replay`: one stored fit again, in this process, so that its exception is raised."""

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
from simstudy.study.planning.plan import LabelledMethod
from simstudy.study.storage import paths
from simstudy.study.storage.continuation import is_stored_as
from simstudy.study.storage.manifest import Manifest, cohort_file, estimand_of
from simstudy.study.storage.store import stored_manifest


def stored_scenario(manifest: Manifest, key: str, cohort: str | None = None) -> Scenario:
    """A scenario as the run defined it, whatever its file says now.

    `cohort` says where the file is now, for a scenario that is built from one.
    """
    record = manifest["scenarios"][key]
    model, settings = manifest["models"][record["model"]], record["settings"]
    kind = Template.kind(model)
    if kind is not Template:
        cohort = cohort or paths.restored(cohort_file(record))
        if not Path(cohort).expanduser().is_file():
            raise InputError(f"cannot find the cohort {cohort}; say where it is with --cohort FILE")
        settings = settings | {"cohort": cohort}
    elif cohort:
        raise InputError(f"{record['name']} is not built from a cohort; drop --cohort")
    scenario = kind(record["name"], model, settings, {}).build()
    if cohort and scenario.law != record["law"]:
        raise InputError(f"{cohort} has changed since the run")
    return scenario


@dataclass(frozen=True)
class Replay:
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
    scenario = _pick("scenario", scenario, manifest["scenarios"])
    members = {
        manifest["methods"][series["method"]]["label"]: series
        for series in manifest["series"]
        if series["scenario"] == scenario
    }
    series = members[_pick("method", method, members)]
    stored = manifest["methods"][series["method"]]
    named = paths.restored([item["config_dir"] for item in manifest["commands"]])
    used = [folder / name for name in named if name]
    catalog = Catalog.at(config_dir or next(filter(Path.is_dir, reversed(used)), None))
    labelled = LabelledMethod.build(catalog, stored["label"], paths.restored(stored["config"]))
    estimand = estimand_of(manifest["scenarios"][scenario])
    setup = Setup(
        stored_scenario(manifest, scenario, cohort), estimand, manifest["target"], manifest["seed"]
    )
    return Replay(
        Replication(setup, convert(Replications, replication, "--replication")),
        Job(labelled.method, stored["config"]["method"], series["bootstrap"]),
        is_stored_as(labelled, stored, catalog),
    )


def _pick(kind: str, name: str | None, known: dict[str, Any]) -> str:
    if name is None and len(known) > 1:
        raise InputError(
            f"the run has several {kind}s; name one, such as --{kind}={next(iter(known))}"
        )
    if name is not None and name not in known:
        raise unknown(kind, name, known)
    return next(iter(known)) if name is None else name
