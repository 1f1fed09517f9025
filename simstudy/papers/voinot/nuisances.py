"""Studies of the nuisance models, which a study asks for under its key `exhibits`.

`right_models` gives, for each label, the nuisance models that it has right, and makes a
misspecification grid. `baselines` gives, for each baseline's label, the labels or the names of the
methods whose variance is compared with its own.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from simstudy.config.catalog import Catalog
from simstudy.errors import InputError, unknown
from simstudy.metrics.contrasts import FEWEST
from simstudy.render import style
from simstudy.render.page import Block, Notice
from simstudy.render.style import Figure
from simstudy.render.table import Cell, Lines, Table, number, rounded
from simstudy.report import panels
from simstudy.report.extensions import Extension
from simstudy.report.metric_tables import failure_note, metric_cell
from simstudy.report.run import Run, listed
from simstudy.streams import stream

_MODELS = ("treatment", "censoring", "outcome")
_RESAMPLES = 1000
_MOST_PANELS = 6


#: Whether the treatment, censoring and outcome models are right.
Right = tuple[bool, ...]


def _asked(run: Run, key: str) -> dict[str, list[str]]:
    """One key of the study's `exhibits`. A run that stores none has its built-in study's."""
    exhibits, name, catalog = run.manifest.get("exhibits"), run.manifest["study"], Catalog()
    if exhibits is None:
        study = catalog.load("study", name) if name in catalog.files("study") else {}
        exhibits = study.get("exhibits", {})
    asked = exhibits.get(key, {})
    if not isinstance(asked, dict) or not all(isinstance(v, list) for v in asked.values()):
        raise InputError(f"exhibits.{key} must give a list for each label")
    return {str(label): list(map(str, items)) for label, items in asked.items()}


def _grid(run: Run) -> dict[Right, str]:
    """The label in each cell that the run has."""
    cells: dict[Right, str] = {}
    for label, models in _asked(run, "right_models").items():
        for model in set(models) - set(_MODELS):
            raise unknown("model", model, _MODELS, f"exhibits.right_models.{label}")
        if (other := cells.setdefault(tuple(m in models for m in _MODELS), label)) != label:
            raise InputError(f"exhibits.right_models gives {other} and {label} the same models")
    return {right: cells[right] for right in sorted(cells)[::-1] if cells[right] in run.methods}


def _consistent(treatment: bool, censoring: bool, outcome: bool) -> bool:
    return outcome or (treatment and censoring)


def misspecification(run: Run) -> list[Table | Figure]:
    if len(grid := _grid(run)) < 2:
        return []
    run = run.only(methods=grid.values())
    theory = (
        "In theory the doubly robust estimator is consistent if the outcome model is right, or if "
        "the other two both are."
    )
    rows = [
        [
            *("right" if right else "wrong" for right in cell),
            "yes" if _consistent(*cell) else "no",
            *(metric_cell(run, scenario, method, "bias") for scenario in run.scenarios),
        ]
        for cell, method in grid.items()
    ]
    header = [*((name.capitalize(),) for name in _MODELS), ("Consistent",)]
    table = Table(
        "misspecification",
        "Bias under right and wrong nuisance models",
        [*header, *(("Bias (MCSE)", run.title(scenario)) for scenario in run.scenarios)],
        rows,
        f"{theory} Replications: {run.replications()}.{failure_note(run)}",
    )
    scenarios = run.scenarios[:_MOST_PANELS]

    def draw(figure: Any) -> None:
        for axes, scenario in zip(panels.grid(figure, len(scenarios), 1), scenarios, strict=True):
            _draw_grid(axes, run, scenario, grid)

    caption = (
        "Bias, with its Monte Carlo standard error; darker is larger within a scenario. "
        f"{theory} Those cells are outlined."
    )
    size = 1.55 * len(scenarios), 5.2
    return [
        Figure("misspecification-grid", "The misspecification grid", draw, caption, *size),
        table,
    ]


def _draw_grid(axes: Any, run: Run, scenario: str, grid: dict[Right, str]) -> None:
    from matplotlib.patches import Rectangle

    largest = max(np.nan_to_num([abs(run.value(scenario, m, "bias").value) for m in run.methods]))
    for (treatment, censoring, outcome), method in grid.items():
        x, y = 2 * (not treatment) + (not censoring), int(not outcome)
        share = np.nan_to_num(abs(run.value(scenario, method, "bias").value) / (largest or 1))
        edge = style.INK if _consistent(treatment, censoring, outcome) else "none"
        fill = (style.ARMS[1], 0.6 * share)
        axes.add_patch(Rectangle((x - 0.47, y - 0.43), 0.94, 0.86, fc=fill, ec=edge, lw=0.8))
        text = metric_cell(run, scenario, method, "bias").text.replace("-", "−")
        axes.text(x, y, text.replace(" ", "\n"), ha="center", va="center", fontsize=7.5)
    words = ("right", "wrong")
    axes.set_xticks(range(4), [f"treatment {a}\ncensoring {b}" for a in words for b in words])
    axes.set_yticks(range(2), [f"outcome {word}" for word in words])
    truth = f"true effect {rounded(run.truth(scenario), run.digits)}"
    title = style.wrapped("; ".join(filter(None, [run.title(scenario), truth])), 75, 2)
    axes.set(xlim=(-0.5, 3.5), ylim=(1.5, -0.5), title=title)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


class Ratio(NamedTuple):
    value: float = math.nan
    lower: float = math.nan
    upper: float = math.nan


@np.errstate(all="ignore")
def variance_ratio(run: Run, scenario: str, method: str, baseline: str) -> Ratio:
    """With a percentile interval from resampling the replications that both completed."""
    numbers = [run.good(scenario, m, "replication") for m in (method, baseline)]
    _, here, there = np.intersect1d(numbers[0], numbers[1], return_indices=True)
    own, base = run.good(scenario, method, "estimate"), run.good(scenario, baseline, "estimate")
    own, base, size = own[here], base[there], len(here)
    if size < FEWEST:
        return Ratio(own.var() / base.var()) if size > 1 else Ratio()
    rng, block = stream(size, "variance ratio"), max(100_000 // size, 1)
    ratios = []
    for first in range(0, _RESAMPLES, block):
        picks = rng.integers(size, size=(min(block, _RESAMPLES - first), size))
        ratios.append(own[picks].var(axis=1) / base[picks].var(axis=1))
    known = np.concatenate(ratios)
    known = known[np.isfinite(known)]
    ends = np.percentile(known, [2.5, 97.5]) if len(known) else ()
    return Ratio(own.var() / base.var(), *ends)


def _baselines(run: Run) -> dict[str, str]:
    """The baseline of each method that has one. A baseline is its own, and leads its group."""
    asked = {k: v for k, v in _asked(run, "baselines").items() if k in run.methods}
    named = {word: baseline for baseline, words in asked.items() for word in words}
    named |= {baseline: baseline for baseline in asked}
    return {
        method: baseline
        for baseline in asked
        for method in dict.fromkeys([baseline, *run.methods])
        if named.get(method, named.get(run.configs[method]["method"])) == baseline
    }


def variance_ratios(run: Run) -> list[Table | Figure]:
    baselines = _baselines(run)
    if not (compared := [method for method in baselines if method != baselines[method]]):
        return []
    run = run.only(methods=baselines)
    ratios = {
        (scenario, method): variance_ratio(run, scenario, method, baselines[method])
        for scenario, method in run.pairs
        if method in compared
    }
    rows: Lines = []
    for scenario, method in run.pairs:
        against = Cell("1", {"": 1.0})
        if found := ratios.get((scenario, method)):
            value, lower, upper = (rounded(x, 2) for x in found)
            numbers = {"": found.value, "lower": found.lower, "upper": found.upper}
            against = Cell(f"{value} [{lower}, {upper}]", numbers)
        variance = (
            run.settings(scenario)["n"] * run.value(scenario, method, "empirical_se").value ** 2
        )
        bias, coverage = (metric_cell(run, scenario, method, m) for m in ("bias", "coverage"))
        rows.append(
            [*run.key_cells(scenario), method, bias, number(variance, 1), against, coverage]
        )
    caption = (
        "The variance of each estimator over that of its baseline, with a 95% interval from "
        f"{_RESAMPLES:,} paired bootstrap resamples of the replications. "
        f"Replications: {run.replications()}.{failure_note(run)}"
    )
    names = ["Method", "Bias (MCSE)", "n × variance", "Variance ratio", "Coverage (MCSE)"]
    table = Table("variance-ratios", "Variance ratios", [*run.varying, *names], rows, caption)
    scenarios = run.scenarios[:3]
    methods = compared[: panels.MOST_ROWS]

    def draw(figure: Any) -> None:
        seen = np.array([ratios.get((s, m), Ratio()) for s in scenarios for m in methods])
        for k, axes in enumerate(panels.grid(figure, len(scenarios), len(scenarios))):
            axes.axvline(1, color=style.INK, linewidth=0.7, linestyle="--")
            for y, method in enumerate(methods):
                value, *ends = ratios.get((scenarios[k], method), Ratio())
                colour, marker = run.looks[method]
                axes.plot(ends, [y, y], color=colour)
                axes.plot(value, y, marker, color=colour)
            panels.name_rows(axes, methods, k == 0)
            panels.scale(axes.xaxis, np.append(seen, 1), spread=1, most=7)
            axes.set_title(style.wrapped(run.title(scenarios[k]), 80 // len(scenarios), 2))
        figure.supxlabel("Variance over the baseline's")

    height = panels.rows_height(len(methods))
    return [Figure("variance-ratio-plot", "Variance ratios", draw, caption, height), table]


def _absent(run: Run, key: str) -> list[Block]:
    """So that a mistyped label does not pass in silence."""
    labels = [label for label in _asked(run, key) if label not in run.configs]
    return [Notice(f"The run has no {listed(labels)}, of exhibits.{key}.")] if labels else []


def extension(run: Run) -> Extension | None:
    if run.target != "average":
        return None
    return Extension(
        {
            "Misspecification": [*misspecification(run), *_absent(run, "right_models")],
            "Variance ratios": [*variance_ratios(run), *_absent(run, "baselines")],
        }
    )
