"""The examples of docs/add-a-method.md."""

import importlib.util
import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from simstudy.cohort import Sample
from simstudy.config.catalog import Catalog
from simstudy.estimands import MEDIAN
from simstudy.methods import registry
from simstudy.methods.base import Learner

ROOT = Path(__file__).parents[3]
PAGE = (ROOT / "docs" / "add-a-method.md").read_text(encoding="utf-8")
FILES = dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", PAGE, re.DOTALL))
(COMMAND,) = re.findall(r"```sh\nsimstudy (.*?)\n```", PAGE.replace("\\\n", ""), re.DOTALL)


def write(folder, name, text):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text, encoding="utf-8")


def simstudy(folder, command, *path):
    done = subprocess.run(
        [sys.executable, "-m", "simstudy", *shlex.split(command)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [ROOT, *path]))},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name, text in FILES.items():
        write(tmp_path, name, text)
    return tmp_path


@pytest.mark.skipif(not importlib.util.find_spec("sksurv"), reason="an extra")
def test_the_command_runs_the_examples_and_an_entry_point(folder):
    project = tomllib.loads(FILES["pyproject.toml"])["project"]
    ((group, points),) = project["entry-points"].items()
    ((name, target),) = points.items()
    # What pip leaves behind for that pyproject.toml, under a name that the config folder lacks.
    site, target = folder / "site", target.replace("neighbours", "installed")
    write(site, "installed.py", FILES["configs/neighbours.py"])
    write(site, "installed-1.0.dist-info/METADATA", "Name: installed\nVersion: 1.0\n")
    write(site, "installed-1.0.dist-info/entry_points.txt", f"[{group}]\n{name} = {target}\n")
    assert name in simstudy(folder, "list", site)

    simstudy(folder, COMMAND.replace("methods=[", f"methods=[{name},"), site)
    table = pd.read_parquet(folder / "runs" / "mine" / "replications.parquet")
    written = {Path(path).stem for path in FILES if path.endswith(".yaml")} - {"exponential"}
    assert sorted(table.method) == sorted(2 * [*written, name, "cox"])
    assert (table.status == "ok").all(), list(table.message)
    assert (table.groupby("method").pehe.mean() < 0.83).all()  # a constant effect's score


def test_the_python_examples_agree_with_the_built_in_methods(folder, monkeypatch):
    monkeypatch.chdir(folder)
    names = {"__name__": "__main__"}
    for block in re.findall(r"```python\n(.*?)```", PAGE.split("## A lifelines")[0], re.DOTALL):
        exec(block, names)
    table, library, cohort = names["results"].replications, names["simstudy"], names["cohort"]
    assert len(table) == 6 and (table.status == "ok").all()
    assert table.groupby("method").pehe.mean().nunique() == 3
    assert len(names["effects"]) == 500
    ours, theirs = (
        library.estimate(cohort, method=method, estimand="median", extrapolate=True).effect
        for method in ("aft_weibull", {"method": names["weibull_arms"], "penalizer": 0})
    )
    np.testing.assert_allclose(theirs, ours, rtol=5e-3, atol=5e-3)  # lifelines' optimiser
    km = library.average_effect(cohort, method="km", estimand="survival", bootstrap=0)
    assert names["average"].estimate == pytest.approx(km.estimate) and names["average"].se > 0


@pytest.mark.skipif(not importlib.util.find_spec("pymc"), reason="an extra")
def test_the_pymc_example_recovers_an_exponential_law(folder):
    spec = {"method": "exponential", "draws": 100, "tune": 100}
    learner = registry.build(Catalog.at(folder / "configs"), spec, Learner)
    rng = np.random.default_rng(1)
    x = rng.normal(40, 10, size=(1000, 1))
    time, censoring = rng.exponential(np.exp(x[:, 0] / 10)), rng.exponential(200, len(x))
    model = learner.fit(Sample(x, np.minimum(time, censoring), time <= censoring, ("age",)), rng)
    medians = model.predict(np.array([[30.0], [50.0]])).value(MEDIAN)
    # Three standard errors, with 750 events, at one standard deviation from the mean age.
    np.testing.assert_allclose(medians, np.log(2) * np.exp([3, 5]), rtol=0.16)
