"""The report of any run: its comparisons against SciPy, its files, and text that stays text."""

import re
from pathlib import Path

import matplotlib.figure
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from docs import update
from simstudy.errors import InputError
from simstudy.render import style
from simstudy.render.table import Table, latex_text, spreadsheet_text
from simstudy.report import paired, write_report
from simstudy.report.ranking import rankings
from simstudy.report.run import Run
from simstudy.report.sweeps import sweeps
from tests.report_support import PLAIN, Html, individual_run, product
from tests.run_support import project_fixture  # noqa: F401

ONE = {"n": 100}


def noisy(means, count=30, shared=0.3, own=0.02, seed=0):
    """Errors that vary far more between cohorts than between methods."""
    rng = np.random.default_rng(seed)
    noise = shared * rng.normal(size=(count, 1)) + own * rng.normal(size=(count, len(means)))
    return np.array(means) * np.exp(noise)


def test_a_paired_difference_is_scipys_on_the_replications_that_both_have(tmp_path):
    pehe = noisy([1, 1.1])
    pehe[3, 0] = pehe[8, 1] = np.nan
    run = Run.read(individual_run(tmp_path, [(ONE, "a"), (ONE, "b")], pehe))
    gap = paired.difference(run, run.scenarios[0], "a", "b")
    test = stats.ttest_rel(*np.delete(pehe, [3, 8], axis=0).T)
    assert gap.interval() == pytest.approx(tuple(test.confidence_interval()))


def test_pairing_tells_a_small_gap_from_a_tie(tmp_path):
    series = [(ONE, method) for method in ("worse", "best", "twin")]
    pehe = noisy([1.05, 1, 1])
    pehe[:, 2] *= 1.001 * pehe[:, 1].mean() / pehe[:, 2].mean()
    (ranking,) = rankings(Run.read(individual_run(tmp_path, series, pehe)))
    assert [(p.method, p.tied) for p in ranking.places] == [
        *(("best", True), ("twin", True), ("worse", False))
    ]
    assert "twin cannot be told from it" in ranking.sentence()


def test_a_methods_sweep_is_found_from_its_settings_and_not_its_labels(tmp_path):
    configs = {"big": {"method": "rsf", "trees": 90}, "small": {"method": "rsf", "trees": 10}}
    series = [(ONE, label) for label in (*configs, "x[depth=1]", "x[depth=2]")]
    run = Run.read(individual_run(tmp_path, series, np.full((5, 4), [1, 2, 3, 4]), configs=configs))
    (figure,) = sweeps(run)
    figure.draw(drawn := matplotlib.figure.Figure(layout="constrained"))
    assert figure.name == "sweep-trees"
    assert drawn.axes[0].lines[0].get_xydata().tolist() == [[10, 2], [90, 1]]


LABEL = r"=1+1 <script>x</script> $\frac{ 50% & a_b"


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """An unfinished sweep with failures, a method that always fails, and awkward labels."""
    scenarios = product(ONE, n=(100, 200), kind=("@risk", "<b>"))
    series = [(s, m) for s in scenarios for m in (LABEL, "cox", "never")]
    pehe = noisy([1, 2, np.nan] * 4, count=8)
    pehe[0, 1] = np.nan
    folder = individual_run(tmp_path_factory.mktemp("run"), series, pehe, planned=10)
    return write_report(folder)


def test_the_page_opens_with_the_result_and_admits_what_is_missing(written):
    text = " ".join(Html(written).texts)
    assert text.index(f"{LABEL} has the smallest PEHE") < text.index("did not <converge>")
    assert "96 of the 120 planned fits are stored" in text and "33 of 96 fits failed" in text
    assert "Not ranked, for want of results to compare: never" in text


def test_the_page_needs_no_network_and_every_exhibit_has_its_files(written):
    tags = Html(written).tags
    links = [found[key] for _, found in tags for key in ("src", "href") if key in found]
    assert links and all(link.startswith(("data:", "#")) for link in links)
    assert "script" not in dict(tags)
    names = {found["id"] for tag, found in tags if tag == "figure"}
    assert {"ranking", "accuracy-time", "sweep-n", "sweep-kind", "nested-loop"} <= names
    for name in names:
        endings = {path.suffix for path in written.parent.glob(f"*/{name}.*")}
        assert endings in ({".md", ".tex", ".csv"}, {".png", ".pdf"})


def test_labels_stay_text_in_every_form(written):
    tables = written.parent / "tables"
    assert pd.read_csv(tables / "ranking.csv").Method[0] == f"'{LABEL}"
    assert set(pd.read_csv(tables / "best.csv").kind) == {"'@risk", "<b>"}
    assert r"\$\textbackslash{}frac\{ 50\% \& a\_b" in (tables / "ranking.tex").read_text()
    assert r"\<script\>" in (tables / "ranking.md").read_text()


def test_escaping():
    assert [spreadsheet_text(t) for t in ("-1.5", "-x", " =A1", "a=b")] == [
        *("-1.5", "'-x", "' =A1", "a=b")
    ]
    assert latex_text("[a]--~") == r"{[}a{]}-{}-\textasciitilde{}"
    assert Table("t", "T", ["h"], [["a|b\nc"]]).markdown().endswith("| a\\|b c |\n")


def test_a_method_keeps_its_colour_whatever_else_is_run():
    few, many = style.looks(["cox", "mine"]), style.looks(["rsf", "mine", "other", "cox"])
    assert few["cox"] == many["cox"] and len({look.colour for look in many.values()}) == 4


def test_a_report_overwrites_no_other_file(tmp_path):
    folder = individual_run(tmp_path / "run", [(ONE, "a")], noisy([1]))
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(InputError, match="not from a report"):
        write_report(folder, tmp_path)
    assert (tmp_path / "index.html").read_text() == "mine"


def test_a_run_of_average_effects_ends_with_its_report(project):
    words = "scenario=voinot_linear scenario.n=200,400 methods=[km,aiptw_aipcw] replications=6"
    code, out, err = project.cli(f"run {words} jobs=1 out=run")
    assert code == 0 and "Report: run/report/index.html" in out, err
    figures = " ".join(path.stem for path in Path("run/report/figures").glob("*.pdf"))
    assert "estimates" in figures and "zip" in figures
    assert project.cli("report elsewhere")[0] == 2


def test_the_check_of_the_docs_fails_until_a_table_is_regenerated(tmp_path, capsys):
    runs = tmp_path / "runs" / "reference"
    individual_run(runs / "r", [(PLAIN, "cox")], np.full((6, 1), 0.25))
    page = tmp_path / "README.md"
    page.write_text("Before\n<!-- generated: table r pehe -->\nstale\n<!-- end -->\nAfter\n")
    assert update.main(["--check"], tmp_path) == 1 and "out of date" in capsys.readouterr().err
    assert update.main([], tmp_path) == update.main(["--check"], tmp_path) == 0
    assert re.fullmatch(r"Before.*\| 0\.250 .*After\n", page.read_text(), re.DOTALL)
