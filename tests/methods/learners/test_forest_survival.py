"""The random survival forest."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lifelines import KaplanMeierFitter

from simstudy.cohort import Sample
from simstudy.curves import GridCurves
from simstudy.errors import FitError, InputError
from simstudy.methods.learners.forest.survival import SurvivalForest
from tests.support import REFERENCES, effects, method, reference, rms

# A leaf's curve is rounded to multiples of 2^-30.
ROUNDING = 1e-9


def sample(n, seed=1, tied=False):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 3))
    time = 3 * rng.exponential(np.exp(x[:, 0]))
    event = (rng.random(n) < 0.7) | (np.arange(n) == 0)
    return Sample(x, np.floor(time) if tied else time, event, ("a", "b", "c"))


def fit(data, **options):
    return SurvivalForest(**options).fit(data, np.random.default_rng(1))


def drawn(model, n):
    return np.unpackbits(model.trees.drawn, axis=1, count=n, bitorder="little") == 1


@pytest.mark.parametrize("tied", [False, True])
def test_an_unsplit_tree_on_all_rows_is_kaplan_meier(tied):
    data = sample(300, tied=tied)
    curves = fit(data, trees=1, nodesize=300, fraction=1.0).predict(data.x[:1])
    theirs = KaplanMeierFitter().fit(data.time, data.event)
    expected = theirs.survival_function_at_times(data.time).to_numpy()
    assert curves.survival(data.time)[0] == pytest.approx(expected, abs=ROUNDING)
    assert curves.quantile(0.5)[0] == theirs.median_survival_time_


@pytest.mark.parametrize("tied", [False, True])
def test_in_bag_cumulative_hazards_at_own_times_sum_to_the_events(tied):
    data = sample(300, tied=tied)
    model = fit(data, trees=1)
    bag = data.take(drawn(model, 300)[0])
    survival = model.predict(bag.x).survival(np.append(-1.0, model.times))
    hazard = 1 - survival[:, 1:] / np.maximum(survival[:, :-1], 1e-300)
    assert len(bag) == round(0.632 * 300)
    assert hazard[model.times <= bag.time[:, None]].sum() == pytest.approx(bag.event.sum())


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 2**32), st.integers(2, 70), st.integers(1, 12), st.booleans())
def test_curves_are_means_of_the_out_of_bag_leaves_curves(seed, n, nodesize, tied):
    data = sample(n, seed, tied)
    model = fit(data, trees=8, nodesize=nodesize)
    leaves, bags, at = model.trees.route(data.x), drawn(model, n), model.times[:, None]

    def kaplan_meier(rows):
        died = (data.event & rows & (data.time == at)).sum(axis=1)
        return np.cumprod(1 - died / np.maximum((rows & (data.time >= at)).sum(axis=1), 1))

    training = np.where(np.arange(n) % 3, np.arange(n), -1)
    values = []
    for i in range(n):
        trees = range(8) if training[i] < 0 or bags[:, i].all() else np.flatnonzero(~bags[:, i])
        values.append(
            np.mean([kaplan_meier(bags[b] & (leaves[b] == leaves[b, i])) for b in trees], 0)
        )
    slow, curves = GridCurves(model.times, np.array(values)), model.predict_own(data.x, training)

    rng = np.random.default_rng(seed)
    pool = np.append(data.time, [-1.0, 0.5, np.inf])
    for times in (pool, rng.choice(pool, (n, 3))):
        assert curves.survival(times) == pytest.approx(slow.survival(times), abs=ROUNDING)
    for probability in (0.1, 0.5, 0.9):
        assert (curves.quantile(probability) == slow.quantile(probability)).all()
    assert curves.rmst(2.5) == pytest.approx(slow.rmst(2.5), abs=2.5 * ROUNDING)
    assert (curves.take(training >= 0).rmst(2.5) == curves.rmst(2.5)[training >= 0]).all()


def test_many_subjects_at_their_own_times_agree_with_a_common_grid():
    data = sample(700)
    curves = fit(data, trees=20).predict(data.x)
    assert (
        curves.survival(data.time[:, None])[:, 0] == curves.survival(data.time).diagonal()
    ).all()


def test_a_curve_that_reaches_zero_does_so_exactly():
    data = sample(200)
    data.event[:] = True
    assert not fit(data, trees=50).predict(data.x).survival(data.time.max(keepdims=True)).any()


def test_a_model_pickles_and_predicts_for_any_number_of_new_subjects():
    model, new = fit(sample(100), trees=20), 10 * sample(30, seed=2).x
    medians = model.predict(new).quantile(0.5)
    assert (pickle.loads(pickle.dumps(model)).predict(new).quantile(0.5) == medians).all()
    assert model.predict(new[3:4]).quantile(0.5) == medians[3]
    assert model.predict(new[:0]).survival(np.ones(2)).shape == (0, 2)


def test_without_covariates_or_with_one_subject_the_trees_stay_unsplit():
    data = sample(50)
    assert not len(fit(Sample(data.x[:, :0], data.time, data.event, ())).trees.nodes)
    alone = fit(data.take(slice(1))).predict_own(data.x[:1], np.array([0]))
    assert alone.quantile(0.5) == data.time[0]


def test_bad_settings_and_a_sample_without_events_are_refused():
    data = sample(20)
    with pytest.raises(FitError, match="no events"):
        fit(data.take(~data.event))
    with pytest.raises(InputError, match="mtry"):
        method("rsf", mtry="half")


@pytest.mark.parametrize("name", REFERENCES)
def test_it_agrees_with_random_forest_src_as_well_as_that_agrees_with_itself(name):
    cohort, table = reference(name)
    ours, reached = effects("rsf", cohort), table.filter(like="rsf").notna().all(axis=1)
    for arm, values in enumerate((ours.control, ours.treated)):
        theirs = table[f"rsf_{arm}"][reached]
        noise = np.abs(table[f"rsf_reseeded_{arm}"][reached] - theirs).mean()
        # Between seeds, this mean distance varies by about 5%.
        assert np.abs(values[reached] - theirs).mean() < 1.2 * noise
    truth = table.true_median1 - table.true_median0
    theirs = rms((table.rsf_1 - table.rsf_0 - truth)[reached])
    assert rms((ours.effect - truth)[reached]) < 1.1 * theirs


def test_under_heavy_censoring_the_tail_agrees_with_random_forest_src():
    cohort, _ = reference("iv_nph_60")
    survival = fit(cohort.arm(1)).predict(cohort.x).survival(np.array([1.0, 2.0, 4.0]))
    # Means of its curves in version 3.6.0, from 3,000 trees. A seed moves ours by about 0.001, and
    # breaking tied cuts at random moves the last by 0.012.
    assert survival.mean(axis=0) == pytest.approx([0.7152, 0.2650, 0.2091], abs=0.005)
