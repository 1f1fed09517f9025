"""DeepSurv, DR-DL and BJ-DL."""

import pickle
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from sklearn.isotonic import IsotonicRegression

from simstudy.cohort import Sample
from simstudy.errors import FitError
from simstudy.estimands import MEDIAN, Estimand
from simstudy.methods.apply import individual_effects
from simstudy.methods.context import Context
from simstudy.methods.learners.cox import Cox
from simstudy.methods.learners.networks import stacked
from simstudy.methods.learners.networks.brier import decreasing
from simstudy.methods.learners.networks.likelihood import PartialLikelihood
from simstudy.methods.learners.networks.training import Adam, Dropout, tensor
from simstudy.methods.regression.scaling import scaling
from simstudy.scenarios.scenario import load
from tests.support import effects, method, rms

NAMES = ("deepsurv", "dr_dl", "bj_dl")
TIMES = np.linspace(0, 6, 40)


def draw(n):
    return load("hu2021", n=n, heterogeneity="ii").draw(1, 1)


def rng():
    return np.random.default_rng(1)


@pytest.fixture(scope="module")
def cohort():
    return draw(300)[0]


@pytest.fixture(scope="module")
def tied(cohort):
    sample = cohort.arm(1)
    return replace(sample, time=np.ceil(sample.time * 4) / 4)


@pytest.mark.parametrize("name", NAMES)
def test_every_estimand_tracks_the_truth(name):
    cohort, truth = draw(2000)
    models = method(name).fit_arms(cohort, Context((1,)))
    for estimand in (Estimand("quantile", 0.25), Estimand("rmst", 2), Estimand("survival", 1.5)):
        true = truth.effect(estimand)
        assert rms(models.effects(cohort.x, estimand).effect - true) < 0.7 * true.std()


@pytest.mark.parametrize("name", NAMES)
def test_a_pickled_model_gives_proper_curves_whoever_else_is_predicted(name, cohort):
    model = method(name).fit(cohort.arm(0), rng())
    curves = model.predict(3 * cohort.x).survival(TIMES)
    assert (curves[:, 0] == 1).all() and (curves >= 0).all() and (np.diff(curves) <= 1e-12).all()
    alone = pickle.loads(pickle.dumps(model)).predict(3 * cohort.x[7:8]).survival(TIMES)
    np.testing.assert_allclose(alone[0], curves[7], atol=1e-5)  # float32 sums in another order


@pytest.mark.parametrize("name", NAMES)
def test_units_of_time_and_covariates_do_not_matter(name, cohort):
    other = replace(cohort, time=cohort.time * 365.25, x=cohort.x * 4)
    expected = effects(name, cohort).effect * 365.25
    np.testing.assert_allclose(effects(name, other).effect, expected, atol=1e-6)


@pytest.mark.parametrize("name", NAMES)
def test_a_column_constant_in_training_has_no_effect_on_predictions(name, cohort):
    sample = cohort.arm(0)
    x = np.column_stack([sample.x, np.full(len(sample), 0.1)])
    model = method(name).fit(replace(sample, x=x, names=(*sample.names, "level")), rng())
    moved = x + 5 * np.eye(11)[10]
    assert (model.predict(moved).survival(TIMES) == model.predict(x).survival(TIMES)).all()


@pytest.mark.parametrize("name", NAMES)
def test_without_covariates_the_curve_is_kaplan_meier(name, cohort):
    from lifelines import KaplanMeierFitter

    sample = replace(cohort.arm(0), x=cohort.arm(0).x[:, :0], names=())
    times = np.quantile(sample.time, [0.25, 0.5, 0.75])
    expected = KaplanMeierFitter().fit(sample.time, sample.event).predict(times)
    curve = method(name).fit(sample, rng()).predict(sample.x[:1]).survival(times)[0]
    # Straight lines between horizons stand for steps; Kaplan-Meier's own error here is 0.04.
    np.testing.assert_allclose(curve, expected, atol=0.03)


@pytest.mark.parametrize("name", NAMES)
def test_no_torch_state_leaks_in_or_out(name, cohort):
    expected = effects(name, cohort).effect
    threads = torch.get_num_threads()
    try:
        torch.set_num_threads(3)
        torch.set_default_dtype(torch.float64)
        state = torch.manual_seed(99).get_state()
        with torch.inference_mode(), torch.autocast("cpu"):
            assert (effects(name, cohort).effect == expected).all()
            assert not torch.is_grad_enabled()
        assert torch.get_num_threads() == 3
        assert torch.equal(torch.get_rng_state(), state)
    finally:
        torch.set_num_threads(threads)
        torch.set_default_dtype(torch.float32)
    assert (effects(name, cohort, seed=2).effect != expected).any()


@pytest.mark.parametrize("name", NAMES)
def test_a_wild_learning_rate_is_a_failed_fit(name, cohort):
    with pytest.raises(FitError, match="lower learning_rate"):
        effects(name, cohort, learning_rate=1e30)


def test_deepsurv_without_hidden_layers_is_cox(tied):
    bare = method("deepsurv", hidden=[], penalty=0, validation=0, epochs=600, patience=600)
    ours, cox = (m.fit(tied, rng()).predict(tied.x).survival(TIMES) for m in (bare, Cox()))
    np.testing.assert_allclose(ours, cox, atol=1e-4)  # float32 weights on a flat optimum


