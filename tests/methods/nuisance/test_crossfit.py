"""The public cross-fitting layer."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from simstudy.cohort import Cohort
from simstudy.errors import FitError, InputError
from simstudy.estimands import MEDIAN, Estimand
from simstudy.methods.average.direct import AiptwAipcw
from simstudy.methods.average.tmle.nuisances import Nuisances
from simstudy.methods.base import Classifier, Probabilities
from simstudy.methods.classifiers.logistic import Logistic
from simstudy.methods.context import Context
from simstudy.methods.learners.cox import Cox
from simstudy.methods.nuisance import transforms
from simstudy.methods.nuisance.crossfit import CrossFit
from simstudy.methods.nuisance.penalised.covariates import MAX_COLUMNS, resistant
from simstudy.methods.nuisance.penalised.likelihoods import Assignment
from tests.methods.nuisance.test_transforms import by_definition

RMST, SURVIVAL = Estimand("rmst", 1.5), Estimand("survival", 1.0)
BLIND = {"covariates": ["x3"]}
QUANTITIES = [
    "propensity",
    "treatment_weights",
    "outcome_means",
    "censoring_weights",
    "ipcw_outcome",
    "buckley_james_outcome",
    "doubly_robust_outcome",
    "pseudo_outcome",
]


def simulate(n, seed=0, effect=1.0, tied=False, estimand=RMST):
    """A cohort in which x1 drives treatment, censoring and outcome, and x2 the effect."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (n, 3))
    treated = rng.random(n) < expit(1.5 * x[:, 0])
    rates = 0.7 * np.exp([1.2 * x[:, 0], 1.2 * x[:, 0] - effect * x[:, 1]])
    t = rng.exponential(1 / np.where(treated, rates[1], rates[0]))
    c = rng.exponential(2 * np.exp(-x[:, 0] - 0.3 * treated))
    if tied:
        t, c = np.ceil(4 * t) / 4, np.ceil(4 * c) / 4
    survival = np.exp(-rates * estimand.at)
    means = (1 - survival) / rates if estimand.kind == "rmst" else survival
    return Cohort(x, treated, np.minimum(t, c), t <= c, ("x1", "x2", "x3")), means


def layer(cohort, estimand=RMST, context=None):
    return CrossFit(cohort, estimand, context or Context((1,)))


@dataclass(frozen=True)
class Seen(Probabilities):
    x: np.ndarray

    def predict(self, x):
        """A half for a subject that it was fitted to; else the fold, by who is missing first."""
        return np.where(np.isin(x[:, 0], self.x[:, 0]), 0.5, 0.2 + self.x[:, 0].mean() / 10)


@dataclass(frozen=True)
class Spy(Classifier):
    def fit(self, x, label, rng):
        return Seen(x)


