"""Run folders with made-up results, so that the right report is known without fitting anything."""

import csv
import itertools
import json
from functools import cache
from html.parser import HTMLParser

import numpy as np
import pandas as pd

from simstudy.config.catalog import Catalog
from simstudy.metrics import average, individual
from simstudy.papers.hu2021.paper import METHODS, NONPARAMETRIC_BART
from simstudy.papers.hu2021.tables import published
from simstudy.streams import digest

PLAIN = {
    **{"n": 5000, "heterogeneity": "iv", "overlap": 1.0, "censoring": 0.6},
    **{"dependent_censoring": False, "hazards": "ph", "hidden": "none"},
    **{"sd": 0.35, "reading": "survival"},
}


def product(base, **axes):
    return [base | dict(zip(axes, at, strict=True)) for at in itertools.product(*axes.values())]


def hu_series(methods=METHODS, **changed):
    """The paper's 64 scenarios, as (settings, method)."""
    base, both = PLAIN | changed, {"n": (5000, 500), "hazards": ("ph", "nph")}
    main = product(base, **both, heterogeneity=("i", "ii", "iii", "iv"), censoring=(0.2, 0.6))
    overlap = product(base, **both, overlap=(2.5, 5.0))
    overlap += product(base, **both, overlap=(1.0, 2.5, 5.0), dependent_censoring=[True])
    hidden = product(
        base | {"heterogeneity": "iii"},
        hazards=("ph", "nph"),
        censoring=(0.2, 0.6),
        hidden=("x3", "x3+x5", "x3+x5+x6"),
    )
    return [
        (settings, method)
        for settings in main + overlap + hidden
        for method in (
            NONPARAMETRIC_BART if settings in overlap and settings["hazards"] == "ph" else methods
        )
    ]


@cache
def _published(table):
    return {tuple(row.values())[: 5 if table == 2 else 4]: row for row in published(table)}


def paper_pehe(s, method):
    """As published, and where the paper has only figures, as its findings describe them."""
    table, key = (1, "heterogeneity") if s["hidden"] == "none" else (3, "hidden")
    row = _published(table)[str(s["censoring"]), s["hazards"], s[key], method]
    rise = 0.02 if method in NONPARAMETRIC_BART else 0.1 if method == "deepsurv" else 0.05
    return float(row["pehe_mean"]) * (1 if s["n"] == 5000 else 2) + rise * (s["overlap"] - 1)


def paper_coverage(s, method):
    """By subclass, through the five that are published."""
    if method not in NONPARAMETRIC_BART:
        return np.full(50, np.nan)
    known, start = (1, 12, 25, 37, 50), (str(s["n"]), s["hazards"], str(s["overlap"]))
    values = [float(_published(2)[*start, str(k), method]["coverage"]) for k in known]
    return np.interp(np.arange(1, 51), known, values)


def _manifest(series, target, replications, name, study, configs):
    scenarios = {
        digest(settings)[:12]: {
            "name": name,
            "settings": settings,
            "estimand": {"kind": "quantile", "at": 0.5},
            "model": "model",
            "law": digest({k: v for k, v in settings.items() if k not in ("n", "hidden")}),
            "constants": {"intercept": 0.1, "censoring_rate": 0.5},
            "truth": 1.0,
        }
        for settings in {tuple(s.items()): s for s, _ in series}.values()
    }
    ids = {tuple(record["settings"].items()): key for key, record in scenarios.items()}
    planned = {"replications": replications, "target_mcse": None, "bootstrap": 0}
    return {
        **{"format_version": 1, "study": study, "description": "", "seed": 100, "target": target},
        "scenarios": scenarios,
        "models": {"model": _model()},
        "methods": {
            m: {
                "label": m,
                "fingerprint": m,
                "config": configs.get(m, {"method": m}),
                "resolved": {},
            }
            for _, m in series
        },
        "series": [
            {"id": key, "scenario": ids[tuple(s.items())], "method": m} | planned
            for key, (s, m) in enumerate(series)
        ],
        "commands": [{"words": [], "config_dir": None, "versions": {"simstudy": "0"}}],
    }


@cache
def _model():
    return Catalog().load("scenario", "hu2021")["model"]


