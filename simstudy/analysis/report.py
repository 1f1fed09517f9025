"""The report of an analysis: its page, and the sections on the cohort and the average effect."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from simstudy.analysis import disclosure, export, figures, findings
from simstudy.analysis.balance import EXTREME, IMBALANCE
from simstudy.analysis.disclosure import FEW
from simstudy.analysis.findings import decimals, named
from simstudy.analysis.folder import check_folder, write_folder
from simstudy.analysis.question import AVERAGE_METHOD
from simstudy.analysis.record import AnalysisRecord
from simstudy.analysis.report_effects import MOST_LINES, individual_sections, interval_cell
from simstudy.cohort import ARMS
from simstudy.errors import counted, warn
from simstudy.follow_up import follow_up
from simstudy.methods.nuisance.weights import effective_size
from simstudy.render.page import INDEX, Block, Bullets, Notice, Page, Section
from simstudy.render.style import Figure, short
from simstudy.render.table import Cell, Lines, Table, count, number, percent


def write_report(
    analysis: AnalysisRecord,
    folder: Path,
    more: Mapping[str, tuple[pd.DataFrame, pd.DataFrame]] | None = None,
    tell: Callable[[list[str]], None] = warn,
) -> Path:
    """`more` holds further files of subjects, as their keys and results."""
    check_folder(folder, analysis.inputs)
    tables = {export.EFFECTS: (analysis.keys, analysis.effects)} if analysis.individual else {}
    subjects = {name: export.joined(*parts) for name, parts in {**tables, **(more or {})}.items()}
    if kept := write_folder(folder, page(analysis), subjects):
        tell([f"The earlier analysis has results that this one lacks, so it is kept in {kept}."])
    return folder / INDEX


def page(analysis: AnalysisRecord) -> Page:
    data, part = analysis.data, analysis.individual
    settings = ", ".join(
        f"{key}={disclosure.without_folders(value)}" for key, value in analysis.settings.items()
    )
    notes = map(disclosure.without_rows, data.notes)
    found = [
        findings.main_estimate(analysis),
        *(findings.individual_findings(part) if part else ()),
    ]
    summary: list[Block] = [
        Bullets(found),
        *map(Notice, findings.cautions(analysis)),
        "These are causal effects only if the covariates hold every confounder and were measured "
        "before treatment, and if censoring is independent given them. The data cannot show that.",
        Section("How the table was read", [Bullets([*findings.coding(analysis), *notes])]),
    ]
    sections = [
        Section("Summary", summary),
        *([_baseline(analysis), _overlap(analysis)] if data.cohort.names else []),
        _curves(analysis),
        _average(analysis),
        *(individual_sections(part, data) if part else []),
    ]
    source = f" of {analysis.source}" if analysis.source else ""
    return Page(
        f"The effect of {data.treatment.name} on survival",
        f"{counted(len(data.cohort), 'subject')}{source}; {settings}",
        sections,
    )


def _count(subjects: int) -> Cell:
    return (
        Cell(disclosure.shown_count(subjects)) if disclosure.is_few(subjects) else count(subjects)
    )


def _baseline(analysis: AnalysisRecord) -> Section:
    table, treated = analysis.balance.pooled_baseline.copy(), analysis.data.cohort.treatment
    hidden = disclosure.hidden_cells(table)
    # A difference would give a hidden cell away.
    table.loc[hidden.any(axis=1), ["smd", "smd_weighted"]] = np.nan

    def cell(row: Any, arm: str) -> Cell:
        n, mean, sd = (row[f"{arm}_{key}"] for key in ("n", "mean", "sd"))
        if not n:
            return Cell("–", {"mean": np.nan})
        if hidden[arm][row.name]:
            return Cell("withheld")
        if row["binary"]:
            have = round(n * mean)
            return Cell(f"{have:,} ({mean:.1%})", {"mean": mean, "count": have})
        digits = decimals(row["control_sd"], row["treated_sd"])
        return Cell(f"{mean:z.{digits}f} ({sd:.{digits}f})", {"mean": mean, "sd": sd})

    rows = [
        [row["covariate"], row["level"], *(cell(row, arm) for arm in ARMS)]
        + [number(row[key], 2, abs(row[key]) > IMBALANCE) for key in ("smd", "smd_weighted")]
        for _, row in table.iterrows()
    ]
    header: list[str | tuple[str, ...]] = [
        *("Covariate", "Level", f"Control (n = {np.sum(~treated):,})"),
        f"Treated (n = {treated.sum():,})",
        *(("Standardised difference", when) for when in ("before", "after")),
    ]
    caption = (
        "Mean (SD), or count (share), among those with a value. Differences are treated minus "
        "control over the pooled unweighted SD, before and after weighting by the inverse chance "
        f"of the arm received; those beyond {IMBALANCE:g} are bold."
    )
    if hidden.any(axis=None) or (table.level == disclosure.RARE).any():
        caption += (
            f" Levels of under {FEW} subjects are pooled. A cell that describes so few, or would "
            "reveal one that does, is withheld with its differences."
        )
    largest = table[["smd", "smd_weighted"]].abs().max(axis=1).dropna()
    shown = table.loc[largest.nlargest(MOST_LINES).index]
    labels = [short(f"{r.covariate}: {r.level}".removesuffix(": ")) for r in shown.itertuples()]
    plot = Figure(
        "balance", "Balance", partial(figures.differences, labels, shown),
        f"The {len(shown)} largest differences." if len(shown) < len(largest) else "",
        figures.height(len(shown)) + 0.25,
    )  # fmt: skip
    listed = Table("baseline", "Baseline by arm", header, rows, caption)
    return Section("Baseline", [listed, plot] if len(shown) else [listed])


def _propensities(analysis: AnalysisRecord) -> list[Block]:
    cohort, balance = analysis.data.cohort, analysis.balance
    rows: Lines = []
    for arm, name in enumerate(ARMS):
        member = cohort.treatment == arm
        score, weight = balance.propensity[member], balance.weights[member]
        effective = round(effective_size(weight))
        rows.append([
            name.capitalize(), count(len(score)), *map(number, np.quantile(score, [0, 0.5, 1])),
            percent(balance.extreme[member].mean()), number(weight.max(), 1), count(effective),
        ])  # fmt: skip
    header: list[str | tuple[str, ...]] = [
        *("Arm", "Subjects"),
        *(("Propensity", name) for name in ("least", "median", "greatest", "extreme")),
        *("Largest weight", "Effective size"),
    ]
    caption = (
        f"A propensity is extreme outside {EXTREME:g} to {1 - EXTREME:g}. The effective size is "
        "that of an unweighted arm with the same precision. The weights are bounded, as they are "
        f"in {AVERAGE_METHOD}."
    )
    return [
        Figure(
            "overlap", "Propensity by arm", partial(figures.overlap, cohort, balance),
            f"From the penalised logistic regression of {AVERAGE_METHOD}; the controls hang below "
            "the axis.", 2.4,
        ),
        Table("weights", "Propensities and weights", header, rows, caption),
    ]  # fmt: skip


def _overlap(analysis: AnalysisRecord) -> Section:
    balance = analysis.balance
    blocks = _propensities(analysis) if balance.weighted else []
    if len(balance.positivity):
        breaks = [
            [name, subjects, _count(control), _count(treated)]
            for name, subjects, control, treated in balance.positivity.itertuples(index=False)
        ]
        caption = (
            "These subjects are all, or nearly all, in one arm, so their outcome in the other is "
            "a model's guess. Restrict the cohort, or merge rare levels."
        )
        names = ["Covariate", "Subjects", "Control", "Treated"]
        blocks.append(Table("positivity", "Where positivity fails", names, breaks, caption))
    else:
        blocks.append(f"No level or range with {FEW} or more subjects is confined to one arm.")
    return Section("Overlap", blocks)


def _curves(analysis: AnalysisRecord) -> Section:
    cohort, balance = analysis.data.cohort, analysis.balance
    horizon, ends = analysis.average.estimand.at, follow_up(cohort)
    times = horizon * np.array([0, 0.25, 0.5, 0.75, 1])
    rows: Lines = []
    for arm, name in enumerate(ARMS):
        own = cohort.time[cohort.treatment == arm]
        at_risk = [_count(int(np.sum(own >= time))) for time in times]
        rows.append([name.capitalize(), "at risk", *at_risk, ""])
        for kind, arms in (("crude", balance.crude), ("adjusted", balance.weighted)):
            if not arms:
                continue
            curves = arms[arm]
            median = float(curves.quantile(0.5)[0])
            shown = (
                Cell(f"{median:.{decimals(median)}f}", {"": median})
                if median <= ends[arm]
                else "not reached"
            )
            rows.append(["", kind, *map(number, curves.survival(times)[0]), shown])
    header: list[str | tuple[str, ...]] = ["Arm", "Curve"]
    header += [*((analysis.data.time, f"{time:.5g}") for time in times), "Median"]
    plot = Figure(
        "survival", "Survival by arm",
        partial(figures.survival, ends, balance, horizon, analysis.data.time),
        "Kaplan-Meier curves, as observed and with each arm weighted to resemble the whole "
        "cohort, while enough are at risk. The dotted line is the horizon.", 2.9,
    )  # fmt: skip
    return Section("Survival", [plot, Table("at-risk", "Survival up to the horizon", header, rows)])


def _average(analysis: AnalysisRecord) -> Section:
    table, estimand = analysis.averages, analysis.average.estimand
    digits = decimals(*table[["estimate", "lower", "upper"]].bfill().iloc[0])
    rows = [
        [
            row["method"],
            row["description"],
            interval_cell(row["estimate"], row["lower"], row["upper"], k == 0, digits),
            number(row["se"], digits),
        ]
        for k, (_, row) in enumerate(table.iterrows())
    ]
    header = ["Estimator", "Kind", "Effect (95% interval)", "SE"]
    title = f"Effect on {named(estimand)}"
    caption = (
        "The first is the main estimate. A doubly robust estimator needs either its Cox outcome "
        "models, or its logistic treatment and Cox censoring models, to be right. Estimators "
        "without a formula for their error take it from "
        f"{counted(analysis.settings['resamples'], 'resample')}. The summary explains a dash."
    )
    limits, first = table[["estimate", "lower", "upper"]], list(table.index == 0)
    draw = partial(figures.intervals, list(map(short, table.method)), limits, first, title)
    return Section(
        "Average effect",
        [
            Table("average-effect", f"{title}, treated minus control", header, rows, caption),
            Figure(
                "estimators", "The estimators side by side", draw, "", figures.height(len(rows))
            ),
        ],
    )
