"""A run's results in Python."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from simstudy.errors import InputError, counted, unknown
from simstudy.settings import convert
from simstudy.study import rescoring
from simstudy.study.planning.options import Replications
from simstudy.study.storage.inventory import NAMES
from simstudy.study.storage.manifest import Manifest, by_pair
from simstudy.study.storage.store import refresh, stored_manifest
from simstudy.study.storage.tables import read_table, scenario_table
from simstudy.study.summary import scenario_titles, summary_lines


@dataclass(eq=False, repr=False)
class Results(Mapping[str, pd.DataFrame]):
    """A run's tables, as attributes or by name. `simstudy.run` and `simstudy.load` return it.

    Attributes
    ----------
    replications : DataFrame
        A row for each scenario, method and replication.
    subclasses : DataFrame
        A row for each scenario, method and propensity subclass.
    summary : DataFrame
        A row for each scenario, method and metric, with its Monte Carlo error.
    folder : Path
        The run folder.
    """

    replications: pd.DataFrame
    subclasses: pd.DataFrame
    summary: pd.DataFrame
    folder: Path
    _manifest: Manifest
    _config_dir: str | None = None

    def __post_init__(self) -> None:
        self._place = self.folder.absolute()  # the working folder may change

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in NAMES:
            raise KeyError(name)
        return getattr(self, name)

    def __iter__(self) -> Iterator[str]:
        return iter(NAMES)

    def __len__(self) -> int:
        return len(NAMES)

    def __repr__(self) -> str:
        fits, failed = len(self.replications), int(self.replications.status.ne("ok").sum())
        heading = f"Results in {self.folder}: {counted(fits, 'fit')}, {failed:,} failed"
        return "\n".join([heading, *summary_lines(self._manifest, self.summary, most=8)])

    def effects(self, method: str, replication: int = 1, **scenario: Any) -> pd.DataFrame:
        """One fit's individual effects, beside the truth.

        They are read where the run has kept them. Otherwise the method is fitted again, which is
        refused if its code has changed or it does not give the stored numbers.

        Parameters
        ----------
        method : str
            The method's label.
        replication : int, default 1
            From 1.
        **scenario
            Enough of the tables' columns to choose one scenario, such as `n=500`.

        Returns
        -------
        DataFrame
            A row for each subject that was scored, with the covariates, `effect` and
            `true_effect`, and where they exist `lower`, `upper` and `true_propensity`. Without a
            test set it also has `treatment`, `time` and `event`.
        """
        if stored_manifest(self._place) != self._manifest:  # a later command has changed the run
            self._reload()
        if self._manifest["target"] == "average":
            raise InputError(
                f"{self.folder} holds average effects, which are the column `estimate` of "
                "`replications`; individual effects need a run with target=individual"
            )
        series, *others = self._series(scenario, [method])
        if others:
            titles = scenario_titles(self._manifest)[1]
            listed = [titles[item["scenario"]] for item in (series, *others)]
            raise InputError(
                f"{len(listed):,} scenarios match; choose one with keywords: "
                + "; ".join(listed[:4] + ["..."] * (len(listed) > 4))
            )
        number, fits = convert(Replications, replication, "replication"), self.replications
        fits = fits[fits.scenario_id.eq(series["scenario"]) & fits.method.eq(method)]
        if not (found := fits[fits.replication == number].to_dict("records")):
            raise InputError(
                f"{method} has {counted(len(fits), 'fit')}, and none is number {number}"
            )
        fit: dict[Any, Any] = found[0]
        if fit["status"] != "ok":
            raise InputError(f"{method} failed in replication {number}: {fit['message']}")
        return rescoring.effects(self._place, self._manifest, series, fit, self._config_dir)

    def score(
        self,
        *metrics: Any,
        methods: Sequence[str] | str | None = None,
        where: Mapping[str, Any] | None = None,
        replace: bool = False,
        jobs: int | None = None,
    ) -> pd.DataFrame:
        """Add metrics to the run: columns of `replications`, and rows of `summary`.

        Both are stored in the folder. Individual effects that were not kept are fitted again,
        which is refused if a method's or a scenario's code has changed.

        Parameters
        ----------
        *metrics : function, str or mapping
            As the items of `metrics` in `simstudy.run`.
        methods : list of str, optional
            Score only the methods with these labels.
        where : mapping, optional
            Score only the scenarios with these values, such as `{"n": 500}`.
        replace : bool, default False
            Discard the scores of another version of a metric, where the call would be refused.
        jobs : int, optional
            Worker processes for refits; by default one for each core.

        Returns
        -------
        DataFrame
            The rows of `summary` for these metrics.
        """
        specs = [m for item in metrics for m in _listed(item)]
        labels = [methods] if isinstance(methods, str) else methods
        chosen = None
        if where or labels is not None:
            chosen = {item["id"] for item in self._series(where or {}, labels)}
        names = rescoring.score(self._place, specs, chosen, replace, jobs, self._config_dir)
        self._reload()
        return self.summary[self.summary.metric.isin(names)].reset_index(drop=True)

    def _reload(self) -> None:
        vars(self).update(vars(load(self._place, self._config_dir)), folder=self.folder)

    def _series(
        self, where: Mapping[str, Any], labels: Sequence[str] | None
    ) -> list[dict[str, Any]]:
        """The series of these methods in the scenarios with these values."""
        pairs, scenarios = by_pair(self._manifest), scenario_table(self._manifest).to_pylist()
        known = dict.fromkeys(label for _, label in pairs)
        for label in labels or ():
            if label not in known:
                raise unknown("method", label, known)
        for key, value in where.items():
            if key not in scenarios[0]:
                raise unknown("setting", key, scenarios[0])
            wanted = [v for item in _listed(value) for v in (item, str(item))]
            if not (matching := [row for row in scenarios if row[key] in wanted]):
                values = ", ".join(dict.fromkeys(str(row[key]) for row in scenarios))
                raise InputError(f"no scenario has {key}={value}; choose from {values:.200}")
            scenarios = matching
        ids = {row["scenario_id"] for row in scenarios}
        found = [
            item
            for (scenario, label), item in pairs.items()
            if scenario in ids and (labels is None or label in labels)
        ]
        if not found:
            raise InputError("the run has no fits of these methods in these scenarios")
        return found


def _listed(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]


def load(folder: str | Path, config_dir: str | Path | None = None) -> Results:
    """Open a run folder. Tables that lag behind its stored fits are brought up to date.

    Parameters
    ----------
    folder : str or Path
        The `out` of a run.
    config_dir : str or Path, optional
        Where your own methods, scenarios and metrics are now, if not where the run found them.

    Returns
    -------
    Results
    """
    folder = Path(folder).expanduser()
    refresh(folder, "summary")
    configs = str(Path(config_dir).expanduser().absolute()) if config_dir else None
    replications, subclasses, summary = (read_table(folder, name) for name in NAMES)
    return Results(replications, subclasses, summary, folder, stored_manifest(folder), configs)