def store(
    folder, series, scores, groups=None, planned=None, name="made_up", study=None, configs=None
):
    """Write a run. `scores` are (replication, series), and `groups` have subclasses last.

    A fit has failed where its `estimate` is NaN. Average effects have no `pehe`, and a truth of 1.
    """
    count = len(scores["estimate"])
    target = "individual" if "pehe" in scores else "average"
    manifest = _manifest(series, target, planned or count, name, study, configs or {})
    keys = pd.DataFrame(manifest["series"])[["scenario", "method"]]
    keys = keys.rename(columns={"scenario": "scenario_id"})
    ok = ~np.isnan(scores["estimate"])
    scores = {key: np.where(ok, value, np.nan) for key, value in scores.items()}

    def frame(each, **columns):
        """From arrays with a row for each series."""
        shape = (len(keys), each)
        flat = {key: np.broadcast_to(value, shape).ravel() for key, value in columns.items()}
        return keys.loc[keys.index.repeat(each)].assign(**flat)

    fits = frame(
        count,
        replication=np.arange(1, count + 1),
        status=np.where(ok.T, "ok", "error"),
        message=np.where(ok.T, "", "did not <converge>"),
        warning="",
        cpu_seconds=0.01 * (1 + np.arange(len(keys))[:, None] % 12),
        **dict.fromkeys(("treated_share", "censored_share", "extreme_propensity_share"), 0.5),
        **{key: value.T for key, value in scores.items()},
    )
    good = ok.sum(axis=0)[:, None]
    counts = {"n_ok": good, "n_failed": count - good}
    metrics = (individual if target == "individual" else average).summarise(scores)
    value, mcse = np.transpose(list(metrics.values()), (1, 2, 0))
    summary = frame(len(metrics), metric=list(metrics), value=value, mcse=mcse, **counts)
    columns = {}
    groups = {k: np.where(ok[..., None], v, np.nan) for k, v in (groups or {}).items()}
    for key, found in individual.summarise_groups(groups).items() if groups else ():
        columns |= {key: found.value, f"{key}_mcse": found.mcse}
    subclasses = frame(50, subclass=np.arange(1, 51), **columns, **counts)
    subclasses = subclasses[(subclasses.n_ok > 0) & bool(groups)]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "run.json").write_text(json.dumps(manifest))
    for table, rows in {"replications": fits, "summary": summary, "subclasses": subclasses}.items():
        rows.to_parquet(folder / f"{table}.parquet", index=False)
    return folder


def individual_run(folder, series, pehe, coverage=None, relative_bias=0.07, seed=100, **options):
    """`pehe` is (replication, series), with NaN for a failure; `coverage` is (series, subclass)."""
    pehe, rng = np.asarray(pehe, dtype=float), np.random.default_rng(seed)
    noise = rng.normal(size=(*pehe.shape, 50))
    covered = (np.nan if coverage is None else np.asarray(coverage)) + 0.005 * noise
    groups = {
        "pehe": pehe[..., None] * np.exp(0.2 * noise),
        "bias": relative_bias + 0.02 * noise,
        "truth": np.ones(noise.shape),
        "regret": 0.1 * pehe[..., None] * np.exp(0.3 * noise),
        "coverage": covered,
        "width": 2 * covered,
    }
    scores = {key: value.mean(axis=2) for key, value in groups.items()}
    scores |= {"pehe": pehe, "estimate": np.where(np.isnan(pehe), np.nan, 1), "unreached": 0.0}
    return store(folder, series, scores, groups, **options)


def hu_run(folder, pehe=paper_pehe, coverage=paper_coverage, count=8, series=None, **options):
    """A replication whose results are these functions of settings and method, within 0.5%."""
    series = series or hu_series()
    noise = np.random.default_rng(101).normal(size=(count, len(series)))
    means, covered = ([f(*item) for item in series] for f in (pehe, coverage))
    values = np.array(means) * (1 + 0.005 * noise)
    return individual_run(folder, series, values, covered, name="hu2021", study="hu2021", **options)


def average_run(folder, series, estimates, se=0.1, **options):
    estimates = np.asarray(estimates, dtype=float)
    scores = {"estimate": estimates, "se": se, "truth": 1.0}
    scores |= {"lower": estimates - 1.96 * se, "upper": estimates + 1.96 * se}
    return store(folder, series, scores, **options)


def csv_rows(table):
    return list(csv.DictReader(table.csv().splitlines()))


class Html(HTMLParser):
    """A page's tags, with their attributes, and its pieces of text."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)
