"""Today's code gives the committed reference results, on any processor."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from lifelines.datasets import load_gbsg2

from simstudy.study.execution.replay import prepare
from tests.run_support import ROOT

REFERENCE = ROOT / "runs" / "reference"
#: These solve to convergence. The others can take another path after one rounding.
SOLVED = {"aft_lognormal", "aft_weibull", "cox", "gaph"}
#: Their chains sum in single precision, in an order that depends on the processor.
SINGLE_PRECISION = {"aft_bcf", "stack"}
KEY = ["scenario_id", "replication", "method"]


@cache
def stored(run):
    return pd.read_parquet(REFERENCE / run / "replications.parquet").query("status == 'ok'")


def refit(run, fits, column):
    replays = [prepare(REFERENCE / run, *key) for key in fits[KEY].itertuples(index=False)]
    assert replays and all(replay.unchanged for replay in replays), "rerun the reference"
    return np.array([replay()[column] for replay in replays])


@pytest.mark.parametrize("method", stored("hu2021").method.unique())
def test_individual_effects(method):
    own = stored("hu2021").query(
        "method == @method and n == 500 and heterogeneity == 'ii' and censoring == 0.2"
    )
    fits = own.query("replication <= 3")
    again = refit("hu2021", fits, "pehe")
    if method in SOLVED:
        np.testing.assert_allclose(again, fits.pehe, rtol=1e-5)
    else:
        # Another path moves one fit's PEHE as another seed would, and is rare for most methods.
        changes = np.log(again / fits.pehe)
        assert abs(changes.mean()) < 0.1 and abs(changes).max() < 0.35
        assert method in SINGLE_PRECISION or np.median(abs(changes)) < 1e-3


@pytest.mark.parametrize("method", stored("voinot").method.unique())
def test_average_effects(method):
    own = stored("voinot").query("method == @method and n == 2000")
    own = own[own.scenario_id == own.scenario_id.iloc[-1]]
    fits = own.query("replication <= 2")
    noise = own.estimate.std() / 2 if method == "csf" or "forest" in method else 1e-6
    np.testing.assert_allclose(refit("voinot", fits, "estimate"), fits.estimate, atol=noise)


@pytest.mark.parametrize("run", sorted(path.name for path in REFERENCE.iterdir()))
def test_every_run_has_todays_cohorts_truths_and_settings(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    load_gbsg2().to_csv("gbsg2.csv", index=False)
    fits = stored(run)
    if "generator" in fits:  # the others are fitted by chains and forests
        fits = fits.query("generator == 'parametric'")
    for fit in fits.drop_duplicates("method").itertuples():
        assert prepare(REFERENCE / run, fit.scenario_id, 1, fit.method).unchanged
    first = fits.drop_duplicates("scenario_id")
    for fit in first.sample(min(3, len(first)), random_state=0).itertuples():
        setup = prepare(REFERENCE / run, fit.scenario_id, 1, fit.method).replication.setup
        cohort, truth = setup.scenario.draw(setup.seed, fit.replication)
        assert 1 - cohort.event.mean() == pytest.approx(fit.censored_share, abs=1e-9)
        if setup.target == "individual":
            assert truth.effect(setup.estimand).mean() == pytest.approx(fit.truth, rel=1e-5)
        else:
            assert setup.scenario.average_effect(setup.estimand) == pytest.approx(fit.truth)


def test_the_committed_runs_are_small_and_hold_no_machines_paths():
    files = [*REFERENCE.glob("*/run.json"), *REFERENCE.glob("*/*.parquet")]
    assert sum(path.stat().st_size for path in files) < 10_000_000
    for path in REFERENCE.glob("*/run.json"):
        for command in json.loads(path.read_bytes())["commands"]:
            assert not any("=/" in word for word in command["words"])
