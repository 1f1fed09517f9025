"""The examples of docs/metrics.md, on real workers."""

import re
import shlex

import pytest

from simstudy.metrics import registry
from tests.run_support import ROOT, project_fixture  # noqa: F401

PAGE = (ROOT / "docs" / "metrics.md").read_text(encoding="utf-8")


def test_the_examples_run(project):
    names, printed = {"__name__": "example"}, ""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", PAGE, re.DOTALL):
        if file := re.match(r"# (\S+\.py)\n", block):
            project.write(file[1], block)
        elif language == "python":
            exec(block, names)
        else:
            words = shlex.split(block.replace("\\\n", ""))[1:]
            code, out, err = project.cli([*words, "jobs=1", *["report=false"] * ("run" in words)])
            assert code == 0, err
            printed += out
    assert "Calibration slope" in printed and "tail_bias" in printed
    assert len(names["rows"]) == 4 and set(names["rows"].n_ok) == {5}
    effects, fits = names["effects"], names["results"].replications
    (fit,) = fits.query("method == 'cox' and replication == 3").itertuples()
    error = effects.effect - effects.true_effect
    assert (fit.worst_error, fit.absolute_error, fit.tail_bias) == pytest.approx(
        (error.abs().max(), error.abs().mean(), error[effects.x1 > 0.5].mean())
    )


def test_every_built_in_metric_is_listed():
    assert not set(registry.FURTHER["individual"]) - set(re.findall(r"^\| `(\w+)`", PAGE, re.M))
