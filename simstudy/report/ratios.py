"""One method's error over that of rivals, scenario by scenario."""

from collections.abc import Mapping, Sequence
from functools import partial

from simstudy.metrics.contrasts import Estimate, average, ratio
from simstudy.render.table import Cell, Table, rounded, with_bounds
from simstudy.report import paired
from simstudy.report.metric_tables import failure_note, metric_cell
from simstudy.report.run import Run, title_of


def _cell(log: Estimate, digits: int, strong: bool = False) -> Cell:
    lower, upper = map(ratio, log.interval())
    return with_bounds(ratio(log.value), lower, upper, partial(rounded, digits=digits), strong)


def ratio_table(
    run: Run, method: str, rivals: Mapping[str, Sequence[str]], digits: int = 2
) -> Table:
    """`rivals` names groups of methods; each scenario's rival is the best of a group there."""
    run = run.only(s for s in run.scenarios if run.has(s, method))
    error, keys = title_of(run.error), run.varying or [""]
    logs: dict[str, list[Estimate]] = {name: [] for name in rivals}
    rows = []
    for scenario in run.scenarios:
        row: list[str | Cell] = [*(run.key_cells(scenario) or [""])]
        row.append(metric_cell(run, scenario, method, run.error))
        for name, group in rivals.items():
            errors = {m: run.value(scenario, m, run.error).value for m in group}
            best = min(
                filter(partial(run.has, scenario), group), key=errors.__getitem__, default=""
            )
            if best:
                logs[name].append(paired.log_ratio(run, scenario, method, best))
            row.append(_cell(logs[name][-1], digits) if best else Cell("–"))
            row += [run.label(best)] if len(group) > 1 else []
        rows.append(row)
    header = [*keys, f"{error} (MCSE)"]
    last: list[str | Cell] = [Cell("Geometric mean", strong=True), *[""] * len(keys)]
    for name, group in rivals.items():
        which = len(group) > 1
        header += [f"Over {name}", *["Best method"] * which]
        last += [_cell(average(logs[name]), digits, True) if logs[name] else Cell("–")]
        last += [""] * which
    caption = "Ratios are paired by replication, with 95% intervals; below 1 is better."
    if any(len(group) > 1 for group in rivals.values()):
        caption += " A best method is picked in each scenario after the fact."
    shown = run.only(methods=dict.fromkeys([method, *(m for g in rivals.values() for m in g)]))
    return Table(
        "ratios",
        f"{error} of {method} over that of other methods",
        header,
        [*rows, last] if len(rows) > 1 else rows,
        f"{caption} Replications: {shown.replications()}.{failure_note(shown)}",
    )
