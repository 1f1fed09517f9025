"""A plugin that draws from the global generators gives the same numbers for the same command."""

import random

import numpy as np
import pytest

import simstudy
from simstudy.config.seeds import Scope, seeded
from simstudy.methods.context import Context
from simstudy.streams import digest
from tests.run_support import assert_same, project_fixture  # noqa: F401

CARELESS = """\
import random
import numpy as np
from simstudy.curves import EXTREME, ShiftCurves
from simstudy.methods.base import Learner, Model

AT_IMPORT = random.random()

def noise():
    import torch

    return random.random() + np.random.random() + torch.nn.Linear(1, 1).weight.item()

class Careless(Learner):
    def __init__(self):
        self._start = np.random.random()

    def fit(self, sample, rng):
        return Noisy(AT_IMPORT + self._start + noise())

class Noisy(Model):
    def __init__(self, level):
        self.level = level

    def predict(self, x):
        return ShiftCurves(EXTREME, np.full(len(x), (self.level + noise()) / 10), 1.0)
"""


@pytest.fixture
def careless(project):
    project.write("configs/careless.py", CARELESS)
    project.write("configs/method/careless.yaml", "_target_: careless.Careless")
    return project


def test_workers_and_company_change_no_number_of_a_plugin_or_of_its_use_as_a_nuisance(careless):
    words = "estimand=rmst horizon=1 bootstrap=0 replications=3"
    shared = "method.aiptw_aipcw.outcome.learner=careless"
    alone = careless.run(f"{words} methods=[careless,aiptw_aipcw] {shared}")
    assert (alone.replications.status == "ok").all() and alone.replications.estimate.is_unique
    # Now another method is the first to fit the outcome model that the two share.
    more = "methods=[gformula,aiptw_aipcw,careless] method.gformula.outcome.learner=careless"
    assert_same(
        alone, careless.run(f"{words} {more} {shared} jobs=2 out=two"), "method != 'gformula'"
    )


def states():
    import torch

    return random.getstate(), repr(np.random.get_state()), torch.get_rng_state().tolist()


def test_the_seed_fixes_an_estimate_and_the_callers_generators_are_left_alone(careless):
    import torch

    cohort = simstudy.simulate("scenario=tiny").iloc[:, :4]

    def estimate(seed):
        random.random(), np.random.random(), torch.rand(1)
        before = states()
        table = simstudy.estimate(cohort, method="careless", horizon=1, seed=seed)
        nuisance = {"method": "gformula", "outcome": {"learner": "careless"}}
        mean = simstudy.average_effect(cohort, method=nuisance, horizon=1, seed=seed, bootstrap=3)
        assert states() == before
        return np.array([table.effect[0], mean.estimate, mean.se])

    first = estimate(1)
    assert (estimate(1) == first).all() and (estimate(2) != first).all()


def test_a_plugin_called_outside_any_fit_is_seeded_from_its_context(careless):
    from simstudy.config.catalog import Catalog
    from simstudy.estimands import MEDIAN
    from simstudy.methods import registry
    from simstudy.methods.base import Learner
    from simstudy.scenarios.scenario import load

    learner = registry.build(Catalog.at(), "careless", Learner)
    cohort = load("hu2021", n=100).draw(1, 1)[0]
    first, again, other = (
        learner.fit_arms(cohort, Context((key,))).effects(cohort.x[:1], MEDIAN).effect
        for key in (1, 1, 2)
    )
    assert first == again != other


def test_a_fit_keeps_the_stream_that_stored_runs_had_whether_or_not_it_computes_shared_work():
    context = Context((1, "law", 60, 2), "mine")
    expected = np.random.RandomState(int(digest(1, "law", 60, 2, "global", "mine")[:8], 16)).rand(2)
    for _ in range(2):
        with seeded(*context.global_key):
            first = np.random.rand()
            context.shared("work", lambda rng: np.random.rand())
            assert [first, np.random.rand()] == list(expected)


def test_a_scope_without_a_plugin_leaves_the_generators_alone():
    before = random.getstate()
    with Scope("built in"):
        assert random.getstate() == before


def test_torch_is_not_imported_for_a_plugin_that_does_not_use_it(project):
    script = (
        "import sys, simstudy; cohort = simstudy.simulate('scenario=tiny').iloc[:, :4]; "
        "simstudy.estimate(cohort, method='probe'); print('torch' in sys.modules)"
    )
    assert project.start("-c", script).communicate(timeout=120)[0] == "False\n"
