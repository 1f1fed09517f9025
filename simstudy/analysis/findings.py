"""An analysis in sentences, for the terminal and for the top of the report."""

import math

import numpy as np

from simstudy.analysis import fitting
from simstudy.analysis.averages import COMPARED
from simstudy.analysis.balance import EXTREME, IMBALANCE
from simstudy.analysis.disclosure import shown_count
from simstudy.analysis.draws import MIXED
from simstudy.analysis.individual import Individual
from simstudy.analysis.record import AnalysisRecord
from simstudy.cohort import ARMS
from simstudy.errors import counted
from simstudy.estimands import Estimand
from simstudy.io.layout import some

#: A horizon rests on too few if under this many of an arm are followed up to it.
_FEW_FOLLOWED = 10


def named(estimand: Estimand) -> str:
    if estimand.kind == "quantile":
        return "median survival" if estimand.name == "median" else f"the {estimand.at:g} quantile"
    return f"{'RMST up to' if estimand.kind == 'rmst' else 'survival at'} {estimand.at:.10g}"


def decimals(*values: float) -> int:
    """Enough to give the largest of these three significant digits."""
    largest = max((abs(value) for value in values if math.isfinite(value)), default=0.0)
    return min(max(2 - math.floor(math.log10(largest)), 0), 12) if largest else 2


def with_interval(
    estimate: float, lower: float, upper: float, label: str = "", digits: int | None = None
) -> str:
    digits = decimals(estimate, lower, upper) if digits is None else digits
    if math.isnan(estimate):
        return "–"
    if math.isnan(lower):
        return f"{estimate:z.{digits}f}"
    return f"{estimate:z.{digits}f} ({label}{lower:z.{digits}f} to {upper:z.{digits}f})"


def coding(analysis: AnalysisRecord) -> list[str]:
    data = analysis.data
    cohort, treatment, event = data.cohort, data.treatment, data.event
    treated, events = int(cohort.treatment.sum()), int(cohort.event.sum())

    def levels(labels: tuple[str, ...]) -> str:
        return some(map(repr, labels), 10)

    censored = f"censored: {levels(event.no)} ({len(cohort) - events:,})"
    names = [covariate.name for covariate in data.encoding.covariates]
    return [
        f"Treated: {treatment.name} is {levels(treatment.yes)} ({counted(treated, 'subject')}); "
        f"control: {levels(treatment.no)} ({len(cohort) - treated:,}).",
        f"Event: {event.name} is {levels(event.yes)} ({counted(events, 'subject')}); "
        f"{censored if event.no else 'nobody is censored'}.",
        f"Covariates: {some(names, 60)}." if names else "No covariates, so nothing is adjusted.",
    ]


def main_estimate(analysis: AnalysisRecord) -> str:
    average, first = analysis.average, analysis.averages.iloc[0]
    figure = with_interval(average.estimate, average.lower, average.upper, "95% interval ")
    if math.isnan(average.estimate):
        return f"There is no doubly robust average effect on {named(average.estimand)}."
    unit = f", in the unit of {analysis.data.time!r}" if average.estimand.kind == "rmst" else ""
    how = f" ({COMPARED[first.method]})" if first.description == COMPARED.get(first.method) else ""
    return (
        f"Average effect on {named(average.estimand)}, treated minus control: {figure}{unit}. "
        f"Estimator: {first.method}{how}."
    )


def individual_findings(part: Individual) -> list[str]:
    estimand, effect = part.model.estimand, part.table.effect.dropna()
    lines = fitting.unreached_notes(part.table)
    if part.remnant:
        advice = "A lower quantile, or RMST, may be within reach for everyone."
        return [*lines, f"The others are a selected group, so they are not summarised. {advice}"]
    if len(effect):
        low, middle, high = np.quantile(effect, [0.05, 0.5, 0.95])
        digits = decimals(low, high)
        lines.insert(
            0,
            f"Individual effects on {named(estimand)} ({part.model.method}): the middle 90% of "
            f"the estimates run from {low:z.{digits}f} to {high:z.{digits}f}, around "
            f"{middle:z.{digits}f}.",
        )
    if part.average and estimand.horizon is None and not math.isnan(part.average.estimate):
        mean = with_interval(part.average.estimate, part.average.lower, part.average.upper)
        lines.append(f"Their mean is {mean}.")
    return lines + subgroup_findings(part)


