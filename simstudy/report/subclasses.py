"""Individual effects within the subclasses of the true propensity."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from simstudy.render import style
from simstudy.render.style import Figure
from simstudy.report import panels
from simstudy.report.panels import Boxes
from simstudy.report.run import Run, title_of

METRICS = ("relative_bias", "bias", "rmse", "regret")
LABELS = {m: title_of(m) + " (%)" * (m == "relative_bias") for m in METRICS}
CAPTION = "Each box is over the propensity subclasses."
_MOST_SCENARIOS = 4


def boxes(run: Run, scenario: str, metric: str, title: str, scale: Any = None) -> Boxes:
    factor = 100 if metric == "relative_bias" else 1
    values = {
        method: factor * run.subclasses.of(scenario, method, metric) for method in run.methods
    }
    return Boxes(title, values, 0 if "bias" in metric else None, scale)


def by_metric(
    run: Run,
    name: str,
    title: str,
    rows: Mapping[str, str],
    caption: str = "",
    folded: bool = False,
) -> Figure:
    """A column for each metric, and a row for each scenario in `rows`, which gives their titles."""
    shown = [
        boxes(run, scenario, metric, words, metric)._replace(label=LABELS[metric])
        for scenario, words in rows.items()
        for metric in METRICS
    ]
    caption = f"{CAPTION} {caption}".strip()
    return panels.box_figure(
        run, name, title, caption, shown, len(METRICS), folded=folded, row_titles=True
    )


def coverage(
    run: Run,
    name: str,
    title: str,
    titles: Mapping[str, str],
    columns: int,
    caption: str = "",
    folded: bool = False,
) -> Figure:
    """A panel for each scenario in `titles`."""
    methods = [m for m in run.methods if any(run.has(s, m, "coverage") for s in titles)]
    methods = methods[: panels.MOST_LINES]
    width = min(style.WIDTH, 1 + 3.2 * columns)

    def draw(figure: Any) -> None:
        every = panels.grid(figure, len(titles), columns)
        for k, (axes, scenario) in enumerate(zip(every, titles, strict=True)):
            axes.axhline(0.95, color=style.GREY, linewidth=0.7, linestyle="--")
            for method in methods:
                x, y, error = (
                    run.subclasses.of(scenario, method, column)
                    for column in ("subclass", "coverage", "coverage_mcse")
                )
                colour, marker = run.looks[method]
                axes.fill_between(x, y - error, y + error, color=colour, alpha=0.2, linewidth=0)
                axes.plot(x, y, color=colour, marker=marker, markersize=2, linewidth=0.7)
            axes.set(xlim=(0, 51), xticks=[1, 12, 25, 37, 50])
            axes.set_title(style.wrapped(titles[scenario], int(14 * width / columns)))
            axes.tick_params(labelleft=k % columns == 0)
        low = min(axes.get_ylim()[0] for axes in every)
        for axes in every:
            axes.set_ylim(max(min(low, 0.8), 0), 1.005)
            panels.few_ticks(axes.yaxis, 5)
        figure.supxlabel("Subclass of the true propensity")
        figure.supylabel("Coverage")
        style.legend(figure, {run.label(m): run.looks[m] for m in methods}, line=True)

    caption = (
        "Coverage of 95% intervals; bands reach one Monte Carlo standard error each way. "
        f"{caption}{run.only(methods=methods).footnote}"
    )
    height = 0.3 + 1.7 * math.ceil(len(titles) / columns)
    height += style.legend_height(map(run.label, methods), width)
    return Figure(name, title, draw, caption.strip(), height, width, folded)


def stratified(run: Run) -> list[str]:
    """The scenarios with several subclasses, which a constant or unknown propensity lacks."""
    return [
        scenario
        for scenario in run.scenarios
        if any(len(run.subclasses.of(scenario, m, "subclass")) > 1 for m in run.methods)
    ]


def figures(run: Run) -> Sequence[Figure]:
    """For a run of a few scenarios."""
    if not (scenarios := stratified(run)):
        return []
    picks = np.linspace(0, len(scenarios) - 1, min(len(scenarios), _MOST_SCENARIOS)).round()
    titles = {scenarios[k]: run.title(scenarios[k]) for k in picks.astype(int)}
    caption = ""
    if len(titles) < len(scenarios):
        caption = f"{len(titles)} of {len(scenarios):,} scenarios; subclasses.parquet has them all."
    found = [by_metric(run, "subclasses", "Errors by subclass", titles, caption)]
    if covered := {
        s: t for s, t in titles.items() if any(run.has(s, m, "coverage") for m in run.methods)
    }:
        columns = panels.balanced(len(covered), 3)
        found += [
            coverage(run, "subclass-coverage", "Coverage by subclass", covered, columns, caption)
        ]
    return found
