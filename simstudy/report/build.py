"""Put a run's report together."""

import hashlib
import inspect
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

import simstudy
from simstudy.errors import InputError, counted
from simstudy.render.page import (
    INDEX,
    SUBJECTS,
    Block,
    Notice,
    Page,
    Section,
    is_current,
    write_page,
)
from simstudy.report import average, extensions, metric_tables, ranking, subclasses
from simstudy.report.design import design
from simstudy.report.run import Run
from simstudy.report.sweeps import sweeps
from simstudy.study.storage import manifest, tables
from simstudy.study.storage.store import refresh


def write(folder: Path, out: Path) -> Path:
    if (out / SUBJECTS).exists():
        raise InputError(f"{out} holds an analysis of a cohort; choose another folder with --out")
    refresh(folder)
    stored = [folder / manifest.FILE, *(folder / f"{name}.parquet" for name in tables.NAMES)]
    for path in stored:
        if not path.exists():
            raise InputError(
                f"{folder} has no {path.name}; if its run has just begun, try again soon"
            )
    functions = extensions.declared()
    source = _source(stored, functions)
    if is_current(out, source):
        return out / INDEX
    # A wild estimate can overflow when it is squared; it is then shown as infinite.
    with np.errstate(over="ignore", invalid="ignore"):
        return write_page(page(Run.read(folder), functions), out, source)


def _source(stored: Sequence[Path], functions: extensions.Declared) -> str:
    """A key that changes with the results, and with the code that shows them."""
    digest = hashlib.sha256(repr([simstudy.__version__, *functions]).encode())
    for path in stored:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    # As for Python's own cache, a source's size and time stand for its content.
    for status in map(Path.stat, sorted(_code(functions))):
        digest.update(f"{status.st_size} {status.st_mtime_ns};".encode())
    return digest.hexdigest()


def _code(functions: extensions.Declared) -> Iterator[Path]:
    folders = [Path(simstudy.__file__).with_name(name) for name in ("render", "metrics", "report")]
    for module in map(inspect.getmodule, functions.values()):
        if module and module.__file__:
            yield Path(module.__file__)
            folders += [Path(module.__file__).parent] if module.__package__ else []
    for folder in folders:
        yield from (path for path in folder.rglob("*.*") if "__pycache__" not in path.parts)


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


def page(run: Run, functions: extensions.Declared | None = None) -> Page:
    """The report, with what these extensions add to it; by default, those that are installed."""
    added = extensions.applied(extensions.declared() if functions is None else functions, run)
    run = replace(run, marked={label for extension in added for label in extension.marked})
    replication = any(extension.replication for extension in added)
    ranked = [found for extension in added for found in extension.rankings] or ranking.rankings(run)
    lead = [*_notices(run), *(block for extension in added for block in extension.lead)]
    parts: dict[str, Sequence[Block]] = {
        "Result": ranking.result(run, ranked, lead),
        "Design as run": design(run),
    }
    if ranked:
        parts["Performance"] = metric_tables.performance(run)
        parts["Accuracy against time"] = [ranking.cost_figure(run, ranked)]
        if run.target == "average":
            parts["Estimates"] = average.estimates(run)
            parts["Coverage"] = average.zip_plots(run)
        elif not replication:
            parts["Subclasses"] = subclasses.figures(run)
        for title, blocks in (item for extension in added for item in extension.sections.items()):
            parts[title] = [*parts.get(title, ()), *blocks]
        parts["Sweeps"] = sweeps(run, folded=replication)

    stored = run.manifest
    sizes = f"{counted(len(run.scenarios), 'scenario')}, {counted(len(run.methods), 'method')}"
    facts = f"{run.target.capitalize()} effects; {sizes}; replications: {run.replications()}."
    return Page(
        f"Study {stored['study']}" if stored["study"] else "Simulation study",
        f"{stored['description'].rstrip('.')}. {facts}" if stored["description"] else facts,
        [Section(title, blocks) for title, blocks in parts.items() if blocks],
    )
