"""A run's stored results, arranged for look-up by scenario and method."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from simstudy.cohort import Floats, Ints
from simstudy.errors import InputError, unknown
from simstudy.metrics import monte_carlo, registry
from simstudy.render import style
from simstudy.scenarios.model import case_name
from simstudy.study.storage.manifest import Manifest, by_pair, estimand_of, read_manifest
from simstudy.study.storage.tables import read_table

SHARES = ("treated_share", "censored_share", "extreme_propensity_share")
_KEYS = ["scenario_id", "method"]


class Value(NamedTuple):
    value: float = math.nan
    mcse: float = math.nan
    n_ok: int = 0


class Rows:
    """A table's columns, split by scenario and method."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame
        self._positions = frame.groupby(_KEYS, observed=True, sort=False).indices
        self._columns: dict[str, Any] = {}

    def of(self, scenario: str, method: str, column: str) -> Any:
        if column not in self._columns:
            self._columns[column] = self.frame[column].to_numpy()
        return self._columns[column][self._positions.get((scenario, method), slice(0))]

    def renamed(self, keys: Mapping[str, str]) -> "Rows":
        return Rows(self.frame.assign(method=self.frame.method.map(keys)))


@dataclass(frozen=True)
class Run:
    """A view of a run's stored results, which a report's extension is given.

    Attributes
    ----------
    manifest : dict
        The contents of `run.json`.
    scenarios, methods : sequence of str
        The scenarios' ids and the methods' labels in view; `only` and `where` narrow them.
    configs : mapping
        For each label, the method's name under `method`, and the settings that the study gave it.
    """

    manifest: Manifest
    fits: Rows
    subclasses: Rows
    summary: Mapping[tuple[str, str, str], Value]
    scenarios: Sequence[str]
    methods: Sequence[str]
    #: The replications asked for, by scenario and method.
    planned: Mapping[tuple[str, str], int]
    looks: Mapping[str, style.Look]
    configs: Mapping[str, Mapping[str, Any]]
    #: The labels of methods that a replicated paper does not have.
    marked: Collection[str] = ()
    #: The labels of the methods that `renamed` gave other keys.
    labels: Mapping[str, str] = field(default_factory=dict)
    #: Rankings already made, by scenarios and methods. All views of a run share them.
    ranked: dict[Any, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path) -> "Run":
        manifest = read_manifest(folder)
        planned = {pair: item["replications"] for pair, item in by_pair(manifest).items()}
        words = [*_KEYS, "status", "message", "warning"]
        numbers = ["replication", "cpu_seconds", "truth", *SHARES]
        if manifest["target"] == "individual":
            numbers += [registry.headline("individual"), "coverage"]
        else:
            numbers += ["estimate", "lower", "upper"]
        fits = read_table(folder, "replications", columns=words + numbers, read_dictionary=words)
        fits["ok"] = fits.status == "ok"
        columns = [*_KEYS, "metric", *Value._fields]
        rows = read_table(folder, "summary", columns=columns).itertuples(index=False)
        methods = list(dict.fromkeys(method for _, method in planned))
        return cls(
            manifest,
            Rows(fits),
            Rows(read_table(folder, "subclasses", read_dictionary=_KEYS)),
            {row[:3]: Value(*row[3:]) for row in rows},
            list(manifest["scenarios"]),
            methods,
            planned,
            style.looks(methods),
            _configs(manifest),
        )

    @property
    def target(self) -> str:
        return self.manifest["target"]

    @property
    def error(self) -> str:
        """The metric that ranks methods."""
        return registry.headline(self.target)

    @cached_property
    def metrics(self) -> list[str]:
        """The standard metrics and then the added ones, if some method in view has them."""
        added = (metric for *_, metric in self.summary if metric not in registry.STANDARD)
        return [
            metric
            for metric in dict.fromkeys([*registry.SHOWN[self.target], *added])
            if any(self.has(*pair, metric) for pair in self.pairs)
        ]

    @cached_property
    def pairs(self) -> list[tuple[str, str]]:
        """The scenarios and methods that were asked for together."""
        return [(s, m) for s in self.scenarios for m in self.methods if (s, m) in self.planned]

    @cached_property
    def digits(self) -> int:
        """Decimals for numbers in the effect's units: a typical error gets three figures."""
        return self._digits(self.error)

    def _digits(self, metric: str) -> int:
        sizes = [abs(self.value(*pair, metric).value) for pair in self.pairs]
        sizes = [size for size in sizes if 0 < size < math.inf]
        return min(max(2 - math.floor(math.log10(np.median(sizes or [0.1]))), 1), 6)

    def decimals(self, metric: str) -> int:
        """Nothing is known of the scale of a user's metric, so its own values decide."""
        if metric not in registry.DESCRIPTIONS:
            return self._users_digits.get(metric, 3)
        return self.digits if registry.describe(metric).effect_units else 3

    @cached_property
    def _users_digits(self) -> dict[str, int]:
        return {m: self._digits(m) for m in self.metrics if m not in registry.DESCRIPTIONS}

    def value(self, scenario: str, method: str, metric: str) -> Value:
        """A metric as (value, mcse, n_ok), with NaN where there is none.

        Parameters
        ----------
        scenario, method : str
            An id and a label.
        metric : str
            A metric of the summary, or `cpu_seconds`.
        """
        if metric == "cpu_seconds":
            seconds = self.good(scenario, method, metric)
            centre, mcse = monte_carlo.mean(seconds)
            return Value(float(centre), float(mcse), len(seconds))
        return self.summary.get((scenario, method, metric), Value())

    def has(self, scenario: str, method: str, metric: str | None = None) -> bool:
        return not math.isnan(self.value(scenario, method, metric or self.error).value)

    def good(self, scenario: str, method: str, column: str) -> Any:
        """A column of the fits that succeeded."""
        return self.fits.of(scenario, method, column)[self.fits.of(scenario, method, "ok")]

    def counts(self, pairs: Iterable[tuple[str, str]]) -> tuple[int, int]:
        """The numbers of fits that were made, and that failed."""
        flags = [self.fits.of(*pair, "ok") for pair in pairs]
        return sum(map(len, flags)), sum(len(ok) - int(ok.sum()) for ok in flags)

    def replications(self) -> str:
        """How many each method has had in each scenario, as a number or a range."""
        done = [self.counts([pair])[0] for pair in self.pairs] or [0]
        return f"{min(done):,}" + (f" to {max(done):,}" if max(done) > min(done) else "")

    def losses(self, scenario: str, method: str) -> tuple[Ints, Floats]:
        """The replications that succeeded, and the error of each; an average's is squared."""
        good = partial(self.good, scenario, method)
        if self.target == "individual":
            return good("replication"), good(self.error)
        return good("replication"), (good("estimate") - good("truth")) ** 2

    def truth(self, scenario: str) -> float:
        return self.manifest["scenarios"][scenario]["truth"]

    def cohorts(self, scenario: str) -> tuple[str, int]:
        """Scenarios with the same key have the same cohorts, and so dependent errors."""
        record = self.manifest["scenarios"][scenario]
        return record["law"], record["settings"]["n"]

    def settings(self, scenario: str) -> dict[str, Any]:
        record = self.manifest["scenarios"][scenario]
        estimand = estimand_of(record)
        at = "quantile" if estimand.horizon is None else "horizon"
        return {"scenario": record["name"], **record["settings"], "estimand": estimand.name} | (
            {} if estimand.name == "median" else {at: estimand.at}
        )

    def is_marked(self, method: str) -> bool:
        return self.labels.get(method, method) in self.marked

    def label(self, method: str) -> str:
        return self.labels.get(method, method) + " †" * self.is_marked(method)

    @property
    def footnote(self) -> str:
        return " † Not from the paper." if any(map(self.is_marked, self.methods)) else ""

    def renamed(self, keys: Mapping[str, str]) -> "Run":
        """The view in which some methods are looked up by other keys. They keep their labels."""
        if not keys:
            return self
        new = {method: keys.get(method, method) for method in self.configs}
        return replace(
            self,
            fits=self.fits.renamed(new),
            subclasses=self.subclasses.renamed(new),
            summary={(s, new[m], metric): v for (s, m, metric), v in self.summary.items()},
            methods=[new[method] for method in self.methods],
            planned={(s, new[m]): count for (s, m), count in self.planned.items()},
            looks={new[method]: look for method, look in self.looks.items()},
            configs={new[method]: config for method, config in self.configs.items()},
            labels={new[method]: self.labels.get(method, method) for method in new},
            ranked={},
        )

    def only(
        self, scenarios: Iterable[str] | None = None, methods: Iterable[str] | None = None
    ) -> "Run":
        """The view of some scenarios and methods, in the order given.

        Parameters
        ----------
        scenarios, methods : iterable of str, optional
            Ids and labels; by default, all that are in view.
        """
        kept = list(self.scenarios if scenarios is None else scenarios)
        names = [
            method
            for method in (self.methods if methods is None else methods)
            if method in self.methods and any((s, method) in self.planned for s in kept)
        ]
        kept = [s for s in kept if any((s, method) in self.planned for method in names)]
        return replace(self, scenarios=kept, methods=names)

    def where(self, **wanted: Any) -> "Run":
        """The view of the scenarios whose settings have these values.

        Parameters
        ----------
        **wanted
            A value for each setting; a list or a tuple allows several.
        """
        allowed = {
            key: set(map(case_name, value if isinstance(value, list | tuple) else [value]))
            for key, value in wanted.items()
        }

        def matches(settings: dict[str, Any]) -> bool:
            return all(k in settings and case_name(settings[k]) in v for k, v in allowed.items())

        return self.only(s for s in self.scenarios if matches(self.settings(s)))

    def filtered(self, wanted: Mapping[str, Sequence[str]]) -> "Run":
        """`where` and `only` for typed words, each of which must match something."""
        known: dict[str, dict[str, None]] = defaultdict(dict, methods=dict.fromkeys(self.methods))
        for scenario in self.scenarios:
            for key, value in self.settings(scenario).items():
                known[key][case_name(value)] = None
        for key, values in wanted.items():
            if key not in known:
                raise unknown("setting", key, known)
            for value in set(values) - set(known[key]):
                raise unknown("value", value, known[key], key)
        run = self.where(**{k: list(v) for k, v in wanted.items() if k != "methods"})
        run = run.only(methods=wanted.get("methods"))
        if not run.pairs:
            raise InputError("no scenario has all of these settings")
        return run

    def split(self, key: Callable[[dict[str, Any]], Any]) -> list["Run"]:
        """A view for each value that `key` gives for the scenarios' settings."""
        groups = defaultdict(list)
        for scenario in self.scenarios:
            groups[key(self.settings(scenario))].append(scenario)
        return [self.only(group) for group in groups.values()]

    def levels(self, key: str) -> list[Any]:
        """A setting's values: numbers in rising order, and words in the study's."""
        found = list(dict.fromkeys(self.settings(s).get(key) for s in self.scenarios))
        return sorted(found) if all(isinstance(v, int | float) for v in found) else found

    @cached_property
    def distinctions(self) -> dict[str, dict[str, str]]:
        """For each scenario, the settings that set it apart from the others in view."""
        settings = {scenario: self.settings(scenario) for scenario in self.scenarios}
        seen = defaultdict(set)
        for own in settings.values():
            seen["", "scenario"].add(own["scenario"])
            for key, value in own.items():
                seen[own["scenario"], key].add(value)
        return {
            scenario: {
                key: case_name(value)
                for key, value in own.items()
                if len(seen["" if key == "scenario" else own["scenario"], key]) > 1
            }
            for scenario, own in settings.items()
        }

    @cached_property
    def varying(self) -> list[str]:
        return list(dict.fromkeys(key for own in self.distinctions.values() for key in own))

    def title(self, scenario: str, without: Collection[str] = ()) -> str:
        """The settings that set a scenario apart from the others in view.

        Parameters
        ----------
        scenario : str
            Its id.
        without : collection of str
            Settings to leave out.
        """
        return phrase({k: v for k, v in self.distinctions[scenario].items() if k not in without})

    def key_cells(self, scenario: str) -> list[str]:
        """A scenario in a table that begins with the columns `varying`."""
        return [self.distinctions[scenario].get(key, "") for key in self.varying]

    @property
    def shared(self) -> str:
        """The settings that all scenarios in view have in common."""
        first, *others = map(self.settings, self.scenarios)
        return phrase({k: v for k, v in first.items() if all(o.get(k) == v for o in others)})


