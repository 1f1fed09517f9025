"""Average effects: the estimates against the truth, and zip plots of their intervals."""

import math
from typing import Any

import numpy as np

from simstudy.errors import counted
from simstudy.render import style
from simstudy.render.page import Block
from simstudy.render.style import Figure
from simstudy.report import panels
from simstudy.report.panels import Boxes
from simstudy.report.run import Run, phrase

_MOST_FIGURES = 12
_MOST_SIZES = 6
_MOST_ZIPS = 24
#: Intervals in one panel of a zip plot: more would be finer than its pixels.
_MOST_INTERVALS = 300


def _series(run: Run) -> list[Run]:
    """The scenarios that differ only in n, by rising n."""
    groups = run.split(lambda settings: phrase(settings | {"n": 0}))
    return [g.only(sorted(g.scenarios, key=lambda s: run.settings(s)["n"])) for g in groups]


def estimates(run: Run) -> list[Block]:
    """A figure for each series of sample sizes, and others for the scenarios with only one."""

    def panel(scenario: str, title: str, scale: Any = None) -> Boxes:
        values = {method: run.good(scenario, method, "estimate") for method in run.methods}
        return Boxes(title, values, run.truth(scenario), scale)

    series = _series(run.only(s for s in run.scenarios if any(run.has(s, m) for m in run.methods)))
    plans = []
    for group in (group for group in series if len(group.scenarios) > 1):
        picks = np.linspace(0, len(group.scenarios) - 1, min(len(group.scenarios), _MOST_SIZES))
        shown = [group.scenarios[k] for k in picks.round().astype(int)]
        words = run.title(shown[0], without=["n"])
        title = "Estimates by sample size" + (f": {words}" if words else "")
        plans.append((title, [panel(s, f"n = {run.settings(s)['n']:,}", "n") for s in shown]))
    alone = [group.scenarios[0] for group in series if len(group.scenarios) == 1]
    for first in range(0, len(alone), 4):
        plans.append(("Estimates", [panel(s, run.title(s)) for s in alone[first : first + 4]]))
    blocks: list[Block] = [
        panels.box_figure(
            run,
            f"estimates-{k}",
            title,
            "Each box is over the replications, and the dashed line is the true effect.",
            shown_boxes,
            len(shown_boxes),
            "Estimated average effect",
        )
        for k, (title, shown_boxes) in enumerate(plans[:_MOST_FIGURES], 1)
    ]
    if len(plans) > _MOST_FIGURES:
        blocks.append("The other scenarios are not drawn; the tables have all the numbers.")
    return blocks


def zipped(run: Run, scenario: str, method: str) -> tuple[Any, Any, Any]:
    """The intervals' ends and whether they cover, ranked by how nearly they miss the truth."""
    columns = ("estimate", "lower", "upper", "truth")
    estimate, lower, upper, truth = (run.good(scenario, method, column) for column in columns)
    with np.errstate(all="ignore"):
        reach = np.where(truth > estimate, upper - estimate, estimate - lower)
        distance = np.nan_to_num(np.abs(estimate - truth) / reach, posinf=np.inf)
    covers = (lower <= truth) & (truth <= upper)
    order = np.lexsort((distance, ~covers))
    order = order[~np.isnan(upper - lower)[order]]
    return lower[order], upper[order], covers[order]


def zip_plots(run: Run) -> list[Figure]:
    """After Morris, White and Crowther (2019)."""
    every = pairs = [pair for pair in run.pairs if run.has(*pair, "coverage")]
    if not pairs:
        return []
    caption = (
        "Each line is one replication's 95% interval, ranked by the distance of its estimate from "
        "the truth (dashed) in units of its half-width. Those that miss are orange; at the nominal "
        "coverage they begin at the horizontal line."
    )
    if len(pairs) > _MOST_ZIPS:
        largest = {group.scenarios[-1] for group in _series(run.only(dict(pairs)))}
        pairs = [pair for pair in pairs if pair[0] in largest][:_MOST_ZIPS]
        caption += f" Drawn are {counted(len(pairs), 'case')} of {len(every):,}, at the largest n."
    columns = panels.balanced(len(pairs), 4)
    width = min(style.WIDTH, 0.8 + 2.4 * columns)
    letters = int(14 * (width - 0.5) / columns)
    titles = [
        "\n".join(
            filter(None, [style.short(m, letters + 4), style.wrapped(run.title(s), letters + 3, 4)])
        )
        for s, m in pairs
    ]

    def draw(figure: Any) -> None:
        for k, axes in enumerate(panels.grid(figure, len(pairs), columns)):
            lower, upper, covers = zipped(run, *pairs[k])
            truth, size = run.truth(pairs[k][0]), len(covers)
            rows = np.linspace(0, size - 1, min(size, _MOST_INTERVALS)).round().astype(int)
            colours = np.where(covers[rows], "#8FB4D1", style.ARMS[1])
            thickness = min(85 / len(rows), 2)
            axes.hlines(100 * (rows + 0.5) / size, lower[rows], upper[rows], colours, lw=thickness)
            axes.axvline(truth, color=style.INK, linewidth=0.7, linestyle="--")
            axes.axhline(95, color=style.INK, linewidth=0.5)
            reach = 1.1 * np.percentile(np.abs(np.r_[lower, upper] - truth), 98)
            reach = reach if 0 < reach < math.inf else 1.0
            axes.set(
                xlim=(truth - reach, truth + reach),
                ylim=(0, 101),
                xlabel=f"{covers.mean():.1%} cover",
            )
            axes.set_yticks([] if k % columns else [5, 50, 95])
            axes.set_title(titles[k], fontsize=7)
            panels.few_ticks(axes.xaxis, 3)
        figure.supylabel("Rank (%)")

    lines = max(title.count("\n") + 1 for title in titles)
    height = (1.6 + 0.12 * lines) * math.ceil(len(pairs) / columns)
    return [Figure("zip", "Zip plots of coverage", draw, caption, height, width)]
