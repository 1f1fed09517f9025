"""The figures of an analysis. Each function draws on an empty matplotlib figure."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from simstudy.analysis.balance import EXTREME, IMBALANCE, Balance
from simstudy.analysis.draws import MIXED, Convergence
from simstudy.analysis.modifiers import Groups
from simstudy.cohort import ARMS, Cohort
from simstudy.render import style
from simstudy.render.style import GREY, INK, Look, short

_ARM_LOOKS = {name: Look(colour, "") for name, colour in zip(ARMS, style.ARMS, strict=True)}
_ACCENT = style.ARMS[0]


def height(rows: int) -> float:
    """Of a figure with a line for each of some rows."""
    return 0.8 + 0.19 * rows


def _rows(axes: Any, labels: Sequence[str]) -> None:
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="y")


def intervals(
    labels: Sequence[str], table: pd.DataFrame, strong: Sequence[bool], title: str, figure: Any
) -> None:
    """`table` has an estimate and its two limits for each label."""
    _intervals(labels, table, strong, title, figure.subplots())


def _intervals(
    labels: Sequence[str], table: pd.DataFrame, strong: Sequence[bool], title: str, axes: Any
) -> None:
    estimate, lower, upper = table.to_numpy(dtype=float).T
    colours, place = np.where(strong, _ACCENT, GREY), np.arange(len(labels))
    axes.axvline(0, color=INK, linewidth=0.6)
    axes.hlines(place, lower, upper, colours)
    axes.scatter(estimate, place, 16, colours, zorder=3)
    _rows(axes, labels)
    axes.set_xlabel(title)


def differences(labels: Sequence[str], table: pd.DataFrame, figure: Any) -> None:
    axes, place = figure.subplots(), np.arange(len(labels))
    looks = {"before weighting": Look(GREY, "s"), "after weighting": Look(_ACCENT, "o")}
    axes.axvspan(-IMBALANCE, IMBALANCE, color=style.PALE, alpha=0.6, linewidth=0)
    axes.axvline(0, color=INK, linewidth=0.6)
    for column, look in zip(("smd", "smd_weighted"), looks.values(), strict=True):
        axes.plot(table[column], place, look.marker, color=look.colour)
    _rows(axes, labels)
    axes.set_xlabel("Standardised difference, treated minus control")
    style.legend(figure, looks)


def overlap(cohort: Cohort, balance: Balance, figure: Any) -> None:
    axes, edges = figure.subplots(), np.linspace(0, 1, 51)
    for arm, colour in enumerate(style.ARMS):
        counts = np.histogram(balance.propensity[cohort.treatment == arm], edges)[0]
        axes.stairs(counts * (2 * arm - 1), edges, fill=True, color=colour)
    for edge in (EXTREME, 1 - EXTREME):
        axes.axvline(edge, color=GREY, linewidth=0.6, linestyle=":")
    axes.yaxis.get_major_locator().set_params(integer=True)
    axes.yaxis.set_major_formatter(lambda count, _: f"{abs(count):,.0f}")
    axes.set(xlim=(0, 1), xlabel="Estimated chance of treatment", ylabel="Subjects")
    style.legend(figure, _ARM_LOOKS, line=True)


def survival(
    follow_up: tuple[float, float], balance: Balance, horizon: float, time: str, figure: Any
) -> None:
    kinds = {"Crude": balance.crude}
    if balance.weighted:
        kinds["Adjusted by weighting"] = balance.weighted
    panels = figure.subplots(1, len(kinds), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (title, arms) in zip(panels, kinds.items(), strict=True):
        for arm, curves in enumerate(arms):
            times = np.linspace(0, follow_up[arm], 1500)
            axes.step(times, curves.survival(times)[0], where="post", color=style.ARMS[arm])
        axes.axvline(horizon, color=GREY, linewidth=0.6, linestyle=":")
        axes.set(title=title, xlabel=short(time), ylim=(0, 1.02), xlim=(0, max(follow_up)))
    panels[0].set_ylabel("Share without an event")
    style.legend(figure, _ARM_LOOKS, line=True)


def effects(table: pd.DataFrame, title: str, figure: Any) -> None:
    ranked, spread = figure.subplots(1, 2, sharey=True, width_ratios=(4, 1))
    table = table.dropna(subset="effect").sort_values("effect")
    picked = np.unique(np.linspace(0, len(table) - 1, 300).round().astype(int))
    place, shown = 100 * (picked + 0.5) / len(table), table.iloc[picked]
    if "lower" in table:
        ranked.vlines(place, shown.lower, shown.upper, _ACCENT, linewidth=0.7, alpha=0.35)
    ranked.plot(place, shown.effect, color=INK)
    ranked.axhline(0, color=INK, linewidth=0.6)
    ranked.set(xlabel="Percentile of the estimated effect", ylabel=title, xlim=(0, 100))
    counts, edges = np.histogram(table.effect.to_numpy(np.float32).astype(float), 40)
    spread.stairs(counts, edges, orientation="horizontal", fill=True, color=GREY)
    spread.set_xlabel("Subjects")


def convergence(check: Convergence, figure: Any) -> None:
    trace, spread = figure.subplots(1, 2, width_ratios=(2, 1))
    for chain, colour in zip(check.trace, (INK, "#44AA99"), strict=True):
        trace.plot(chain, color=colour, linewidth=0.5, alpha=0.8)
    trace.set(xlabel="Kept draw of each fit", ylabel="Mean effect")
    spread.stairs(*np.histogram(check.rhat, 40), fill=True, color=GREY)
    spread.axvline(MIXED, color=INK, linewidth=0.6, linestyle=":")
    spread.set(xlabel="Split R-hat", ylabel="Subjects")


def groups(found: Groups, columns: dict[str, int], title: str, figure: Any) -> None:
    across = len(columns) if len(columns) <= 3 else (len(columns) + 1) // 2
    panels = figure.subplots(-(-len(columns) // across), across, sharey=True, squeeze=False).ravel()
    for axes, (name, j) in zip(panels, columns.items(), strict=False):
        behind = np.repeat(found.x[:, j], found.draws.shape[1]), found.draws.ravel()
        axes.plot(*behind, ".", color="#C4C4C4", markersize=1.5, markeredgewidth=0, rasterized=True)
        axes.plot(found.x[:, j], found.effect, "o", color=_ACCENT, markersize=1.8)
        axes.axhline(0, color=INK, linewidth=0.6)
        axes.set_xlabel(short(name, 30))
    for axes in panels[len(columns) :]:
        axes.remove()
    figure.supylabel(title)


def tree(nodes: pd.DataFrame, title: str, figure: Any) -> None:
    """The nodes as an outline, each beside its mean effect."""
    axes, right = figure.subplots(1, 2, sharey=True, width_ratios=(5, 6))
    columns = nodes[["effect", "lower", "upper"]]
    _intervals([""] * len(nodes), columns, list(nodes.supported), title, right)
    axes.set_xlim(0, 20)
    axes.set_axis_off()
    parents: dict[int, int] = {}
    for place, (_, node) in enumerate(nodes.iterrows()):
        depth = node["depth"]
        parents[depth] = place
        if depth:
            corner = [depth - 0.7, depth - 0.7, depth - 0.1]
            axes.plot(corner, [parents[depth - 1] + 0.35, place, place], color=GREY, linewidth=0.7)
        text = f"{short(node['split'], 38)}  (n = {node['n']:,})"
        colour = _ACCENT if node["supported"] else INK
        axes.text(depth, place, text, va="center", fontsize=7, color=colour, in_layout=False)
