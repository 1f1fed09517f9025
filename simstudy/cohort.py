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
    """Right-censored survival data.

    Parameters
    ----------
    x : ndarray of shape (n, p)
        The covariates.
    time : ndarray of shape (n,)
        The time to the event or to censoring.
    event : ndarray of bool, of shape (n,)
        Whether the event was seen.
    names : tuple of str
        The names of the columns of `x`.
    """

    x: Floats
    time: Floats
    event: Flags
    names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.time)

    def take(self, rows: Rows) -> "Sample":
        """Some of the subjects.

        Parameters
        ----------
        rows : ndarray or slice
            Their row numbers, or a flag for each subject.
        """
        return Sample(self.x[rows], self.time[rows], self.event[rows], self.names)


@dataclass(frozen=True)
class Cohort:
    """Right-censored survival data with a binary treatment.

    Parameters
    ----------
    x : ndarray of shape (n, p)
        The covariates.
    treatment : ndarray of bool, of shape (n,)
        Whether each subject was treated.
    time : ndarray of shape (n,)
        The time to the event or to censoring.
    event : ndarray of bool, of shape (n,)
        Whether the event was seen.
    names : tuple of str
        The names of the columns of `x`.
    """

    x: Floats
    treatment: Flags
    time: Floats
    event: Flags
    names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.time)

    def take(self, rows: Rows) -> "Cohort":
        """Some of the subjects.

        Parameters
        ----------
        rows : ndarray or slice
            Their row numbers, or a flag for each subject.
        """
        return Cohort(
            self.x[rows], self.treatment[rows], self.time[rows], self.event[rows], self.names
        )

    def arm(self, arm: int) -> Sample:
        """The subjects of one arm, in their original order.

        Parameters
        ----------
        arm : int
            0 for control, 1 for treated.
        """
        rows = np.flatnonzero(self.treatment == arm)
        return Sample(self.x[rows], self.time[rows], self.event[rows], self.names)
