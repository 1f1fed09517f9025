import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from simstudy.errors import InputError
from simstudy.methods.base import Classifier, Probabilities
from simstudy.methods.classifiers.gam import LogisticGam
from simstudy.methods.classifiers.logistic import Logistic
from simstudy.methods.classifiers.super_learner import SuperLearner, simplex_weights
from tests.support import method, rms

NAMES = ("logistic", "logistic_gam", "boosting", "super_learner")


def draw(logit, n, seed=0):
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.normal(size=(n, 2)), rng.random(n) < 0.5])
    truth = expit(logit(*x.T))
    return x, rng.random(n) < truth, truth


def fit(classifier, x, label):
    return classifier.fit(x, label, np.random.default_rng(1))


@dataclass
class Lookup(Probabilities):
    seen: dict

    def predict(self, x):
        return np.array([self.seen.get(key, 0.5) for key in x[:, 0]])


class Memoriser(Classifier):
    """Perfect on a first column that it has seen, and ignorant of any other."""

    def fit(self, x, label, rng):
        return Lookup(dict(zip(x[:, 0], label * 1.0, strict=True)))


def test_logistic_matches_scikit_learn():
    x, label, _ = draw(lambda a, b, c: 1 + a - 2 * c, 500)
    peer = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-12).fit(x, label)
    ours = fit(Logistic(), x, label).predict(x)
    assert ours == pytest.approx(peer.predict_proba(x)[:, 1], abs=1e-8)  # both converge tighter


def test_logistic_gives_each_level_its_share_under_separation():
    level = np.repeat([0, 1, 2], 10)
    label = np.arange(30) % 10 < np.array([0, 3, 10])[level]
    fitted = fit(Logistic(), np.eye(3)[level], label).predict(np.eye(3))
    assert fitted == pytest.approx([0, 0.3, 1], abs=1e-7)  # the ridge is 1e-8


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(0, 10**6), st.integers(2, 60), st.integers(1, 8))
def test_logistic_survives_separation_on_skewed_covariates(seed, n, p):
    x = np.exp(3 * np.random.default_rng(seed).normal(size=(n, p)))
    label = x[:, 0] > np.median(x[:, 0])
    fitted = fit(Logistic(), x, label).predict(x)
    assert ((fitted > 0) & (fitted < 1)).all()
    assert fitted.mean() == pytest.approx(label.mean(), abs=1e-5)  # the intercept's equation


def test_gam_is_logistic_with_one_degree_of_freedom_or_few_values():
    x, label, _ = draw(lambda a, b, c: a**2 - 1, 400)
    for classifier, inputs in ((LogisticGam(df=1), x), (LogisticGam(), x.round().clip(-1, 2))):
        expected = fit(Logistic(), inputs, label).predict(inputs)
        # One degree of freedom leaves exp(-12) of a curved column.
        assert fit(classifier, inputs, label).predict(inputs) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "logit"),
    [
        ("logistic_gam", lambda a, b, c: a**2 - 1 + c),
        ("boosting", lambda a, b, c: 2 * a * (2 * c - 1)),
        ("super_learner", lambda a, b, c: a * b + np.sin(2 * a)),
    ],
)
def test_flexible_classifiers_learn_what_logistic_cannot(name, logit):
    x, label, _ = draw(logit, 3000)
    new, _, truth = draw(logit, 1000, seed=1)
    linear = rms(fit(Logistic(), x, label).predict(new) - truth)
    assert rms(fit(method(name), x, label).predict(new) - truth) < linear / 2


@pytest.mark.parametrize("name", NAMES)
def test_a_seed_fixes_the_fit_and_it_pickles(name):
    x, label, _ = draw(lambda a, b, c: a, 200)
    copy = pickle.loads(pickle.dumps(fit(method(name), x, label)))
    assert (copy.predict(x) == fit(method(name), x, label).predict(x)).all()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("columns", [0, 2])
@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_without_information_the_fit_is_the_share(name, columns, share):
    x, label = np.ones((100, columns)), np.arange(100) < 100 * share
    # BART's prior and Monte Carlo error move the Super Learner a little.
    tolerance = 0.03 if name == "super_learner" else 1e-6
    assert fit(method(name), x, label).predict(x) == pytest.approx(share, abs=tolerance)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 10**6), st.integers(1, 30), st.integers(1, 4), st.floats(0, 1))
def test_weights_lie_on_the_simplex(seed, n, learners, share):
    rng = np.random.default_rng(seed)
    weights = simplex_weights(rng.random((n, learners)), rng.random(n) < share)
    assert (weights >= 0).all()
    assert weights.sum() == pytest.approx(1)


def test_vanishing_weights_go_to_the_best_learner():
    assert simplex_weights(np.tile([0.3, 0.1, 0.2], (5, 1)), np.zeros(5, bool)).tolist() == [
        0,
        1,
        0,
    ]


def test_a_library_of_one_reproduces_that_learner():
    x, label, _ = draw(lambda a, b, c: a, 200)
    alone = fit(method("super_learner", library=["probit_bart"]), x, label).predict(x)
    assert (alone == fit(method("probit_bart"), x, label).predict(x)).all()


def test_weights_come_from_groups_that_a_learner_has_not_seen():
    x, label, _ = draw(lambda a, b, c: 3 * b, 500)
    group = np.repeat(np.arange(500), 4)
    learner = SuperLearner((Memoriser(), Logistic()))
    grouped = learner.fit_grouped(x[group], label[group], group, np.random.default_rng(1))
    assert grouped.weights[0] < 0.1
    assert fit(learner, x[group], label[group]).weights[0] > 0.8  # copies leak across folds


def test_an_empty_library_is_refused():
    with pytest.raises(InputError, match="at least one classifier"):
        method("super_learner", library=[])
