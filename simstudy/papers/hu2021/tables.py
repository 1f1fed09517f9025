"""The paper's three tables from our results, and their cells beside the published ones."""

import csv
import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from importlib import resources
from typing import Any, NamedTuple

from simstudy.metrics.contrasts import average, geometric_mean, lone
from simstudy.papers.hu2021 import paper as hu
from simstudy.papers.hu2021.paper import Paper, psi, size
from simstudy.render.table import (
    Cell,
    Lines,
    Table,
    count,
    number,
    rounded,
    significant,
    with_error,
)
from simstudy.report.metric_tables import failure_note
from simstudy.report.run import Run, Value

CREDIT = "Published numbers are from Hu, Ji & Li (2021), Statistics in Medicine 40(21)."


def subclass_coverage(run: Run, scenario: str, method: str, subclass: int) -> Value:
    columns = ("subclass", "coverage", "coverage_mcse", "n_ok")
    rows = zip(*(run.subclasses.of(scenario, method, column) for column in columns), strict=True)
    return next((Value(*row[1:]) for row in rows if row[0] == subclass), Value())


def _pehe_table(paper: Paper, block: str, n: int, key: str, name: str, title: str) -> Table:
    run = paper.block(block, n=n)
    order = hu.HETEROGENEITY if key == "heterogeneity" else hu.HIDDEN
    columns = [
        (hazards, level)
        for hazards in hu.HAZARDS
        for level in order
        if paper.find(block, n=n, hazards=hazards, **{key: level})
    ]

    def cell(scenario: str, method: str) -> Cell:
        if not run.has(scenario, method):
            return Cell("–")
        pehe, sd = run.value(scenario, method, "pehe"), run.value(scenario, method, "pehe_sd").value
        own = (m for m in hu.METHODS if run.has(scenario, m))
        least = min((run.value(scenario, m, "pehe").value for m in own), default=math.nan)
        numbers = {"mean": pehe.value, "sd": sd, "mcse": pehe.mcse}
        return Cell(with_error(pehe.value, sd, 2).text, numbers, pehe.value == least)

    rows: Lines = []
    for share in run.levels("censoring"):
        scenarios = [
            paper.find(block, n=n, censoring=share, hazards=h, **{key: v}) for h, v in columns
        ]
        rows += [
            [f"{share:.0%}", run.label(method), *(cell(s, method) for s in scenarios)]
            for method in run.methods
            if any((scenario, method) in run.planned for scenario in scenarios)
        ]
    what = "hidden confounders" if key == "hidden" else key
    caption = (
        f"Mean PEHE, with its SD over replications, by hazards and {what}. The smallest of "
        f"the paper's methods is bold. "
        f"Replications: {run.replications()}.{failure_note(run)}{run.footnote}"
    )
    return Table(
        f"{name}-n{n}", f"{title}, {size(n)}", ["Censored", "Method", *columns], rows, caption
    )


def table_1(paper: Paper, n: int) -> Table:
    return _pehe_table(paper, "main", n, "heterogeneity", "hu-table-1", "Table 1: PEHE")


def table_3(paper: Paper, n: int) -> Table:
    return _pehe_table(paper, "hidden", n, "hidden", "hu-table-3", "Table 3: hidden confounders")


def twin(block: str, name: str, title: str, n: int) -> tuple[str, str]:
    """The name and title of an exhibit that comes with and without dependent censoring."""
    if block == "dependent":
        return f"{name}-dependent-n{n}", f"{title}, covariate-dependent censoring, {size(n)}"
    return f"{name}-n{n}", f"{title}, {size(n)}"


def table_2(paper: Paper, block: str, n: int) -> Table:
    run = paper.block(block, n=n).only(methods=hu.NONPARAMETRIC_BART)
    columns = {
        (hazards, psi(overlap)): scenario
        for hazards in hu.HAZARDS
        for overlap in hu.OVERLAP
        if (scenario := paper.find(block, n=n, hazards=hazards, overlap=overlap))
    }
    rows: Lines = [
        [
            count(subclass),
            method,
            *(
                with_error(*subclass_coverage(run, s, method, subclass)[:2], 2)
                for s in columns.values()
            ),
        ]
        for subclass in hu.SUBCLASSES
        for method in run.methods
    ]
    caption = (
        "Coverage of 95% intervals, with its Monte Carlo standard error, in setting iv with 60% "
        f"censored. Replications: {run.replications()}.{failure_note(run)}"
    )
    name, title = twin(block, "hu-table-2", "Table 2: coverage", n)
    return Table(name, title, ["Subclass", "Method", *columns], rows, caption)


