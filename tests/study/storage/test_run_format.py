"""Run folders of format version 1, as the first release wrote them, go on working."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest

import simstudy
from simstudy.study.execution.replay import prepare
from simstudy.study.storage.tables import NAMES
from tests.run_support import ROOT, numbers, project_fixture, read_results  # noqa: F401

STORED = ROOT / "tests" / "data" / "format1"


@pytest.fixture(params=["individual", "average"])
def folder(request, project):
    return shutil.copytree(STORED, project.folder / "old") / request.param


def test_it_opens_and_reports_its_status(project, folder):
    code, out, _ = project.cli(["status", str(folder)])
    failed = {"individual": 2, "average": 1}[folder.name]
    assert code == 0 and f"6 of 6 fits stored (100%), {failed} failed" in out and "bad luck" in out


def test_its_fits_replay_with_the_stored_numbers(folder):
    fits = read_results(folder).replications.query("status == 'ok'")
    assert len(fits) >= 4
    for fit in fits.itertuples():
        replay = prepare(folder, fit.scenario_id, fit.replication, fit.method)
        # Another processor may round the last bits differently.
        assert replay.unchanged and replay()["estimate"] == pytest.approx(fit.estimate, rel=1e-9)


def test_it_is_extended_and_its_tables_are_rebuilt_from_its_journal(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    before = read_results(folder)
    words = json.loads((folder / "run.json").read_text())["commands"][0]["words"]
    for name in NAMES:
        (folder / f"{name}.parquet").unlink()
    for name, table in simstudy.run(*words).items():
        pd.testing.assert_frame_equal(table[list(before[name])], before[name], rtol=1e-9)

    after = simstudy.run(*(word.replace("replications=3", "replications=5") for word in words))
    assert len(after.replications) == 10 and set(after.replications.status) == {"ok", "failed"}
    old = after.replications.query("replication <= 3")
    pd.testing.assert_frame_equal(
        numbers(old)[list(numbers(before.replications))], numbers(before.replications)
    )
    np.testing.assert_array_equal(old.seconds, before.replications.seconds)


def test_it_is_restored_from_its_tables_beside_an_empty_journal(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    before = read_results(folder)
    (folder / "fits.sqlite").write_bytes(b"")
    words = json.loads((folder / "run.json").read_text())["commands"][0]["words"]
    for name, table in simstudy.run(*words).items():
        pd.testing.assert_frame_equal(table[list(before[name])], before[name], rtol=1e-9)


def test_the_manual_names_every_field_column_and_metric(folder):
    page = (ROOT / "docs" / "run-folder.md").read_text(encoding="utf-8")
    manifest, results = json.loads((folder / "run.json").read_text()), read_results(folder)
    (scenario,) = manifest["scenarios"].values()
    records = [manifest, scenario, *manifest["methods"].values(), *manifest["series"]]
    names = {
        name for record in (*records, *manifest["commands"], *results.values()) for name in record
    }
    names = {name.removesuffix("_mcse") for name in names - {"target_mcse"}} | set(
        results.summary.metric
    )
    assert not names - set(scenario["settings"]) - set(re.findall(r"`(\w+)`", page))
