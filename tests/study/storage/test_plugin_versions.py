"""Two versions of a plugin never share a label, and its layout is no part of its version."""

import json
import shutil
import sys
import types

import pytest

import simstudy
from simstudy.config.catalog import Catalog
from simstudy.errors import InputError, RunError
from simstudy.methods.identity import code_of, fingerprint
from simstudy.study.execution.replay import prepare
from simstudy.study.planning import plan as plan_module
from simstudy.study.planning.plan import LabelledMethod
from tests.run_support import ROOT, project_fixture  # noqa: F401
from tests.support import method

PLUGIN = '''\
import subprocess
from pathlib import Path

import numpy as np

from simstudy.methods.base import IndividualMethod
from simstudy.methods.effects import Effects

HERE = Path(__file__).parent


class Mine(IndividualMethod):
    """Its docstring."""

    def effects(self, cohort, estimand, context):
        USE
        return Effects(np.zeros(len(cohort)), np.full(len(cohort), float(value)))
'''
FILES = {
    "helper.py": "from tools import deep\nVALUE = 1 * deep.VALUE\n",
    "tools/deep.py": "VALUE = 1\n",
    "value.sh": "echo 1\n",
    "r/fit.R": 'source("more.R")\ncat(1, "# text")\n',
    "r/more.R": "k <- 1\n",
    "model.stan": "parameters { real<lower=1> a; }\n",
    "solver": "#!/bin/sh\necho 1\n",
    "unused.py": "VALUE = 1\n",
    "notes.log": "1\n",
}


def plugin(project, use):
    for name, text in FILES.items():
        project.write(f"configs/{name}", text)
    project.write("configs/mine.py", PLUGIN.replace("USE", use))
    project.write("configs/method/mine.yaml", "_target_: mine.Mine")


def version():
    return LabelledMethod.build(Catalog.at(), "mine", {"method": "mine"}).fingerprint


@pytest.mark.parametrize(
    ("use", "file", "comment"),
    [
        ("value = 1", "mine.py", '"""Text."""  # why'),
        ("import helper", "helper.py", "# why"),
        ("import helper", "tools/deep.py", "# why"),
        ("__import__('helper')", "helper.py", "# why"),
        ("subprocess.run(['python', '-m', 'helper'])", "tools/deep.py", "# why"),
        ("subprocess.run(f'sh {HERE}/value.sh', shell=True)", "value.sh", "# why"),
        ("subprocess.run('Rscript configs/r/fit.R', shell=True)", "r/fit.R", "# it's why"),
        ("subprocess.run(['Rscript', HERE / 'r' / 'fit.R'])", "r/more.R", "# why"),
        ("open(HERE / f'{self.name}.stan')", "model.stan", "/* why */ // not"),
        ("subprocess.run(HERE / 'solver')", "solver", "# why"),
    ],
)
def test_what_a_plugin_runs_counts_and_comments_do_not(project, use, file, comment):
    plugin(project, f"{use}; open(HERE / 'notes.log')")
    first = version()
    for other in ("unused.py", "notes.log"):
        project.edit(f"configs/{other}", "1", "2")
    project.edit("configs/mine.py", "Its docstring.", "Another.")
    project.edit(f"configs/{file}", "\n", "\r\n\n")
    project.write(f"configs/{file}", (project.folder / "configs" / file).read_text() + comment)
    assert version() == first
    project.edit(f"configs/{file}", "1", "2")
    assert version() != first


def test_a_module_of_the_users_elsewhere_on_the_path_counts(project, monkeypatch):
    project.write("lib/elsewhere.py", "VALUE = 1\n")
    monkeypatch.syspath_prepend(project.folder / "lib")
    plugin(project, "import elsewhere")
    first = version()
    project.edit("lib/elsewhere.py", "1", "2")
    assert version() != first


