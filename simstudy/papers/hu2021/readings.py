"""Runs of the same scenarios under different readings of the paper, side by side."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from simstudy.errors import InputError, counted
from simstudy.metrics.contrasts import geometric_mean
from simstudy.papers.hu2021 import paper as hu
from simstudy.papers.hu2021 import tables as published
from simstudy.papers.hu2021.claims import Finding, FindingPart
from simstudy.papers.hu2021.findings import findings
from simstudy.papers.hu2021.paper import Paper, size
from simstudy.render.table import Cell, Table, count, number, with_error
from simstudy.report.metric_tables import failure_note
from simstudy.report.paired import score
from simstudy.report.run import Run

#: The first findings are those about the main block.
_OF_MAIN = 3


def _case(run: Run, scenario: str) -> tuple[Any, ...]:
    return tuple(v for k, v in sorted(run.settings(scenario).items()) if k not in ("reading", "sd"))


def _shared(papers: Sequence[Paper]) -> list[Paper]:
    """Each with only the main scenarios that all have results for."""
    runs = [paper.block("main").only(methods=hu.METHODS) for paper in papers]
    common = set.intersection(
        *({_case(run, s) for s, m in run.pairs if run.has(s, m)} for run in runs)
    )
    if not common:
        raise InputError("the runs have no main scenario in common")
    return [Paper(run.only(s for s in run.scenarios if _case(run, s) in common)) for run in runs]


def _judged(paper: Paper) -> list[Finding]:
    """The findings about the main block, on only the comparisons that the run can make."""

    def made(part: FindingPart) -> FindingPart:
        return replace(part, claims=[claim for claim in part.claims if claim.estimate])

    return [replace(f, parts=list(map(made, f.parts))) for f in findings(paper)[:_OF_MAIN]]


def _verdicts(papers: Sequence[Paper]) -> Table:
    rows = []
    for k, same in enumerate(zip(*map(_judged, papers), strict=True), 1):
        for parts in zip(*(finding.parts for finding in same), strict=True):
            if any(part.claims for part in parts):
                both = zip(same, parts, strict=True)
                cells = [f"{f.verdict(part)} ({f.tally(part)})" for f, part in both]
                rows.append([count(k), parts[0].name, *cells])
    run = papers[0].run
    where = "; ".join(f"{k}: {', '.join(map(str, run.levels(k)))}" for k in ("n", "hazards"))
    return Table(
        "reading-verdicts",
        "Verdicts under each reading",
        ["Finding", "Part", *(paper.reading for paper in papers)],
        rows,
        f"On the {counted(len(run.scenarios), 'main scenario')} that all runs have "
        f"({where}). Brackets count the comparisons.",
    )


def _errors(papers: Sequence[Paper], n: int) -> Table:
    runs = [paper.run.where(n=n) for paper in papers]
    theirs = published.by_method(published.comparisons(Paper(runs[0]), 1))

    def cell(run: Run, method: str) -> Cell:
        if not all(run.has(s, method) for s in run.scenarios):
            return Cell("–")
        pooled = geometric_mean(score(run, s, method) for s in run.scenarios)
        return with_error(pooled.value, pooled.mcse, 2)

    rows = []
    for method in runs[0].methods:
        row = [Cell(method), *(cell(run, method) for run in runs)]
        if theirs:
            row.append(
                number(published.overall(theirs[method]), 2) if theirs[method] else Cell("–")
            )
        rows.append(row)
    notes = [
        f" At {paper.reading}, replications: {run.replications()}.{failure_note(run)}"
        for paper, run in zip(papers, runs, strict=True)
    ]
    return Table(
        f"reading-pehe-n{n}",
        f"PEHE under each reading, {size(n)}",
        ["Method", *(paper.reading for paper in papers), *["Published"] * bool(theirs)],
        rows,
        f"Geometric mean (MCSE) over {counted(len(runs[0].scenarios), 'scenario')}."
        + "".join(notes),
    )


def tables(papers: Sequence[Paper]) -> list[Table]:
    papers = _shared(papers)
    return [_verdicts(papers), *(_errors(papers, n) for n in papers[0].sizes)]