def subgroup_findings(part: Individual) -> list[str]:
    if part.heterogeneity is None:
        return ["No subgroups were sought: that needs covariates, and enough subjects' effects."]
    if not part.heterogeneity.tree.tested:
        return ["Subgroups could not be tested, so none is claimed."]
    groups = part.heterogeneity.tree.subgroups
    digits = decimals(*groups.lower, *groups.upper)
    return [
        f"Supported subgroup, {row['rule']} ({counted(row['n'], 'subject')}): effect "
        f"{with_interval(row['effect'], row['lower'], row['upper'], digits=digits)}."
        for _, row in groups.iterrows()
    ] or ["The data support no subgroups: no split of the cohort stands out from chance."]


def _adjustment(analysis: AnalysisRecord) -> list[str]:
    """A large move is what confounding looks like, and also a covariate from after baseline."""
    average, table = analysis.average, analysis.averages
    crude = table.estimate[table.method == "km"]
    if not (abs(crude - average.estimate) > 2 * average.se).any():
        return []
    digits = decimals(average.estimate, crude.iloc[0])
    return [
        f"Adjusting moves the estimate from {crude.iloc[0]:z.{digits}f} (km) to "
        f"{average.estimate:z.{digits}f}. The arms differ most in "
        f"{', '.join(analysis.balance.drivers[:3])}. Leave out any covariate that was measured "
        "after treatment began, since it hides the effect; in a randomised trial, suspect that."
    ]


def cautions(analysis: AnalysisRecord) -> list[str]:
    """Whatever makes the estimates doubtful."""
    balance, cohort, average = analysis.balance, analysis.data.cohort, analysis.average
    lines = _adjustment(analysis)
    if len(breaks := balance.positivity):
        listed = (
            f"{subjects} ({shown_count(control)} control, {shown_count(treated)} treated)"
            for _, subjects, control, treated in breaks.itertuples(index=False)
        )
        lines.append(
            f"Positivity fails, so effects rest on extrapolation, where {some(listed, 6)}."
        )
    if (extreme := float(balance.extreme.mean())) > 0.05:
        lines.append(
            f"Overlap is weak: {extreme:.0%} of subjects have a propensity outside {EXTREME:g} to "
            f"{1 - EXTREME:g}. It depends most on {', '.join(balance.drivers[:3])}."
        )
    # Chance alone leaves differences of this size in a small cohort.
    chance = 2 * math.sqrt(sum(1 / np.sum(cohort.treatment == arm) for arm in (0, 1)))
    uneven = balance.baseline.covariate[
        balance.baseline.smd_weighted.abs() > max(IMBALANCE, chance)
    ]
    if len(uneven):
        lines.append(f"Weighting leaves the arms unbalanced in {some(dict.fromkeys(uneven), 8)}.")
    for arm, name in enumerate(ARMS):
        followed = int(np.sum(cohort.time[cohort.treatment == arm] >= average.estimand.at))
        if followed < _FEW_FOLLOWED:
            lines.append(f"Under {_FEW_FOLLOWED} of the {name} arm are left at the horizon.")
    if (unfollowed := average.diagnostics.get("unfollowed", 0.0)) > 0.05:
        lines.append(
            f"{unfollowed:.0%} of subjects have almost no chance of being followed to the horizon; "
            "a shorter one is safer."
        )
    for note, methods in analysis.averages.groupby("note", sort=False).method:
        if note:
            lines.append(f"{', '.join(methods)}: {note}.")
    if analysis.unfitted:
        method = analysis.settings["method"]
        lines.append(f"There are no individual effects. {method}: {analysis.unfitted}.")
    if part := analysis.individual:
        if part.undrawn and not part.remnant:
            lines.append(f"Modifiers and subgroups have no intervals: {part.undrawn}.")
        if (check := part.convergence) and not check.converged:
            lines.append(
                f"The chains have not converged: R-hat is {check.rhat_mean:.2f} for the mean "
                f"effect, and above {MIXED:g} for {check.unmixed:.0%} of subjects. Raise the "
                "method's burn_in and draws, or for stack its restarts, as in --set restarts=12."
            )
    return lines


def summary(analysis: AnalysisRecord) -> list[str]:
    part = analysis.individual
    return [
        *coding(analysis),
        "",
        main_estimate(analysis),
        *(individual_findings(part) if part else ()),
        *(f"Caution: {line}" for line in cautions(analysis)),
    ]
