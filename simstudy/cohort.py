"""Observed data: all that a method is allowed to see."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Flags: TypeAlias = NDArray[np.bool_]
Rows: TypeAlias = Ints | Flags | slice

ARMS = ("control", "treated")


@dataclass(frozen=True)
class Sample:
    """Right-censored survival data: `x` is (n, p), `time` and `event` are (n,)."""

    x: Floats
    time: Floats
    event: Flags
    names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.time)

    def take(self, rows: Rows) -> "Sample":
        return Sample(self.x[rows], self.time[rows], self.event[rows], self.names)


@dataclass(frozen=True)
class Cohort:
    """Survival data with a binary treatment; `names` labels the columns of `x`."""

    x: Floats
    treatment: Flags
    time: Floats
    event: Flags
    names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.time)

    def take(self, rows: Rows) -> "Cohort":
        return Cohort(
            self.x[rows], self.treatment[rows], self.time[rows], self.event[rows], self.names
        )

    def arm(self, arm: int) -> Sample:
        """The subjects of one arm (0 control, 1 treated), in their original order."""
        rows = np.flatnonzero(self.treatment == arm)
        return Sample(self.x[rows], self.time[rows], self.event[rows], self.names)
