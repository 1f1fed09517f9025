"""The examples of docs/nuisance-models.md."""

import re
import runpy
from pathlib import Path

import numpy as np

from simstudy.methods.apply import individual_effects
from simstudy.methods.context import Context
from tests.methods.nuisance.test_crossfit import RMST, layer, simulate
from tests.support import method, rms

PAGE = (Path(__file__).parents[3] / "docs" / "nuisance-models.md").read_text(encoding="utf-8")
STUDY, CHOICES = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


def test_the_dr_learner_runs_and_finds_a_planted_effect(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("study.py").write_text(STUDY.replace("replications=2", "replications=2, jobs=1"))
    script = runpy.run_path("study.py", run_name="__main__")
    assert script["results"].replications.pehe.notna().tolist() == [True] * 4
    assert "DR-learner" in capsys.readouterr().out

    cohort, means = simulate(4000)
    true = means[1] - means[0]
    found = individual_effects(method(script["dr_learner"]), cohort, RMST, Context((1,))).effect
    assert rms(found - true) < 0.6 * true.std()


def test_the_models_can_be_chosen_as_shown():
    nuisance = layer(simulate(200)[0])
    treatment, pseudo = (eval(call, {"nuisance": nuisance}) for call in CHOICES.split("\n", 1))
    assert treatment.shape == pseudo.shape == (200,)
    assert 0.5 < np.corrcoef(pseudo, nuisance.pseudo_outcome())[0, 1] < 0.999