def _configs(manifest: Manifest) -> dict[str, dict[str, Any]]:
    """Blocks may give one label different settings, or even different methods. Each counts."""
    found: dict[str, dict[str, Any]] = {}
    for record in manifest["methods"].values():
        config, before = record["config"], found.get(record["label"], record["config"])
        names = dict.fromkeys([before["method"], config["method"]])
        found[record["label"]] = before | config | {"method": " or ".join(names)}
    return found


def title_of(metric: str) -> str:
    return registry.describe(metric).title


def phrase(settings: Mapping[str, Any]) -> str:
    return ", ".join(
        str(value) if key in ("scenario", "estimand") else f"{key}={case_name(value)}"
        for key, value in settings.items()
    )


def listed(words: Sequence[str], most: int = 8) -> str:
    words = [*words[: most - 1], f"{len(words) - most + 1} more"] if len(words) > most else words
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def complete_blocks(present: Mapping[Any, Sequence[str]]) -> list[tuple[list[Any], list[str]]]:
    """Sets of keys that all have the same methods, largest first, until every method is in one.

    An average over scenarios compares methods fairly only within such a block.
    """
    sets = {frozenset(methods): list(methods) for methods in present.values() if methods}
    own = {key: frozenset(methods) for key, methods in present.items()}
    blocks = [([key for key in own if names <= own[key]], sets[names]) for names in sets]
    blocks.sort(key=lambda block: (len(block[1]) == 1, -len(block[0]) * len(block[1])))
    chosen: list[tuple[list[Any], list[str]]] = []
    covered: set[str] = set()
    for keys, methods in blocks:
        if not covered.issuperset(methods):
            chosen.append((keys, methods))
            covered.update(methods)
    return chosen
