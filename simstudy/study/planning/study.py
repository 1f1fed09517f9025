"""A study as its author states it. The command line and Python both build one."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import wraps
from typing import Any, Literal, TypeAlias, TypeVar

import simstudy
from simstudy.errors import InputError, unknown
from simstudy.methods.base import Method
from simstudy.study.planning.options import Target

T = TypeVar("T")

#: Scenario settings that are often given as if they were keys of the study.
COMMON_SETTINGS = ("n", "censoring", "heterogeneity", "overlap", "hazards", "hidden")

Function: TypeAlias = Callable[..., Any]
ScenarioSpec: TypeAlias = str | Function | Mapping[str, Any]
MethodSpec: TypeAlias = str | Function | Method | Mapping[str, Any]


class Sweep(list[Any]):
    """Values that a command's commas have parted already, so a list among them is one value."""


def check_keywords(given: Iterable[str], valid: Iterable[str]) -> None:
    for key in sorted(set(given).difference(valid := list(valid))):
        if key in COMMON_SETTINGS:
            raise InputError(f"unknown keyword {key!r}; did you mean scenario={{{key!r}: ...}}?")
        raise unknown("keyword", key, valid)


def _suggesting(cls: type[T]) -> type[T]:
    """Have a dataclass answer a misspelt keyword with the nearest one."""
    initialise = cls.__init__

    @wraps(initialise)
    def checked(self: Any, **keywords: Any) -> None:
        check_keywords(keywords, (item.name for item in fields(self) if item.init))
        initialise(self, **keywords)

    setattr(cls, "__init__", checked)  # noqa: B010
    return cls


@_suggesting
@dataclass(frozen=True, kw_only=True, repr=False)
class Study:
    """A simulation study: scenarios, methods and metrics, and how to run them.

    The keywords are the keys of `simstudy run`. One that is left at None takes its value from the
    study's file, or else has the default that is given here. A list, tuple, range or array sweeps
    a setting or an estimand. The values are checked when the study is run.

    Parameters
    ----------
    study : str, optional
        The name of a study's file, which the other keywords override.
    scenario : str, function, mapping, or a list of these
        A name or a function `draw(n, rng, **settings)`. A mapping has `name`, `function` or
        `files`, and settings; with settings alone it changes the scenarios of `study`.
    methods : list or mapping, optional
        Names, functions `fit(train, new, estimand, rng, **settings)`, method objects, or mappings
        with one of those under `method`, and settings. A mapping from labels to these names them.
    method : mapping, optional
        By label, changes to the settings of methods, as in `{"rsf": {"trees": [100, 500]}}`.
    metrics : list or dict, optional
        Names or functions `metric(estimate, truth)`, to be added to the standard metrics.
        A dict gives each a label.
    estimand : {"median", "quantile", "rmst", "survival"}, optional
        By default the scenario's own, or the median.
    horizon : float, optional
        The time for "rmst" and "survival".
    quantile : float, optional
        For "quantile", the share of subjects that has had the event.
    target : {"individual", "average"}, optional
        Whether each subject's effect is scored, or the average effect.
    replications : int, default 20
        Cohorts for each scenario. With `target_mcse` it is the maximum, by default 1,000.
    test_n : int, optional
        Score on this many fresh subjects, and not on the cohort.
    keep : {"scores", "effects"}, default "scores"
        With "effects" each subject's estimate is stored, so that later metrics need no refit.
    bootstrap : int, default 200
        Resamples for an average effect whose standard error has no formula.
    seed : int, default 1
        Fixes every cohort and every fit.
    target_mcse : float, optional
        Replicate until the Monte Carlo error of the headline metric is at most this.
    min_replications : int, default 20
        The fewest good fits from which that error is judged.
    out : path, optional
        The run folder; by default one under `runs`, named after the study or its design.
    jobs : int, optional
        Worker processes; by default one for each core.
    scheduler : str, optional
        The address of a Dask scheduler, in place of `jobs`.
    time_limit : float, optional
        Seconds that one fit may take.
    retry_failed : bool, default False
        Try the stored failures again.
    replace : bool, default False
        Discard stored results that conflict with this study.
    dry_run : bool, default False
        Print the grid and a predicted time, and write nothing.
    report : bool, default True
        Whether the command `simstudy run` ends by writing the report. Python never does.
    config_dir : path, optional
        Your own study, scenario and method files; by default `./configs`.
    """

    study: str | None = None
    scenario: ScenarioSpec | Sequence[ScenarioSpec] | None = None
    methods: MethodSpec | Sequence[MethodSpec] | Mapping[str, MethodSpec] | None = None
    method: Mapping[str, Mapping[str, Any]] | None = None
    metrics: (
        str | Function | Mapping[str, Any] | Sequence[str | Function | Mapping[str, Any]] | None
    ) = None
    estimand: str | Collection[str] | None = None
    horizon: float | Collection[float] | None = None
    quantile: float | Collection[float] | None = None
    target: Target | None = None
    replications: int | None = None
    test_n: int | None = None
    keep: Literal["scores", "effects"] | None = None
    bootstrap: int | None = None
    seed: int | None = None
    target_mcse: float | None = None
    min_replications: int | None = None
    out: str | os.PathLike[str] | None = None
    jobs: int | None = None
    scheduler: str | None = None
    time_limit: float | None = None
    retry_failed: bool | None = None
    replace: bool | None = None
    dry_run: bool | None = None
    report: bool | None = None
    config_dir: str | os.PathLike[str] | None = None
    #: The command's words, if it was read from them and has not been changed since.
    _words: tuple[str, ...] | None = field(default=None, init=False, compare=False)

    def run(self) -> Any:
        """Run the study, as `simstudy.run(study)` does.

        Returns
        -------
        Results or None
            All that the run's folder holds; None after a dry run.
        """
        return simstudy.run(self)

    def __repr__(self) -> str:
        return f"Study({', '.join(f'{key}={value!r}' for key, value in stated(self).items())})"


KEYWORDS = tuple(item.name for item in fields(Study) if item.init)
#: The keys of a command that stand alone. A method's settings are written method.LABEL.SETTING.
RUN_KEYS = tuple(key for key in KEYWORDS if key not in ("method", "config_dir"))


def stated(study: Study) -> dict[str, Any]:
    """The keywords that a study gives."""
    return {key: value for key in KEYWORDS if (value := getattr(study, key)) is not None}
