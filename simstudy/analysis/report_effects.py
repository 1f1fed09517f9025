"""The report's sections on individual effects, their modifiers, and subgroups."""

from functools import partial

import numpy as np

from simstudy.analysis import figures
from simstudy.analysis.disclosure import FEW, singles_out
from simstudy.analysis.draws import MIXED, Convergence
from simstudy.analysis.export import EFFECTS
from simstudy.analysis.findings import decimals, named, subgroup_findings, with_interval
from simstudy.analysis.fitting import unreached_notes
from simstudy.analysis.individual import Heterogeneity, Individual
from simstudy.analysis.tree import LEVEL, THRESHOLD
from simstudy.errors import counted
from simstudy.io.data import Data
from simstudy.render.page import Block, Bullets, Notice, Section
from simstudy.render.style import Figure, short
from simstudy.render.table import Cell, Lines, Table, count, number, percent

#: The most rows that a figure lists.
MOST_LINES = 30
_PANELS = 4
_LINE = ("coefficient", "lower", "upper", "excludes_zero")


def interval_cell(
    estimate: float, lower: float, upper: float, strong: bool, digits: int | None = None
) -> Cell:
    numbers = {"": estimate, "lower": lower, "upper": upper}
    return Cell(with_interval(estimate, lower, upper, digits=digits), numbers, strong)


def individual_sections(part: Individual, data: Data) -> list[Section]:
    title = f"Effect on {named(part.model.estimand)}"
    sections = [_effects(part, title)]
    if found := part.heterogeneity:
        sections += [_modifiers(part, found, data, title), _subgroups(part, found, title)]
    return sections


def _effects(part: Individual, title: str) -> Section:
    table = part.table.dropna(subset="effect")
    blocks: list[Block] = [
        f"Each subject's effect is the difference between their two predictions by "
        f"{part.model.method}. {EFFECTS} has them all, in the order of the input.",
        *map(Notice, unreached_notes(part.table)),
    ]
    if not part.remnant:
        caption = "This method gives no interval for a single subject."
        if "lower" in table:
            caption = (
                "With the 95% intervals of evenly spaced subjects. The interval lies above zero "
                f"for {(table.lower > 0).mean():.1%} of all, and below it for "
                f"{(table.upper < 0).mean():.1%}."
            )
        caption += " Estimates vary even where true effects do not."
        draw = partial(figures.effects, table, title)
        blocks.append(Figure("effects", "Individual effects", draw, caption, 2.8))
    if part.convergence:
        blocks.append(_convergence(part.convergence))
    return Section("Individual effects", blocks)


def _convergence(check: Convergence) -> Section:
    digits = decimals(check.noise, check.spread)
    text = (
        "The method was fitted twice, independently. "
        f"{'The fits agree' if check.converged else 'The fits do not agree'}: split R-hat is "
        f"{check.rhat_mean:.3f} for the mean effect, and above {MIXED:g} for {check.unmixed:.1%} "
        f"of subjects (at most 10% passes). A subject's effect has a Monte Carlo error of "
        f"{check.noise:.{digits}f}, against a posterior SD of {check.spread:.{digits}f}."
    )
    draw = partial(figures.convergence, check)
    return Section("Convergence", [text, Figure("convergence", "The two fits", draw, "", 2.2)])


def _source(part: Individual) -> str:
    if not part.draws:
        return f"There are no intervals: {part.undrawn}."
    if part.subsample is None:
        return f"Intervals come from {part.draws:,} posterior draws of the two fits."
    return (
        f"Intervals come from refits to {part.draws:,} subsamples of {part.subsample:,} subjects, "
        "rescaled to the cohort's size. They hold the method's noise, but not its bias."
    )


