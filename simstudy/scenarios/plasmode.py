"""A scenario built from a cohort's file: its settings, and what identifies its law.

Only the settings and a hash of the cohort are stored with a run. The fitted generator travels
to the workers inside the scenario.
"""

import hashlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

from simstudy.cohort import Cohort
from simstudy.config.catalog import Catalog
from simstudy.errors import FitError, InputError, unknown, warn
from simstudy.estimands import Estimand
from simstudy.follow_up import default_horizon
from simstudy.io.data import Data, prepare
from simstudy.io.layout import LISTS, Layout
from simstudy.io.reading import read_table
from simstudy.limits import MAX_COHORT_VALUES
from simstudy.methods import identity, registry
from simstudy.methods.threads import one_thread
from simstudy.scenarios.generator import KNOTS, Generator, Resampled
from simstudy.scenarios.model import choose
from simstudy.scenarios.process import Columns, Settings, with_size
from simstudy.scenarios.subjects import Subjects
from simstudy.scenarios.table_settings import ROLES, TableProcess, layout_of
from simstudy.settings import construct, convert
from simstudy.streams import digest

_ARMS = ("separate", "pooled")
#: The columns that `simulate` writes beside the covariates.
_WRITTEN = (*ROLES, "true_propensity", "true_effect")

_pools: dict[str, Subjects] = {}


@dataclass(frozen=True)
class Plasmode(TableProcess):
    name: str
    model: Any
    file_setting: ClassVar[str] = "cohort"
    whole: ClassVar[str] = "cohort"

    def defaults(self, stated: Settings) -> dict[str, Any]:
        return {"cohort": None} | with_size(self.name, stated)

    def optional(self, given: Settings) -> tuple[str, ...]:
        return ("cohort", "sheet", "encoding", "decimal", "drop_invalid", *LISTS)

    def horizon(self, settings: Settings) -> float:
        return default_horizon(_source(settings).cohort)

    def size(self, settings: Settings) -> int:
        return len(_source(settings).cohort) if settings["n"] == self.whole else settings["n"]

    def columns(self, settings: Settings, estimand: Estimand) -> Columns:
        source = _source(settings)
        self._generator(settings)
        most = MAX_COHORT_VALUES // (len(source.cohort.names) + 4 * KNOTS)
        if self.size(settings) > most:
            raise InputError(f"scenario.n is over the limit of {most:,} for this cohort")
        return list(zip(source.cohort.names, source.owners, strict=True))

    def fingerprint(self, settings: Settings) -> str:
        learners = identity.fingerprint("plasmode", self._generator(settings), Catalog())
        return digest(_source(settings).hash, learners, settings["arms"])

    def sampler(self, settings: Settings, estimand: Estimand, fingerprint: str) -> Resampled:
        generator, cohort = self._generator(settings), _source(settings).cohort
        if fingerprint not in _pools:
            try:
                with one_thread(generator):
                    pooled = settings["arms"] == "pooled"
                    _pools[fingerprint] = generator.fit(cohort, pooled, fingerprint)
            except FitError as error:
                raise InputError(
                    f"the generator {settings['generator']} cannot be fitted to this cohort "
                    f"({error}); choose others with scenario.generator="
                ) from None
        return Resampled(cohort.names, _pools[fingerprint])

    def _generator(self, settings: Settings) -> Generator:
        if settings["arms"] not in _ARMS:
            raise unknown("value", settings["arms"], _ARMS, "scenario.arms")
        where = f"scenario {self.name}: model.fitted"
        block = convert(dict, choose(self.model["fitted"], settings, where), where)
        return construct(
            Generator, block, where, lambda kind, v, at: registry.build(Catalog(), v, kind, at)
        )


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


def _source(settings: Settings) -> _Source:
    if "cohort" not in settings:
        raise InputError(
            "name the cohort's file and columns, as in scenario.cohort=cohort.csv "
            "scenario.time=T scenario.event=E scenario.treatment=Z"
        )
    path = Path(settings["cohort"]).expanduser().resolve()
    sheet, encoding = settings.get("sheet"), settings.get("encoding")
    status = path.stat() if path.is_file() else None
    version = status and (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return _read(path, layout_of(settings), sheet, encoding, version)


@lru_cache(maxsize=4)
def _read(
    path: Path, layout: Layout, sheet: str | None, encoding: str | None, version: object
) -> _Source:
    data = prepare(read_table(path, layout, sheet=sheet, encoding=encoding), layout)
    warn(data.notes)
    return _Source.of(data)
