"""A run folder names no folder or address of the machine that made it, and still replays."""

import json
import shutil

import pandas as pd
import pytest
from lifelines.datasets import load_gbsg2

from simstudy.report.design import design
from simstudy.report.run import Run
from simstudy.study.storage import paths
from simstudy.study.storage.manifest import read_manifest
from tests.folder_support import contents, inline_fits  # noqa: F401
from tests.run_support import (
    project_fixture,  # noqa: F401
    read_results,
)

PLUGIN = """\
import warnings
from dataclasses import dataclass

from probe import Probe


@dataclass(frozen=True)
class Leaky(Probe):
    table: str = ""

    def read(self):
        warnings.warn(f"{self.table} is stale; see https://ann:secret@example.org/help")
        open(self.table)
"""


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("No such file: '/srv/Ann Lee/trial 7/a.csv'", "No such file: '.../a.csv'"),
        ("/srv/ann/fit.R failed in 3/4 of folds", ".../fit.R failed in 3/4 of folds"),
        ("copy /srv/ann/a to ~/trial/b", "copy .../a to .../b"),
        ("at file:///srv/ann/a.py:3", "at file://.../a.py:3"),
        (r"cannot open C:\Users\ann\a.csv", r"cannot open ...\a.csv"),
        ("tls://ann:p@ss@example.org:1/a/b", "tls://example.org:1/a/b"),
        (
            "mg/dl/day, 1 / 2 / 3, (a)/b/c, data/a/b.csv",
            "mg/dl/day, 1 / 2 / 3, (a)/b/c, data/a/b.csv",
        ),
    ],
)
def test_a_message_keeps_all_but_folders_and_passwords(text, shown):
    assert paths.public_message(text) == shown


def test_hiding_is_undone_by_the_same_user_alone(project, monkeypatch):
    monkeypatch.setenv("HOME", "/home/ann")
    value = {"a": ["/srv/Lee, Ann/a.csv", "~/trial/", "/home/ann", 3], "b": "out=/srv/ann/run"}
    hidden = paths.public(value)
    assert "nn" not in json.dumps(hidden) and paths.public(hidden) == hidden
    assert paths.restored(hidden) == hidden
    paths.remember(value)
    assert paths.restored(hidden) == value


def test_nothing_in_a_run_says_where_it_was_made(project, tmp_path_factory):
    private = tmp_path_factory.mktemp("secret") / "secret trial"
    configs = shutil.move("configs", private / "configs")
    (configs / "leaky.py").write_text(PLUGIN)
    (configs / "method/leaky.yaml").write_text(
        f"_target_: leaky.Leaky\nproject: '{project.folder}'\nact: read\nat: [2]\n"
    )
    for site, rows in (("secret-a", slice(300)), ("secret-b", slice(300, None))):
        (private / site).mkdir()
        load_gbsg2()[rows].to_csv(private / site / "cohort.csv", index=False)
    folder = tmp_path_factory.mktemp("secret") / "run"
    command = [
        *("run", "scenario=plasmode", "scenario.event=cens", "scenario.treatment=horTh"),
        f"scenario.cohort='{private}/secret-a/cohort.csv','{private}/secret-b/cohort.csv'",
        *("methods=[leaky]", f"method.leaky.table='{private}/a.txt','{private}/b.txt'"),
        *("horizon=500", "replications=2", "report=false", f"out={folder}"),
        *("scheduler=tls://ann:secret@secret-host:1", "--config-dir", str(configs)),
    ]
    assert project.cli(command)[0] == 0  # the pool is the test's own, so nothing connects
    fits = read_results(folder).replications
    assert list(fits.status) == ["ok", "error"] * 4 and fits.message[1].endswith("'.../a.txt'")
    assert fits.cohort.nunique() == 2 and fits.cohort[0] == "cohort.csv"
    texts = [table.to_csv() for table in read_results(folder).values()]
    texts += [content.decode("latin-1") for content in contents(folder).values()]
    texts.append(repr(design(Run.read(folder))))
    assert not any("secret" in text or str(project.folder) in text for text in texts)

    project.made()
    assert project.cli(command)[0] == 0 and not project.made()
    assert len(read_manifest(folder)["commands"]) == 1
    assert f"out={folder}" in project.cli(["status", str(folder)])[1]
    fit = fits.iloc[4]
    replay = ["replay", str(folder), "--replication=1", f"--scenario={fit.scenario_id}"]
    replay.append(f"--method={fit.method}")
    code, out, _ = project.cli(replay)
    assert code == 0 and repr(float(fit.pehe)) in out and "have changed" not in out
    pd.testing.assert_frame_equal(read_results(folder).replications, fits)

    # Someone else has to say where their copies are.
    shutil.rmtree(paths._record("").parent)
    replay += ["--config-dir", str(configs)]
    code, _, err = project.cli(replay)
    assert code == 2 and "--cohort FILE" in err
    code, out, _ = project.cli([*replay, "--cohort", f"{private}/secret-b/cohort.csv"])
    assert code == 0 and repr(float(fit.pehe)) in out
