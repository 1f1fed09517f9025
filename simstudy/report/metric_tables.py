"""Tables of any run's metrics, by scenario and method."""

import re
from collections.abc import Callable, Sequence

from simstudy.metrics import registry
from simstudy.render.page import Block, Notice
from simstudy.render.table import Cell, Lines, Table, count, number, significant, with_error
from simstudy.report.run import Run, phrase, title_of
from simstudy.streams import digest
from simstudy.study.storage.manifest import metrics_of

_ERRORS = "Monte Carlo standard errors are in brackets."


def metric_cell(
    run: Run,
    scenario: str,
    method: str,
    metric: str,
    digits: int | None = None,
    errors: bool = True,
) -> Cell:
    if (scenario, method) not in run.planned:
        return Cell("")
    value, mcse, _ = run.value(scenario, method, metric)
    if digits is None and metric == "cpu_seconds":
        return Cell(significant(value, 2), {"": value, "mcse": mcse})
    digits = run.decimals(metric) if digits is None else digits
    return with_error(value, mcse, digits) if errors else number(value, digits)


def failure_note(run: Run) -> str:
    made, failed = run.counts(run.pairs)
    return (
        f" {failed:,} of the {made:,} fits failed, and have no value to average." if failed else ""
    )


def crossed(
    run: Run,
    name: str,
    title: str,
    caption: str,
    cell: Callable[[str, str], Cell],
    transpose: bool | None = None,
    truth: int | None = None,
    folded: bool = False,
) -> Table:
    """Methods in rows and scenarios in columns, or the reverse where scenarios are many.

    `truth` adds the true effects, with that many decimals.
    """
    labels = [run.label(method) for method in run.methods]
    cells = [[cell(scenario, method) for scenario in run.scenarios] for method in run.methods]
    if truth is not None:
        labels.insert(0, "True effect")
        cells.insert(0, [number(run.truth(scenario), truth) for scenario in run.scenarios])
    header: list[str | tuple[str, ...]]
    if len(run.scenarios) > max(8, len(labels)) if transpose is None else transpose:
        header = [*run.varying, *labels]
        columns = zip(run.scenarios, zip(*cells, strict=True), strict=True)
        rows = [[*run.key_cells(scenario), *column] for scenario, column in columns]
    else:
        header = ["Method"]
        header += [
            tuple(phrase({k: v}) for k, v in run.distinctions[s].items()) or title
            for s in run.scenarios
        ]
        rows = [[label, *row] for label, row in zip(labels, cells, strict=True)]
    caption = f"{caption} Replications: {run.replications()}.{failure_note(run)}{run.footnote}"
    return Table(name, title, header, rows, caption.strip(), folded)


def _file_name(metric: str) -> str:
    """A user's metric may be called like another exhibit, or have any letters in its name."""
    name = metric.replace("_", "-")
    if metric in registry.DESCRIPTIONS:
        return name
    plain = re.sub(r"[^a-z0-9-]", "", name.lower())[:60]
    return f"metric-{plain}" + ("" if plain == name else f"-{digest(metric)[:6]}")


def metric_table(
    run: Run,
    metric: str,
    digits: int | None = None,
    errors: bool = True,
    transpose: bool | None = None,
    folded: bool = False,
) -> Table:
    having = [m for m in run.methods if any(run.has(s, m, metric) for s in run.scenarios)]
    # Any other metric is missing only where fits failed, which the table should show.
    optional = metric in ("coverage", "width", "model_se") or metric not in registry.STANDARD
    view = run.only(methods=having) if optional else run
    digits = run.decimals(metric) if digits is None and metric != "cpu_seconds" else digits
    return crossed(
        view,
        _file_name(metric),
        title_of(metric),
        _ERRORS if errors and metric != "cpu_seconds" else "",
        lambda scenario, method: metric_cell(run, scenario, method, metric, digits, errors),
        transpose,
        digits if metric == "estimate" else None,
        folded,
    )


def metrics_table(
    run: Run, metrics: Sequence[str], digits: int | None = None, errors: bool = True
) -> Table:
    rows: Lines = []
    for scenario, method in run.pairs:
        made, failed = run.counts([(scenario, method)])
        cells = [metric_cell(run, scenario, method, metric, digits, errors) for metric in metrics]
        keys = [*run.key_cells(scenario), run.label(method)]
        rows.append([*keys, *cells, count(made - failed), count(failed)])
    return Table(
        "metrics",
        "Performance by scenario and method" if run.varying else "Performance",
        [*run.varying, "Method", *(title_of(metric) for metric in metrics), "Fits ok", "Failed"],
        rows,
        ((_ERRORS if errors else "") + run.footnote).strip(),
        folded=len(run.scenarios) > 1,
    )


def tabulated(run: Run) -> list[str]:
    metrics = ["estimate", *run.metrics] if run.target == "average" else [*run.metrics]
    if any(run.value(*pair, "unreached").value > 0 for pair in run.pairs):
        metrics.append("unreached")
    return metrics


def _gaps(run: Run, metric: str) -> list[Notice]:
    """An added metric can lack a value where the fit itself succeeded."""
    made, failed = run.counts(run.pairs)
    if not (lacking := made - failed - sum(run.value(*pair, metric).n_ok for pair in run.pairs)):
        return []
    text = f"{title_of(metric)} has no value for {lacking:,} of the {made - failed:,} fits that "
    text += "succeeded, and its means are over the rest."
    if metric in metrics_of(run.manifest):
        text += f" See the column {metric}_message of replications.parquet."
    return [Notice(text)]


def performance(run: Run) -> list[Block]:
    metrics = tabulated(run)
    named = dict.fromkeys([*metrics, *metrics_of(run.manifest)])
    added = [metric for metric in named if metric not in registry.STANDARD]
    blocks: list[Block] = [notice for metric in added for notice in _gaps(run, metric)]
    if len(run.scenarios) > 1:
        opened = (run.error, "bias", *added) if len(run.pairs) <= 400 else ()
        each = [metric_table(run, m, folded=m not in opened) for m in [*metrics, "cpu_seconds"]]
        blocks += sorted(each, key=lambda table: table.folded)
    return [*blocks, metrics_table(run, metrics)]
