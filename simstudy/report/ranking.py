"""Which method is best, and which cannot be told from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from simstudy.cohort import Floats
from simstudy.errors import counted
from simstudy.metrics.contrasts import FEWEST, Estimate, average, ratio
from simstudy.render import style
from simstudy.render.page import Block, Notice
from simstudy.render.style import Figure
from simstudy.render.table import (
    Cell,
    Lines,
    Table,
    count,
    number,
    rounded,
    significant,
    with_bounds,
    with_error,
)
from simstudy.report import paired, panels
from simstudy.report.run import Run, complete_blocks, listed, phrase, title_of

_MOST_RANKINGS = 4


class Place(NamedTuple):
    method: str
    #: The geometric mean, over the scenarios, of the metric that ranks.
    error: float
    log_ratio: Estimate
    lower: float
    upper: float

    @property
    def tied(self) -> bool:
        return self.lower <= 1


def geometric_mean(values: Sequence[float] | Floats) -> float:
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.exp(np.mean(np.log(values))))


def places(run: Run, scenarios: Sequence[str], methods: Sequence[str]) -> list[Place]:
    """The methods from the best down. Each must have results in all of the scenarios."""
    key = tuple(scenarios), tuple(methods)
    if key not in run.ranked:
        run.ranked[key] = _places(run, scenarios, methods)
    return run.ranked[key]


def _places(run: Run, scenarios: Sequence[str], methods: Sequence[str]) -> list[Place]:
    errors = {
        m: geometric_mean([run.value(s, m, run.error).value for s in scenarios]) for m in methods
    }
    order = sorted(methods, key=errors.__getitem__)
    found = []
    for method in order:
        logs = (paired.log_ratio(run, s, method, order[0]) for s in scenarios)
        log = average(logs)
        lower, upper = log.interval(max(len(order) - 1, 1))
        found.append(Place(method, errors[method], log, ratio(lower), ratio(upper)))
    return found


@dataclass(frozen=True)
class Ranking:
    #: A complete block: every method has results in every scenario.
    run: Run
    #: Such as "the 16 main scenarios at n = 500".
    scope: str

    @property
    def places(self) -> list[Place]:
        return places(self.run, self.run.scenarios, self.run.methods)

    def seconds(self, method: str) -> float:
        times = [self.run.value(s, method, "cpu_seconds").value for s in self.run.scenarios]
        return float(np.mean(times))

    def sentence(self) -> str:
        """The result. If the best is not from a replicated paper, also that among the paper's."""
        text = self._sentence(f"In {self.scope}")
        own = [method for method in self.run.methods if not self.run.is_marked(method)]
        if own and self.places[0].method not in own:
            among = Ranking(self.run.only(methods=own), self.scope)
            text += " " + among._sentence("Among the paper's methods")
        return text

    def _sentence(self, start: str) -> str:
        run, (best, *rest) = self.run, self.places
        error = title_of(run.error)
        size = rounded(best.error, run.digits)
        size = size if len(run.scenarios) == 1 else f"geometric mean {size}"
        if not rest:
            return f"{start}, only {run.label(best.method)} has results ({error}: {size})."
        text = f"{start}, {run.label(best.method)} has the smallest {error} ({size})."
        made, failed = run.counts((s, best.method) for s in run.scenarios)
        if failed:
            text += f" That leaves out the {failed:,} of its {made:,} fits that failed."
        if all(place.log_ratio.replications < FEWEST for place in rest):
            return f"{text} With under {FEWEST} replications, no method can be told from it."
        if ahead := [run.label(place.method) for place in rest if place.upper < 1]:
            return f"{text} But it is behind {listed(ahead)} on the replications that they share."
        if tied := [run.label(place.method) for place in rest if place.tied]:
            return f"{text} By paired differences, {listed(tied)} cannot be told from it."
        gap = significant(ratio(rest[0].log_ratio.value))
        return (
            f"{text} By paired differences every other method is worse; the next, "
            f"{run.label(rest[0].method)}, has {gap} times its {error}."
        )

    def table(self, name: str = "ranking", timed: bool = True) -> Table:
        run, error, several = self.run, title_of(self.run.error), len(self.run.scenarios) > 1
        each = [{p.method: p for p in places(run, [s], run.methods)} for s in run.scenarios]
        rows = []
        for rank, place in enumerate(self.places, 1):
            method = place.method
            row = [
                count(rank),
                Cell(run.label(method), strong=place.tied and place.upper < math.inf),
            ]
            if several:
                row += [number(place.error, run.digits), *_against(place, rank == 1)]
                worst = max(ratio(found[method].log_ratio.value) for found in each)
                row += [count(sum(found[method].tied for found in each))]
                row += [Cell(significant(worst), {"": worst})]
            else:
                row += _in_scenario(run, run.scenarios[0], place, self.places[0].method)
            seconds = self.seconds(method)
            row += [Cell(significant(seconds, 2), {"": seconds})] if timed else []
            rows.append([*row, count(run.counts((s, method) for s in run.scenarios)[1])])
        own = [error, *_AGAINST, "Best or tied in", "Worst ratio"] if several else _headings(run)
        caption = _METHOD
        if several:
            caption = (
                f"{error} is the geometric mean over the scenarios. {caption} 'Best or tied in' "
                "counts scenarios, and the worst ratio is to any one scenario's best method."
            )
        return Table(
            name,
            f"Ranking in {self.scope}",
            ["Rank", "Method", *own, *(["CPU seconds"] if timed else []), "Failed fits"],
            rows,
            f"{caption} Replications: {run.replications()}.{run.footnote}",
        )


