"""The tutorial's blocks, run as a reader would run them."""

import re

import numpy as np

import simstudy
from tests.run_support import ROOT, project_fixture  # noqa: F401

BLOCKS = re.findall(r"```python\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
(SCRIPT,) = (block for block in BLOCKS if block.startswith('"""study.py"""'))
STEPS = "\n".join(BLOCKS[: BLOCKS.index(SCRIPT)])


def run(project, text):
    project.write("study.py", text)
    process = project.start("study.py", env={"LOKY_MAX_CPU_COUNT": "2"})
    printed, errors = process.communicate(timeout=600)
    assert process.returncode == 0, errors
    return printed


def test_the_script_of_40_lines_prints_its_table_and_the_steps_lead_to_it(project):
    assert len(SCRIPT.splitlines()) <= 40
    table = run(project, SCRIPT)
    fits = simstudy.load("runs/mine").replications
    assert len(fits) == 80 and set(fits.status) == {"ok"}
    means = fits.groupby(["modifier", "method"])[["pehe", "wrong_sign"]].mean()
    printed = np.array([re.findall(r"\d+\.\d+", line) for line in table.splitlines()[-4:]], float)
    expected = [means[metric].unstack().to_numpy() for metric in means]
    np.testing.assert_allclose(printed[:, 1:3], np.vstack(expected), atol=5.1e-4)
    # Both find the modifier: a constant estimate would have a PEHE of the effect's SD, about 0.4.
    assert means.pehe[1.0].max() < 0.2

    # The steps define the same functions, so they continue the script's folder.
    assert all(part.strip() in SCRIPT for part in re.findall(r"(?ms)^def .*?(?=^\S|\Z)", STEPS))
    printed = run(project, "\n".join(block for block in BLOCKS if block != SCRIPT))
    assert "['Cox', 'Linear', 'Ridge[ridge=100]', 'Ridge[ridge=10]']" in printed
    later = simstudy.load("runs/mine").replications
    assert (
        later.query("method == 'Cox'").seconds.sum() == fits.query("method == 'Cox'").seconds.sum()
    )
    assert later.query("method == 'Linear'").worst_error.notna().all()
