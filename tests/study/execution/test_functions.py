"""A user's functions, from a script or a prompt: on workers, in a trial, and after the run."""

import json
import os
import re
import shutil
import sys
import time
import types

import numpy as np
import pytest

import simstudy
from simstudy import FitError, InputError, Study
from simstudy.config.catalog import Catalog
from simstudy.methods.identity import code_of_function
from simstudy.study.execution import replay, runner
from tests.function_support import FUNCTIONS, TOOLS
from tests.run_support import ROOT, assert_same, project_fixture  # noqa: F401


@pytest.fixture
def prompt(project, monkeypatch):
    """Runs source as `__main__`, beside a module of the user's."""
    project.write("lib/tools.py", TOOLS)
    monkeypatch.syspath_prepend(project.folder / "lib")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(replay, "_given", {})

    def typed(source=FUNCTIONS, name="__main__"):
        sys.modules.pop("tools", None)
        monkeypatch.setitem(sys.modules, name, module := types.ModuleType(name))
        exec(source, vars(module))
        return module

    yield typed
    sys.modules.pop("tools", None)


def test_what_a_function_reads_counts_and_the_rest_of_its_script_does_not(project, prompt):
    def version(source):
        return code_of_function(prompt(source).fit, Catalog()).fingerprint

    first = version(FUNCTIONS)
    same = FUNCTIONS.replace("99", "98").replace("gain * x", "x").replace("# the", "# The")
    assert version(same.replace("def offset():", '\n\ndef offset():\n    """Why."""')) == first
    module = prompt()
    module.fit(None, module.pd.DataFrame({"x": [1.0]}), np.random.default_rng())
    assert code_of_function(module.fit, Catalog()).fingerprint == first
    edits = [version(FUNCTIONS.replace(str(number), "20")) for number in range(11, 16)]
    project.edit("lib/tools.py", "16", "20")
    assert len({first, *edits, version(FUNCTIONS)}) == 7


def test_a_generator_that_every_worker_would_copy_is_refused(prompt):
    source = FUNCTIONS.replace("new, rng):", "new):") + "rng = np.random.default_rng(1)"
    with pytest.raises(InputError, match="fit reads the random generator 'rng'"):
        code_of_function(prompt(source).fit, Catalog())


def test_a_script_runs_on_two_workers_and_its_functions_can_move_to_a_module(project, prompt):
    project.write("lib/study.py", FUNCTIONS + "simstudy.run(**KEYWORDS, jobs=2, out='run')")
    script = project.start("lib/study.py")
    errors = script.communicate(timeout=300)[1]
    assert script.returncode == 0, errors
    first = simstudy.load("run")
    mine = first.replications.query("method == 'Mine'")
    assert set(first.replications.status) == {"ok"} and first.replications.most.notna().all()
    assert abs(mine.estimate.mean() - (37 * 13 + 16)) < 10 and mine.estimate.nunique() == 6
    text = (project.folder / "run/run.json").read_text()
    assert not re.search(rf"0x[0-9a-f]{{6}}|<code|{re.escape(str(project.folder))}", text)
    assert (
        "Last call: simstudy.run(scenario={'function': '__main__.draw'"
        in (project.cli("status run")[1])
    )
    with pytest.raises(InputError, match=r"defined in a script.*repeat the call"):
        first.effects("Mine", gain=1)

    project.write("elsewhere/moved.py", FUNCTIONS)
    sys.path.append(str(project.folder / "elsewhere"))
    try:
        keywords = __import__("moved").KEYWORDS | {"replications": 4, "jobs": 1}
        more = simstudy.run(**keywords, out="run")
        assert_same(more, Study(**keywords, out="fresh").run())
    finally:
        del sys.modules["moved"]
    kept = more.replications.query("replication < 4").seconds
    assert kept.sum() == first.replications.seconds.sum()


def test_a_fit_is_rebuilt_from_live_objects_unless_they_have_changed(project, prompt):
    main = prompt()
    results = simstudy.run(**main.KEYWORDS, jobs=1, out="run")
    stored = results.replications.query("method == 'Mine' and gain == 2 and replication == 3")
    effects = simstudy.load("run").effects("Mine", replication=3, gain=2)
    assert effects.effect.mean() == pytest.approx(stored.estimate.item(), rel=1e-6)
    main.SHIFT = 0
    with pytest.raises(InputError, match=r"method Mine does not have .* the global values"):
        results.effects("Mine", replication=3, gain=2)
    with pytest.raises(InputError, match="of Mine made with other code"):
        simstudy.run(**main.KEYWORDS, out="run")