@pytest.mark.parametrize("estimand", [RMST, SURVIVAL])
@pytest.mark.parametrize("tied", [False, True])
def test_every_quantity_matches_a_loop_over_folds_and_subjects(estimand, tied):
    cohort, _ = simulate(90, tied=tied)
    fits, n = layer(cohort, estimand), len(cohort)
    fold = np.unique(fits.propensity(Spy(), folds=3), return_inverse=True)[1]
    assert np.bincount(fold).tolist() == [30, 30, 30]

    # A subject whose event ties with a censoring is no longer at risk of it.
    known = cohort.event | (cohort.time >= estimand.at)
    exits = np.minimum(cohort.time, estimand.at) - 1e-12 * known
    dropout = replace(cohort, time=exits, event=~known)
    score, means, remaining, outcomes = np.empty(n), *np.empty((2, 2, n)), np.empty((4, n))
    chance = np.empty(n)
    for number in range(3):
        rest = fold != number
        e = Logistic().fit(cohort.x[rest], cohort.treatment[rest], None)
        s, g = ([Cox().fit(d.take(rest).arm(a), None) for a in (0, 1)] for d in (cohort, dropout))
        for i in np.flatnonzero(~rest):
            x, arm = cohort.x[[i]], int(cohort.treatment[i])
            score[i] = e.predict(x)[0]
            means[:, i] = [model.predict(x).value(estimand)[0] for model in s]
            remaining[:, i] = [m.predict(x).survival(np.array([0.5 - 1e-9]))[0, 0] for m in g]
            curves = s[arm].predict(x), g[arm].predict(x)
            jumps = np.union1d(curves[0].times, curves[1].times)
            subject = cohort.time[i], cohort.event[i]
            outcomes[:3, i] = by_definition(*subject, *curves, jumps, estimand, 0.05)
            chance[i] = max(score[i] if arm else 1 - score[i], 0.15)
            outcomes[3, i] = by_definition(*subject, *curves, jumps, estimand, 0.15 / chance[i])[2]
    z = cohort.treatment
    pseudo = means[1] - means[0] + z * (outcomes[3] - means[1]) / chance
    pseudo -= ~z * (outcomes[3] - means[0]) / chance

    e, g = {"learner": "logistic", "floor": 0.1}, {"learner": Cox(), "floor": 0.05}
    for found, expected in [
        (fits.propensity(e, folds=3), score.clip(0.1, 0.9)),
        (fits.outcome_means("cox", folds=3), means),
        (fits.censoring_survival(0.5, g, folds=3), remaining),
        (fits.censoring_survival([0, 0.5], g, folds=3), np.dstack([np.ones((2, n)), remaining])),
        (fits.ipcw_outcome(g, folds=3), outcomes[0]),
        (fits.buckley_james_outcome({"method": "cox"}, folds=3), outcomes[1]),
        (fits.doubly_robust_outcome("cox", g, folds=3), outcomes[2]),
        (fits.pseudo_outcome(e, "cox", g, folds=3, floor=0.15), pseudo),
    ]:
        np.testing.assert_allclose(found, expected, atol=2e-5)  # the quadrature, times weights


def test_by_default_nobody_is_predicted_by_a_model_that_saw_them():
    cohort, _ = simulate(300)
    assert (layer(cohort).propensity(Spy()) < 0.5).all()
    assert (layer(cohort).propensity(Spy(), folds=1) == 0.5).all()
    i = int(np.argmin(cohort.time))
    other = replace(cohort, event=cohort.event ^ (np.arange(300) == i))
    for of in (CrossFit.outcome_means, lambda fits: fits.censoring_survival(1.0)):
        change = np.abs(of(layer(cohort)) - of(layer(other))).max(axis=0)
        assert change[i] < 1e-6 and change.max() > 1e-3


@pytest.mark.parametrize("estimand", [RMST, SURVIVAL])
def test_the_pseudo_outcome_is_doubly_robust(estimand):
    cohort, means = simulate(20_000, estimand=estimand)
    fits = layer(cohort, estimand)

    def bias(values, truth, rows):
        """In standard errors."""
        error = (values - truth)[rows]
        return abs(error.mean()) / error.std() * np.sqrt(len(error))

    def of_effect(**models):
        pseudo = fits.pseudo_outcome(**models, folds=2)
        return bias(pseudo, means[1] - means[0], cohort.x[:, 1] > 0)

    assert of_effect() < 3.5
    assert of_effect(outcome=BLIND) < 3.5
    assert of_effect(treatment=BLIND, censoring=BLIND) < 3.5
    assert of_effect(treatment=BLIND, outcome=BLIND) > 8

    own = np.where(cohort.treatment, means[1], means[0]), cohort.x[:, 0] > 0.3
    assert bias(fits.ipcw_outcome(folds=2), *own) < 3.5
    assert bias(fits.buckley_james_outcome(folds=2), *own) < 3.5
    assert bias(fits.doubly_robust_outcome(BLIND, folds=2), *own) < 3.5
    assert bias(fits.doubly_robust_outcome(censoring=BLIND, folds=2), *own) < 3.5
    assert bias(fits.doubly_robust_outcome(BLIND, BLIND, folds=2), *own) > 5


