"""The parts of a report that replicate the paper."""

from collections.abc import Sequence
from itertools import groupby

from simstudy.papers.hu2021 import claims, figures, tables, truth
from simstudy.papers.hu2021 import findings as rules
from simstudy.papers.hu2021 import paper as hu
from simstudy.papers.hu2021.claims import Finding
from simstudy.papers.hu2021.paper import Paper, size
from simstudy.render.page import Block, Notice, Section, SeeAlso
from simstudy.render.style import Figure
from simstudy.render.table import Cell, Lines, Table, count
from simstudy.report import ranking
from simstudy.report.extensions import Extension
from simstudy.report.ranking import Ranking
from simstudy.report.run import Run, listed

_MOST_SIZES = 2
_WEAKEST = ("Least favourable", "Its value and 95% interval")
_VERBS = {
    claims.HOLDS: ("holds", "hold"),
    claims.FAILS: ("does not hold", "do not hold"),
    claims.OPEN: ("has too few replications to say", "have too few replications to say"),
}


def _sizes(paper: Paper) -> list[int]:
    """The paper's own come first."""
    return sorted(paper.sizes, key=lambda n: n not in hu.SIZES)[:_MOST_SIZES]


def rankings(paper: Paper) -> list[Ranking]:
    return [
        found
        for n in _sizes(paper)
        for found in ranking.rankings(paper.block("main", n=n), "main scenario", f" at {size(n)}")
    ]


def verdict_table(paper: Paper, found: Sequence[Finding]) -> Table:
    rows: Lines = []
    for k, finding in enumerate(found, 1):
        part, weakest = finding.weakest()
        what = f"{part.name}: {weakest.what}" if weakest.estimate else ""
        verdict = Cell(finding.verdict(), strong=True)
        rows.append([count(k), finding.text, verdict, finding.tally(), what, weakest.cell()])
    header = ["", "Finding", "Verdict", "Comparisons", *_WEAKEST]
    caption = f"Judged on the paper's own methods, at {paper.reading}."
    return Table("verdicts", "The paper's eight findings", header, rows, caption)


def parts_table(
    found: Sequence[Finding], name: str = "parts", title: str = "The parts of each finding"
) -> Table:
    numbered = len(found) > 1
    rows: Lines = [
        [
            *([count(k)] if numbered else []),
            part.rule,
            Cell(finding.verdict(part), strong=True),
            finding.tally(part),
            weakest.what if weakest.estimate else "",
            weakest.cell(),
        ]
        for k, finding in enumerate(found, 1)
        for part, weakest in map(finding.weakest, finding.parts)
    ]
    header = ["Rule", "Verdict", "Comparisons", *_WEAKEST]
    return Table(name, title, ["Finding", *header] if numbered else header, rows)


def _notices(paper: Paper) -> list[Block]:
    blocks: list[Block] = []
    ours = len(paper.run.where(n=hu.SIZES).scenarios)
    if ours < hu.SCENARIOS:
        text = f"The run has {ours} of the paper's {hu.SCENARIOS} scenarios, at {paper.reading}."
        blocks.append(Notice(f"{text} The verdicts speak only of those."))
    return [*blocks, *_departures(paper)]


def _departures(paper: Paper) -> list[Block]:
    """Where the run's methods or scores are not plainly the paper's."""
    run, blocks = paper.run, list[Block]()
    own = [method for method in hu.METHODS if method in run.methods]
    if names := [run.label(method) for method in own if len(run.configs[method]) > 1]:
        blocks.append(Notice(f"The run changes the default settings of {listed(names)}."))
    if names := [f"{m} is labelled {run.label(m)}" for m in own if run.label(m) != m]:
        blocks.append(f"Of the paper's methods, {listed(names, len(own))}.")
    if run.manifest.get("test_n"):
        blocks.append(Notice("The run scores on a test set, and the paper on the cohort itself."))
    return blocks


def _headline_figure(paper: Paper, ranked: Sequence[Ranking]) -> list[Figure]:
    ranked = _leading(ranked)
    return [figures.headline(paper, ranked)] if any(len(r.run.methods) > 1 for r in ranked) else []


def _leading(ranked: Sequence[Ranking]) -> list[Ranking]:
    """The largest ranking at each n."""
    return [next(same) for _, same in groupby(ranked, lambda r: r.run.levels("n"))]


