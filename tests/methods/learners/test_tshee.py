import pickle
from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lifelines import KaplanMeierFitter
from scipy.special import expit, logit

from simstudy.cohort import Cohort
from simstudy.errors import FitError, InputError
from simstudy.estimands import MEDIAN, Estimand
from simstudy.methods.base import Classifier, Probabilities
from simstudy.methods.classifiers.logistic import Logistic
from simstudy.methods.context import Context
from simstudy.methods.learners.tshee.hazards import Spells, discretise
from simstudy.methods.learners.tshee.method import Library, Tshee
from simstudy.methods.learners.tshee.targeting import target, tilted
from simstudy.scenarios.scenario import load
from tests.support import effects, method


@dataclass(frozen=True)
class Flat(Classifier, Probabilities):
    """A hazard model that ignores the data."""

    def fit(self, x, label, rng):
        return self

    def predict(self, x):
        return np.full(len(x), 0.15)


def clever_covariates(hazard, weight):
    """H[i, k, j], straight from its definition."""
    survival = np.cumprod(1 - hazard, axis=1)
    return -np.tril(survival[:, :, None] / survival[:, None, :] * weight[:, None, :])


def score(hazard, weight, spells):
    period = np.arange(1, spells.periods + 1)
    happened = spells.ended[:, None] & (period == spells.length[:, None])
    residual = (period <= spells.length[:, None]) * (happened - hazard)
    return np.einsum("ikj,ij->k", clever_covariates(hazard, weight), residual)


def random_problem(seed, periods, n=150):
    rng = np.random.default_rng(seed)
    spells = Spells(rng.integers(1, periods + 1, n), rng.random(n) < 0.6, periods)
    return rng.uniform(0.05, 0.5, (n, periods)), rng.uniform(1, 4, (n, periods)), spells


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 10**6), st.integers(1, 8))
def test_a_step_adds_the_clever_covariates_to_the_logit(seed, periods):
    hazard, weight, _ = random_problem(seed, periods)
    epsilon = np.random.default_rng(seed).uniform(-0.3, 0.3, periods)
    expected = expit(logit(hazard) + epsilon @ clever_covariates(hazard, weight))
    assert tilted(hazard, weight, [epsilon]) == pytest.approx(expected)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 10**6), st.integers(1, 8))
def test_targeting_solves_the_score_equations_in_bounded_steps(seed, periods):
    hazard, weight, spells = random_problem(seed, periods)
    steps = target(hazard, weight, spells, 0.01, 100)
    assert np.linalg.norm(score(tilted(hazard, weight, steps), weight, spells)) < 0.01
    assert max(map(np.linalg.norm, steps)) <= 1


def test_without_covariates_targeting_reaches_kaplan_meier():
    rng, n = np.random.default_rng(0), 2000
    treatment = rng.random(n) < 0.4
    survival, censoring = rng.geometric(0.4 - 0.15 * treatment), rng.geometric(0.1, n).clip(max=6)
    time, event = np.minimum(survival, censoring) * 1.0, survival <= censoring
    cohort = Cohort(np.empty((n, 0)), treatment, time, event, ())
    tshee, times = Tshee(event=Library((Flat(),)), propensity=Logistic()), np.arange(1.0, 7)

    def gap(settings):
        arms, gaps = settings.fit_arms(cohort, Context((1,))), []
        for arm, model in enumerate((arms.control, arms.treated)):
            sample = cohort.arm(arm)
            expected = KaplanMeierFitter().fit(sample.time, sample.event).predict(times)
            gaps.append(np.abs(model.predict(cohort.x[:1]).survival(times)[0] - expected).max())
        return max(gaps)

    assert gap(replace(tshee, iterations=0)) > 0.2
    assert gap(tshee) < 1.5 * np.sqrt(6) / n  # the stopping rule, with room for its linearisation


def test_targeting_repairs_a_wrong_hazard_under_confounding_and_dependent_censoring():
    rng, n = np.random.default_rng(0), 20_000
    x = rng.random(n) < 0.5
    treatment = rng.random(n) < 0.25 + 0.5 * x
    survival = rng.exponential(size=n) / np.where(x, 2.0, 0.3)
    censoring = np.minimum(rng.exponential(size=n) / np.where(x, 0.1, 1.0), 1.5)
    time, event = np.minimum(survival, censoring), survival <= censoring
    cohort = Cohort(x[:, None] * 1.0, treatment, time, event, ("x",))
    tshee = Tshee(event=Library((Flat(),)), propensity=Logistic())
    fitted = tshee.effects(cohort, Estimand("survival", 1.0), Context((1,)))
    truth = (np.exp(-2.0) + np.exp(-0.3)) / 2
    # Three standard errors. Each arm's Kaplan-Meier curve is off by more than 0.05.
    assert [fitted.control.mean(), fitted.treated.mean()] == pytest.approx([truth] * 2, abs=0.025)


def test_censoring_within_wide_periods_does_not_bias_the_curve():
    survival, censoring = np.random.default_rng(0).exponential(size=(2, 200_000))
    edges, spells = discretise(np.minimum(survival, censoring), survival <= censoring, 10)
    _, period, outcome = spells.rows()
    curve = np.cumprod(1 - np.bincount(period, outcome) / np.bincount(period))
    # Three standard errors; counting the censored as survivors would be off by 0.02 or more.
    assert curve[:6] == pytest.approx(np.exp(-edges[:6]), abs=0.006)


def test_periods_at_risk_of_the_event_and_of_censoring():
    time = np.array([0.5, 1.0, 1.0, 1.5, 2.0, 3.0])
    edges, spells = discretise(time, np.array([0, 1, 0, 0, 1, 0], bool), 20)
    assert edges.tolist() == [1, 2]
    assert spells.length.tolist() == [0, 1, 1, 1, 2, 2]
    assert spells.censoring().length.tolist() == [1, 1, 2, 2, 2, 2]
    assert spells.censoring().ended.tolist() == [1, 0, 1, 1, 0, 0]


def test_new_subjects_get_the_targeted_monotone_curves():
    cohort, _ = load("hu2021", n=400, overlap=5, censoring=0.6).draw(1, 1)
    arms = method("tshee").fit_arms(cohort, Context((1,)))
    assert arms.control.steps and arms.treated.steps
    new = pickle.loads(pickle.dumps(arms)).effects(cohort.x[::-7], MEDIAN)
    own = arms.effects(cohort.x, MEDIAN, own=True)
    assert new.effect == pytest.approx(own.effect[::-7], abs=1e-4)  # BART is single precision
    values = arms.treated.predict(5 * cohort.x).values
    assert (np.diff(values, prepend=1, append=0) <= 0).all()


def test_an_arm_without_events_and_an_empty_library_are_named():
    cohort, _ = load("hu2021", n=100).draw(1, 1)
    with pytest.raises(FitError, match="treated arm: no events"):
        effects("tshee", replace(cohort, event=~cohort.treatment))
    with pytest.raises(InputError, match="at least one classifier"):
        method("tshee", event={"pooled": []})
