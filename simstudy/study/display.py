"""A run's summary as text for the terminal."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

import numpy as np
import pandas as pd

from simstudy.scenarios.model import case_name
from simstudy.study.manifest import Manifest, estimand_of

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


def say(*lines: str, file: TextIO | None = None) -> None:
    """Print lines as text: no control character of a label or message reaches the terminal."""
    file = file or sys.stdout
    for line in lines:
        text = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line)
        encoding = file.encoding or "utf-8"
        print(text.encode(encoding, "replace").decode(encoding), file=file)


def tell(*lines: str) -> None:
    """Say, apart from a command's output, what is happening to the run."""
    say(*lines, file=sys.stderr)
    sys.stderr.flush()


def aligned(rows: Sequence[Sequence[str]], left: int = 1) -> list[str]:
    """Rows as lines, with the first `left` columns flush left and the rest flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if k < left else cell.rjust(width)
            for k, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def number(value: float, digits: int = 3) -> str:
    if np.isnan(value):
        return "-"
    plain = value == 0 or 10.0**-digits / 2 <= abs(value) < 1e5
    return f"{value:.{digits}f}" if plain else f"{value:.{min(digits, 2) - 1}e}"


def with_error(value: float, mcse: float) -> str:
    return number(value) if np.isnan(mcse) else f"{number(value)} ({number(mcse)})"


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
