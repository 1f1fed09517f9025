"""Each metric against each swept setting, and a nested-loop plot of all scenarios."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from simstudy.errors import counted
from simstudy.metrics import contrasts, registry
from simstudy.render import style
from simstudy.render.page import Block
from simstudy.render.style import Figure
from simstudy.report import panels
from simstudy.report.run import Run, complete_blocks, listed, phrase, title_of
from simstudy.scenarios.model import case_name

_MOST_FIGURES = 12
_MOST_LOOPS = 8

Pairs = Sequence[tuple[str, str]]


class SweepLines(NamedTuple):
    setting: str
    levels: Sequence[Any]
    #: For each line and level, the scenarios and methods that its point averages.
    lines: Mapping[str, Sequence[Pairs]]
    looks: Mapping[str, style.Look]
    caption: str


def _without(settings: Mapping[str, Any], key: str) -> tuple[tuple[str, Any], ...]:
    return tuple(item for item in settings.items() if item[0] != key)


def _scenario_sweep(run: Run, key: str) -> SweepLines | None:
    """Compares only scenarios that differ in this one setting, so that no other confounds it."""
    groups: dict[Any, dict[Any, str]] = defaultdict(dict)
    for scenario in run.scenarios:
        settings = run.settings(scenario)
        groups[_without(settings, key)][settings[key]] = scenario
    tally = Counter(frozenset(group) for group in groups.values() if len(group) > 1)
    if not tally:
        return None
    chosen = max(tally, key=lambda levels: (len(levels), tally[levels]))
    levels = [level for level in run.levels(key) if level in chosen]
    # A line may have a gap, but a mean over groups may not.
    enough = all if len(groups) > 1 else any
    present = {
        name: [m for m in run.methods if enough(run.has(group[v], m) for v in levels)]
        for name, group in groups.items()
        if chosen <= group.keys()
    }
    if not (blocks := complete_blocks(present)):
        return None
    names, methods = blocks[0]
    view = run.only([groups[name][level] for name in names for level in levels], methods)
    lines = {
        run.label(m): [[(groups[name][level], m) for name in names] for level in levels]
        for m in methods
    }
    others = [other for other in view.varying if other != key]
    caption = f"At {view.shared}."
    if others:
        caption += f" A point is the mean over {len(names):,} combinations of {', '.join(others)}."
    if absent := [m for m in run.only(view.scenarios).methods if m not in methods]:
        caption += f" Not drawn, for want of results in all of them: {listed(absent)}."
    looks = {run.label(m): run.looks[m] for m in methods}
    return SweepLines(key, levels, lines, looks, caption + view.footnote)


def _given(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A method's settings by their dotted paths."""
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from _given(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _method_lines(run: Run) -> dict[str, dict[str, dict[Any, str]]]:
    """By setting, the lines of methods that differ in it alone: the label at each of its values."""
    groups: dict[tuple[str, frozenset[tuple[str, str]]], dict[Any, str]] = defaultdict(dict)
    for method in run.methods:
        given = dict(_given(run.configs[method]))
        del given["method"]
        for key, value in given.items():
            # A list of names, such as a model's covariates, is a design and not a level.
            if not (isinstance(value, list) and any(isinstance(item, str) for item in value)):
                rest = {k: case_name(v) for k, v in given.items() if k != key}
                rest["method"] = run.configs[method]["method"]
                level = value if _numeric([value]) else case_name(value)
                groups[key, frozenset(rest.items())].setdefault(level, method)
    found: dict[str, dict[str, dict[Any, str]]] = defaultdict(dict)
    for (key, shared), line in groups.items():
        if len(line) > 1:
            rest = dict(sorted(shared))
            name = rest.pop("method")
            found[key][f"{name}[{phrase(rest)}]" if rest else name] = line
    return found


def _numeric(levels: Sequence[Any]) -> bool:
    return all(isinstance(v, int | float) and not isinstance(v, bool) for v in levels)


def _method_sweeps(run: Run) -> Iterator[SweepLines]:
    for key, lines in _method_lines(run).items():
        levels = list(dict.fromkeys(level for line in lines.values() for level in line))
        levels = sorted(levels) if _numeric(levels) else levels
        methods = [method for line in lines.values() for method in line.values()]
        scenarios = [s for s in run.scenarios if all((s, m) in run.planned for m in methods)]
        if scenarios:
            points = {
                name: [[(s, line[v]) for s in scenarios if v in line] for v in levels]
                for name, line in lines.items()
            }
            caption = f"At {run.only(scenarios).shared}."
            if len(scenarios) > 1:
                caption += f" A point is the mean over {len(scenarios):,} scenarios."
            yield SweepLines(key, levels, points, style.looks(lines), caption)


def point(run: Run, pairs: Pairs, metric: str) -> tuple[float, float]:
    """A mean over scenarios. Errors of those that share cohorts are added, as an upper bound."""
    if not pairs:
        return math.nan, math.nan
    terms = [contrasts.lone(*run.value(s, m, metric), run.cohorts(s)) for s, m in pairs]
    # On the log scale, the scenario with the largest units does not decide.
    geometric = registry.describe(metric).scale and all(term.value > 0 for term in terms)
    pooled = contrasts.geometric_mean(terms) if geometric else contrasts.average(terms)
    return pooled.value, pooled.mcse


def _level_axis(axes: Any, levels: Sequence[Any], numeric: bool, letters: int) -> None:
    if numeric and len(levels) > 6:
        panels.scale(axes.xaxis, levels, spread=8)
        return
    if numeric and levels[0] > 0 and levels[-1] >= 8 * levels[0]:
        axes.set_xscale("log")
        axes.minorticks_off()
    places = np.array(levels if numeric else range(len(levels)), dtype=float)
    labels = [style.short(case_name(level), 20) for level in levels]
    gaps = np.diff(axes.xaxis.get_transform().transform(places))
    room = letters * gaps.min() / gaps.sum() * (len(levels) - 1) / len(levels)
    if numeric and room < 2:
        panels.scale(axes.xaxis, levels, spread=8, most=4)
    else:
        axes.set_xticks(places, labels, rotation=90 * (max(map(len, labels)) + 1 > room))


def _sweep_figure(run: Run, sweep: SweepLines, name: str, folded: bool) -> Figure:
    lines = dict(list(sweep.lines.items())[: panels.MOST_LINES])
    points = {
        metric: np.array([[point(run, pairs, metric) for pairs in line] for line in lines.values()])
        for metric in [*run.metrics, "cpu_seconds"]
    }
    points = {m: p for m, p in points.items() if m == run.error or np.isfinite(p[..., 0]).any()}
    notes = []
    if any(len(pairs) > 1 for line in lines.values() for pairs in line):
        plain = [title_of(metric) for metric in points if not registry.describe(metric).scale]
        notes.append(f"Means are geometric, except those of {listed(plain)}.")
    for metric in (metric for metric in points if metric != "cpu_seconds"):
        values, note = panels.capped(points[metric][..., 0])
        points[metric][values != points[metric][..., 0], 1] = np.nan
        points[metric][..., 0] = values
        notes += [f"Values of {title_of(metric)} {note}"] if note else []
    columns = panels.balanced(len(points), 4)
    numeric = _numeric(sweep.levels)
    x = np.array(sweep.levels if numeric else range(len(sweep.levels)), dtype=float)

    def draw(figure: Any) -> None:
        for axes, metric in zip(panels.grid(figure, len(points), columns), points, strict=True):
            for label, (values, errors) in zip(
                lines, points[metric].transpose(0, 2, 1), strict=True
            ):
                colour, marker = sweep.looks[label]
                axes.plot(x, values, color=colour, marker=marker, markersize=3.5, linewidth=0.9)
                bars = np.array([values - errors, values + errors, np.full(len(x), np.nan)])
                axes.plot(x.repeat(3), bars.T.ravel(), color=colour, linewidth=0.6)
            if (aim := registry.describe(metric).aim) is not None:
                axes.axhline(aim, color=style.GREY, linewidth=0.7, linestyle="--")
            panels.scale(axes.yaxis, points[metric][..., 0], 15 if aim is None else math.inf)
            _level_axis(axes, sweep.levels, numeric, 96 // columns)
            axes.set(title=style.short(title_of(metric), 28), xlabel=style.short(sweep.setting, 28))
        style.legend(figure, {label: sweep.looks[label] for label in lines}, line=True)

    caption = " ".join([sweep.caption, *notes, "Bars reach one Monte Carlo standard error."])
    if len(sweep.lines) > len(lines):
        caption += f" Only the first {len(lines)} of {len(sweep.lines):,} methods are drawn."
    height = 2.0 * math.ceil(len(points) / columns) + style.legend_height(lines)
    return Figure(
        name, f"Performance against {sweep.setting}", draw, caption, height, folded=folded
    )


def _nested_loop(run: Run, name: str) -> Figure:
    """After Rücker and Schwarzer (2014)."""
    levels = {key: run.levels(key) for key in run.varying}
    ranks = {key: {level: k for k, level in enumerate(found)} for key, found in levels.items()}
    keys = sorted(levels, key=lambda key: len(levels[key]))

    def position(scenario: str) -> list[int]:
        settings = run.settings(scenario)
        return [ranks[key][settings[key]] for key in keys]

    scenarios = sorted(run.scenarios, key=position)
    methods, loops = run.methods[: panels.MOST_LINES], keys[:_MOST_LOOPS]
    edges = np.arange(len(scenarios) + 1)
    values, note = panels.capped(
        [[run.value(s, m, run.error).value for s in scenarios] for m in methods]
    )

    def draw(figure: Any) -> None:
        top, bottom = figure.subplots(2, sharex=True, height_ratios=[2.8, 0.36 * len(loops)])
        for method, row in zip(methods, values, strict=True):
            colour, marker = run.looks[method]
            top.plot(edges.repeat(2)[1:-1], row.repeat(2), color=colour, linewidth=0.8)
            if len(scenarios) <= 100:
                top.plot(edges[:-1] + 0.5, row, marker, color=colour, markersize=2.5)
        panels.scale(top.yaxis, values, spread=10, most=6)
        top.set(ylabel=title_of(run.error), xticks=[], xlim=(0, len(scenarios)))
        top.grid(True, axis="y")
        steps = np.array([position(scenario) for scenario in scenarios]).T
        for k, key in enumerate(loops):
            heights = 0.42 * steps[k] / (len(levels[key]) - 1) - k
            bottom.plot(edges.repeat(2)[1:-1], heights.repeat(2), color=style.GREY, linewidth=0.9)
            words = f"{key}: {', '.join(map(case_name, levels[key]))}"
            bottom.text(0, 0.52 - k, style.short(words, 110), fontsize=7)
        bottom.set_ylim(0.9 - len(loops), 0.9)
        bottom.set_axis_off()
        style.legend(figure, {run.label(m): run.looks[m] for m in methods}, line=True)

    caption = (
        f"{title_of(run.error)} in each of {counted(len(scenarios), 'scenario')}, at {run.shared}. "
        "The steps below give each scenario's settings, rising in the order listed."
    ) + (note and f" Values {note}")
    if len(run.methods) > len(methods):
        caption += f" Only the first {len(methods)} of {len(run.methods):,} methods are drawn."
    height = 2.9 + 0.36 * len(loops) + style.legend_height(map(run.label, methods))
    return Figure(name, "Nested-loop plot", draw, caption + run.footnote, height)


def sweeps(run: Run, folded: bool = False) -> list[Block]:
    """Different scenario files and estimands have different units, so each has its own figures."""
    figures: list[Block] = []
    names: Counter[str] = Counter()
    skipped = 0

    def unique(words: str) -> str:
        name = "-".join(re.findall(r"[a-z0-9]+", words.lower()))[:60]
        names[name] += 1
        return name if names[name] == 1 else f"{name}--{names[name]}"

    for part in run.split(lambda s: (s["scenario"], s["estimand"], *s)):
        if len(part.scenarios) > 2 and len(part.varying) > 1 and len(figures) < _MOST_FIGURES:
            figures.append(_nested_loop(part, unique("nested-loop")))
        found = [_scenario_sweep(part, key) for key in part.varying]
        for sweep in filter(None, [*found, *_method_sweeps(part)]):
            if len(figures) < _MOST_FIGURES:
                figures.append(_sweep_figure(part, sweep, unique(f"sweep-{sweep.setting}"), folded))
            else:
                skipped += 1
    note = f"{counted(skipped, 'more sweep')} not drawn; the tables above have all the numbers."
    return [*figures, note] if skipped else figures