@settings(derandomize=True, deadline=None, max_examples=8)
@given(st.integers(0, 10_000), st.booleans())
def test_results_follow_the_rows(seed, tied):
    cohort, _ = simulate(150, seed, tied=tied)
    order = np.random.default_rng(seed).permutation(150)
    fits, shuffled = layer(cohort), layer(cohort.take(order))
    for name in QUANTITIES:
        found, expected = (getattr(f, name)(folds=1) for f in (shuffled, fits))
        np.testing.assert_allclose(found, expected[..., order], atol=1e-6)
    # Other rows fall into other folds, which moves a subject's value but leaves it theirs.
    assert np.corrcoef(shuffled.pseudo_outcome(), fits.pseudo_outcome()[order])[0, 1] > 0.9


@pytest.mark.parametrize("effect", [0.0, 1.0])
def test_a_dr_learner_finds_a_planted_effect_and_invents_none(effect):
    cohort, means = simulate(4000, effect=effect)
    design = np.column_stack([np.ones(len(cohort)), cohort.x])
    found, true = (
        np.linalg.lstsq(design, y, rcond=None)[0]
        for y in (layer(cohort).pseudo_outcome(), means[1] - means[0])
    )
    assert true[2] == pytest.approx(0.37 * effect, abs=0.03)
    np.testing.assert_allclose(found, true, atol=0.11)  # three standard errors of a slope


def test_one_outlying_covariate_leaves_the_estimate_within_the_clean_interval():
    cohort, _ = simulate(500)
    clean = layer(cohort).pseudo_outcome()
    for treated in (False, True):
        x = cohort.x.copy()
        x[np.flatnonzero((cohort.treatment == treated) & cohort.event)[0], 0] = (
            1e9 * (-1) ** treated
        )
        pseudo = layer(replace(cohort, x=x)).pseudo_outcome()
        # The worst place for it: a subject whom the treatment model then puts in the other arm.
        assert abs(pseudo.mean() - clean.mean()) < 1.96 * clean.std() / np.sqrt(500)
        assert pseudo.std() < 1.5 * clean.std()


@pytest.mark.parametrize("censored", [0, 1, 4])
def test_a_censoring_model_without_a_maximum_gives_moderate_weights(censored):
    cohort, _ = simulate(200)
    lost = cohort.time < np.sort(cohort.time)[censored]
    x = np.column_stack([cohort.x[:, 0], lost, -np.log(cohort.time)])
    fits = layer(replace(cohort, x=x, event=~lost))
    assert fits.censoring_weights()[~lost].max() < 2
    assert np.abs(fits.doubly_robust_outcome()).max() < 3 * RMST.at


def test_a_rare_treatment_is_not_floored_for_being_rare():
    cohort, _ = simulate(600)
    fits = layer(replace(cohort, treatment=np.arange(600) < 12))
    assert fits.propensity().mean() == pytest.approx(0.02, abs=0.003)


def test_a_floor_that_binds_shows_in_the_diagnostics():
    fits = layer(simulate(300)[0])
    with pytest.warns(RuntimeWarning, match="caps the weight"):
        figures = fits.diagnostics({"floor": 0.4}, {"floor": 1e-6}, floor=0)
    own = np.where(fits.cohort.treatment, 1, -1) * (fits.propensity({"floor": 0}) - 0.5) + 0.5
    assert figures["floored"] == np.mean(own < 0.4) > 0


def test_without_folds_the_default_treatment_and_censoring_models_are_tmle_s():
    cohort, _ = simulate(1500)
    cohort = replace(cohort, treatment=cohort.treatment ^ (cohort.x[:, 1] * cohort.x[:, 2] > 0.3))
    fits, theirs = layer(cohort), Nuisances.of(cohort, RMST)
    assert theirs.outcome.terms
    np.testing.assert_allclose(fits.propensity({"floor": 0}, folds=1), theirs.propensity, atol=1e-8)
    expected = [transforms.reaching_horizon(curves, RMST) for curves in theirs.censoring]
    np.testing.assert_allclose(fits.censoring_survival(RMST.at, folds=1), expected, atol=1e-8)


