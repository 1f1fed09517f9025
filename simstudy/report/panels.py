"""Grids of panels, and the box plots that fill most of them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from simstudy.cohort import Floats
from simstudy.render import style
from simstudy.render.style import Figure
from simstudy.report.run import Run

#: The most methods that a figure gives a row each, and that it gives a line each.
MOST_ROWS, MOST_LINES = 40, 16
_ROW = 0.125  # inches


def grid(figure: Any, count: int, columns: int) -> list[Any]:
    layout = figure.add_gridspec(math.ceil(count / columns), columns)
    return [figure.add_subplot(layout[k]) for k in range(count)]


def balanced(count: int, most: int) -> int:
    """The number of columns that leaves the fewest gaps in the fewest rows."""
    return math.ceil(count / math.ceil(count / most))


def few_ticks(axis: Any, most: int = 4) -> None:
    from matplotlib import ticker

    axis.set_major_locator(ticker.MaxNLocator(most, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda value, _: style.tick(value))


def scale(axis: Any, values: Any, spread: float = 30, most: int = 5) -> None:
    """Once data are drawn: logarithmic if they are positive and span the factor `spread`."""
    values = np.asarray(values, dtype=float)
    values = values[np.isfinite(values)]
    if len(values) and values.min() > 0 and values.max() > spread * values.min():
        low, high = values.min(), values.max()
        margin = (high / low) ** 0.06
        getattr(axis.axes, f"set_{axis.axis_name}lim")(low / margin, high * margin)
        style.log_scale(axis, most)
    else:
        few_ticks(axis, most)


def capped(values: Any) -> tuple[Floats, str]:
    """Values with any wild ones drawn in, and a sentence for the caption if there were some."""
    values = np.asarray(values, dtype=float)
    sizes = np.abs(values[~np.isnan(values)])
    usual = np.percentile(sizes, 75, method="lower") if len(sizes) else 0
    if not 0 < 300 * usual < sizes.max(initial=0):
        return values, ""
    cap = float(f"{20 * usual:.1g}")
    return values.clip(-cap, cap), f"beyond {cap:g} are drawn at that size."


def name_rows(axes: Any, labels: Sequence[str], named: bool = True) -> None:
    """Give each label a row, from the top down."""
    axes.set_ylim(len(labels) - 0.4, -0.6)
    if named:
        axes.set_yticks(range(len(labels)), [style.short(label) for label in labels])
    else:
        axes.set_yticks([])
    axes.tick_params(axis="y", length=0)
    axes.grid(True, axis="x")


def rows_height(rows: int, panels: int = 1, title_lines: int = 1) -> float:
    return 0.5 + panels * (0.14 + 0.14 * title_lines + max(_ROW * rows, 0.5))


class Boxes(NamedTuple):
    """One panel of box plots."""

    title: str
    values: Mapping[str, Floats]
    #: Where to draw a dashed line.
    reference: float | None = None
    #: Panels with the same key have the same axis.
    scale: Any = None
    label: str = ""


def _limits(boxes: Floats, reference: float | None) -> tuple[float, float]:
    """Room for all whiskers, unless a few would squeeze the other boxes into a line."""
    low, high = np.median(boxes[:, 0]), np.median(boxes[:, 4])
    span = high - low or np.ptp(boxes) or 1.0
    span = min(span, 5 * (np.median(boxes[:, 3]) - np.median(boxes[:, 1])) or span)
    low, high = np.median(boxes[:, 1]), np.median(boxes[:, 3])
    near = boxes[:, 1:4].clip(low - 25 * span, high + 25 * span)
    ends = boxes.clip(low - 2.5 * span, high + 2.5 * span)
    seen = [near.min(), near.max(), ends.min(), ends.max()]
    seen += [] if reference is None else [reference]
    margin = 0.04 * (max(seen) - min(seen) or span)
    return min(seen) - margin, max(seen) + margin


def _draw_boxes(axes: Any, boxes: Floats, colours: Sequence[str], ends: Sequence[float]) -> None:
    from matplotlib.collections import LineCollection, PolyCollection

    rows = np.flatnonzero(~np.isnan(boxes[:, 0]))
    kept, colours = boxes[rows], [colours[int(k)] for k in rows]
    reach = ends[1] - ends[0]
    drawn = list(zip(rows, kept.clip(ends[0] - reach, ends[1] + reach), strict=True))
    whiskers = [[(q[0], y), (q[4], y)] for y, q in drawn]
    bodies = [
        [(q[1], y - 0.34), (q[3], y - 0.34), (q[3], y + 0.34), (q[1], y + 0.34)] for y, q in drawn
    ]
    medians = [[(q[2], y - 0.34), (q[2], y + 0.34)] for y, q in drawn]
    fills = [colour + "80" for colour in colours]
    for collection in (
        LineCollection(whiskers, colors=colours, linewidths=0.7),
        PolyCollection(bodies, facecolors=fills, edgecolors=colours, linewidths=0.6, zorder=2),
        LineCollection(medians, colors=style.INK, linewidths=0.9, zorder=3),
    ):
        axes.add_collection(collection, autolim=False)
    for end, cut, arrow in ((ends[0], kept[:, 0] < ends[0], 4), (ends[1], kept[:, 4] > ends[1], 5)):
        if cut.any():
            look = {"color": style.INK, "markersize": 3, "linestyle": "", "clip_on": False}
            axes.plot(np.full(cut.sum(), end), rows[cut], marker=arrow, **look)


def box_figure(
    run: Run,
    name: str,
    title: str,
    caption: str,
    panels: Sequence[Boxes],
    columns: int,
    label: str = "",
    folded: bool = False,
    row_titles: bool = False,
) -> Figure:
    """A row for each method in each panel. With `row_titles`, a row of panels has one title."""
    present = [m for m in run.methods if any(len(p.values.get(m, ())) for p in panels)]
    methods = present[:MOST_ROWS]
    labels = [run.label(method) for method in methods]
    margin = 0.2 + 0.06 * max((len(style.short(text)) for text in labels), default=0)
    width = min(style.WIDTH, margin + 3.2 * columns)
    letters = int(15 * (width - margin) / columns)
    titles = [style.wrapped(p.title, letters * (columns if row_titles else 1), 4) for p in panels]

    def summary(values: Floats) -> Floats:
        values = values[np.isfinite(values)]
        return np.percentile(values, [2.5, 25, 50, 75, 97.5]) if len(values) else np.full(5, np.nan)

    def draw(figure: Any) -> None:
        boxes = [np.array([summary(p.values.get(m, np.empty(0))) for m in methods]) for p in panels]
        keys = [k if p.scale is None else ("shared", p.scale) for k, p in enumerate(panels)]
        for k, axes in enumerate(grid(figure, len(panels), columns)):
            panel = panels[k]
            name_rows(axes, labels, k % columns == 0)
            if not (row_titles and k % columns):
                axes.set_title(titles[k], loc="left" if row_titles else "center")
            if keys[k + columns : k + columns + 1] == [keys[k]]:
                axes.tick_params(labelbottom=False)
            else:
                axes.set_xlabel(panel.label)
            alike = np.vstack([b for b, key in zip(boxes, keys, strict=True) if key == keys[k]])
            if np.isnan(alike).all():
                axes.set_xticks([])
                continue
            ends = _limits(alike[~np.isnan(alike[:, 0])], panel.reference)
            _draw_boxes(axes, boxes[k], [run.looks[m].colour for m in methods], ends)
            if panel.reference is not None:
                axes.axvline(panel.reference, color=style.INK, linewidth=0.7, linestyle="--")
            axes.set_xlim(ends)
            few_ticks(axes.xaxis, max(3, min(letters // (1 + len(f"{-np.ptp(ends):.1g}")), 5)))
        if label:
            figure.supxlabel(label)

    caption += (
        " Boxes span the quartiles and whiskers the central 95%; an arrowhead marks one that runs "
        "off the axis."
    )
    if len(present) > len(methods):
        caption += f" Only the first {MOST_ROWS} of {len(present):,} methods are drawn."
    lines = max(text.count("\n") + 1 for text in titles)
    height = rows_height(len(methods), math.ceil(len(panels) / columns), lines)
    return Figure(
        name, title, draw, caption + run.only(methods=methods).footnote, height, width, folded
    )
