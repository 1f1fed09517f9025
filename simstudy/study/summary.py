"""A run's summary as text for the terminal."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from simstudy.errors import counted
from simstudy.metrics import registry
from simstudy.render.table import with_error
from simstudy.render.terminal import aligned
from simstudy.scenarios.model import case_name
from simstudy.study.columns import message_column
from simstudy.study.storage.manifest import Manifest, estimand_of, metrics_of


def _settings(scenario: dict[str, Any]) -> dict[str, str]:
    settings = {key: case_name(value) for key, value in scenario["settings"].items()}
    return {"scenario": scenario["name"], **settings, "estimand": str(estimand_of(scenario))}


def scenario_titles(manifest: Manifest) -> tuple[str, dict[str, str]]:
    """What all scenarios share, and for each scenario what sets it apart."""
    described = {key: _settings(scenario) for key, scenario in manifest["scenarios"].items()}
    first = next(iter(described.values()))
    shared = {k: v for k, v in first.items() if all(d.get(k) == v for d in described.values())}

    def title(items: Iterable[tuple[str, str]]) -> str:
        return ", ".join(
            value if key in ("scenario", "estimand") else f"{key}={value}" for key, value in items
        )

    own = {
        key: title(item for item in d.items() if item[0] not in shared)
        for key, d in described.items()
    }
    return title(shared.items()), own


def _shown(manifest: Manifest, summary: pd.DataFrame) -> list[str]:
    present = dict.fromkeys(summary.metric)
    names = [name for name in registry.SHOWN[manifest["target"]] if name in present]
    if (summary.value[summary.metric == "unreached"] > 0).any():
        names.append("unreached")
    return names + [name for name in present if name not in registry.STANDARD]


def _gaps(manifest: Manifest, summary: pd.DataFrame) -> list[str]:
    """A line for each added metric that some good fits have no value of."""
    counts, lines = summary.groupby("metric").n_ok.sum(), []
    for name in metrics_of(manifest):
        if missing := counts.get("bias", 0) - counts.get(name, 0):
            lines.append(
                f"{name} has no value for {counted(missing, 'good fit')}. The column "
                f"{message_column(name)} says why; where it is null, `simstudy score` adds one."
            )
    return ["", *lines] if lines else []


def summary_lines(manifest: Manifest, summary: pd.DataFrame, most: int = 64) -> list[str]:
    """A table for each scenario, up to `most` of them."""
    shared, titles = scenario_titles(manifest)
    names = _shown(manifest, summary)
    lines = [f"{manifest['target'].capitalize()} effects" + (f": {shared}" if shared else "")]
    if test_n := manifest.get("test_n"):
        lines.append(f"Scores are taken on a test set of {test_n:,} subjects.")
    lines.append("Monte Carlo standard errors are in brackets.")
    scenarios = summary.groupby("scenario_id", sort=False)
    for count, (key, rows) in enumerate(scenarios):
        if count == most:
            lines += ["", f"... and {len(scenarios) - count:,} more scenarios, in summary.parquet"]
            break
        by_method: dict[str, dict[str, Any]] = {}
        for row in rows.itertuples():
            by_method.setdefault(str(row.method), {})[str(row.metric)] = row
        table = [["method", *(registry.describe(name).title for name in names), "ok", "failed"]]
        for method, metrics in by_method.items():
            cells = [
                with_error(metrics[m].value, metrics[m].mcse).text if m in metrics else "–"
                for m in names
            ]
            table.append(
                [method, *cells, f"{metrics['bias'].n_ok:,}", f"{metrics['bias'].n_failed:,}"]
            )
        truth = manifest["scenarios"][key].get("truth")
        title = [titles[str(key)], "" if truth is None else f"true effect {truth:.4g}"]
        lines += ["", *filter(None, ["; ".join(filter(None, title))]), *aligned(table)]
    return lines + _gaps(manifest, summary)
