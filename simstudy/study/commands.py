"""`run` and `simulate`, for the command line and for Python."""

import filecmp
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from simstudy.errors import InputError
from simstudy.files import replacing
from simstudy.render.terminal import say
from simstudy.settings import convert
from simstudy.study.execution.pilot import dry_run_lines
from simstudy.study.execution.probe import probe
from simstudy.study.execution.replay import remember
from simstudy.study.execution.runner import execute
from simstudy.study.planning import grid
from simstudy.study.planning.choices import Choices, plain
from simstudy.study.planning.options import ESTIMAND_KEYS, Replications, Seed
from simstudy.study.planning.overrides import read_keywords, read_overrides
from simstudy.study.planning.plan import Plan, make_plan
from simstudy.study.planning.study import RUN_KEYS, Study, check_keywords, stated
from simstudy.study.results import Results, load
from simstudy.study.storage.continuation import continued
from simstudy.study.storage.store import located

_SIMULATE_KEYS = ("scenario", *ESTIMAND_KEYS, "seed", "replication", "out", "replace")


def run_study(study: Study) -> tuple[Plan, int]:
    """Run a study or its dry run; return the plan and the number of fits that were stored."""
    plan = located(continued(make_plan(study, probe)))
    if plan.options.dry_run:
        say(*dry_run_lines(plan))
        return plan, 0
    remember(plan)
    return plan, execute(plan)


def run(*study: Study | str, **keywords: Any) -> Any:
    """Run a study. Repeating the call does only what is missing.

    Parameters
    ----------
    *study : Study or str
        A `Study`, or the words of `simstudy run`, such as "scenario=hu2021".
    **keywords
        Those of `Study`. They come before the values of a `Study` that is given too.

    Returns
    -------
    Results or None
        All that the run's folder holds, what earlier runs stored there included. A dry run
        prints, and returns None.
    """
    if len(study) == 1 and isinstance(study[0], Study):
        whole = Study(**stated(study[0]) | keywords) if keywords else study[0]
    elif keywords:
        whole = Study(**_joined(study, RUN_KEYS, keywords))
    else:
        whole = read_overrides(map(_word, study))
    plan, _ = run_study(whole)
    results: Results | None = None
    if not plan.options.dry_run:
        results = load(plan.folder, config_dir=plan.catalog.folder)
    return results


def _word(word: Any) -> str:
    if not isinstance(word, str | os.PathLike):
        raise InputError(
            f"a {type(word).__name__} needs its keyword, as in scenario=draw or methods=[cox]"
        )
    return str(word)


def _joined(words: Iterable[Any], keys: Sequence[str], keywords: dict[str, Any]) -> dict[str, Any]:
    read = read_keywords(map(_word, words), keys)
    for key in read.keys() & keywords.keys():
        raise InputError(f"{key} is given twice, as a word and as a keyword")
    return read | keywords


def simulate(*words: str, **keywords: Any) -> pd.DataFrame:
    """Draw the cohort that a run with the same seed gives its methods in one replication.

    Parameters
    ----------
    *words : str
        The words of `simstudy simulate`, such as "scenario=hu2021".
    **keywords
        `scenario`, `estimand`, `horizon`, `quantile`, `seed` and `config_dir`, as in `Study` but
        with no sweep; `replication`, by default 1; `out`, a .parquet or .csv file to write; and
        `replace`, without which a file that holds something else is not overwritten.

    Returns
    -------
    DataFrame
        The covariates, `treatment`, `time`, `event`, `true_propensity` where the scenario has
        one, and `true_effect`.
    """
    check_keywords(keywords, (*_SIMULATE_KEYS, "config_dir"))
    given = _joined(words, _SIMULATE_KEYS, keywords)
    number = given.pop("replication", 1)
    choices = Choices.of(Study(**given))
    out = choices.single("out")
    path = None if out is None else Path(out).expanduser()
    if path and path.suffix.lower() not in (".parquet", ".csv"):
        raise InputError(f"out={out} must end in .parquet or .csv")
    if "scenario" not in choices.top:
        raise InputError("name a scenario, such as scenario=hu2021")
    seed = convert(Seed, choices.single("seed", 1), "seed")
    replication = convert(Replications, plain(number), "replication")
    overwrite = convert(bool, choices.single("replace", False), "replace")
    point, *others = grid.points(grid.blocks({}, "", choices.catalog), choices)
    estimand, *more = grid.estimands(point, choices)
    if others or more:
        raise InputError(
            "simulate draws one cohort, so it cannot sweep; give one value for each key"
        )

    cohort, truth = point.template.build(estimand, **point.settings).draw(seed, replication)
    frame = pd.DataFrame(cohort.x, columns=list(cohort.names), copy=True).assign(
        treatment=cohort.treatment.astype(int),
        time=cohort.time,
        event=cohort.event.astype(int),
        **({} if truth.propensity is None else {"true_propensity": truth.propensity}),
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
