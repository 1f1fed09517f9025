"""Put a run's report together."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

import simstudy
from simstudy.errors import InputError
from simstudy.papers.hu2021 import sections as hu
from simstudy.papers.hu2021.paper import Paper
from simstudy.papers.voinot import nuisances
from simstudy.render.page import INDEX, Block, Notice, Page, Section, is_current, write_page
from simstudy.report import average, metric_tables, ranking, subclasses
from simstudy.report.design import design
from simstudy.report.run import Run, plural
from simstudy.report.sweeps import sweeps
from simstudy.study.storage import manifest, tables
from simstudy.study.storage.store import refresh

_SOURCES = (".py", ".html", ".csv")
#: `simstudy analyze` writes a page in the same form, and leaves this file beside it.
_ANALYSIS = ".subjects.json"


def write(folder: Path, out: Path) -> Path:
    if (out / _ANALYSIS).exists():
        raise InputError(f"{out} holds an analysis of a cohort; choose another folder with --out")
    refresh(folder)
    stored = [folder / manifest.FILE, *(folder / f"{name}.parquet" for name in tables.NAMES)]
    for path in stored:
        if not path.exists():
            raise InputError(
                f"{folder} has no {path.name}; if its run has just begun, try again soon"
            )
    code = (path for path in Path(simstudy.__file__).parent.rglob("*") if path.suffix in _SOURCES)
    source = _digest([*stored, *sorted(code)])
    if is_current(out, source):
        return out / INDEX
    # A wild estimate can overflow when it is squared; it is then shown as infinite.
    with np.errstate(over="ignore", invalid="ignore"):
        return write_page(page(read(folder)), out, source)


def _digest(paths: Sequence[Path]) -> str:
    digest = hashlib.sha256(simstudy.__version__.encode())
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def read(folder: Path) -> Run:
    """A run, with any methods marked that the paper it replicates does not have."""
    run = Run.read(folder)
    paper = Paper.of(run)
    return replace(run, marked=paper.run.marked) if paper and paper.replicated else run


def _notices(run: Run) -> list[Block]:
    made, failed = run.counts(run.pairs)
    planned = sum(run.planned[pair] for pair in run.pairs)
    notices: list[Block] = []
    if made < planned:
        early = any(series["target_mcse"] for series in run.manifest["series"])
        why = "A target_mcse can end a scenario early" if early else "The run is not finished"
        notices.append(Notice(f"{why}: {made:,} of the {planned:,} planned fits are stored."))
    if failed:
        text = f"{failed:,} of {made:,} fits failed; the causes are under Failures."
        notices.append(Notice(f"{text} Means are over the fits that succeeded."))
    return notices


def rankings(run: Run) -> list[ranking.Ranking]:
    """A replication of Hu et al. is ranked on their main scenarios, at each n."""
    paper = Paper.of(run)
    return (hu.rankings(paper) if paper and paper.replicated else []) or ranking.rankings(run)


def page(run: Run) -> Page:
    paper = Paper.of(run)
    replicated = paper if paper and paper.replicated else None
    ranked = rankings(run)
    lead = [*_notices(run), *(hu.verdict_summary(replicated) if replicated and ranked else [])]
    parts: dict[str, Sequence[Block]] = {
        "Result": ranking.result(run, ranked, lead),
        "Design as run": design(run),
    }
    if ranked:
        parts["Performance"] = metric_tables.performance(run)
        parts["Accuracy against time"] = [ranking.cost_figure(run, ranked)]
        if run.target == "average":
            parts["Estimates"] = average.estimates(run)
            parts["Misspecification"] = nuisances.misspecification(run)
            parts["Variance ratios"] = nuisances.variance_ratios(run)
            parts["Coverage"] = average.zip_plots(run)
        elif replicated:
            parts["The paper's findings"] = hu.findings(replicated)
            parts["The paper's tables and figures"] = hu.exhibits(replicated)
        else:
            parts["Subclasses"] = subclasses.figures(run)
        parts["Against the published numbers"] = hu.comparison(paper) if paper else []
        parts["Sweeps"] = sweeps(run, folded=bool(replicated))

    stored = run.manifest
    sizes = f"{plural(len(run.scenarios), 'scenario')}, {plural(len(run.methods), 'method')}"
    facts = f"{run.target.capitalize()} effects; {sizes}; replications: {run.replications()}."
    return Page(
        f"Study {stored['study']}" if stored["study"] else "Simulation study",
        f"{stored['description'].rstrip('.')}. {facts}" if stored["description"] else facts,
        [Section(title, blocks) for title, blocks in parts.items() if blocks],
    )
