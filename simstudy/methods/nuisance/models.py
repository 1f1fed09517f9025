"""The settings of the three nuisance models: treatment, censoring and outcome."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, TypeAlias

import numpy as np

from simstudy.cohort import Cohort, Floats
from simstudy.config.formulas import Formula, parse
from simstudy.errors import FitError, unknown
from simstudy.identifiers import identified
from simstudy.methods.base import Classifier, CurveMethod, Learner
from simstudy.methods.classifiers.logistic import Logistic
from simstudy.methods.components import describe
from simstudy.methods.learners.aft import Lognormal, Weibull
from simstudy.methods.learners.cox import Cox
from simstudy.methods.nuisance.transforms import FLOOR
from simstudy.settings import Range
from simstudy.streams import digest

Special: TypeAlias = Literal["truth", "saturated"]
Floor: TypeAlias = Annotated[float, Range(0, 0.5)]


@dataclass(frozen=True)
class Nuisance:
    role: ClassVar[str]

    learner: Any
    #: The model's columns are these covariates and these formulas; with neither, all covariates.
    covariates: tuple[str, ...] | None = None
    terms: tuple[str, ...] | None = None
    #: For cross-fitting; 1 is none. By default 5 for a flexible learner, and 1 for a plain one.
    folds: Annotated[int, Range(1, 100)] | None = None

    def __post_init__(self) -> None:
        _ = self.formulas

    @cached_property
    def formulas(self) -> tuple[Formula, ...]:
        return tuple(parse(term, f"the term {term!r}") for term in self.terms or ())

    @property
    def plain(self) -> bool:
        """Whether the learner is too rigid to overfit, and its fit small."""
        return isinstance(self.learner, str | Logistic | Cox | Weibull | Lognormal)

    @property
    def splits(self) -> int:
        return self.folds or (1 if self.plain else 5)

    @cached_property
    def key(self) -> str:
        """Names the fit. Settings that leave it unchanged, such as a floor, are left out."""
        settings = describe(self) | {"folds": self.splits, "floor": None}
        return digest(settings)

    def check(self, names: tuple[str, ...]) -> None:
        used = [name for formula in self.formulas for name in formula.names]
        for name in (*(self.covariates or ()), *used):
            if name not in names:
                raise unknown("covariate", name, names, f"the {self.role} model")

    def columns(self, cohort: Cohort) -> tuple[Floats, tuple[str, ...]]:
        """The model's design matrix, and the names of its columns."""
        if self.covariates is None and self.terms is None:
            return cohort.x, cohort.names
        values = dict(zip(cohort.names, cohort.x.T, strict=True))
        names = (*(self.covariates or ()), *(self.terms or ()))
        columns = [values[name] for name in self.covariates or ()]
        columns += [formula(values) for formula in self.formulas]
        x = np.empty((len(cohort), len(names)))
        for j, column in enumerate(columns):
            x[:, j] = column
            if bad := np.count_nonzero(~np.isfinite(x[:, j])):
                raise FitError(f"the term {names[j]!r} is infinite or undefined for {bad} subjects")
        return x, names


@identified("methods.average.nuisances.Treatment")
@dataclass(frozen=True)
class Treatment(Nuisance):
    """e(x) = P(treated | x)."""

    role: ClassVar[str] = "treatment"

    learner: Special | Classifier = field(default_factory=Logistic)
    #: The least chance of a subject's own arm that a weight uses.
    floor: Floor = 0.0


@dataclass(frozen=True)
class Survival(Nuisance):
    learner: Special | CurveMethod = field(default_factory=Cox)
    #: One model with the treatment as a further column, in place of a model for each arm.
    pooled: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pooled and not isinstance(self.learner, str | Learner):
            raise ValueError("this learner fits both arms in its own way, so it cannot be pooled")


@identified("methods.average.nuisances.Outcome")
@dataclass(frozen=True)
class Outcome(Survival):
    """S(t | x, arm) = P(T > t | x, arm)."""

    role: ClassVar[str] = "outcome"


@identified("methods.average.nuisances.Censoring")
@dataclass(frozen=True)
class Censoring(Survival):
    """Sc(t | x, arm) = P(C > t | x, arm)."""

    role: ClassVar[str] = "censoring"

    #: The least chance of remaining uncensored that a weight uses.
    floor: Annotated[float, Range(1e-12, 1)] = FLOOR