_AGAINST = ["Ratio to the best", "Against the best"]
_METHOD = (
    "Comparisons with the best are paired by replication, on the log scale, and their 95% "
    "intervals hold for all methods at once."
)


def _against(place: Place, best: bool) -> list[Cell]:
    if best:
        return [Cell("1", {"": 1.0}), Cell("best")]
    verdict = "cannot be told apart" if place.tied else "worse"
    if place.upper < 1:  # the ranking is on each method's own replications
        verdict = "better where both have results"
    return [
        with_bounds(ratio(place.log_ratio.value), place.lower, place.upper, significant),
        Cell(verdict if place.log_ratio.replications >= FEWEST else "too few replications"),
    ]


def _headings(run: Run) -> list[str]:
    gap = title_of(run.error) if run.target == "individual" else "MSE"
    return [f"{title_of(run.error)} (MCSE)", f"{gap} less the best's (MCSE)", *_AGAINST]


def gap_cell(run: Run, scenario: str, method: str, rival: str, digits: int | None = None) -> Cell:
    gap = paired.difference(run, scenario, method, rival)
    # A squared error has twice the leading zeros.
    usual = run.digits if run.target == "individual" else max(2 * run.digits - 2, run.digits)
    return with_error(gap.value, gap.mcse, usual if digits is None else digits)


def _in_scenario(run: Run, scenario: str, place: Place, best: str) -> list[Cell]:
    return [
        with_error(*run.value(scenario, place.method, run.error)[:2], run.digits),
        Cell("") if place.method == best else gap_cell(run, scenario, place.method, best),
        *_against(place, place.method == best),
    ]


def rankings(run: Run, noun: str = "scenario", where: str = "") -> list[Ranking]:
    present = {s: [m for m in run.methods if run.has(s, m)] for s in run.scenarios}
    found = []
    for scenarios, methods in complete_blocks(present)[:_MOST_RANKINGS]:
        scope = f"the {counted(len(run.scenarios), noun)}"
        if len(run.scenarios) == 1:
            scope = f"the {noun}"
        elif len(scenarios) == 1:
            scope = f"the {noun} {run.title(scenarios[0])}"
        elif len(scenarios) < len(run.scenarios):
            first, *others = (run.distinctions[s].items() for s in scenarios)
            common = phrase({k: v for k, v in first if all((k, v) in own for own in others)})
            scope = f"{len(scenarios):,} of {scope}" + (f" ({common})" if common else "")
        found.append(Ranking(run.only(scenarios, methods), scope + where))
    return found