def _modifiers(part: Individual, found: Heterogeneity, data: Data, title: str) -> Section:
    terms: list[tuple[str, str]] = []
    for covariate in data.encoding.covariates:
        own = [f"{label} against {covariate.labels[0]}" for label in covariate.labels[1:]]
        own = own if covariate.keys else ["one unit more"]
        terms += [(covariate.name, text) for text in own + ["missing"] * bool(covariate.missing)]
    # The coefficient of a rare level is nearly its few subjects' own outcome.
    table = found.modifiers[[not singles_out(column) for column in data.cohort.x.T]]
    rows: Lines = [
        [*terms[j], interval_cell(*(row[key] for key in _LINE))]
        for j, (_, row) in zip(table.index, table.iterrows(), strict=True)
    ]
    tested = int(table.lower.notna().sum())
    caption = f"One linear regression of the effects on all covariates. {_source(part)}"
    if tested:
        caption += (
            f" Of {counted(tested, 'interval')}, {table.excludes_zero.sum()} exclude zero (bold); "
            f"chance alone would give about {0.05 * tested:.1f}."
        )
    if hidden := len(terms) - len(table):
        caption += f" Left out, as about fewer than {FEW} subjects: {counted(hidden, 'term')}."
    header = ["Covariate", "Comparison", "Change in the effect (95% interval)"]
    if "robust_coefficient" in table:
        header.append("The same, doubly robust")
        for cells, (_, row) in zip(rows, table.iterrows(), strict=True):
            cells.append(interval_cell(*(row[f"robust_{key}"] for key in _LINE)))
        caption += (
            " A method that shrinks effects together also shrinks their modifiers. The last column "
            "regresses the doubly robust scores instead, which are noisy but not shrunk."
        )

    scaled = table[["coefficient", "lower", "upper"]].mul(table.sd, axis=0)
    order = list(scaled.coefficient.abs().dropna().nlargest(MOST_LINES).index)
    blocks: list[Block] = [
        "An effect on this scale can differ between subjects even under one hazard ratio, since "
        "those at higher risk have more to gain or lose.",
        Table("modifiers", "Effect modifiers", header, rows, caption),
    ]
    if (given := int(part.table.effect.notna().sum())) < len(part.table):
        blocks.insert(0, Notice(f"From here on, only the {given:,} subjects with an effect count."))
    if not order:
        return Section("Effect modifiers", blocks)
    labels, strong = [short(table.term[j]) for j in order], list(table.excludes_zero.loc[order])
    forest = partial(
        figures.intervals, labels, scaled.loc[order], strong, "Change in the effect for one SD"
    )
    panels = {table.term[j]: j for j in order[:_PANELS]}
    caption = (
        f"Subjects in {len(found.groups.effect)} groups at the percentiles of their effects: each "
        "group's mean effect against its mean of the strongest modifiers."
    )
    if drawn := found.groups.draws.shape[1]:
        caption += f" In grey, {drawn} {'subsamples' if part.subsample else 'posterior draws'}."
    scatter = partial(figures.groups, found.groups, panels, title)
    blocks += [
        Figure("modifier-sizes", "Modifiers by size", forest, "", figures.height(len(order))),
        Figure("subgroup-plot", "Subgroup plot", scatter, caption, 4.4 if len(panels) > 3 else 2.6),
    ]
    return Section("Effect modifiers", blocks)


def _subgroups(part: Individual, found: Heterogeneity, title: str) -> Section:
    nodes = found.tree.nodes
    digits = decimals(*nodes.effect, *nodes.lower, *nodes.upper)

    def verdict(depth: int, p: float) -> str:
        if not depth or np.isnan(p):
            return "not tested" if depth else ""
        return "yes" if p <= LEVEL else "no"

    rows = [
        [
            row["rule"],
            count(row["n"]),
            interval_cell(row["effect"], row["lower"], row["upper"], row["supported"], digits),
            number(row["p"]),
            verdict(row["depth"], row["p"]),
        ]
        for _, row in nodes.iterrows()
    ]
    header = ["Node", "Subjects", "Mean effect (95% interval)", "Adjusted p", "Supported"]
    caption = (
        f"{_source(part)} A node's interval ignores the search for it, and p does not: it compares "
        "the split that made the node with the clearest of all possible splits in each draw. A "
        f"split is supported if p ≤ {LEVEL:g} for it and for those above it."
    )
    if part.subsample:
        caption += " p is the larger of that and the same test of the doubly robust scores."
    changes: Lines = [
        [percent(threshold), ", ".join(names) or "none", count(leaves), percent(explained)]
        for threshold, names, leaves, explained in found.tree.thresholds.itertuples(index=False)
    ]
    about = (
        "A regression tree of the estimated effects, with covariates added while each raises R² "
        f"by {THRESHOLD:.0%}. Such a tree finds splits in noise too; only those in blue are "
        "supported."
    )
    draw = partial(figures.tree, nodes, title)
    return Section(
        "Subgroups",
        [
            Bullets(subgroup_findings(part)),
            Figure("tree", "Fit the fit", draw, about, figures.height(len(nodes)) + 0.2),
            Table("nodes", "The tree's nodes", header, rows, caption),
            Table(
                "thresholds", "How the tree changes with the threshold",
                ["Least gain in R²", "Covariates, in order of entry", "Leaves", "R²"], changes,
            ),
        ],
    )  # fmt: skip
