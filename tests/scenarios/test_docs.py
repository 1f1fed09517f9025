"""The examples of docs/add-a-scenario.md, and the lists in the pages on runs and scenarios."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

import simstudy
from simstudy import limits
from simstudy.config import formulas
from simstudy.config.catalog import Catalog
from simstudy.curves.families import FAMILIES
from simstudy.estimands import Estimand
from simstudy.methods.nuisance.product_limit import LifeTable
from simstudy.scenarios.scenario import Template
from simstudy.study.planning.study import RUN_KEYS
from tests.run_support import ROOT, project_fixture  # noqa: F401


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8")


def test_the_examples_run(project):
    text = page("add-a-scenario")
    for name, content in re.findall(r"```(?:yaml|python)\n# (\S+)\n(.*?)```", text, re.DOTALL):
        project.write(name, content)
    outputs = []
    for command in re.findall(r"^simstudy (.*)", text.replace("\\\n", ""), re.MULTILINE):
        quick = ["jobs=1", "report=false"] if command.startswith("run") else []
        code, out, err = project.cli([*shlex.split(command), *quick])
        assert code == 0, err
        outputs.append(out)
    assert "80 fits (80 new), 0 failed" in outputs[1]
    assert "12 fits (12 new), 0 failed" in outputs[2]
    assert "2 fits (2 new), 0 failed" in outputs[5]
    assert "3 fits (1 new), 0 failed" in outputs[7]
    assert "58 fits (58 new), 0 failed" in outputs[8]
    assert "70 fits (12 new), 0 failed" in outputs[9]

    # The function's truth is that of its times: Kaplan-Meier, weighted by the true propensity.
    cured = simstudy.simulate("scenario=cured", "scenario.n=40000")
    weights = 1 / np.where(cured.treatment, cured.true_propensity, 1 - cured.true_propensity)
    table = LifeTable.of(
        cured.time.to_numpy(), cured.event.to_numpy() == 1, weights, cured.treatment.to_numpy(), 2
    )
    control, treated = table.curves().value(Estimand("rmst", 3))
    # Four standard errors of a difference of two means of 20,000, with an SD of about 1.1.
    assert treated - control == pytest.approx(cured.true_effect.mean(), abs=0.045)

    cohort = pd.read_csv("simulated.csv")
    # Four standard errors of a share among 5,000.
    assert [cohort.treatment.mean(), 1 - cohort.event.mean()] == pytest.approx(
        [0.4, 0.3], abs=0.028
    )
    fits = pd.read_parquet("runs/families/replications.parquet")
    assert set(fits.family) == {"weibull", "exponential", "lognormal", "loglogistic"}
    np.testing.assert_allclose(fits.groupby("family").censored_share.mean(), 0.3, atol=0.028)
    assert (fits.groupby("family").pehe.mean() < 0.6).all()  # RMST at 5 lies between 0 and 5
    assert "registry" in project.cli("list")[1]


def test_the_manual_names_every_key_limit_function_family_and_setting():
    runs, scenarios = page("runs"), page("scenarios")
    assert [key for key in RUN_KEYS if f"| `{key}`" not in runs] == []
    stated = [f"{value:,}" for name, value in vars(limits).items() if name.startswith("MAX_")]
    assert [value for value in stated if f"| {value} |" not in runs] == []
    assert [n for n in formulas.FUNCTIONS | formulas.DRAWS if f"`{n}(" not in scenarios] == []
    settings = Template.load(Catalog(), "hu2021").defaults
    names = [*FAMILIES, *settings, *Catalog().files("scenario")]
    assert [name for name in names if f"`{name}`" not in scenarios] == []
