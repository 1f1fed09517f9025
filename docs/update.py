"""Rewrite the generated blocks of README.md and docs/*.md from the reference runs.

    python docs/update.py [--check] [--runs DIR] [PAGE ...]

`--check` writes nothing, and exits with 1 if a page differs or lacks a figure. Figures are drawn,
but their bytes are not compared. `--runs` names the folder of runs (runs/reference). A block is

    <!-- generated: KIND RUN ARGUMENT ... KEY=VALUE ... -->
    <!-- end -->

with each mark on a line of its own. RUN is a folder in the folder of runs. The kinds are:

    table RUN METRIC            methods by scenarios, with Monte Carlo errors and failure counts
    metrics RUN METRIC ...      a row for each scenario and method, a column for each metric
    ranking RUN                 the methods from the best down, with paired comparisons
    ratios RUN METHOD RIVAL ... METHOD's PEHE or RMSE over each rival's by scenario, and geometric
                                means; the rival `paper` is the best of Hu et al.'s twelve in each
                                scenario, and `others` the best of all other methods
    tails RUN METHOD            coverage in the lowest, middle and highest propensity subclass
    variance-ratios RUN         for a study with exhibits.baselines
    misspecification RUN        for a study with exhibits.right_models
    replications RUN ...        scenarios, methods, replications and failures, by run and n
    verdicts RUN                on the eight findings of Hu et al.
    parts RUN                   the same, with the rule and the verdict of each part
    readings RUN ...            verdicts and PEHE on the scenarios that these runs share
    exhibit RUN NAME            any table or figure of the run's report, by the name of its files
    figure RUN NAME             a figure of the report; it goes to docs/figures/RUN-NAME.png
    headline RUN                the main result in a few lines, and one figure

A METRIC is one of summary.parquet, or cpu_seconds. KEY=VALUE keeps the scenarios with that
setting, and methods=A,B those methods in that order; commas allow several values. These keys are
options instead:

    digits=2          decimals (table, metrics, ratios)
    errors=false      no Monte Carlo errors (table, metrics)
    transpose=true    scenarios in rows, or with false in columns (table)
    title="Words"     another title
    caption=false     the bare table or figure
    file=NAME         draw to docs/figures/NAME.png

For example: <!-- generated: table hu2021 coverage n=500 overlap=1,5 methods=aft_bart_np -->
"""

import argparse
import inspect
import os
import re
import shlex
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np

from simstudy.errors import InputError, unknown
from simstudy.papers.hu2021 import findings, readings, sections
from simstudy.papers.hu2021.paper import METHODS, Paper, labels
from simstudy.papers.hu2021.tables import subclass_coverage
from simstudy.papers.voinot import nuisances
from simstudy.render.page import exhibits
from simstudy.render.style import Figure
from simstudy.render.table import Table, count, markdown_text, with_error
from simstudy.report import build, metric_tables, ranking
from simstudy.report.ratios import ratio_table
from simstudy.report.run import Run

ROOT = Path(__file__).resolve().parent.parent
_OPTIONS = ("digits", "errors", "transpose", "title", "caption", "file")
# A fenced example matches first, and is left as it is.
_BLOCK = re.compile(
    r"^```.*?^```|^(?P<start><!-- generated:(?P<words>[^\n]*?)-->) *\n"
    r"(?:(?:(?!^<!-- generated:).)*?^(?P<end><!-- end -->))?",
    re.MULTILINE | re.DOTALL,
)

Items = Sequence[str | Table | Figure]


@cache
def _read(folder: Path) -> Run:
    """A replication of Hu et al. has the methods marked that they do not have."""
    run = Run.read(folder)
    paper = Paper.of(run)
    return replace(run, marked=paper.run.marked) if paper and paper.replicated else run


@dataclass
class Request:
    """The words of one block."""

    folder: Path
    name: str
    wanted: dict[str, list[str]] = field(default_factory=dict)
    options: dict[str, str] = field(default_factory=dict)

    def read(self, name: str) -> Run:
        return _read(self.folder / name).filtered(self.wanted)

    @property
    def run(self) -> Run:
        return self.read(self.name)

    @property
    def paper(self) -> Paper:
        return _paper(self.run)

    @property
    def digits(self) -> int | None:
        if not (text := self.options.get("digits", "0")).isdecimal():
            raise InputError(f"digits must be a whole number, not {text!r}")
        return int(text) if "digits" in self.options else None

    def flag(self, key: str) -> bool | None:
        if (text := self.options.get(key)) not in (None, "true", "false"):
            raise InputError(f"{key} must be true or false, not {text!r}")
        return None if text is None else text == "true"