def _winners(ranked: Ranking) -> str:
    run, best = ranked.run, ranked.places[0]
    text = f"In {ranked.scope}, {run.label(best.method)} has the smallest PEHE ({best.error:.2f})"
    own = [place for place in ranked.places if not run.is_marked(place.method)]
    if own and own[0] is not best:
        text += f", and {own[0].method} the smallest of the paper's methods ({own[0].error:.2f})"
    return f"{text}."


def headline(paper: Paper) -> list[str | Figure]:
    """The main result in a few lines, and one figure."""
    found, ranked = rules.findings(paper), rankings(paper)
    numbers = {
        verdict: [str(k) for k, finding in enumerate(found, 1) if finding.verdict() == verdict]
        for verdict in (claims.HOLDS, claims.FAILS, claims.OPEN)
    }
    tally = "; ".join(
        f"{len(ks)} {_VERBS[verdict][len(ks) > 1]} (no. {listed(ks)})"
        for verdict, ks in numbers.items()
        if ks
    )
    text = " ".join(map(_winners, _leading(ranked)))
    text += paper.run.footnote if "†" in text else ""
    return [text, f"Of the paper's eight findings, {tally}.", *_headline_figure(paper, ranked)]


def _findings(found: Sequence[Finding]) -> list[Block]:
    blocks: list[Block] = [claims.RULE, rules.POOLING]
    for k, finding in enumerate(found, 1):
        table = parts_table([finding], f"finding-{k}", f"Verdict: {finding.verdict()}")
        blocks.append(Section(f"{k}. {finding.text}", [table, SeeAlso(finding.exhibits)]))
    rows: Lines = [
        [count(k), part.name, claim.what, claim.cell(), state]
        for k, finding in enumerate(found, 1)
        for part in finding.parts
        for claim, state in zip(part.claims, finding.states(part), strict=True)
    ]
    header = ["Finding", "Part", "Comparison", "Value and 95% interval", "State"]
    return [*blocks, Table("comparisons", "Every comparison", header, rows, folded=True)]


def _exhibits(paper: Paper) -> list[Block]:
    def having(block: str, **settings: object) -> list[int]:
        """The sizes at which a block has results of its own."""
        views = {n: paper.block(block, n=n, **settings) for n in _sizes(paper)}
        return [n for n, run in views.items() if any(run.has(*pair) for pair in run.pairs)]

    def overlap(block: str, sizes: list[int]) -> list[Block]:
        blocks: list[Block] = [f for n in sizes for f in figures.figure_2(paper, block, n)]
        for n in sizes:
            if set(hu.NONPARAMETRIC_BART) & set(paper.block(block, n=n).methods):
                blocks += [tables.table_2(paper, block, n), figures.coverage(paper, block, n)]
        return blocks

    main, hidden = having("main"), having("hidden", hidden=hu.HIDDEN[1:])
    sections: dict[str, list[Block]] = {
        "The scenarios": [truth.propensities(paper), truth.survival_curves(paper)],
        "Main block": [
            *(tables.table_1(paper, n) for n in main),
            *figures.figure_3(paper),
            *(figure for n in main for figure in figures.box_plots(paper, "main", n)),
        ],
        "Overlap": overlap("overlap", having("overlap", overlap=hu.OVERLAP[1:])),
        "Covariate-dependent censoring": overlap("dependent", having("dependent")),
        "Hidden confounders": [
            *(tables.table_3(paper, n) for n in hidden),
            *(figure for n in hidden for figure in figures.box_plots(paper, "hidden", n)),
        ],
    }
    return [Section(title, blocks) for title, blocks in sections.items() if blocks]


def _comparison(paper: Paper) -> list[Block]:
    if not (cells := list(tables.cell_tables(paper))):
        return []
    text = (
        "The paper's text and its scripts describe the scenarios differently, so a replication "
        f"must choose. These results are at {paper.reading}."
    )
    if not paper.replicated:
        return [text, *_departures(paper), *cells]
    summaries = [*tables.pehe_summary(paper), *tables.coverage_summary(paper)]
    return [text, *figures.agreement(paper), *summaries, *cells]


def extension(run: Run) -> Extension | None:
    if not (paper := Paper.of(run)):
        return None
    published = {"Against the published numbers": _comparison(paper)}
    if not paper.replicated or not any(run.has(*pair) for pair in run.pairs):
        return Extension(published)
    found, ranked = rules.findings(paper), rankings(paper)
    own = {
        "The paper's findings": _findings(found),
        "The paper's tables and figures": _exhibits(paper),
    }
    lead = [*_notices(paper), *_headline_figure(paper, ranked), verdict_table(paper, found)]
    return Extension(own | published, lead, ranked, paper.run.marked, replication=True)
