"""The causal survival forest."""

import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import truncnorm

from simstudy.cohort import Cohort
from simstudy.errors import FitError, InputError
from simstudy.estimands import MEDIAN, Estimand
from simstudy.methods.apply import average_effect, individual_effects
from simstudy.methods.context import Context
from simstudy.methods.learners.forest.causal import debiased
from simstudy.scenarios.scenario import load
from tests.support import method, rms

RMST, SURVIVAL = Estimand("rmst", 2.0), Estimand("survival", 1.0)
CONTEXT = Context((1,), "csf")


def small(**settings):
    return method("csf", **{"trees": 200, "nuisance_trees": 100, **settings})


def confounded(n, seed=1, tied=False):
    """Treatment and censoring depend on the first covariate, and the effect on the second.

    Also gives a function from an estimand to the true effects.
    """
    rng = np.random.default_rng(seed)
    x = rng.random((n, 3))
    treated = rng.random(n) < 0.25 + 0.5 * x[:, 0]
    rates = np.exp(2 * x[:, 0] - 1.5 - np.outer([0, 1], x[:, 1] > 0.5))
    times = rng.exponential(1 / np.array([rates[1 * treated, range(n)], 0.1 + 0.7 * x[:, 0]]))
    times = np.ceil(2 * times) / 2 if tied else times

    def truth(estimand):
        values = np.exp(-rates * estimand.at)
        if estimand.kind == "rmst":
            values = (1 - values) / (2 * (1 - np.exp(-rates / 2)) if tied else rates)
        return values[1] - values[0]

    return Cohort(x, treated, times.min(axis=0), times[0] <= times[1], ("a", "b", "c")), truth


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("estimand", [RMST, SURVIVAL])
def test_it_recovers_effects_under_confounding_and_dependent_censoring(estimand, tied):
    cohort, truth = confounded(12_000, tied=tied)
    model, true = small().fit_effects(cohort, estimand, CONTEXT), truth(estimand)
    average, effects = model.average(), model.predict_own(cohort.x)
    assert abs(average.estimate - true.mean()) < 3 * average.se < true.mean() / 2
    assert rms(effects.effect - true) < 0.7 * true.std()  # a constant scores 1
    assert np.mean((effects.lower < true) & (true < effects.upper)) > 0.88


def test_the_average_effects_standard_error_is_its_spread():
    z = []
    for seed in range(80):
        cohort, truth = confounded(400, seed)
        average = small(trees=100).average(cohort, RMST, CONTEXT)
        z.append((average.estimate - truth(RMST).mean()) / average.se)
    # Three standard errors of a mean and of a standard deviation.
    assert abs(np.mean(z)) < 0.34 and abs(np.std(z) - 1) < 0.24


def test_effects_and_their_variances_follow_from_the_leaves():
    cohort, _ = confounded(300)
    forest = small().fit_effects(cohort, RMST, CONTEXT).forest
    leaves = forest.trees.route(cohort.x, np.arange(300))
    effect, se = forest.predict(cohort.x, np.arange(300))
    for i in range(10):
        own = leaves[leaves[:, i] >= 0, i]
        numerator, denominator = forest.numerator[own], forest.denominator[own]
        psi = numerator - denominator * numerator.sum() / denominator.sum()
        between = np.mean(psi.reshape(-1, 2).mean(axis=1) ** 2)
        noise = np.mean(psi**2) - between
        scale = max(between, noise) * np.sqrt(4 / len(own))
        variance = truncnorm.mean((noise - between) / scale, np.inf, between - noise, scale)
        assert effect[i] == pytest.approx(numerator.sum() / denominator.sum())
        assert se[i] == pytest.approx(np.sqrt(variance) / denominator.mean())


def test_the_variance_stays_positive_however_far_the_noise_exceeds_the_signal():
    variance = debiased(np.zeros(2), np.array([1.0, 0.0]), np.full(2, 2e5))
    assert variance == pytest.approx([1e-5, 0.0], rel=1e-3)  # scale² / noise, by Mills' ratio


def test_without_censoring_the_scores_hold_the_outcome_itself():
    cohort, _ = confounded(300)
    cohort = replace(cohort, event=np.ones(300, bool))
    model = small(propensity=0.4).fit_effects(cohort, RMST, CONTEXT)
    mean = [0.6, 0.4] @ model.scores.means
    assert model.scores.residual + mean == pytest.approx(np.minimum(cohort.time, 2))
    treated = cohort.treatment.sum()
    assert model.average().diagnostics == pytest.approx(
        {
            "effective_control": 300 - treated,
            "effective_treated": treated,
            "effective_sample_size": min(treated, 300 - treated),
            "largest_weight": 2.5,
            "floored": 0,
            "unfollowed": 0,
        }
    )


