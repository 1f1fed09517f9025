"""A scenario whose `model` is a block of formulas."""

from dataclasses import dataclass
from typing import Any

from simstudy.errors import InputError
from simstudy.estimands import Estimand
from simstudy.limits import MAX_COHORT_VALUES
from simstudy.scenarios.model import RESERVED_NAMES, Specification, read_model
from simstudy.scenarios.population import Population, calibrate
from simstudy.scenarios.process import Columns, Process, Settings, with_size
from simstudy.streams import digest

_populations: dict[str, Population] = {}


@dataclass(frozen=True)
class Formulas(Process):
    name: str
    model: Any

    def defaults(self, stated: Settings) -> dict[str, Any]:
        for key in stated.keys() & set(RESERVED_NAMES):
            raise InputError(f"scenario {self.name}: {key!r} cannot be the name of a setting")
        return with_size(self.name, stated)

    def _read(self, settings: Settings) -> Specification:
        model = read_model(self.model, settings, f"scenario {self.name}: model")
        if settings["n"] * model.width > MAX_COHORT_VALUES:
            raise InputError(
                "scenario.n times the covariates, definitions or random draws "
                f"is over {MAX_COHORT_VALUES:,}"
            )
        return model

    def columns(self, settings: Settings, estimand: Estimand) -> Columns:
        return [(name, name) for name in self._read(settings).covariates]

    def fingerprint(self, settings: Settings) -> str:
        return digest(self._read(settings).canonical())

    def sampler(self, settings: Settings, estimand: Estimand, fingerprint: str) -> Population:
        if fingerprint not in _populations:
            _populations[fingerprint] = calibrate(self._read(settings))
        return _populations[fingerprint]
