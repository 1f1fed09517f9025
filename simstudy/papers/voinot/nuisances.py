"""Studies of the nuisance models, which are known by their methods' labels.

Labels such as `treatment_outcome_right` make a misspecification grid. A label `X_baseline` gives
every other label that begins with `X_` a variance ratio.
"""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from simstudy.render import style
from simstudy.render.style import Figure
from simstudy.render.table import Cell, Lines, Table, number, rounded
from simstudy.report import panels
from simstudy.report.contrasts import FEWEST
from simstudy.report.metric_tables import failure_note, metric_cell
from simstudy.report.run import Run
from simstudy.streams import stream

_MODELS = ("treatment", "censoring", "outcome")
_BASELINE = "_baseline"
_RESAMPLES = 1000
_MOST_PANELS = 6


def _label(right: tuple[bool, ...]) -> str:
    names = "_".join(itertools.compress(_MODELS, right))
    return f"{'all' if all(right) else names or 'none'}_right"


#: For each label, whether the treatment, censoring and outcome models are right.
_GRID = {_label(right): right for right in itertools.product((True, False), repeat=3)}


def _consistent(treatment: bool, censoring: bool, outcome: bool) -> bool:
    return outcome or (treatment and censoring)


def misspecification(run: Run) -> list[Table | Figure]:
    run = run.only(methods=_GRID)
    if len(run.methods) < 2:
        return []
    theory = (
        "In theory the doubly robust estimator is consistent if the outcome model is right, or if "
        "the other two both are."
    )
    rows = [
        [
            *("right" if right else "wrong" for right in _GRID[method]),
            "yes" if _consistent(*_GRID[method]) else "no",
            *(metric_cell(run, scenario, method, "bias") for scenario in run.scenarios),
        ]
        for method in run.methods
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
            _draw_grid(axes, run, scenario)

    caption = (
        "Bias, with its Monte Carlo standard error; darker is larger within a scenario. "
        f"{theory} Those cells are outlined."
    )
    size = 1.55 * len(scenarios), 5.2
    return [
        Figure("misspecification-grid", "The misspecification grid", draw, caption, *size),
        table,
    ]


def _draw_grid(axes: Any, run: Run, scenario: str) -> None:
    from matplotlib.patches import Rectangle

    largest = max(np.nan_to_num([abs(run.value(scenario, m, "bias").value) for m in _GRID]))
    for method, (treatment, censoring, outcome) in _GRID.items():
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


def variance_ratios(run: Run) -> list[Table | Figure]:
    stems = [m.removesuffix(_BASELINE) for m in run.methods if m.endswith(_BASELINE)]
    stem_of = {
        method: max(own, key=len)
        for method in run.methods
        if (own := [stem for stem in stems if method.startswith(f"{stem}_")])
    }
    if len(stem_of) == len(stems):
        return []
    run = run.only(methods=sorted(stem_of, key=lambda method: stems.index(stem_of[method])))
    ratios = {
        (scenario, method): variance_ratio(run, scenario, method, stem_of[method] + _BASELINE)
        for scenario, method in run.pairs
        if not method.endswith(_BASELINE)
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
    methods = [m for m in run.methods if not m.endswith(_BASELINE)][: panels.MOST_ROWS]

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