def by_scenario(run: Run) -> list[Table]:
    """Each scenario's best method, and every paired difference from it."""
    winners: Lines = []
    gaps: Lines = []
    for scenario in run.scenarios:
        if methods := [m for m in run.methods if run.has(scenario, m)]:
            best, *rest = ranked = places(run, [scenario], methods)
            keys = run.key_cells(scenario)
            error = with_error(*run.value(scenario, best.method, run.error)[:2], run.digits)
            tied = ", ".join(run.label(place.method) for place in rest if place.tied)
            winners.append([*keys, run.label(best.method), error, tied or "none"])
            gaps += [
                [*keys, run.label(p.method), *_in_scenario(run, scenario, p, best.method)]
                for p in ranked
            ]
    caption = _METHOD + run.footnote
    header = [*run.varying, "Best", _headings(run)[0], "Cannot be told from it"]
    return [
        Table(
            "best", "The best method in each scenario", header, winners, caption, len(winners) > 12
        ),
        Table(
            "paired",
            "Paired differences from the best in each scenario",
            [*run.varying, "Method", *_headings(run)],
            gaps,
            caption,
            folded=True,
        ),
    ]


def result(run: Run, ranked: Sequence[Ranking], lead: Sequence[Block] = ()) -> list[Block]:
    """The opening of a report. `lead` follows its first sentences."""
    blocks: list[Block] = [ranking.sentence() for ranking in ranked]
    blocks += [run.footnote.strip()] if any("†" in str(text) for text in blocks) else []
    placed = {method for ranking in ranked for method in ranking.run.methods}
    if missing := [run.label(method) for method in run.methods if method not in placed]:
        blocks.append(Notice(f"Not ranked, for want of results to compare: {listed(missing)}."))
    if "generator" in run.varying:
        blocks.append(
            "A generator favours the methods that resemble it. A method with a small worst ratio "
            "does well whichever generator is nearest to the truth."
        )
    blocks += lead
    blocks += [r.table("ranking" + (f"-{k}" if k > 1 else "")) for k, r in enumerate(ranked, 1)]
    return [*blocks, *(by_scenario(run) if len(run.scenarios) > 1 else [])]


def cost_figure(run: Run, ranked: Sequence[Ranking]) -> Figure:
    shown = [(ranking, ranking.places[: panels.MOST_ROWS]) for ranking in ranked]
    methods = [m for m in run.methods if any(p.method == m for _, some in shown for p in some)]
    error, columns = title_of(run.error), min(len(ranked), 2)

    def draw(figure: Any) -> None:
        for axes, (ranking, some) in zip(
            panels.grid(figure, len(shown), columns), shown, strict=True
        ):
            points = sorted((ranking.seconds(p.method), p.error, p.method) for p in some)
            seconds, errors, _ = zip(*points, strict=True)
            axes.step(seconds, np.minimum.accumulate(errors), where="post", color=style.PALE, lw=2)
            for x, y, method in points:
                colour, marker = run.looks[method]
                axes.plot(x, y, marker, color=colour, markersize=6)
            panels.scale(axes.xaxis, seconds, spread=1)
            panels.scale(axes.yaxis, errors, spread=8, most=6)
            axes.set(xlabel="CPU seconds for one fit", ylabel=error)
            if len(run.scenarios) > 1:
                axes.set_title(style.wrapped(ranking.scope[0].upper() + ranking.scope[1:], 55))
            axes.grid(True)
        style.legend(figure, {run.label(m): run.looks[m] for m in methods})

    width = style.WIDTH if columns > 1 or len(methods) > 8 else 5.0
    cut = any(len(ranking.places) > panels.MOST_ROWS for ranking in ranked)
    return Figure(
        "accuracy-time",
        "Accuracy against time",
        draw,
        f"{error} as in the ranking, against the mean processor time of a fit, which includes any "
        "model shared with another method. The grey line is the best accuracy that each time buys."
        + (f" Only the best {panels.MOST_ROWS} methods are drawn." if cut else "")
        + run.footnote,
        2.8 * math.ceil(len(shown) / columns) + style.legend_height(map(run.label, methods), width),
        width,
    )
