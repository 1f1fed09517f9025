"""The paper's figures from our results, and ours against its numbers."""

import itertools
from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from simstudy.cohort import Floats
from simstudy.errors import counted
from simstudy.metrics.contrasts import average, logarithm, ratio
from simstudy.papers.hu2021 import paper as hu
from simstudy.papers.hu2021 import tables
from simstudy.papers.hu2021.paper import Paper, psi, size
from simstudy.render import style
from simstudy.render.style import Figure
from simstudy.report import panels, subclasses
from simstudy.report.paired import score
from simstudy.report.panels import Boxes
from simstudy.report.ranking import Ranking
from simstudy.report.run import Run, title_of


def box_plots(paper: Paper, block: str, n: int) -> Iterator[Figure]:
    """Of the main or the hidden block: a figure for each metric, with a panel for each scenario."""
    run = paper.block(block, n=n)
    key, order = ("heterogeneity", hu.HETEROGENEITY) if block == "main" else ("hidden", hu.HIDDEN)
    levels = [level for level in order if level in run.levels(key)]
    word, which = ("Setting ", "") if block == "main" else ("", "hidden confounders, ")
    cases = [
        (
            paper.find(block, n=n, censoring=share, hazards=hazards, **{key: level}),
            level,
            share,
            hazards,
        )
        for share, hazards in itertools.product(hu.CENSORING, hu.HAZARDS)
        if paper.find(block, n=n, censoring=share, hazards=hazards)
        for level in levels
    ]
    for metric in subclasses.METRICS:
        shown = [
            # Settings differ in scale, so only the panels of one setting share an axis.
            subclasses.boxes(
                run,
                s,
                metric,
                f"{word}{level}, {hazards}, {share:.0%}",
                level if block == "main" else block,
            )
            for s, level, share, hazards in cases
        ]
        yield panels.box_figure(
            run,
            f"hu-{block}-{metric.replace('_', '-')}-n{n}",
            f"{title_of(metric)} by subclass, {which}{size(n)}",
            f"Panels are by {'heterogeneity' if block == 'main' else 'hidden confounders'}, "
            f"hazards and share censored. {subclasses.CAPTION}",
            shown,
            len(levels),
            subclasses.LABELS[metric],
            folded=True,
        )


def figure_2(paper: Paper, block: str, n: int) -> Iterator[Figure]:
    found = {paper.find(block, n=n, hazards="nph", overlap=o): psi(o) for o in hu.OVERLAP}
    if rows := {scenario: words for scenario, words in found.items() if scenario}:
        name, title = tables.twin(block, "hu-figure-2", "Figure 2: errors by overlap", n)
        caption = (
            "Setting iv, nph, 60% censored. The mean true effect is near zero in this setting, "
            "which makes relative bias unstable."
        )
        yield subclasses.by_metric(paper.run, name, title, rows, caption, block == "dependent")


def coverage(paper: Paper, block: str, n: int) -> Figure:
    titles = {
        scenario: f"{hazards}, {psi(overlap)}"
        for hazards in hu.HAZARDS
        for overlap in hu.OVERLAP
        if (scenario := paper.find(block, n=n, hazards=hazards, overlap=overlap))
    }
    name, title = tables.twin(block, "hu-coverage", "Coverage by subclass", n)
    run, columns = paper.run.only(methods=hu.NONPARAMETRIC_BART), panels.balanced(len(titles), 3)
    caption = "Setting iv, 60% censored."
    return subclasses.coverage(run, name, title, titles, columns, caption, block == "dependent")


def excess_pehe(run: Run) -> dict[str, Floats]:
    """In percent of the smallest in each replication that every method has had its turn at."""
    found: dict[str, list[Floats]] = {method: [] for method in run.methods}
    for scenario in run.scenarios:
        tried = (run.fits.of(scenario, method, "replication") for method in run.methods)
        numbers = reduce(np.intersect1d, tried)
        pehe = np.full((len(run.methods), len(numbers)), np.inf)
        for row, method in zip(pehe, run.methods, strict=True):
            own, values = run.losses(scenario, method)
            _, here, there = np.intersect1d(numbers, own, return_indices=True)
            row[here] = values[there]
        for row, method in zip(pehe, run.methods, strict=True):
            found[method].append(100 * (row / pehe.min(axis=0) - 1)[np.isfinite(row)])
    return {method: np.concatenate(parts) for method, parts in found.items()}