TYPED = """\
import functools
from dataclasses import dataclass
import numpy as np
from simstudy.methods.base import Learner, Model

SCALE, WEIGHTS, UNUSED = 11, np.array([12.0]), 99

@functools.cache
def inner(shift=13):
    return SCALE + shift + 14

def helper(x):
    if x is None:
        pass
    return [inner() * WEIGHTS for _ in x]

class Fitted(Model):
    @property
    def level(self):
        return 15

    def predict(self, x):
        import helper as module
        return helper(x)

@dataclass(frozen=True)
class Mine(Learner):
    def fit(self, sample, rng):
        return Fitted()
"""


def test_a_class_typed_at_a_prompt_counts_with_all_that_it_uses(project, monkeypatch):
    def typed(source):
        monkeypatch.setitem(sys.modules, "__main__", main := types.ModuleType("__main__"))
        exec(source, vars(main))
        return code_of("mine", main.Mine(), Catalog()).fingerprint

    project.write("helper.py", "VALUE = 1\n")
    first = typed(TYPED)
    documented = TYPED.replace("rng):\n", 'rng):\n        """Why."""\n\n        # How.\n')
    documented = documented.replace("(Model):\n", '(Model):\n    """What."""\n')
    assert typed(documented.replace("99", "98")) == first
    edits = [typed(TYPED.replace(str(number), "20")) for number in range(11, 16)]
    project.write("helper.py", "VALUE = 2\n")
    assert len({first, *edits, typed(TYPED)}) == 7


@pytest.mark.parametrize("name", ["cox", "stack", "aiptw_aipcw", "aft_loglogistic"])
def test_a_built_in_method_has_the_fingerprint_that_it_always_had(name):
    built = method(name)
    assert code_of(name, built, Catalog()).fingerprint == fingerprint(name, built, Catalog())


def test_a_helper_edited_before_a_worker_imports_it_changes_no_fit(project):
    edit = "(HERE / 'tools' / ('deep.' + 'py')).write_text('VALUE = 2')"
    plugin(project, f"{edit}; from helper import VALUE as value")
    assert list(project.run("methods=[mine] replications=2").replications.estimate) == [1, 1]
    with pytest.raises(InputError, match="of mine made with other code"):
        project.run("methods=[mine] replications=3")


def test_a_script_edited_mid_run_stops_it_and_a_comment_does_not(project):
    texts = "{2: '# why\\necho 1', 3: 'echo 2'}.get(context.key[-1], 'echo 1')"
    run = "value = subprocess.check_output(['sh', HERE / 'value.sh'])"
    plugin(project, f"(HERE / 'value.sh').write_text({texts}); {run}")
    with pytest.raises(RunError, match=r"value\.sh is not as it was"):
        project.run("methods=[mine] replications=4")
    assert project.stored() == 2


def test_a_folder_of_the_first_release_goes_on_and_then_allows_comments(project, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/data/format1", project.folder / "old"))
    folder = project.folder / "old" / "individual"
    words = json.loads((folder / "run.json").read_text())["commands"][0]["words"]
    before = simstudy.run(*words).replications
    project.edit("old/configs/constant_hazard.py", "class Exp", "# Why.\nclass Exp")
    assert simstudy.run(*words).replications.seconds.equals(before.seconds)
    assert prepare(folder, None, 1, "constant_hazard").unchanged
    project.edit("old/configs/constant_hazard.py", "0.15", "0.25")
    assert not prepare(folder, None, 1, "constant_hazard").unchanged
    with pytest.raises(InputError, match="made with other code"):
        simstudy.run(*words)


def test_such_a_folder_is_found_under_its_default_name(project, monkeypatch):
    def by_bytes(*arguments):
        return type(code_of(*arguments))(fingerprint(*arguments))

    words = ["scenario=tiny", "methods=[probe]", "replications=1", "jobs=1"]
    with monkeypatch.context() as patch:
        patch.setattr(plan_module, "code_of", by_bytes)
        old = simstudy.run(*words).folder
    assert simstudy.run(*words).folder == old and project.made() == [1]
