"""A scenario built from a cohort's file: its settings, and what identifies its law.

Only the settings and a hash of the cohort are stored with a run. The fitted generator travels
to the workers inside the scenario.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

from simstudy.cohort import Cohort
from simstudy.config.catalog import Catalog
from simstudy.errors import FitError, InputError, unknown, warn
from simstudy.follow_up import default_horizon
from simstudy.io.data import Data, prepare
from simstudy.io.layout import LISTS, Layout, fold
from simstudy.io.reading import read_table
from simstudy.limits import MAX_COHORT_VALUES
from simstudy.methods import registry
from simstudy.methods.identity import fingerprint
from simstudy.methods.threads import one_thread
from simstudy.scenarios.generator import KNOTS, Generator, Resampled
from simstudy.scenarios.model import choose
from simstudy.scenarios.population import Subjects
from simstudy.scenarios.scenario import Scenario, Template
from simstudy.settings import construct, convert
from simstudy.streams import digest

_ROLES = ("time", "event", "treatment")
#: These have no default, and become a column of the tables only where they are set.
_OPTIONAL = ("cohort", "sheet", "encoding", "decimal", "drop_invalid", *LISTS)
_ARMS = ("separate", "pooled")
#: The columns that `simulate` writes beside the covariates.
_WRITTEN = (*_ROLES, "true_propensity", "true_effect")

_pools: dict[str, Subjects] = {}


@dataclass(frozen=True)
class Plasmode(Template):
    lists: ClassVar[tuple[str, ...]] = ("hidden", *LISTS)

    def settings(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        known = [*self.defaults, *_OPTIONAL]
        for key in changes.keys() - known:
            raise unknown("setting", key, known, f"scenario {self.name}")
        stated = {"cohort": None} | self.defaults | dict(changes)
        kept = {k: v for k, v in stated.items() if v is not None or k not in _OPTIONAL}
        return {key: self._checked(key, value) for key, value in kept.items()}

    def _checked(self, key: str, value: Any) -> Any:
        if key in self.lists:
            return _as_text([] if value is None else _as_list(value), key)
        if key == "drop_invalid":
            return convert(bool, value, f"scenario.{key}")
        if key in (*_OPTIONAL, *_ROLES):
            return _as_text([value], key)
        return value if (key, value) == ("n", "cohort") else super()._checked(key, value)

    def default(self, key: str, settings: Mapping[str, Any]) -> Any:
        value = super().default(key, settings)
        if key == "horizon" and value is None:
            return default_horizon(_source(settings).cohort)
        return value

    def visible(self, settings: Mapping[str, Any]) -> tuple[str, ...]:
        source = _source(settings)
        self._generator(settings)
        if _size(settings) * (len(source.cohort.names) + 4 * KNOTS) > MAX_COHORT_VALUES:
            most = MAX_COHORT_VALUES // (len(source.cohort.names) + 4 * KNOTS)
            raise InputError(f"scenario.n is over the limit of {most:,} for this cohort")
        hidden = {fold(name) for name in _as_list(settings["hidden"])} - {"none"}
        for name in hidden - {fold(owner) for owner in source.owners}:
            raise unknown("covariate", name, source.owners, "scenario.hidden")
        pairs = zip(source.cohort.names, source.owners, strict=True)
        return tuple(name for name, owner in pairs if fold(owner) not in hidden)

    def law(self, settings: Mapping[str, Any]) -> str | None:
        try:
            return self._law(self.settings(settings))
        except InputError:
            return None

    def build(self, **changes: Any) -> Scenario:
        settings = self.settings(changes)
        visible, law = self.visible(settings), self._law(settings)
        generator, cohort = self._generator(settings), _source(settings).cohort
        if law not in _pools:
            try:
                with one_thread(generator):
                    _pools[law] = generator.fit(cohort, settings["arms"] == "pooled", law)
            except FitError as error:
                raise InputError(
                    f"the generator {settings['generator']} cannot be fitted to this cohort "
                    f"({error}); choose others with scenario.generator="
                ) from None
        sized = settings | {"n": _size(settings)}
        return Scenario(self.name, sized, Resampled(cohort.names, _pools[law]), law, visible)

    def _generator(self, settings: Mapping[str, Any]) -> Generator:
        if settings["arms"] not in _ARMS:
            raise unknown("value", settings["arms"], _ARMS, "scenario.arms")
        where = f"scenario {self.name}: model.fitted"
        block = convert(dict, choose(self.model["fitted"], settings, where), where)
        return construct(
            Generator, block, where, lambda kind, v, at: registry.build(Catalog(), v, kind, at)
        )

    def _law(self, settings: Mapping[str, Any]) -> str:
        learners = fingerprint("plasmode", self._generator(settings), Catalog())
        return digest(_source(settings).hash, learners, settings["arms"])


def _as_text(items: list[Any], key: str) -> str:
    """One cell of a table: a name as it is, and several as JSON."""
    if not all(isinstance(item, str | int | float) for item in items):
        raise InputError(f"scenario.{key} must hold names or values, not {items!r}")
    if key == "hidden" and not items:
        return "none"
    texts = [str(item) for item in items]
    return texts[0] if len(texts) == 1 else json.dumps(texts, ensure_ascii=False)


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, str) and (value == "[]" or value.startswith('["')):
        try:
            return json.loads(value)
        except ValueError:
            pass
    return value if isinstance(value, list) else [value]


@dataclass(frozen=True)
class _Source:
    cohort: Cohort
    #: The table's column behind each of the cohort's.
    owners: tuple[str, ...]
    hash: str

    @classmethod
    def of(cls, data: Data) -> "_Source":
        cohort = data.cohort
        if not cohort.names:
            raise InputError("a scenario built from a cohort needs at least one covariate")
        arrays = cohort.x, cohort.treatment, cohort.time, cohort.event
        content = hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()
        names = tuple(f"{name} (covariate)" if name in _WRITTEN else name for name in cohort.names)
        owners = tuple(c.name for c in data.encoding.covariates for _ in c.names)
        return cls(Cohort(*arrays, names), owners, content)


def _size(settings: Mapping[str, Any]) -> int:
    return len(_source(settings).cohort) if settings["n"] == "cohort" else settings["n"]


def _source(settings: Mapping[str, Any]) -> _Source:
    if "cohort" not in settings:
        raise InputError(
            "name the cohort's file and columns, as in scenario.cohort=cohort.csv "
            "scenario.time=T scenario.event=E scenario.treatment=Z"
        )
    stated = {key: settings[key] for key in (*_ROLES, *_OPTIONAL) if key in settings}
    path = Path(stated.pop("cohort")).expanduser().resolve()
    sheet, encoding = stated.pop("sheet", None), stated.pop("encoding", None)
    stated |= {key: _as_list(stated[key]) for key in LISTS if key in stated}
    status = path.stat() if path.is_file() else None
    version = status and (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return _read(path, Layout(**stated, style="scenario"), sheet, encoding, version)


@lru_cache(maxsize=4)
def _read(
    path: Path, layout: Layout, sheet: str | None, encoding: str | None, version: object
) -> _Source:
    data = prepare(read_table(path, layout, sheet=sheet, encoding=encoding), layout)
    warn(data.notes)
    return _Source.of(data)
