"""The top-level keys of a study, with their types and defaults."""

from dataclasses import dataclass, fields
from typing import Annotated, Literal, TypeAlias

from simstudy.errors import InputError
from simstudy.limits import MAX_JOBS, MAX_REPLICATIONS, MAX_SUBJECTS
from simstudy.settings import CountOrZero, Positive, Range, with_environment

Target: TypeAlias = Literal["individual", "average"]
Seed: TypeAlias = Annotated[int, Range(0, 2**63 - 1)]
Replications: TypeAlias = Annotated[int, Range(1, MAX_REPLICATIONS)]
#: Paths and addresses. They may name environment variables, and a run does not store them.
LOCATION_KEYS = ("out", "scheduler")


@dataclass(frozen=True)
class Options:
    """What holds for a whole run."""

    seed: Seed = 1
    #: By default the scenario's own, or "average" if a method gives nothing else.
    target: Target | None = None
    #: Stop replicating once PEHE, or the bias of an average effect, is this precise.
    target_mcse: Positive | None = None
    min_replications: Annotated[int, Range(2, MAX_REPLICATIONS)] = 20
    #: Score on this many fresh subjects, and not on the cohort.
    test_n: Annotated[int, Range(2, MAX_SUBJECTS)] | None = None
    #: With "effects", each subject's estimate is stored, so that later metrics need no refit.
    keep: Literal["scores", "effects"] = "scores"
    out: str | None = None
    #: Worker processes; by default one per core.
    jobs: Annotated[int, Range(1, MAX_JOBS)] | None = None
    #: The address of a Dask scheduler, to use in place of local workers.
    scheduler: str | None = None
    #: Seconds that one fit may take.
    time_limit: Annotated[float, Range(0.001, 10_000_000)] | None = None
    retry_failed: bool = False
    #: Discard stored results that were made with other settings, where a run would be refused.
    replace: bool = False
    dry_run: bool = False
    #: Whether `simstudy run` ends by writing the report.
    report: bool = True

    def __post_init__(self) -> None:
        if self.scheduler and self.jobs:
            raise InputError("with a scheduler the cluster sets the number of workers; drop jobs=")
        for key in LOCATION_KEYS:
            if text := getattr(self, key):
                object.__setattr__(self, key, with_environment(text, key))


@dataclass(frozen=True)
class SampleSizes:
    """What a block of a study can set for itself."""

    replications: Replications = 20
    bootstrap: CountOrZero = 200


OPTION_KEYS = tuple(item.name for item in fields(Options))
SIZE_KEYS = tuple(item.name for item in fields(SampleSizes))
ESTIMAND_KEYS = ("estimand", "horizon", "quantile")
BLOCK_KEYS = ("description", "scenario", "methods", *ESTIMAND_KEYS, *SIZE_KEYS)
