"""What a command discards or overwrites, it names first; and it needs leave to do so."""

import errno
import os
import resource
from pathlib import Path

import pandas as pd
import pytest
from lifelines.datasets import load_gbsg2

import simstudy
from simstudy.analysis.folder import write_folder
from simstudy.errors import InputError
from simstudy.render.page import Page
from simstudy.study.execution import progress
from simstudy.study.storage import inventory, store, tables
from tests.folder_support import RUN, assert_identical, contents, inline_fits  # noqa: F401
from tests.run_support import TINY, project_fixture, read_results  # noqa: F401

TWO = "methods=[probe,{method:probe,label:other}]"
NEW = "methods=[probe] method.probe.noise=2 replications=1"


def test_replace_says_how_many_fits_go_and_which_before_they_go(project, monkeypatch):
    first = project.run(f"{TWO} scenario.gain=0,1 replications=3")
    before = contents()
    command = f"run {TINY} {NEW} scenario.gain=0,1"
    assert "discard 6 fits with replace=true" in project.cli(command)[2]
    which = ["  Results of probe made with noise=0.1, not 2.0"] + [
        f"    gain={row.gain:g} [{row.scenario_id}]: 3 of probe"
        for row in first.replications.drop_duplicates("gain").itertuples()
    ]
    code, out, _ = project.cli(f"{command} replace=true dry_run=true")
    assert code == 0 and "\n".join(["replace=true would discard 6 stored fits:", *which]) in out
    assert contents() == before

    with monkeypatch.context() as patch:
        patch.setattr(tables, "write_tables", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        code, _, err = project.cli(f"{command} replace=true")
    assert code == 130 and err.splitlines()[:4] == ["replace=true discards 6 stored fits:", *which]
    assert_identical(read_results(RUN), first)

    assert project.cli(f"{command} replace=true")[0] == 0
    fits = read_results(RUN).replications
    assert (
        fits.method.value_counts().to_dict() == {"other": 6, "probe": 2} and project.stored() == 8
    )


def test_a_replace_that_is_cut_short_mixes_no_versions(project, monkeypatch):
    first = project.run(f"{TWO} replications=3")
    with monkeypatch.context() as patch:
        patch.setattr(store, "_record", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        assert project.cli(f"run {TINY} {NEW} replace=true")[0] == 130
    store.refresh(RUN)
    assert_identical(read_results(RUN), first)


@pytest.mark.parametrize("change", ["method", "scenario"])
def test_replace_touches_no_scenario_that_the_command_does_not_name(project, change):
    project.run("methods=[probe] scenario.gain=0,1 replications=3")
    before = contents()
    words = NEW if change == "method" else "methods=[probe] replications=1"
    if change == "scenario":
        project.edit("configs/scenario/tiny.yaml", "0.3*age", "slope*age")
        project.edit("configs/scenario/tiny.yaml", "n: 60", "n: 60\nslope: 0.4")
    with pytest.raises(InputError, match=r"3 such fits in 1 scenario .* not name \(gain=1\)"):
        project.run(f"{words} scenario.gain=0 replace=true")
    assert contents() == before
    assert len(project.run(f"{words} scenario.gain=0,1 replace=true").replications) == 2


def test_renaming_a_cohort_costs_no_fit(project):
    for name, rows in (("a.csv", slice(300)), ("b.csv", slice(300, None))):
        load_gbsg2()[rows].to_csv(name, index=False)
    words = "scenario=plasmode scenario.event=cens scenario.treatment=horTh methods=[probe]"
    words += " horizon=500 replications=2"
    first = project.run(f"{words} scenario.cohort=a.csv,b.csv")
    project.made()
    Path("a.csv").rename("renamed.csv")
    for cohorts in ("b.csv", "renamed.csv,b.csv replace=true", "renamed.csv"):
        assert_identical(project.run(f"{words} scenario.cohort={cohorts}"), first)
    assert not project.made()
    fit = first.replications.iloc[0]
    code, out, _ = project.cli(f"replay run --replication 1 --scenario {fit.scenario_id}")
    assert code == 0 and repr(float(fit.pehe)) in out


@pytest.mark.parametrize("name", ["cohort.csv", "at-10:30.parquet"])
def test_simulate_overwrites_only_on_request(project, name):
    project.write(name, "days,died\n5,1\n")
    command = f"simulate scenario=tiny out={name}"
    code, _, err = project.cli(command)
    assert code == 2 and "replace=true" in err and Path(name).read_text() == "days,died\n5,1\n"
    assert project.cli(f"{command} replace=true")[0] == 0
    written = Path(name).read_bytes()
    assert project.cli(command)[0] == 0 and project.cli(f"{command} seed=2")[0] == 2
    assert Path(name).read_bytes() == written and len(written) > 1000
    assert sorted(os.listdir()) == sorted([name, "configs"])


def test_a_report_leaves_an_analysis_and_other_files_alone(project):
    project.run("methods=[probe] replications=1")
    write_folder(Path("analysis"), Page("An analysis", "", []), {})
    project.write("site/.contents.json", '["mine"]')
    for folder, message in [("analysis", "holds an analysis"), ("site", ".contents.json")]:
        before = contents(Path(folder))
        code, _, err = project.cli(f"report run --out {folder}")
        assert code == 2 and message in err and contents(Path(folder)) == before


def test_a_folder_may_have_a_colon_in_its_name(project):
    for count in (1, 2):
        results = project.run(f"methods=[probe] replications={count} out=trial-10:30")
        assert len(results.replications) == count
    assert "2 of 2 fits" in project.cli("status trial-10:30")[1]
    pd.testing.assert_frame_equal(
        results.summary, pd.read_parquet(project.folder / "trial-10:30" / "summary.parquet")
    )


@pytest.mark.parametrize(
    ("number", "remedy"),
    [
        (errno.EMFILE, "ulimit -n"),
        (errno.ENOMEM, "fewer jobs"),
        (errno.EACCES, "permissions"),
        (errno.ENOSPC, "free space"),
    ],
)
def test_a_system_error_is_named_and_not_taken_for_damage(project, monkeypatch, number, remedy):
    project.run("methods=[probe] replications=1")
    before = contents()

    def refuse(*_):
        raise OSError(number, "pyarrow's own words")

    monkeypatch.setattr(inventory, "_read", refuse)
    code, _, err = project.cli(f"run {TINY} methods=[probe] replications=2")
    assert code == 1 and os.strerror(number) in err and remedy in err and contents() == before
    assert ("free space" in err) == (number == errno.ENOSPC)


def test_too_many_workers_for_the_open_files_are_not_blamed_on_the_disk(project):
    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (14, 14))

    process = project.start_run("methods=[probe] replications=8 jobs=8", preexec_fn=few_files)
    error = process.communicate(timeout=300)[1].splitlines()[-1]
    assert process.returncode == 1 and "ulimit -n" in error and "disk" not in error


def test_the_target_and_the_resamples_are_named(project, capfd, monkeypatch):
    simstudy.run("scenario=cui", "scenario.n=50", "methods=[probe]", "dry_run=true")
    out = capfd.readouterr().out
    assert "Target: individual effects" in out and "bootstrap" not in out

    command = f"run {TINY} methods=[probe] replications=1 target=average bootstrap=7"
    out = project.cli(f"{command} dry_run=true")[1]
    rows = {line.split()[0]: line.split() for line in out.splitlines() if line}
    assert "Target: the average effect" in out and rows["probe"][1:3] == ["1", "7"]
    monkeypatch.setattr(progress, "_LINE_SECONDS", -1000)
    err = project.cli(command)[2]
    assert "repeats each fit on 7 bootstrap resamples" in err
    assert "the average effect, with 7 resamples" in " ".join(err.split())