def test_it_agrees_with_grf():
    """The file holds grf 2.6.1's out-of-bag effects on RMST at 2, under two seeds."""
    table = pd.read_csv(Path(__file__).parents[2] / "data" / "r_csf.csv")
    x = table[["a", "b", "c"]].to_numpy()
    treated, event = (table[name].to_numpy() == 1 for name in ("treatment", "event"))
    cohort = Cohort(x, treated, table.time.to_numpy(), event, ("a", "b", "c"))
    model = method("csf").fit_effects(cohort, RMST, CONTEXT)
    effects, average = model.predict_own(cohort.x), model.average()
    # The nuisance forests differ in detail, which may add as much again as a seed does.
    assert rms(effects.effect - table.effect) < 2 * rms(table.effect_reseeded - table.effect)
    width = (effects.upper - effects.lower).mean()
    assert width == pytest.approx(2 * 1.96 * table.se.mean(), rel=0.1)
    assert average.se == pytest.approx(table.score.sem(), rel=0.05)
    assert average.estimate == pytest.approx(table.score.mean(), abs=average.se / 4)


def test_a_pickled_model_predicts_for_new_subjects():
    (cohort, _), (new, truth) = confounded(6000), confounded(9000, seed=2)
    model = pickle.loads(pickle.dumps(small().fit_effects(cohort, SURVIVAL, CONTEXT)))
    effects, true = model.predict(new.x), truth(SURVIVAL)
    assert rms(effects.effect - true) < 0.7 * true.std()
    assert rms(effects.control - np.exp(-np.exp(2 * new.x[:, 0] - 1.5))) < 0.07  # its SD is 0.18
    assert effects.effect == pytest.approx((effects.lower + effects.upper) / 2)
    assert model.predict(new.x[-1:]).lower == effects.lower[-1]


def test_a_seed_fixes_the_result_and_the_time_unit_scales_it():
    cohort, _ = confounded(300)
    first = small().effects(cohort, RMST, CONTEXT)
    scaled = small().effects(replace(cohort, time=8 * cohort.time), Estimand("rmst", 16), CONTEXT)
    assert scaled.lower == pytest.approx(8 * first.lower)
    assert scaled.control == pytest.approx(8 * first.control)
    assert (small().effects(cohort, RMST, Context((2,))).lower != first.lower).any()


AWKWARD = {
    "no columns": lambda c: replace(c, x=c.x[:, :0], names=()),
    "constant columns": lambda c: replace(c, x=np.ones_like(c.x)),
    "times of zero": lambda c: replace(c, time=np.floor(c.time)),
    "one time": lambda c: replace(c, time=np.full(len(c), 2.0)),
    "no events": lambda c: replace(c, event=np.zeros(len(c), bool)),
    "no treated events": lambda c: replace(c, event=c.event & ~c.treatment),
    "a level in one arm": lambda c: replace(c, x=c.x * (c.treatment | (c.x[:, 0] < 0.8))[:, None]),
}


@pytest.mark.parametrize("change", AWKWARD)
@pytest.mark.parametrize(("estimand", "top"), [(RMST, 2), (SURVIVAL, 1)])
def test_awkward_cohorts_give_values_in_range(change, estimand, top):
    cohort = AWKWARD[change](confounded(200)[0])
    effects = individual_effects(small(), cohort, estimand, CONTEXT)
    for values in (effects.control, effects.treated):
        assert values.min() > -1e-12 and values.max() < top + 1e-12
    assert np.isfinite(average_effect(small(), cohort, estimand, CONTEXT).se)


def test_arms_that_do_not_overlap_are_refused():
    cohort, _ = confounded(400)
    with pytest.raises(FitError, match="overlap"):
        small().average(replace(cohort, x=cohort.treatment[:, None] * 1.0), RMST, CONTEXT)


def test_the_true_propensity_makes_it_an_oracle():
    cohort, truth = load("cui", setting=2, n=200).draw(1, 1)
    oracle = small(propensity="truth")
    model = oracle.fit_effects(cohort, RMST, replace(CONTEXT, truth=truth))
    assert oracle.oracle and not small().oracle
    assert (model.scores.propensity == truth.propensity).all()
    with pytest.raises(InputError, match="simulated"):
        oracle.fit_effects(cohort, RMST, CONTEXT)


def test_quantiles_and_bad_settings_are_refused():
    with pytest.raises(InputError, match="rmst or survival"):
        small().check(MEDIAN, ())
    with pytest.raises(InputError, match="pairs"):
        small(trees=201)
    with pytest.raises(InputError, match="propensity"):
        small(propensity=1.5)
