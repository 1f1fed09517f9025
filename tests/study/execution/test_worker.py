"""When a worker is replaced or refused, and what its clock leaves out."""

import importlib.util
import pickle
import shutil
import sys

import pytest

from simstudy.config.catalog import Catalog
from simstudy.errors import RunError
from simstudy.methods.identity import code_of
from simstudy.methods.learners.cox import Cox
from simstudy.study.execution import versions
from simstudy.study.execution.fit import Job, classify
from simstudy.study.execution.parcel import pack
from tests.run_support import project_fixture  # noqa: F401

LEAK = """\
        leaked = vars(np).setdefault("leaked", [])
        leaked.append(replication)
        if len(leaked) > 2:
            raise MemoryError
"""


def test_a_leak_costs_one_fit_and_not_every_later_one(project):
    project.edit("configs/probe.py", "        time.sleep(self.pause)\n", LEAK)
    fits = project.run("methods=[probe] method.probe.noise=1,2 replications=2").replications
    status = fits.sort_values(["replication", "method"]).status
    assert list(status) == ["ok", "ok", "out_of_memory", "ok"] and project.made() == [1, 1, 2, 2]


def test_torchs_refused_allocation_is_out_of_memory():
    import torch

    with pytest.raises(RuntimeError) as caught:
        torch.empty(2**58)
    assert classify(caught.value)[0] == "out_of_memory"


def test_a_worker_with_another_revision_of_a_nested_model_is_refused(project, monkeypatch):
    theirs = Cox.revision
    monkeypatch.setattr(Cox, "revision", 99)
    with pytest.raises(RunError, match=f"a worker has revision {theirs} of Cox, not 99"):
        project.run("methods=[gformula] estimand=rmst horizon=1 replications=1")
    assert project.stored() == 0


def test_another_machines_copy_of_an_installed_plugin_must_be_the_same(project, monkeypatch):
    def imported_from(folder):
        for name in ("shipped", "shipped.core"):
            sys.modules.pop(name, None)
        monkeypatch.syspath_prepend(project.folder / folder)
        return importlib.import_module("shipped")

    project.write("here/shipped/__init__.py", "from shipped.core import Mine\n")
    source = (
        "import yaml\nfrom simstudy.methods.learners.cox import Cox\nclass Mine(Cox):\n    k = 1\n"
    )
    project.write("here/shipped/core.py", source)
    mine = imported_from("here").Mine()
    packed = pack(Job(mine, "mine", 0, code_of("mine", mine, Catalog())), Catalog())
    # Its libraries join those whose versions a Dask worker must share.
    assert versions.providers(pickle.loads(packed).libraries) == {"PyYAML"}

    shutil.move("here", "there")
    imported_from("there")
    assert pickle.loads(packed).opened.method.k == 1
    project.edit("there/shipped/core.py", "k = 1", "k = 2")
    with pytest.raises(RunError, match=r"there.shipped.core\.py is not as it was"):
        _ = pickle.loads(packed).opened


SLOW_TO_COMPILE = """\
        import pytensor
        import pytensor.tensor as pt
        from pytensor.graph.op import Op

        class Slow(Op):
            itypes = otypes = [pt.dscalar]

            def make_thunk(self, *arguments, **options):
                time.sleep(3)
                return super().make_thunk(*arguments, **options)

            def perform(self, node, inputs, outputs):
                time.sleep(0 if replication == 1 else 600)
                outputs[0][0] = inputs[0].copy()

        x = pt.dscalar()
        pytensor.function([x], Slow()(x), mode=pytensor.compile.Mode("py", None))(1.0)
"""


@pytest.mark.skipif(not importlib.util.find_spec("pymc"), reason="an extra")
def test_the_time_limit_leaves_out_pytensors_compiling_and_not_its_running(project):
    project.edit("configs/probe.py", "        time.sleep(self.pause)\n", SLOW_TO_COMPILE)
    preload = "    preload = ('pytensor.tensor',)\n    project: str\n"
    project.edit("configs/probe.py", "    project: str\n", preload)
    fits = project.run("methods=[probe] replications=2 time_limit=2").replications
    assert list(fits.status) == ["ok", "timeout"]