class Comparison(NamedTuple):
    settings: Mapping[str, str]
    method: str
    published: float
    ours: Value


def published(table: int) -> list[dict[str, str]]:
    path = resources.files("simstudy.papers.hu2021") / "published" / f"hu2021_table{table}.csv"
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def comparisons(paper: Paper, table: int) -> list[Comparison]:
    """The published cells that the run has results for."""
    found, block = [], ("main", "overlap", "hidden")[table - 1]
    for row in published(table):
        method, theirs = (
            row.pop("method"),
            float(row.pop("coverage" if table == 2 else "pehe_mean")),
        )
        row.pop("pehe_sd", None)
        settings: dict[str, Any] = {"n": 5000} | {
            key: float(text) if text[0].isdigit() else text for key, text in row.items()
        }
        subclass = settings.pop("subclass", 0)
        scenario = paper.find(block, **settings)
        ours = paper.run.value(scenario, method, "pehe")
        ours = subclass_coverage(paper.run, scenario, method, subclass) if table == 2 else ours
        if not math.isnan(ours.value):
            found.append(Comparison(row, method, theirs, ours))
    return found


def cell_tables(paper: Paper) -> Iterator[Table]:
    for table, what in enumerate(("PEHE", "coverage", "PEHE with hidden confounders"), 1):
        if cells := comparisons(paper, table):
            rows: Lines = [
                [
                    *cell.settings.values(),
                    cell.method,
                    number(cell.published, 2),
                    *map(number, (*cell.ours[:2], cell.ours.value - cell.published)),
                    count(cell.ours.n_ok),
                ]
                for cell in cells
            ]
            names = ["Method", "Published", "Ours", "MCSE", "Difference", "Replications"]
            title = f"Table {table}, {what}: each published cell beside ours"
            header = [*cells[0].settings, *names]
            yield Table(f"published-{table}", title, header, rows, CREDIT, len(rows) > 15)


def by_method(cells: Sequence[Comparison]) -> dict[str, list[Comparison]]:
    groups = defaultdict(list)
    for cell in sorted(cells, key=lambda cell: hu.METHODS.index(cell.method)):
        groups[cell.method].append(cell)
    return groups


def overall(cells: Sequence[Comparison]) -> float:
    return statistics.geometric_mean(cell.published for cell in cells)


def pehe_summary(paper: Paper) -> Iterator[Table]:
    rows: Lines = []
    for method, cells in by_method(comparisons(paper, 1)).items():
        theirs = overall(cells)
        pooled = geometric_mean(lone(*cell.ours) for cell in cells)
        ours, error = pooled.value, pooled.mcse
        ratios = [cell.ours.value / cell.published for cell in cells]
        row: list[str | Cell] = [method, number(theirs, 2), with_error(ours, error)]
        row += [Cell(significant(r, 2), {"": r}) for r in (ours / theirs, min(ratios), max(ratios))]
        rows.append([*row, count(len(cells))])
    if rows:
        spread = [("Ours / published", words) for words in ("overall", "lowest", "highest")]
        yield Table(
            "published-pehe",
            "PEHE at n = 5,000, published and ours",
            ["Method", "Published", "Ours (MCSE)", *spread, "Cells"],
            rows,
            f"Geometric means over the cells of Table 1. {CREDIT}",
        )


def coverage_summary(paper: Paper) -> Iterator[Table]:
    groups: dict[tuple[float, str], dict[int, list[Comparison]]] = {}
    for cell in comparisons(paper, 2):
        group = groups.setdefault((float(cell.settings["overlap"]), cell.method), defaultdict(list))
        group[int(cell.settings["subclass"])].append(cell)

    def both(cells: Sequence[Comparison]) -> Cell:
        if not cells:
            return Cell("–")
        theirs = statistics.fmean(cell.published for cell in cells)
        ours = average(lone(*cell.ours) for cell in cells)
        text = f"{rounded(theirs, 2)} / {with_error(ours.value, ours.mcse, 2).text}"
        return Cell(text, {"published": theirs, "ours": ours.value, "mcse": ours.mcse})

    if groups:
        yield Table(
            "published-coverage",
            "Coverage, published and ours",
            ["ψ", "Method", *(f"Subclass {subclass}" for subclass in hu.SUBCLASSES)],
            [
                [f"{overlap:g}", method, *(both(group[k]) for k in hu.SUBCLASSES)]
                for (overlap, method), group in sorted(groups.items())
            ],
            "Published / ours (MCSE): means of the cells of Table 2 over n and hazards.",
        )
