import pickle
from dataclasses import replace

import numpy as np
import pytest

from simstudy.estimands import MEDIAN
from simstudy.methods.classifiers.gam import LogisticGam
from simstudy.methods.context import Context
from simstudy.methods.nuisance.propensity import shared_propensity
from simstudy.scenarios.scenario import load
from tests.support import effects, method, rms

SHORT = {"method": "aft_bart_np", "trees": 20, "burn_in": 20, "draws": 50}


def draw(n):
    return load("hu2021", n=n, heterogeneity="ii").draw(1, 1)


def test_it_is_the_learner_on_covariates_and_score():
    cohort, _ = draw(300)
    context = Context((1,), "any")
    ours = method("aft_bart_np_ps", learner=SHORT).effects(cohort, MEDIAN, context)
    scores = shared_propensity(method("super_learner"), cohort, context).scores
    scored = replace(cohort, x=np.column_stack([cohort.x, scores]), names=(*cohort.names, "e"))
    expected = method("aft_bart_np", trees=20, burn_in=20, draws=50).effects(
        scored, MEDIAN, context
    )
    assert (ours.effect == expected.effect).all()
    assert (ours.lower == expected.lower).all()


def test_new_subjects_need_only_the_original_covariates():
    cohort, _ = draw(300)
    arms = method("aft_bart_np_ps", learner=SHORT).fit_arms(cohort, Context((1,)))
    new = pickle.loads(pickle.dumps(arms)).effects(cohort.x[::-7], MEDIAN)
    own = arms.effects(cohort.x, MEDIAN, own=True)
    assert new.effect == pytest.approx(own.effect[::-7], abs=1e-5)  # draws are single precision


def test_the_propensity_is_fitted_once_and_sharing_changes_nothing():
    cohort, _ = draw(300)
    first = Context((1,), "aft_bart_np_ps")
    method("aft_bart_np_ps", learner=SHORT).fit_arms(cohort, first)
    after = method("tshee").effects(cohort, MEDIAN, replace(first, method="tshee"))
    assert len(first.memo) == 1
    assert (after.effect == effects("tshee", cohort).effect).all()


def test_different_settings_get_different_propensities():
    cohort, context = draw(300)[0], Context((1,))
    stiff, loose = (shared_propensity(LogisticGam(df), cohort, context) for df in (1, 6))
    assert rms(stiff.scores - loose.scores) > 0.01
