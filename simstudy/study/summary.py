"""A run's summary as text for the terminal."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from simstudy.render.terminal import aligned, with_error
from simstudy.scenarios.model import case_name
from simstudy.study.storage.manifest import Manifest, estimand_of

_METRICS = {
    "individual": {
        **{"pehe": "PEHE", "bias": "bias", "regret": "regret"},
        **{"coverage": "coverage", "width": "width", "unreached": "unreached"},
    },
    "average": {
        **{"bias": "bias", "empirical_se": "empirical SE", "rmse": "RMSE"},
        **{"model_se": "model SE", "coverage": "coverage"},
    },
}
_MOST_SCENARIOS = 64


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


def summary_lines(manifest: Manifest, summary: pd.DataFrame) -> list[str]:
    shared, titles = scenario_titles(manifest)
    names = _METRICS[manifest["target"]]
    empty = summary.metric.eq("unreached") & ~(summary.value > 0)
    names = {key: name for key, name in names.items() if (summary.metric[~empty] == key).any()}
    lines = [f"{manifest['target'].capitalize()} effects" + (f": {shared}" if shared else "")]
    lines.append("Monte Carlo standard errors are in brackets.")
    scenarios = summary.groupby("scenario_id", sort=False)
    for count, (key, rows) in enumerate(scenarios):
        if count == _MOST_SCENARIOS:
            lines += ["", f"... and {len(scenarios) - count:,} more scenarios, in summary.parquet"]
            break
        by_method: dict[str, dict[str, Any]] = {}
        for row in rows.itertuples():
            by_method.setdefault(str(row.method), {})[str(row.metric)] = row
        table = [["method", *names.values(), "ok", "failed"]]
        for method, metrics in by_method.items():
            cells = [
                with_error(metrics[m].value, metrics[m].mcse) if m in metrics else "-"
                for m in names
            ]
            table.append(
                [method, *cells, f"{metrics['bias'].n_ok:,}", f"{metrics['bias'].n_failed:,}"]
            )
        truth = manifest["scenarios"][key].get("truth")
        title = [titles[str(key)], "" if truth is None else f"true effect {truth:.4g}"]
        lines += ["", *filter(None, ["; ".join(filter(None, title))]), *aligned(table)]
    return lines
