"""Scenarios as the rest of simstudy sees them, whatever kind of process is behind them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from simstudy.cohort import Cohort, Floats
from simstudy.config.catalog import Catalog
from simstudy.errors import InputError, counted, unknown
from simstudy.estimands import MEDIAN, Estimand
from simstudy.limits import MAX_COHORT_VALUES
from simstudy.methods.base import Method
from simstudy.methods.identity import Code, parts
from simstudy.scenarios.formulas import Formulas
from simstudy.scenarios.model import choose
from simstudy.scenarios.process import STUDY_DEFAULTS, Process, Record, Sampler, Settings
from simstudy.streams import stream
from simstudy.truth import Truth

#: A scenario has one of these keys, which says where its cohorts come from.
SOURCES = ("model", "function", "files")


@dataclass(frozen=True)
class Scenario:
    """A process at particular settings, ready to draw cohorts."""

    name: str
    #: Every setting's value, as it appears in the tables.
    settings: dict[str, Any]
    sampler: Sampler
    #: Identifies the law of the data. Hiding covariates leaves it, and so the cohorts, unchanged.
    fingerprint: str
    #: Keys the random streams, those of the methods too. No edit to a user's code changes it.
    stream_key: str
    #: The covariates that methods see, and their places among the sampler's.
    visible: tuple[str, ...]
    places: tuple[int, ...]
    #: The one that it was built for, which `draw` takes by default.
    estimand: Estimand
    #: Whether it has one true effect, and cannot be asked for another estimand's.
    one_effect: bool
    #: That of a user's function.
    code: Code | None

    @property
    def constants(self) -> dict[str, float]:
        """What calibration solved for."""
        return self.sampler.constants

    @property
    def replications(self) -> int | None:
        """How many cohorts there are, if they are not drawn afresh."""
        return self.sampler.replications

    def draw(
        self, seed: int, replication: int, estimand: Estimand | None = None
    ) -> tuple[Cohort, Truth]:
        """A replication's cohort. A truth without curves holds the effects on `estimand` only."""
        self.check_sizes(replication)
        n = self.settings["n"]
        rng = stream(seed, self.stream_key, n, replication, "cohort")
        cohort, truth = self.sampler.cohort(rng, n, replication, estimand or self.estimand)
        cohort = replace(cohort, x=self._seen(cohort.x), names=self.visible)
        # Every method of a replication is handed these same arrays.
        for array in (cohort.treatment, cohort.time, cohort.event):
            array.flags.writeable = False
        return cohort, truth

    def draw_test(
        self, seed: int, replication: int, n: int, estimand: Estimand | None = None
    ) -> tuple[Floats, Truth]:
        """The covariates and the truth of `n` new subjects, from a stream of their own."""
        rng = stream(seed, self.stream_key, self.settings["n"], replication, "test")
        x, truth = self.sampler.fresh(rng, n, estimand or self.estimand)
        return self._seen(x), truth

    def _seen(self, x: Floats) -> Floats:
        x = x.take(self.places, axis=1)
        x.flags.writeable = False
        return x

    def average_effect(self, estimand: Estimand, replications: int = 1) -> float:
        """The true average effect in the population, for a study of so many replications."""
        key, known = (estimand, self.sampler.averaged(replications)), self.sampler.averages
        if key not in known:
            known[key] = self.sampler.average_effect(estimand, replications)
        return known[key]

    def check_sizes(self, replications: int, test_n: int | None = None) -> None:
        """Refuse more cohorts than there are, and a test set that cannot be drawn."""
        if self.replications is not None and replications > self.replications:
            raise InputError(
                f"scenario {self.name} has {counted(self.replications, 'file')}, one for each "
                f"replication, so it has no replication {replications:,}; add files, or ask for "
                f"at most {self.replications:,}"
            )
        if test_n:
            if test_n > (most := MAX_COHORT_VALUES // max(self.sampler.width, 1)):
                raise InputError(f"test_n is over the limit of {most:,} for scenario {self.name}")
            self.sampler.check_fresh(test_n, self.estimand)

    def check_estimands(self, estimands: Iterable[Estimand]) -> None:
        """Refuse to score one true effect as that of several estimands."""
        names = list(map(str, dict.fromkeys(estimands)))
        if self.one_effect and len(names) > 1:
            raise InputError(
                f"scenario {self.name} has one true effect, which cannot be that on both the "
                f"{names[0]} and the {names[1]}; give one estimand in a run, or draw from a "
                "function that takes the argument `estimand`"
            )

    def check_oracle(self, label: str, method: Method) -> None:
        """Refuse a method that would be given a part of the truth that the scenario lacks."""
        if self.sampler.curves or not method.oracle:
            return
        from simstudy.methods.nuisance.models import Survival

        settings = list(parts(method))
        if any(isinstance(part, Survival) and part.learner == "truth" for part in settings):
            lacking = "true survival curves; choose a learner for the outcome and the censoring"
        elif not self.sampler.propensities and any(
            isinstance(part, str) and part == "truth" for part in settings
        ):
            lacking = "column true_propensity; add it, or choose a learner for the treatment"
        else:
            return
        raise InputError(f"{label} asks for the truth, but scenario {self.name} has no {lacking}")

    def for_worker(self, replication: int) -> "Scenario":
        """The scenario with whatever this replication needs from the files of this machine."""
        return replace(self, sampler=self.sampler.for_worker(replication))

    def continuing(self, stored: Record) -> "Scenario":
        """Under the stored fingerprint, if files have only been added or removed at the end."""
        return replace(self, fingerprint=stored["law"]) if self.sampler.continues(stored) else self

    def record(self, stored: Record, average: Estimand | None, replications: int) -> dict[str, Any]:
        """Its entry in run.json, given the one there or `{}`. `average` asks for that truth."""
        if stored.get("law") != self.fingerprint:
            stored = {"name": self.name, "settings": self.settings}
            stored |= {"law": self.fingerprint, "constants": self.constants}
        record = {**stored, **self.sampler.record(stored)}
        cohorts = self.sampler.averaged(replications)
        if average and ("truth" not in stored or cohorts > stored.get("truth_cohorts", 0)):
            record["truth"] = self.average_effect(average, replications)
            record |= {"truth_cohorts": cohorts} if cohorts else {}
        return record


@dataclass(frozen=True)
class Template:
    """A scenario as its file gives it: a process, and the default of each setting."""

    name: str
    process: Process
    defaults: dict[str, Any]
    study_defaults: dict[str, Any]

    @classmethod
    def load(cls, catalog: Catalog, name: Any) -> "Template":
        """The scenario of this name in the catalog."""
        config = catalog.load("scenario", name)
        if "name" in config:
            raise InputError(f"scenario {name}: 'name' cannot be the name of a setting")
        return cls.of(catalog, config | {"name": name})

    @classmethod
    def of(cls, catalog: Catalog, source: Mapping[str, Any]) -> "Template":
        """The scenario for the keys of a file, such as `{"function": draw}`, and maybe a `name`."""
        config = dict(source)
        config.pop("description", None)
        name = config.pop("name", None)
        # Null removes a key that an included config set.
        given = {key: value for key in SOURCES if (value := config.pop(key, None)) is not None}
        if len(given) != 1:
            which = f"scenario {name}" if name else "a scenario"
            raise InputError(
                f"{which} needs the key 'model', or in its place either 'function' or 'files'"
            )
        name, process = _process(catalog, name, *given.popitem())
        study_defaults = {key: config.pop(key) for key in STUDY_DEFAULTS if key in config}
        for key, value in config.items():
            if key not in process.lists and not isinstance(value, str | int | float):
                raise InputError(
                    f"scenario {name}: the setting {key!r} must be one number, word or true/false; "
                    "formulas belong under `model`, and sweeps in a study"
                )
            if not isinstance(key, str) or not key.isidentifier():
                raise InputError(f"scenario {name}: {key!r} cannot be the name of a setting")
        defaults = process.defaults(config)
        return cls(
            name, process, defaults | {"hidden": config.get("hidden", "none")}, study_defaults
        )

    @classmethod
    def stored(cls, catalog: Catalog, name: str, model: Any, settings: Settings) -> "Template":
        """The scenario whose `model` and settings a run has stored."""
        named = isinstance(model, Mapping) and model.keys() & set(SOURCES[1:])
        return cls.of(catalog, {**(model if named else {"model": model}), **settings, "name": name})

    @property
    def model(self) -> Any:
        """What defines the process, as JSON-like data for run.json."""
        return self.process.model

    @property
    def lists(self) -> tuple[str, ...]:
        """The settings for which a list of names is one value, and not a sweep."""
        return self.process.lists

    @property
    def file_setting(self) -> str | None:
        """The setting that names the file of a real cohort."""
        return self.process.file_setting

    def located(self, path: str) -> "Template":
        """The same scenario, with its cohort's file or the pattern of its files at `path`."""
        if self.file_setting:
            return replace(self, defaults=self.defaults | {self.file_setting: path})
        if "files" not in self.model:
            raise InputError(f"{self.name} is not built from a cohort; drop --cohort")
        return replace(self, process=_process(Catalog(), self.name, "files", path)[1])

    def replications(self) -> int | None:
        """How many cohorts there are, if they are not drawn afresh."""
        return self.process.replications()

    def settings(self, changes: Settings) -> dict[str, Any]:
        """The defaults with `changes` applied, each checked against its default's type."""
        optional = self.process.optional(changes)
        known = dict.fromkeys([*self.defaults, *optional])
        for key in changes:
            if key not in known:
                raise unknown("setting", key, known, f"scenario {self.name}")
        return {
            key: self.process.checked(key, value, self.defaults.get(key))
            for key, value in {**self.defaults, **changes}.items()
            if value is not None or key not in optional
        }

    def default(self, key: str, settings: Settings) -> Any:
        """The scenario's own estimand, horizon or quantile. Ask only if the study has none."""
        if (value := self.study_defaults.get(key)) is not None or key == "quantile":
            return value
        if key == "horizon":
            return self.process.horizon(settings)
        if self.process.one_effect:
            raise InputError(
                f"scenario {self.name} does not say which estimand its true effect is on, and the "
                "methods must estimate the same; state it, as in estimand=median, or "
                "estimand=rmst horizon=2"
            )
        return "median"

    def _columns(self, settings: Settings, estimand: Estimand) -> dict[int, str]:
        """The name of each visible column, by its place."""
        self._check_stated(settings, estimand)
        columns = self.process.columns(settings, estimand)
        covariates = list(dict.fromkeys(owner for _, owner in columns))
        hidden = self.process.hidden(settings, covariates)
        for name in hidden:
            if name not in covariates:
                raise unknown("covariate", name, covariates, "scenario.hidden")
        return {j: name for j, (name, owner) in enumerate(columns) if owner not in hidden}

    def _check_stated(self, settings: Settings, estimand: Estimand) -> None:
        """A file that says what its one true effect is on cannot be overruled."""
        asked = {
            "estimand": (estimand.name, estimand.kind),
            "horizon" if estimand.horizon else "quantile": (estimand.at,),
        }
        for key, values in asked.items() if self.process.one_effect else ():
            own = choose(self.study_defaults.get(key), {**settings, "estimand": estimand.name}, key)
            if own is not None and own not in values:
                raise InputError(
                    f"the true effect of scenario {self.name} is for {key}={own}, so it cannot "
                    f"score estimates of the {estimand}; for that, draw from a function that "
                    "takes the argument `estimand`"
                )

    def visible(self, settings: Settings, estimand: Estimand = MEDIAN) -> tuple[str, ...]:
        """The covariates that methods see, after the quick checks of these settings."""
        return tuple(self._columns(settings, estimand).values())

    def defines(self, settings: Settings, stored: Record) -> bool:
        """Whether, at a stored scenario's settings, it still gives that scenario's cohorts."""
        try:
            settings = self.settings(settings)
            same = self.process.fingerprint(settings) == stored["law"]
            return same or self.process.continues(settings, stored)
        except InputError:
            return False

    def build(self, estimand: Estimand = MEDIAN, **changes: Any) -> Scenario:
        """The scenario at these settings. A user's function is tried with `estimand`."""
        process, settings = self.process, self.settings(changes)
        columns, fingerprint = self._columns(settings, estimand), process.fingerprint(settings)
        return Scenario(
            self.name,
            settings | {"n": process.size(settings)},
            process.sampler(settings, estimand, fingerprint),
            fingerprint,
            process.stream_key(settings, fingerprint),
            tuple(columns.values()),
            tuple(columns),
            estimand,
            process.one_effect,
            process.code,
        )


def _process(catalog: Catalog, name: Any, key: str, source: Any) -> tuple[str, Process]:
    """The scenario's name and process. The kinds that need pandas are imported when asked for."""
    if key == "function":
        from simstudy.scenarios.function import Function

        function = Function(catalog, name, source)
        return function.name, function
    if key == "files":
        from simstudy.scenarios.files import Files

        return (name := str(name or "files")), Files.of(name, source)
    name = str(name or "model")
    if isinstance(source, Mapping) and "fitted" in source:
        from simstudy.scenarios.plasmode import Plasmode

        return name, Plasmode(name, source)
    return name, Formulas(name, source)


def load(name: str, **settings: Any) -> Scenario:
    """A built-in scenario."""
    return Template.load(Catalog(), name).build(**settings)