MODULE = """\
def fit(train, new, rng, slope=1.0):
    return slope * new.age + rng.normal()

def gap(estimate, truth):
    return abs(estimate - truth).mean()
"""


def test_words_name_functions_which_score_imports_again(project, prompt):
    project.write("configs/mine.py", MODULE)
    first = project.run("methods=[mine.fit] method.fit.slope=1,2 replications=2")
    keywords = {"methods": {"method": sys.modules["mine"].fit, "slope": [1, 2]}, "replications": 2}
    assert_same(first, simstudy.run(scenario="tiny", jobs=1, out="keywords", **keywords))
    replay._given.clear()
    project.edit("configs/mine.py", "def gap", "def other():\n    pass\n\ndef gap")
    code, printed, _ = project.cli("score run metrics=[mine.gap,policy_value] jobs=1")
    assert code == 0 and "gap" in printed
    fits = simstudy.load("run").replications
    assert fits.gap.between(fits.bias.abs() - 1e-6, fits.pehe + 1e-6).all()
    assert project.cli("score run")[0] == 2 and "policy_value" in project.cli("list")[1]


def test_a_plugin_of_the_first_release_can_be_renamed(project, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/data/format1", project.folder / "old"))
    words = json.loads((project.folder / "old/individual/run.json").read_text())["commands"][0]
    before = simstudy.run(*words["words"]).replications
    shutil.move("configs/constant_hazard.py", "configs/renamed.py")
    project.edit("old/configs/method/constant_hazard.yaml", "constant_hazard.", "renamed.")
    assert simstudy.run(*words["words"]).replications.seconds.equals(before.seconds)


def test_a_scenario_is_tried_apart_and_not_again_on_a_resume(project, prompt):
    logged = 'open("calls", "a").write(f"{__import__(\'os\').getpid()} "); x = rng'
    draw = prompt(FUNCTIONS.replace("x = rng", logged)).draw
    keywords = {"methods": "cox", "estimand": "median", "replications": 1, "test_n": 9, "jobs": 1}
    simstudy.run(scenario={"function": draw, "n": 30}, **keywords)
    (callers,) = project.lines("calls")
    simstudy.run(scenario={"function": draw, "n": 30}, **keywords)
    assert project.lines("calls") == [callers] and str(os.getpid()) not in callers
    with pytest.raises(InputError, match=r"<lambda> ended its process \(exit code 3\)"):
        simstudy.run(scenario={"function": lambda n: os._exit(3), "n": 30}, **keywords)


def short(new):
    return np.zeros(len(new) - 1)


def raises(new):
    return new.weight


def undefined(estimate, truth):
    return np.nan


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"methods": ["cox", short]}, r"short .*59"),
        ({"methods": {"Mine": raises}}, "raises raised AttributeError.*weight.*trial of Mine"),
        ({"methods": ["cox"], "metrics": [undefined]}, "metric undefined returned nan"),
    ],
)
def test_a_faulty_function_stops_the_run_with_nothing_written(project, keywords, message):
    with pytest.raises(InputError, match=message):
        simstudy.run(scenario="tiny", jobs=1, out="run", **keywords)
    assert not (project.folder / "run").exists()


def test_a_failure_a_crash_or_a_hang_in_the_trial_costs_one_fit(project, monkeypatch):
    log = str(project.folder / "calls")

    def unlucky(new, how):
        with open(f"{log}-{how}", "a") as file:
            first = not file.tell()
            file.write(".")
        if first and how == "fail":
            raise FitError("too few events")
        if first:
            os._exit(3) if how == "crash" else time.sleep(600)
        return np.zeros(len(new))

    methods = {"method": unlucky, "how": ["fail", "crash", "hang"]}
    study = Study(scenario="tiny", methods=methods, replications=2, jobs=1, time_limit=2)
    fits = study.run().replications
    assert list(fits.status) == ["failed", "ok", "killed", "ok", "timeout", "ok"]
    assert {path.read_text() for path in project.folder.glob("calls-*")} == {".."}
    monkeypatch.setattr(runner.LocalPool, "run", lambda *_: pytest.fail("nothing is left to do"))
    assert len(simstudy.run(study).replications) == 6