def test_adding_a_constant_to_the_log_risk_leaves_the_curves(tied):
    model = method("deepsurv").fit(tied, rng())
    whole = PartialLikelihood(tied, model.design)
    shifted = replace(
        model,
        network=lambda x: model.network(x) + 50,
        baseline=whole.baseline(model.network(whole.x) + 50),
    )
    np.testing.assert_allclose(*(m.predict(tied.x).survival(TIMES) for m in (model, shifted)))


def test_partial_likelihood_and_its_slope_match_efrons_formula(tied):
    likelihood = PartialLikelihood(tied, scaling(tied.x))
    ordered, h = tied.take(likelihood.order), rng().normal(size=len(tied))
    risks = torch.tensor(h, requires_grad=True)
    terms = []
    for time in np.unique(ordered.time[ordered.event]):
        failing = risks[(ordered.time == time) & ordered.event]
        at_risk, leaving = risks[ordered.time >= time].exp().sum(), failing.exp().mean()
        terms += [own - (at_risk - k * leaving).log() for k, own in enumerate(failing)]
    value = torch.stack(terms).mean()
    value.backward()
    assert likelihood.value(h) == pytest.approx(value.item())
    np.testing.assert_allclose(likelihood.slope(h), -risks.grad, atol=1e-12)


def test_deepsurv_names_too_few_events():
    sample = Sample(rng().normal(size=(9, 1)), np.arange(1.0, 10), np.arange(9) < 2, ("x",))
    with pytest.raises(FitError, match=r"too few events \(2\)"):
        method("deepsurv").fit(sample, rng())


def test_adam_takes_the_steps_of_torch_optim():
    start = [rng().normal(size=(3, 2)), rng().normal(size=2)]
    ours, theirs = Adam(start, [0.1, 0.0]), [tensor(values).requires_grad_() for values in start]
    optimiser = torch.optim.Adam(theirs, lr=0.05, betas=(0.9, 0.99))
    for _ in range(20):
        output = ours.weights[0] @ ours.weights[1]
        ours.step(output, 2 * (output.detach() - 1), 0.05)
        optimiser.zero_grad()
        ((theirs[0] @ theirs[1] - 1).square().sum() + 0.1 * theirs[0].square().sum()).backward()
        optimiser.step()
    for mine, expected in zip(ours.snapshot(), theirs, strict=True):
        np.testing.assert_allclose(mine, expected.detach(), atol=1e-5)  # float32


def test_dropout_drops_each_place_at_its_rate_and_keeps_the_mean():
    dropout = Dropout(0.4, (3, 4), rng())
    masks = np.array([dropout.mask().numpy() for _ in range(4000)])
    # Four standard errors of a share among 4,000 masks.
    np.testing.assert_allclose((masks == 0).mean(axis=0), 0.4, atol=0.035)
    np.testing.assert_allclose(masks[masks > 0], 1 / 0.6)


def test_stacked_networks_are_independent():
    x, targets = rng().normal(size=(200, 3)), rng().random((200, 3))
    changed = targets * [1, 0.1, 1]
    one, two = (stacked.train(method("bj_dl"), x, y, rng())(x) for y in (targets, changed))
    assert (one[:, [0, 2]] == two[:, [0, 2]]).all()
    assert (one[:, 1] > two[:, 1]).all()


@settings(derandomize=True, deadline=None, max_examples=50)
@given(arrays(np.float32, array_shapes(min_dims=2, max_dims=2), elements=st.floats(0, 1, width=32)))
def test_decreasing_is_isotonic_regression_row_by_row(values):
    regression = IsotonicRegression(increasing=False)
    expected = [regression.fit_transform(np.arange(len(row)), row) for row in values]
    np.testing.assert_allclose(decreasing(values), expected, atol=1e-6)  # float32


def test_the_two_methods_share_one_nuisance_fit_per_arm_and_no_result_changes(cohort):
    fits = []

    @dataclass(frozen=True)
    class Counted(type(method("dr_dl").nuisance)):
        def fit(self, sample, rng):
            fits.append(len(sample))
            return super().fit(sample, rng)

    def run(name, memo):
        learner = method(name, nuisance=Counted(trees=20))
        return individual_effects(learner, cohort, MEDIAN, Context((1,), name, memo=memo)).effect

    memo = {}
    run("dr_dl", memo)
    after_the_other = run("bj_dl", memo)
    assert fits == [len(cohort.arm(0)), len(cohort.arm(1))]
    assert (after_the_other == run("bj_dl", {})).all()


def test_bj_dl_is_dr_dl_without_a_censoring_hazard(cohort):
    bj, without, dr = (
        learner.fit(cohort.arm(0), rng()).predict(cohort.x).values
        for learner in (
            method("bj_dl", nuisance="cox"),
            method("dr_dl", nuisance="cox", truncation=1),
            method("dr_dl", nuisance="cox"),
        )
    )
    assert (bj == without).all() and (bj != dr).any()


@pytest.mark.parametrize("name", ["dr_dl", "bj_dl"])
def test_a_small_cohort_does_not_shrink_to_a_constant(name):
    cohort, truth = load("hu2021", n=100, heterogeneity="ii").draw(100, 1)
    assert effects(name, cohort).effect.std() > 0.4 * truth.effect(MEDIAN).std()
