"""What travels between the runner and its workers."""

from dataclasses import dataclass, field
from typing import NamedTuple

from simstudy.cohort import Floats
from simstudy.metrics.metric import Score
from simstudy.metrics.scoring import Kept


class Batch(NamedTuple):
    """The fits to one cohort. The bytes are pickles, made once and sent often."""

    setup: bytes
    replication: int
    #: (series id, job)
    jobs: tuple[tuple[int, bytes], ...]
    time_limit: float | None


@dataclass(frozen=True)
class FitRecord:
    #: ok; failed (the method cannot fit this cohort); error (any other exception);
    #: out_of_memory; timeout; or killed (its process died).
    status: str
    message: str = ""
    warning: str = ""
    #: By the clock.
    seconds: float = float("nan")
    values: dict[str, float] = field(default_factory=dict)
    #: The scores by subclass, as (subclasses, scores).
    groups: Floats | None = None
    #: Seconds spent before and beside the fit on importing and compiling. Not stored.
    warm_up: float = 0.0
    #: Those of the added metrics, by the metric's fingerprint.
    scores: dict[str, Score] = field(default_factory=dict)
    #: The effects, if the run keeps them.
    kept: Kept | None = None
    #: How a user's function broke its contract, if one did. Not stored.
    fault: str = ""


class Finished(NamedTuple):
    series: int
    replication: int
    outcome: FitRecord