@pytest.mark.parametrize("n", [60, 400])
def test_the_scaling_of_many_covariates_carries_over_to_other_rows(n):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, MAX_COLUMNS + 30))
    x[:, 1], x[:, 2] = 7.0, x[:, 2] > 0
    columns, scaling = resistant(x, Assignment(x[:, 5] > 0))
    assert len(columns) <= MAX_COLUMNS
    np.testing.assert_allclose(scaling(x[:7]), columns[:, :7], atol=1e-9)


def test_methods_share_the_fits_and_cannot_spoil_them():
    cohort, context = simulate(200)[0], Context((1,))
    first = layer(cohort, context=context)
    expected = {name: getattr(first, name)().copy() for name in QUANTITIES}
    for name in QUANTITIES:
        getattr(first, name)()[:] = np.nan
    work = len(context.memo)
    second = layer(cohort.take(np.arange(200)), context=replace(context, method="other"))
    for name in QUANTITIES:
        np.testing.assert_array_equal(getattr(second, name)(), expected[name])
    assert len(context.memo) == work

    pseudo = first.pseudo_outcome(
        {"learner": "logistic", "floor": 0},
        "cox",
        {"learner": "cox", "floor": 0.001},
        folds=1,
        floor=0,
    )
    work = len(context.memo)
    assert AiptwAipcw().estimate(second.by_time()) == pytest.approx(pseudo.mean())
    assert len(context.memo) == work


def test_another_cohort_in_the_same_context_gets_fits_of_its_own():
    cohort, context = simulate(200)[0], Context((1,))
    for data in (cohort.take(slice(100)), cohort, replace(cohort, x=cohort.x**2)):
        found = layer(data, context=context).pseudo_outcome()
        np.testing.assert_array_equal(found, layer(data).pseudo_outcome())


def test_a_quantile_is_refused_by_all_but_the_treatment_model():
    fits = layer(simulate(100)[0], MEDIAN)
    assert fits.propensity().shape == (100,)
    for name in QUANTITIES[2:]:
        with pytest.raises(InputError, match="median; choose the estimand rmst or survival"):
            getattr(fits, name)()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda f: f.propensity("cox"), InputError, "treatment.learner.*cox"),
        (lambda f: f.outcome_means("coxx"), InputError, "coxx"),
        (lambda f: f.outcome_means({"covariates": ["age"]}), InputError, "age"),
        (lambda f: f.outcome_means({"lerner": "cox"}), InputError, "lerner"),
        (lambda f: f.propensity(folds=0), InputError, "folds must be from 1 to 100"),
        (lambda f: f.propensity(folds=60), FitError, "50 subjects cannot fill 60 folds"),
        (lambda f: f.pseudo_outcome(floor=2), InputError, "floor must be from 0 to 0.5"),
        (lambda f: f.censoring_survival(2), InputError, "to the horizon of 1.5"),
    ],
)
def test_a_bad_argument_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call(layer(simulate(50)[0]))


@pytest.mark.parametrize("x", [np.empty((30, 0)), np.ones((30, 2))])
def test_without_covariates_or_censoring_the_estimate_is_the_difference_in_means(x):
    cohort = replace(simulate(30)[0], x=x, event=np.ones(30, bool), names=("a", "b")[: x.shape[1]])
    y = np.minimum(cohort.time, RMST.at)
    expected = y[cohort.treatment].mean() - y[~cohort.treatment].mean()
    assert layer(cohort).pseudo_outcome(folds=1).mean() == pytest.approx(expected)
    assert np.isfinite(layer(cohort).pseudo_outcome()).all()


def test_an_arm_of_one_cannot_be_cross_fitted():
    cohort = replace(simulate(30)[0], treatment=np.arange(30) == 0)
    with pytest.raises(FitError, match="treatment model: treated arm: no subjects to fit to"):
        layer(cohort).propensity()