def _paper(run: Run) -> Paper:
    if paper := Paper.of(run):
        return paper
    raise InputError("the run has none of the scenarios and methods of Hu et al.")


def _metric(run: Run, name: str) -> str:
    names = dict.fromkeys([*(key[2] for key in run.summary), "cpu_seconds"])
    known = [metric for metric in names if any(run.has(*pair, metric) for pair in run.pairs)]
    if name not in known:
        raise unknown("metric", name, known)
    return name


def table(ask: Request, metric: str) -> Items:
    run, errors = ask.run, ask.flag("errors") is not False
    return [
        metric_tables.metric_table(
            run, _metric(run, metric), ask.digits, errors, ask.flag("transpose")
        )
    ]


def metrics(ask: Request, first: str, *others: str) -> Items:
    run, names = ask.run, ",".join([first, *others]).split(",")
    chosen = [_metric(run, name) for name in names]
    return [metric_tables.metrics_table(run, chosen, ask.digits, ask.flag("errors") is not False)]


def ranked(ask: Request) -> Items:
    paper = Paper.of(ask.run)
    own = sections.rankings(paper) if paper and paper.replicated else []
    return [found.table(timed=False) for found in own or ranking.rankings(ask.run)]


def ratios(ask: Request, method: str, rival: str, *more: str) -> Items:
    run = ask.run
    papers = [label for label in labels(run).values() if label != method]
    size = "twelve" if len(papers) == len(METHODS) else f"{len(papers)} that were run"
    groups = {
        "paper": (f"the best of the paper's {size}", papers),
        "others": ("the best other method", [m for m in run.methods if m != method]),
    }
    for name in (method, *(r for r in (rival, *more) if r not in groups)):
        if name not in run.methods:
            raise unknown("method", name, run.methods)
    rivals = dict(groups.get(name, (name, [name])) for name in (rival, *more))
    return [ratio_table(run, method, rivals, 2 if ask.digits is None else ask.digits)]


def tails(ask: Request, method: str) -> Items:
    run, subclasses = ask.run, (1, 25, 50)
    rows = [
        [
            *run.key_cells(scenario),
            *(with_error(*subclass_coverage(run, scenario, method, k)[:2], 2) for k in subclasses),
        ]
        for scenario in run.scenarios
        if run.has(scenario, method, "coverage")
    ]
    header = [*run.varying, *(f"Subclass {k}" for k in subclasses)]
    return [Table("tails", f"Coverage of {method} (MCSE)", header, rows)]


def replications(ask: Request, *others: str) -> Items:
    rows = []
    for name in (ask.name, *others):
        run = ask.read(name)
        for n in run.levels("n"):
            part = run.where(n=n)
            sizes = map(count, (n, len(part.scenarios), len(part.methods)))
            rows.append([name, *sizes, part.replications(), *map(count, part.counts(part.pairs))])
    header = ["Run", "n", "Scenarios", "Methods", "Replications", "Fits", "Failed"]
    return [Table("replications", "The size of each run", header, rows)]


def compared_readings(ask: Request, *others: str) -> Items:
    return readings.tables([_paper(ask.read(name)) for name in (ask.name, *others)])


def exhibit(ask: Request, name: str) -> Items:
    found = _exhibits(ask.folder, ask.name, tuple((k, tuple(v)) for k, v in ask.wanted.items()))
    if name not in found:
        raise unknown("exhibit", name, found)
    return [found[name]]


@cache
def _exhibits(
    folder: Path, name: str, wanted: tuple[tuple[str, tuple[str, ...]], ...]
) -> dict[str, Table | Figure]:
    return exhibits(build.page(_read(folder / name).filtered(dict(wanted))).sections)


def _tables(items: Items) -> Items:
    return [item for item in items if isinstance(item, Table)]