def figure_3(paper: Paper) -> Iterator[Figure]:
    shown = []
    for n in paper.sizes:
        blocks = paper.block("main", n=n), paper.block("overlap", n=n, hazards="nph")
        run = paper.run.only(dict.fromkeys(s for b in blocks for s in b.scenarios), hu.LEARNERS)
        run = run.only(s for s in run.scenarios if any(run.has(s, m) for m in run.methods))
        if len(run.methods) > 1:
            title = f"{size(n)}, {counted(len(run.scenarios), 'scenario')}"
            shown.append(Boxes(title, excess_pehe(run), 0, "shared"))
    if shown:
        yield panels.box_figure(
            paper.run,
            "hu-figure-3",
            "Figure 3: excess PEHE of the machine-learning methods",
            "PEHE over the smallest of these methods' in the same replication, pooled over the "
            "main scenarios and those of weaker overlap under nph.",
            shown,
            panels.balanced(len(shown), 3),
            "Excess PEHE (%)",
        )


def headline(paper: Paper, ranked: list[Ranking]) -> Figure:
    """Each method's PEHE over the main scenarios, beside the published one."""
    run = paper.run
    methods = list(dict.fromkeys(p.method for r in ranked for p in r.places))[: panels.MOST_ROWS]

    def draw(figure: Any) -> None:
        from matplotlib.lines import Line2D

        every, seen = panels.grid(figure, len(ranked), len(ranked)), []
        for axes, ranking in zip(every, ranked, strict=True):
            own = ranking.run
            theirs = tables.by_method(tables.comparisons(Paper(own), 1))
            for y, method in ((y, m) for y, m in enumerate(methods) if m in own.methods):
                log = average(logarithm(score(own, s, method)) for s in own.scenarios)
                ours, ends = ratio(log.value), [ratio(end) for end in log.interval()]
                colour, marker = run.looks[method]
                if method in theirs:
                    seen.append(tables.overall(theirs[method]))
                    axes.plot([ours, seen[-1]], [y, y], color="#C8C8C8", linewidth=0.8)
                    axes.plot(seen[-1], y, "o", color=style.INK, mfc="none", mew=0.7, ms=8)
                axes.plot(ends, [y, y], color=colour, linewidth=1.4)
                axes.plot(ours, y, marker, color=colour, markersize=5.5)
                seen.append(ours)
            panels.name_rows(axes, [run.label(method) for method in methods], axes is every[0])
            n = own.settings(own.scenarios[0])["n"]
            axes.set(title=f"{size(n)}; replications: {own.replications()}", xlabel="PEHE")
        for axes in every:
            panels.scale(axes.xaxis, seen, spread=1, most=6)
        keys = [
            Line2D([], [], ls="", marker="s", color=style.GREY, ms=5),
            Line2D([], [], ls="", marker="o", color=style.INK, mfc="none", mew=0.7, ms=8),
        ]
        names = ["ours (filled markers)", "published (n = 5,000 only)"]
        if run.only(methods=methods).footnote:  # the figure may be shown without its caption
            keys, names = [*keys, Line2D([], [], ls="")], [*names, "† not from the paper"]
        figure.legend(keys, names, loc="outside upper center", ncols=3)

    caption = (
        "Geometric mean over the main scenarios, with a 95% Monte Carlo interval where that is "
        f"wider than the marker; smaller is better.{run.footnote}"
    )
    return Figure("headline", "PEHE, ours and published", draw, caption, 1.0 + 0.17 * len(methods))


def agreement(paper: Paper) -> Iterator[Figure]:
    titles = ("Table 1: PEHE", "Table 2: coverage", "Table 3: PEHE")
    found = {t: tables.by_method(tables.comparisons(paper, k)) for k, t in enumerate(titles, 1)}
    found = {title: cells for title, cells in found.items() if cells}
    looks = {m: paper.run.looks[m] for m in hu.METHODS if any(m in f for f in found.values())}
    cells = {title: list(itertools.chain(*groups.values())) for title, groups in found.items()}
    capped = {title: panels.capped([c.ours.value for c in cells[title]]) for title in found}

    def draw(figure: Any) -> None:
        for axes, title in zip(panels.grid(figure, len(found), len(found)), found, strict=True):
            theirs, ours = np.array([cell.published for cell in cells[title]]), capped[title][0]
            for method in found[title]:
                own = [cell.method == method for cell in cells[title]]
                colour, marker = looks[method]
                axes.plot(theirs[own], ours[own], marker, color=colour, ms=3, mew=0, alpha=0.85)
            seen = [*theirs, *ours]
            ends = [min(seen), max(seen)]
            axes.plot(ends, ends, color=style.GREY, linewidth=0.7, linestyle="--", zorder=1)
            for axis in (axes.xaxis, axes.yaxis):
                panels.scale(axis, seen, spread=5)
            axes.set(title=title, xlabel="Published", ylabel="Ours")
        style.legend(figure, looks)

    if found:
        width = min(style.WIDTH, 1 + 2.6 * len(found))
        caption = f"A point for each cell; the dashed line is equality. {tables.CREDIT}"
        caption += "".join(f" In {t[:7]}, values {note}" for t, (_, note) in capped.items() if note)
        height = 2.5 + style.legend_height(looks, width)
        yield Figure("published", "Our numbers against the published", draw, caption, height, width)
