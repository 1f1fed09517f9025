"""The design as it was run, in the order of Morris, White and Crowther's ADEMP."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from simstudy.errors import counted
from simstudy.metrics import registry
from simstudy.render.page import Block, Bullets, CodeBlock, Section
from simstudy.render.table import Lines, Table, count, number, percent
from simstudy.report import subclasses
from simstudy.report.metric_tables import tabulated
from simstudy.report.run import SHARES, Run, listed, phrase
from simstudy.scenarios.model import case_name
from simstudy.study.command import spelt
from simstudy.study.storage.manifest import estimand_of, metrics_of

_BETTER = {"lower": " Lower is better.", "higher": " Higher is better."}
#: What a scenario without formulas records of itself.
_RECORDED: dict[str, tuple[str, Callable[[Any], str]]] = {
    "covariates": ("covariates given to methods", ", ".join),
    "files": ("cohorts", lambda hashes: counted(len(hashes), "file")),
    "truth_cohorts": ("true average effect", lambda k: f"the mean over {counted(k, 'cohort')}"),
}
_MCSE = (
    "Monte Carlo standard errors (MCSE) are taken across replications, by the delta method for "
    "ratios and roots. All methods of a replication see the same cohort."
)


def _leaves(node: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    """Nested settings as (dotted path, text)."""
    if isinstance(node, list) and any(isinstance(item, Mapping) for item in node):
        node = dict(enumerate(node, 1))
    if not isinstance(node, Mapping):
        text = f"[{', '.join(map(case_name, node))}]" if isinstance(node, list) else case_name(node)
        yield ".".join(path), text
    elif isinstance(node.get("cases"), Mapping):
        for case, value in node["cases"].items():
            for inner, text in _leaves(value, path):
                yield f"{inner} ({node.get('by')}={case})", text
    else:
        for key, value in node.items():
            if key == "_target_":
                yield ".".join(path), str(value).rpartition(".")[2]
            elif value is not None:
                yield from _leaves(value, (*path, str(key)))


def scenarios_table(run: Run) -> Table:
    rows: Lines = []
    for scenario in run.scenarios:
        own = run.only([scenario])
        # The method with the most fits has seen the most cohorts.
        method = max(own.methods, key=lambda m: run.counts([(scenario, m)])[0])
        shares = [run.fits.of(scenario, method, share) for share in SHARES]
        if run.target == "average":
            truth = run.truth(scenario)
        else:
            truth = _mean(max((run.good(scenario, m, "truth") for m in own.methods), key=len))
        rows.append(
            [
                *run.key_cells(scenario),
                number(truth, run.digits),
                *(percent(_mean(share)) for share in shares),
                count(len(shares[0])),
                count(max(run.planned[pair] for pair in own.pairs)),
                scenario,
            ]
        )
    realised = ["Treated", "Censored", "Extreme propensity"]
    header = [*run.varying, "Mean true effect", *realised, "Replications", "Planned", "scenario_id"]
    caption = (
        "Shares of subjects, as realised over the replications. An extreme propensity is a true "
        "one outside 0.1 to 0.9."
    )
    return Table("scenarios", "Scenarios", header, rows, caption, folded=len(rows) > 12)


def _mean(values: Any) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan


def _models_table(run: Run) -> Table:
    records = [run.manifest["scenarios"][scenario] for scenario in run.scenarios]
    parts: dict[tuple[str, ...], None] = {}
    for name, model in dict.fromkeys((record["name"], record["model"]) for record in records):
        parts |= {(name, *leaf): None for leaf in _leaves(run.manifest["models"][model])}
    for record in records:
        for key, (part, text) in _RECORDED.items():
            parts |= {(record["name"], part, text(record[key])): None} if key in record else {}
    rows = list(parts)
    header = ["Scenario", "Part", "Definition"]
    return Table("models", "The models that generate the data", header, rows, "", folded=True)


def _methods_table(run: Run) -> Table:
    rows = [
        [
            run.label(record["label"]),
            record["config"]["method"],
            ", ".join(f"{key}={text}" for key, text in _leaves(record["resolved"]) if key),
        ]
        for record in run.manifest["methods"].values()
    ]
    caption = f"Every setting, defaults included.{run.footnote}"
    return Table("methods", "Methods", ["Label", "Method", "Settings"], rows, caption, folded=True)


def _causes(run: Run, name: str, title: str, column: str, kept: Any) -> Table:
    """Messages that differ only in their numbers are counted together."""
    fits = run.fits.frame.loc[kept, ["scenario_id", "method", "status", "replication", column]]
    fits = fits.astype({column: str})
    cause = fits[column].str.replace(r"\d[\d.,e+-]*", "", regex=True)
    rows: Lines = []
    for (method, status, _), same in fits.groupby(["method", "status", cause], observed=True):
        first = same.iloc[0]
        sizes = [count(len(same)), count(same.scenario_id.nunique())]
        example = [first[column], first.scenario_id, count(first.replication)]
        rows.append([run.label(str(method)), str(status), *sizes, *example])
    examples = [("First case", text) for text in ("Message", "scenario_id", "Replication")]
    header: list[str | tuple[str, ...]] = ["Method", "Status", "Fits", "Scenarios", *examples]
    caption = "To repeat a fit with its traceback, use simstudy replay."
    return Table(name, title, header, rows, caption, column == "warning" or len(rows) > 12, 100)


def _failures(run: Run) -> list[Block]:
    made, failed = run.counts(run.pairs)
    frame = run.fits.frame
    blocks: list[Block] = [f"{failed:,} of {counted(made, 'fit')} failed."]
    if failed:
        blocks.append(_causes(run, "failures", "Failed fits", "message", ~frame.ok))
    if (warned := frame.warning.notna() & (frame.warning != "")).any():
        blocks.append(_causes(run, "warnings", "Fits that gave a warning", "warning", warned))
    return blocks


def _estimands(run: Run) -> str:
    words = {"rmst": "restricted mean survival time to", "survival": "survival probability at"}
    estimands = dict.fromkeys(estimand_of(run.manifest["scenarios"][s]) for s in run.scenarios)
    names = [
        f"{words[e.kind]} {e.at:g}"
        if e.kind in words
        else ("median" if e.name == "median" else f"{e.at:g} quantile of") + " survival time"
        for e in estimands
    ]
    whose = "given each subject's covariates" if run.target == "individual" else "in the population"
    return f"The difference, treated minus control, in {listed(names, 12)}, {whose}."


def _measure(run: Run, metric: str) -> str:
    found = registry.describe(metric)
    sentence = found.sentence
    if metric not in registry.DESCRIPTIONS and (record := metrics_of(run.manifest).get(metric)):
        source = ", ".join(filter(None, [record["source"], phrase(record.get("settings", {}))]))
        sentence = f"{record.get('description', '')} The mean over fits of {source}.".strip()
    best = "" if found.aim is None else f" It should be near {found.aim:g}."
    return f"{found.title}: {sentence}{_BETTER.get(found.direction or '', best)}"


def _measures(run: Run) -> list[Block]:
    metrics, notes = tabulated(run), []
    if run.target == "individual":
        test_n = run.manifest.get("test_n")
        whom = f"a test set of {test_n:,} fresh subjects" if test_n else "the cohort's own subjects"
        notes.append(f"Each fit is scored on {whom}.")
        if subclasses.stratified(run):
            metrics += [metric for metric in subclasses.METRICS if metric not in metrics]
            notes.append(
                "Subclasses are 50 groups at the quantiles of the true propensity; 1 is the lowest."
            )
    return [Bullets([_measure(run, metric) for metric in metrics]), *notes]


def design(run: Run) -> list[Section]:
    manifest = run.manifest
    aim = (
        f"To compare {counted(len(run.methods), 'estimator')} of {run.target} treatment effects on "
        f"censored survival times, in {counted(len(run.scenarios), 'scenario')}."
    )
    fixed = [f"{part.shared}." for part in run.split(lambda settings: settings["scenario"])]
    versions = dict.fromkeys(phrase(command["versions"]) for command in manifest["commands"])
    commands = [spelt(c["words"], c.get("python", False)) for c in manifest["commands"]]
    added = [
        f"{name}, from {record['source']} {phrase(record['settings'])}".rstrip()
        for name, record in manifest.get("metrics", {}).items()
    ]
    sections: dict[str, list[Block]] = {
        "Aims": [aim],
        "Data-generating processes": [
            "Settings that are held fixed:",
            Bullets(fixed),
            scenarios_table(run),
            _models_table(run),
        ],
        "Estimands": [_estimands(run)],
        "Methods": [listed([run.label(m) for m in run.methods], 50) + ".", _methods_table(run)],
        "Performance measures": [*_measures(run), _MCSE],
        "Failures": _failures(run),
        "Commands and software": [
            CodeBlock("\n".join(commands)),
            *([f"Metrics added during or after the run: {'; '.join(added)}."] if added else []),
            *(f"Seed {manifest['seed']}; {text.replace('=', ' ')}." for text in versions),
        ],
    }
    return [Section(*item) for item in sections.items()]
