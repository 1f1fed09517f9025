"""An analysis's folder: it loses no result, and its page points at no subject."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import simstudy
from benchmarks.bench_subgroups import cohort
from simstudy import DataWarning, InputError
from simstudy.render.page import Page, write_page
from simstudy.render.style import Figure
from tests.run_support import project_fixture  # noqa: F401

QUICK = "--method cox --resamples 0"


@pytest.fixture(autouse=True)
def blank_figures(monkeypatch):
    """Drawing takes most of the time of writing a report."""
    monkeypatch.setattr(Figure, "render", lambda self: {"png": self.name.encode()})


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture
def earlier(project):
    """The files of an analysis in `out`, with predictions."""
    cohort(0, 0.0, 150).to_csv("a.csv", index=False)
    code, _, err = project.cli(f"analyze a.csv {QUICK} --predict a.csv --out out")
    assert code == 0, err
    return contents("out")


@pytest.mark.parametrize("words", [QUICK, "--method km --resamples 0"])
def test_a_rerun_with_fewer_results_keeps_the_earlier_ones(project, earlier, words):
    project.write("out/notes.txt", "mine")
    code, out, _ = project.cli(f"analyze a.csv {words} --horizon 0.5 --out out")
    assert code == 0 and f"kept in {Path('out/earlier-1')}" in out
    assert contents("out/earlier-1") == earlier and Path("out/notes.txt").read_text() == "mine"
    assert not Path("out/predictions.csv").exists()
    assert Path("out/effects.csv").exists() == ("cox" in words)

    before = contents("out")
    code, out, _ = project.cli(f"analyze a.csv {words} --horizon 0.6 --out out")
    assert code == 0 and "kept" not in out and contents("out").keys() == before.keys()
    assert contents("out")["index.html"] != before["index.html"]


def test_a_failed_analysis_leaves_the_earlier_one(project, earlier, monkeypatch):
    assert project.cli(f"analyze a.csv {QUICK} --horizon 999 --out out")[0] == 2

    def full(*_, **__):
        raise OSError(28, "No space left on device")

    for owner, name in ((pd.DataFrame, "to_csv"), (Path, "write_bytes")):
        monkeypatch.setattr(owner, name, full)
        code, _, err = project.cli(f"analyze a.csv {QUICK} --horizon 0.5 --out out")
        assert code and "No space left" in err and contents("out") == earlier


def test_the_report_is_written_though_the_default_method_gives_no_predictions(project):
    cohort(0, 0.0, 150).assign(event=lambda t: t.event * t.treatment).to_csv("a.csv", index=False)
    code, out, err = project.cli("analyze a.csv --resamples 0 --predict a.csv")
    assert code and "no predictions" in err and "no events" in err
    assert "Estimator: tmle" in out and Path("a-analysis/index.html").exists()
    assert project.cli("analyze a.csv --resamples 0")[0] == 0


def test_an_analysis_spares_its_own_input(project, earlier):
    table = cohort(0, 0.0, 150)
    table.to_csv("out/effects.csv", index=False)
    before = contents("out")
    for words in ("out/effects.csv", "a.csv --predict out/../out/effects.csv"):
        code, _, err = project.cli(f"analyze {words} {QUICK} --out out")
        assert code == 2 and "replace its input" in err
    with pytest.raises(InputError, match="replace its input"):
        simstudy.analyze("out/effects.csv", method="km", resamples=0).write("out")
    assert contents("out") == before


def test_an_analysis_spares_a_run_and_its_report(project):
    project.write("run/run.json", "{}")
    write_page(Page("A run", "", []), Path("elsewhere"), source="a run")
    before = contents(".")
    for folder in ("run", "run/report", "elsewhere"):
        with pytest.raises(InputError, match="choose another folder"):
            simstudy.analyze(cohort(0, 0.0, 150), method="km", out=folder)
    assert contents(".") == before


def test_the_page_points_at_no_subject(tmp_path):
    table = cohort(4, 1.5, 600).rename(index=lambda row: f"patient-{row}")
    control, treated = (table.index[table.treatment == arm] for arm in (0, 1))
    # A level of one, and levels of two that are all in one arm and share the subgroup's effect.
    table["job"] = np.where(table.marker > 0.5, "clerk", "nurse")
    table.loc[treated[0], "job"] = "astronaut"
    table.loc[control[:6], "job"] = ["bishop", "diver", "spy"] * 2
    table["blood"] = np.where(table.index == control[7], "Bombay", "common")
    table["dose"] = np.where(table.index == control[8], 73.25, 0)
    table["site"] = np.where(table.index.isin([*control[10:90], *treated[10:12]]), "east", "west")
    table.loc[control[9], "time"] = 0
    with pytest.warns(DataWarning, match="row 15"):
        found = simstudy.analyze(table.drop(columns="marker"), method="cox", resamples=0)
    found.write(tmp_path)

    passed_on = contents(tmp_path)
    del passed_on["effects.csv"]
    text = repr(found) + b"".join(passed_on.values()).decode()
    for word in ("astronaut", "bishop", "diver", "spy", "Bombay", "73.25", "patient-", "row 15"):
        assert word not in text
    assert "site is east (80 control, <5 treated)" in text and "job is a rare level" in text
    assert "clerk" in text and "astronaut" in set(found.baseline.level)

    baseline = pd.read_csv(tmp_path / "tables/baseline.csv", na_values="withheld")
    counts = baseline.filter(like=" count")
    assert not counts.isin(range(1, 5)).any(axis=None) and counts.notna().any(axis=None)
    for covariate in ("job", "blood", "dose", "site"):
        own = baseline[baseline.Covariate == covariate].filter(regex="Treated.*mean|difference")
        # No subtraction or standardised difference gives a hidden cell back.
        assert (own.isna().sum() >= min(2, len(own))).all()
    modifiers = pd.read_csv(tmp_path / "tables/modifiers.csv")
    assert {"job", "site"} <= set(modifiers.Covariate) and "dose" not in set(modifiers.Covariate)


def test_the_page_has_no_absolute_path(project):
    project.write("configs/method/mine.yaml", "_target_: mine.Mine\n")
    project.write(
        "configs/mine.py",
        "from dataclasses import dataclass\n"
        "from simstudy.methods.average.kaplan_meier import KaplanMeier\n"
        "@dataclass(frozen=True)\n"
        "class Mine(KaplanMeier):\n"
        "    script: str = ''\n"
        "    more: tuple[str, ...] = ()\n",
    )
    cohort(0, 0.0, 150).to_csv(file := project.folder / "a.csv", index=False)
    method = {"method": "mine", "script": "/home/ann lee/fit.R", "more": [r"C:\Users\ann\b.R"]}
    text = simstudy.analyze(file, method=method, resamples=0).write("out").read_text("utf-8")
    assert "script=fit.R" in text and "b.R" in text and "a.csv" in text
    assert "ann lee" not in text and "Users" not in text and str(project.folder) not in text
