"""A user's scenario, method and metrics in the report of a real run."""

import numpy as np
import pandas as pd
import pytest

import simstudy
from simstudy.render.style import Figure
from simstudy.report import write_report
from tests.report_support import Html


def draw(n, rng, slope=1.0):
    x, time = rng.normal(size=n), rng.exponential(size=n)
    arms = {"treatment": np.arange(n) % 2, "time": time, "event": 1}
    return pd.DataFrame({"age": x, **arms, "true_effect": slope * x})


def guess(train, new, estimand, rng, factor=1.0):
    return factor * new["age"].to_numpy()


def ranking(estimate, truth):
    """Tiny <b>on purpose</b>."""
    return 1.25e-5


def Größe(estimate, truth):
    if truth[0] < 0:
        raise simstudy.FitError("undefined here")
    return 1.0


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    simstudy.run(
        scenario={"function": draw, "n": [40, 80]},
        methods={"Half": {"method": guess, "factor": 0.5}, "Nil": {"method": guess, "factor": 0.1}},
        estimand="median",
        metrics=["calibration_slope", ranking, Größe],
        **{"replications": 6, "test_n": 200, "jobs": 1, "report": False, "out": folder},
    )
    with pytest.MonkeyPatch.context() as patch:
        render = Figure.render
        patch.setattr(Figure, "render", lambda self: render(self, ["png"]))
        return write_report(folder).parent


def test_added_metrics_have_tables_of_their_own_at_their_own_scale(report):
    slopes = pd.read_csv(report / "tables/calibration-slope.csv", index_col="Method")
    assert slopes["n=40"].to_dict() == pytest.approx({"Half": 2, "Nil": 10})
    assert "0.000013" in (report / "tables/metric-ranking.md").read_text()
    assert "Ratio to the best" in (report / "tables/ranking.md").read_text()


def test_the_page_says_what_was_scored_and_what_has_no_value(report):
    page = Html(report / "index.html")
    text = " ".join(page.texts)
    lacking = pd.read_parquet(report.parent / "replications.parquet")["Größe"].isna().sum()
    assert f"Größe has no value for {lacking} of the 24 fits" in text
    assert "ranking: Tiny <b>on purpose</b>." in text
    assert "a test set of 200 fresh subjects" in text and "simstudy.run(" in text
    assert "Subclasses" not in text
    assert {path.stem for path in report.glob("figures/sweep-*")} == {"sweep-n", "sweep-factor"}


def test_a_scenario_without_formulas_is_described(report):
    models = pd.read_csv(report / "tables/models.csv", index_col="Part").Definition
    assert models["function"].endswith("draw") and models["covariates given to methods"] == "age"