KINDS: dict[str, Callable[..., Items]] = {
    "table": table,
    "metrics": metrics,
    "ranking": ranked,
    "ratios": ratios,
    "tails": tails,
    "variance-ratios": lambda ask: _tables(nuisances.variance_ratios(ask.run)),
    "misspecification": lambda ask: _tables(nuisances.misspecification(ask.run)),
    "replications": replications,
    "verdicts": lambda ask: [sections.verdict_table(ask.paper, findings.findings(ask.paper))],
    "parts": lambda ask: [sections.parts_table(findings.findings(ask.paper))],
    "readings": compared_readings,
    "exhibit": exhibit,
    "figure": exhibit,
    "headline": lambda ask: sections.headline(ask.paper),
}


def _parse(line: str, runs: Path) -> tuple[Request, Items]:
    try:
        words = shlex.split(line)
        kind, name, *arguments = (word for word in words if "=" not in word)
    except ValueError:
        raise InputError("expected KIND RUN ..., with any quotes closed") from None
    if kind not in KINDS:
        raise unknown("kind", kind, KINDS)
    ask = Request(runs, name)
    for key, _, value in (word.partition("=") for word in words if "=" in word):
        if key in _OPTIONS:
            ask.options[key] = value
        else:
            ask.wanted[key] = value.split(",")
    try:
        inspect.signature(KINDS[kind]).bind(ask, *arguments)
    except TypeError as error:
        raise InputError(f"{kind}: {error}") from None
    if not (items := KINDS[kind](ask, *arguments)):
        raise InputError("the run has nothing of this kind")
    return ask, items


def updated(page: Path, runs: Path, figures: Path) -> tuple[str, dict[Path, bytes]]:
    """A page's new text, and its figures."""
    drawn: dict[Path, bytes] = {}

    def markdown(ask: Request, item: str | Table | Figure) -> str:
        if isinstance(item, str):
            return markdown_text(item)
        item = replace(item, title=ask.options.get("title", item.title))
        captioned = ask.flag("caption") is not False
        if isinstance(item, Table):
            return (item.markdown() if captioned else item.markdown().partition("\n\n")[2]).strip()
        path = figures / f"{ask.options.get('file', f'{ask.name}-{item.name}')}.png"
        png = item.render(["png"])["png"]
        if drawn.setdefault(path, png) != png:
            raise InputError(f"another figure is also {path.name}; name this one with file=")
        title, link = markdown_text(item.title), Path(os.path.relpath(path, page.parent))
        caption = f"\n\n**{title}.** {markdown_text(item.caption)}".rstrip()
        return f"![{title}]({link.as_posix()}){caption if captioned else ''}"

    def block(match: re.Match[str]) -> str:
        if not match["start"]:
            return match[0]
        try:
            if not match["end"]:
                raise InputError("no <!-- end --> follows")
            ask, items = _parse(match["words"], runs)
            parts = [markdown(ask, item) for item in items]
        except InputError as error:
            line = match.string.count("\n", 0, match.start()) + 1
            raise InputError(f"{page.name}, line {line}: {error}") from None
        return "\n\n".join([match["start"], *parts, match["end"]])

    with np.errstate(over="ignore", invalid="ignore"):
        return _BLOCK.sub(block, page.read_text(encoding="utf-8")), drawn


def main(words: Sequence[str] | None = None, root: Path = ROOT) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pages", nargs="*", type=Path, metavar="PAGE")
    parser.add_argument("--check", action="store_true")
    parser.add_argument("--runs", type=Path, default=root / "runs" / "reference", metavar="DIR")
    given = parser.parse_args(words)
    faults = []
    for page in given.pages or [root / "README.md", *sorted(root.glob("docs/*.md"))]:
        try:
            text, drawn = updated(page.resolve(), given.runs, root / "docs" / "figures")
        except (InputError, OSError) as error:
            faults.append(str(error))
            continue
        changed = text != page.read_text(encoding="utf-8")
        if given.check:
            stale = [page] * changed + [path for path in drawn if not path.exists()]
            faults += [f"{path.name} is out of date; run make tables" for path in stale]
            continue
        for path, png in drawn.items():
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(png)
        if changed:
            page.write_text(text, encoding="utf-8")
            print(f"Updated {page.name}")
    for fault in faults:
        print(fault, file=sys.stderr)
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
