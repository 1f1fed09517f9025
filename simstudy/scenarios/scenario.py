"""One scenario: a config's model at particular settings, ready to draw cohorts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
from scipy.special import expit

from simstudy.cohort import Cohort
from simstudy.config.catalog import Catalog
from simstudy.errors import InputError, unknown
from simstudy.estimands import Estimand
from simstudy.limits import MAX_COHORT_VALUES, MAX_SUBJECTS
from simstudy.scenarios.model import RESERVED_NAMES, Specification, read_model
from simstudy.scenarios.population import Population, calibrate
from simstudy.settings import Range, convert
from simstudy.streams import digest, stream
from simstudy.truth import Truth

if TYPE_CHECKING:
    from simstudy.scenarios.generator import Resampled

#: Keys of a scenario's file that give a study's defaults, and are not settings of the model.
STUDY_DEFAULTS = ("target", "estimand", "horizon", "quantile")

_populations: dict[str, Population] = {}
_averages: dict[tuple[str, Estimand], float] = {}


@dataclass(frozen=True)
class Scenario:
    name: str
    #: Every setting's value, as it appears in the tables.
    settings: dict[str, Any]
    population: "Population | Resampled"
    #: Identifies the law of the data. Hiding covariates leaves it, and so the cohorts, unchanged.
    law: str
    #: The covariates that methods see.
    visible: tuple[str, ...]

    @property
    def constants(self) -> dict[str, float]:
        """What calibration solved for."""
        return self.population.constants

    def draw(self, seed: int, replication: int) -> tuple[Cohort, Truth]:
        n = self.settings["n"]
        rng = stream(seed, self.law, n, replication, "cohort")
        # Midpoints of 2^52 cells: never 0 or 1, where a quantile function is infinite.
        uniforms = (rng.integers(1 << 52, size=(self.population.dimension + 3, n)) + 0.5) / (
            1 << 52
        )
        subjects = self.population.subjects(uniforms[3:])
        propensity = expit(subjects.logit)
        treatment = uniforms[0] < propensity
        survival, censoring = (
            np.where(treatment, laws[1].quantile(u), laws[0].quantile(u))
            for laws, u in ((subjects.outcome, uniforms[1]), (subjects.censoring, uniforms[2]))
        )
        columns = [self.population.covariates.index(name) for name in self.visible]
        cohort = Cohort(
            subjects.x.take(columns, axis=1),
            treatment,
            np.minimum(survival, censoring),
            survival <= censoring,
            self.visible,
        )
        # Every method of a replication is handed these same arrays.
        for array in (cohort.x, cohort.treatment, cohort.time, cohort.event):
            array.flags.writeable = False
        return cohort, Truth(propensity, subjects.outcome, subjects.censoring)

    def average_effect(self, estimand: Estimand) -> float:
        """The true average effect in the population."""
        if (self.law, estimand) not in _averages:
            _averages[self.law, estimand] = self.population.average_effect(estimand)
        return _averages[self.law, estimand]


@dataclass(frozen=True)
class Template:
    """A scenario's file: its model, and the default of each setting."""

    name: str
    model: Any
    defaults: dict[str, Any]
    study_defaults: dict[str, Any]
    #: The settings for which a list of names is one value, and not a sweep.
    lists: ClassVar[tuple[str, ...]] = ("hidden",)

    @staticmethod
    def kind(model: Any) -> type["Template"]:
        """The class for a `model` block: one of formulas, or one that is fitted to a cohort."""
        if isinstance(model, Mapping) and "fitted" in model:
            from simstudy.scenarios.plasmode import Plasmode

            return Plasmode
        return Template

    @classmethod
    def load(cls, catalog: Catalog, name: Any) -> "Template":
        config = catalog.load("scenario", name)
        config.pop("description", None)
        for key in ("model", "n"):
            if key not in config:
                raise InputError(f"scenario {name} needs the key {key!r}")
        model = config.pop("model")
        study_defaults = {key: config.pop(key) for key in STUDY_DEFAULTS if key in config}
        kind = cls.kind(model)
        for key, value in config.items():
            if key not in kind.lists and not isinstance(value, str | int | float):
                raise InputError(
                    f"scenario {name}: the setting {key!r} must be one number, word or true/false; "
                    "formulas belong under `model`, and sweeps in a study"
                )
            if (
                not isinstance(key, str)
                or not key.isidentifier()
                or key in ("name", *RESERVED_NAMES)
            ):
                raise InputError(f"scenario {name}: {key!r} cannot be the name of a setting")
        return kind(name, model, config | {"hidden": config.get("hidden", "none")}, study_defaults)

    def settings(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """The defaults with `changes` applied, each checked against its default's type."""
        for key in changes:
            if key not in self.defaults:
                raise unknown("setting", key, self.defaults, f"scenario {self.name}")
        return {
            key: self._checked(key, value) for key, value in {**self.defaults, **changes}.items()
        }

    def _checked(self, key: str, value: Any) -> Any:
        where, default = f"scenario.{key}", self.defaults[key]
        if key == "n":
            return convert(Annotated[int, Range(2, MAX_SUBJECTS)], value, where)
        if key == "hidden":
            items = convert(list[str], [] if value is None else value, where)
            names = {name.strip() for item in items for name in item.split("+")} - {"none", ""}
            return "+".join(sorted(names, key=lambda name: (len(name), name))) or "none"
        if isinstance(default, str):
            return str(value) if isinstance(value, int | float) else convert(str, value, where)
        return convert(bool if isinstance(default, bool) else float, value, where)

    def check(self, settings: Mapping[str, Any]) -> tuple[Specification, tuple[str, ...]]:
        """Read the model at these settings, which is quick; also give the visible covariates."""
        model = read_model(self.model, settings, f"scenario {self.name}: model")
        hidden = [] if settings["hidden"] == "none" else settings["hidden"].split("+")
        for name in hidden:
            if name not in model.covariates:
                raise unknown("covariate", name, model.covariates, "scenario.hidden")
        if settings["n"] * model.width > MAX_COHORT_VALUES:
            raise InputError(
                "scenario.n times the covariates, definitions or random draws "
                f"is over {MAX_COHORT_VALUES:,}"
            )
        return model, tuple(name for name in model.covariates if name not in hidden)

    def visible(self, settings: Mapping[str, Any]) -> tuple[str, ...]:
        """The covariates that methods see, after the quick checks of these settings."""
        return self.check(settings)[1]

    def default(self, key: str, settings: Mapping[str, Any]) -> Any:
        """The scenario's own estimand, horizon or quantile."""
        return self.study_defaults.get(key, "median" if key == "estimand" else None)

    def law(self, settings: Mapping[str, Any]) -> str | None:
        """The law that the file gives at another file's settings; None if it has no such case."""
        try:
            return digest(self.check(self.settings(settings))[0].canonical())
        except InputError:
            return None

    def build(self, **changes: Any) -> Scenario:
        settings = self.settings(changes)
        model, visible = self.check(settings)
        law = digest(model.canonical())
        if law not in _populations:
            _populations[law] = calibrate(model)
        return Scenario(self.name, settings, _populations[law], law, visible)


def load(name: str, **settings: Any) -> Scenario:
    """A built-in scenario."""
    return Template.load(Catalog(), name).build(**settings)
