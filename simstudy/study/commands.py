"""`run` and `simulate`, for the command line and for Python."""

import filecmp
from pathlib import Path
from typing import Any

import pandas as pd

from simstudy.errors import InputError
from simstudy.files import replacing
from simstudy.render.terminal import say
from simstudy.settings import convert
from simstudy.study.planning import grid
from simstudy.study.planning.options import ESTIMAND_KEYS, Replications, Seed
from simstudy.study.planning.overrides import read_overrides
from simstudy.study.planning.plan import RUN_KEYS, Plan, make_plan
from simstudy.study.storage.continuation import continued
from simstudy.study.storage.store import located
from simstudy.study.storage.tables import Results, read_results

#: Scenario settings that are often typed without their prefix.
_COMMON_SETTINGS = ("n", "censoring", "heterogeneity", "overlap", "hazards", "hidden")


def run_study(words: list[str]) -> tuple[Plan, int]:
    """Run a study or its dry run; return the plan and the number of fits that were stored."""
    plan = located(continued(make_plan(read_overrides(words, RUN_KEYS, _COMMON_SETTINGS))))
    if plan.options.dry_run:
        from simstudy.study.execution.pilot import dry_run_lines

        say(*dry_run_lines(plan, words))
        return plan, 0
    from simstudy.study.execution.runner import execute

    return plan, execute(plan, words)


def run(*overrides: str) -> Any:
    """Run a study, given the words of `simstudy run`.

    Returns `Results`: the DataFrames `replications`, `subclasses` and `summary` of the run's
    `folder`, with whatever earlier commands stored there. A dry run prints, and returns None.
    """
    plan, _ = run_study(list(overrides))
    results: Results | None = None if plan.options.dry_run else read_results(plan.folder)
    return results


def simulate(*overrides: str) -> pd.DataFrame:
    """Draw one cohort, given the words of `simstudy simulate`; `out=` also writes it.

    It is the cohort that a run with the same seed gives its methods in that `replication`. A file
    with other content is overwritten only with `replace=true`.
    """
    keys = ("scenario", *ESTIMAND_KEYS, "seed", "replication", "out", "replace")
    words = read_overrides(overrides, keys, _COMMON_SETTINGS)
    out = words.single("out")
    path = None if out is None else Path(out).expanduser()
    if path and path.suffix.lower() not in (".parquet", ".csv"):
        raise InputError(f"out={out} must end in .parquet or .csv")
    if "scenario" not in words.top:
        raise InputError("name a scenario, such as scenario=hu2021")
    seed = convert(Seed, words.single("seed", 1), "seed")
    replication = convert(Replications, words.single("replication", 1), "replication")
    overwrite = convert(bool, words.single("replace", False), "replace")
    point, *others = grid.points(grid.blocks({}, ""), words)
    estimand, *more = grid.estimands(point, words)
    if others or more:
        raise InputError(
            "simulate draws one cohort, so it cannot sweep; give one value for each key"
        )

    cohort, truth = point.template.build(**point.settings).draw(seed, replication)
    frame = pd.DataFrame(cohort.x, columns=list(cohort.names), copy=True).assign(
        treatment=cohort.treatment.astype(int),
        time=cohort.time,
        event=cohort.event.astype(int),
        true_propensity=truth.propensity,
        true_effect=truth.effect(estimand),
    )
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            (frame.to_csv if path.suffix.lower() == ".csv" else frame.to_parquet)(
                draft, index=False
            )
            if path.exists() and not overwrite and not filecmp.cmp(draft, path, shallow=False):
                raise InputError(
                    f"{out} exists, and holds something else; name another file, or overwrite "
                    "it with replace=true"
                )
    return frame
