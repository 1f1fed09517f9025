"""Tables of any run's metrics, by scenario and method."""

from collections.abc import Callable, Sequence

from simstudy.render.table import Cell, Lines, Table, count, number, significant, with_error
from simstudy.report.run import NAMES, Run, phrase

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
    if digits is None:
        digits = 3 if metric in ("coverage", "relative_bias", "unreached") else run.digits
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


def metric_table(
    run: Run,
    metric: str,
    digits: int | None = None,
    errors: bool = True,
    transpose: bool | None = None,
    folded: bool = False,
) -> Table:
    having = [m for m in run.methods if any(run.has(s, m, metric) for s in run.scenarios)]
    view = run.only(methods=having) if metric in ("coverage", "width", "model_se") else run
    digits = (
        run.digits if digits is None and metric in ("estimate", "width", "model_se") else digits
    )
    return crossed(
        view,
        metric.replace("_", "-"),
        NAMES[metric],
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
        [*run.varying, "Method", *(NAMES[metric] for metric in metrics), "Fits ok", "Failed"],
        rows,
        ((_ERRORS if errors else "") + run.footnote).strip(),
        folded=len(run.scenarios) > 1,
    )


def performance(run: Run) -> list[Table]:
    metrics = ["estimate", *run.metrics] if run.target == "average" else [*run.metrics]
    if any(run.value(*pair, "unreached").value > 0 for pair in run.pairs):
        metrics.append("unreached")
    if len(run.scenarios) == 1:
        return [metrics_table(run, metrics)]
    opened = (run.error, "bias") if len(run.pairs) <= 400 else ()
    each = [metric_table(run, m, folded=m not in opened) for m in [*metrics, "cpu_seconds"]]
    return [*sorted(each, key=lambda table: table.folded), metrics_table(run, metrics)]
