"""What a method gets besides the cohort: random streams, and work shared with other methods."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from simstudy.config.seeds import Scope
from simstudy.identifiers import unlocated
from simstudy.streams import digest, stream
from simstudy.truth import Truth

T = TypeVar("T")


@dataclass(frozen=True)
class Context:
    """One method's view of one cohort.

    Attributes
    ----------
    bootstrap : int
        The number of bootstrap resamples for a standard error; 0 turns the bootstrap off.
    truth : Truth or None
        Present only for a method that declares itself an oracle.
    """

    #: Identifies the cohort: the seed and, in a study, the scenario and the replication.
    key: tuple[object, ...]
    method: str = ""
    bootstrap: int = 200
    truth: Truth | None = None
    #: Shared by the methods that see this cohort.
    memo: dict[str, Any] = field(default_factory=dict)
    #: The processor seconds that other methods spent on the shared work that this one used.
    borrowed: dict[str, float] = field(default_factory=dict)
    #: Times the shared work. A study's clock leaves out compiling.
    clock: Callable[[], float] = time.process_time

    @property
    def global_key(self) -> tuple[object, ...]:
        """Seeds the global generators, from which a plugin's libraries may draw."""
        return (*self.key, "global", self.method)

    def rng(self, *purpose: object) -> np.random.Generator:
        """This method's own random stream. Each call starts it afresh.

        Parameters
        ----------
        *purpose : JSON-like values
            They name the stream; those of different purposes are independent.
        """
        return stream(*self.key, "method", self.method, *purpose)

    def shared(self, what: object, compute: Callable[[np.random.Generator], T]) -> T:
        """`compute(rng)`, run once per cohort for all methods that ask for `what`.

        Parameters
        ----------
        what : JSON-like value
            It must name all that the result depends on besides the cohort. It alone keys the
            stream, so the result is the same whichever method asks first.
        compute : callable
            Takes a generator. Callers must not modify what it returns.
        """
        name = digest(what)
        if name not in self.memo:
            start = self.clock()
            key = unlocated(what)  # moving a user's module changes no number
            with Scope(*self.key, "global", "shared", key):
                value = compute(stream(*self.key, "shared", key))
            self.memo[name] = value, self.clock() - start
            self.borrowed[name] = 0.0
        value, seconds = self.memo[name]
        self.borrowed.setdefault(name, seconds)
        return value
