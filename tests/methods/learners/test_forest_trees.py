"""The tree code, against slow and obvious statements of its rules."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lifelines.statistics import logrank_test
from scipy.stats import chisquare

from simstudy.errors import FitError
from simstudy.methods.learners.forest.trees import GrowthSettings, LogRank, Score, grow, honest_plan

SEEDS = st.integers(0, 2**32)
quick = settings(derandomize=True, deadline=None, max_examples=25)


def draw(seed, n):
    """Covariates that are untied, tied, binary and constant; times that tie for odd seeds."""
    rng = np.random.default_rng(seed)
    x = np.column_stack(
        [rng.normal(size=n), rng.integers(25, size=n), rng.integers(2, size=n), np.ones(n)]
    )
    time = rng.exponential(np.exp(x[:, 0])) * 3
    return x, np.floor(time) if seed % 2 else time, rng.random(n) < 0.7, rng


def walk(trees, x, rows, node):
    """Each node's rows, with those that go left, or None for a leaf."""
    if node < 0:
        yield rows, None
        return
    variable, cut, *children = trees.nodes[node]
    left = x[rows, variable] <= trees.levels[variable][cut]
    yield rows, left
    yield from walk(trees, x, rows[left], children[0])
    yield from walk(trees, x, rows[~left], children[1])


def splits(x):
    return [column <= cut for column in x.T for cut in np.unique(column)[:-1]]


def logrank(time, event, left):
    at = np.unique(time[event])[:, None]
    risk, died = time >= at, (time == at) & event
    r, d, share = risk.sum(1), died.sum(1), (risk & left).sum(1) / risk.sum(1)
    variance = np.sum(d * share * (1 - share) * (r - d) / np.maximum(r - 1, 1))
    return ((died & left).sum() - d @ share) ** 2 / variance if variance else 0.0


def test_the_slow_statistic_is_the_log_rank_statistic():
    x, time, event, _ = draw(1, 80)
    left = x[:, 0] < 0
    theirs = logrank_test(time[left], time[~left], event[left], event[~left]).test_statistic
    assert logrank(time, event, left) == pytest.approx(theirs)


@quick
@given(SEEDS, st.integers(1, 50), st.integers(2, 8), st.sampled_from([0.0, 0.1]))
def test_every_log_rank_split_is_the_best_and_every_leaf_had_to_stop(seed, n, smallest, share):
    x, time, event, rng = draw(seed, n)
    trees, _ = grow(x, LogRank(time, event, 1000, share), GrowthSettings(1, 1.0, 4, smallest), rng)
    for rows, left in walk(trees, x, np.arange(n), trees.roots[0]):
        t, e = time[rows], event[rows]
        allowed = [s for s in splits(x[rows]) if min(e[s].sum(), e[~s].sum()) >= share * len(t)]
        stops = len(t) < smallest or not e.any() or (e.all() and np.ptp(t) == 0) or not allowed
        assert (left is None) == stops
        if left is not None:
            assert any((left == s).all() for s in allowed)
            # The kernel sums in single precision.
            best = max(logrank(t, e, s) for s in allowed)
            assert logrank(t, e, left) == pytest.approx(best, rel=1e-4, abs=1e-6)


@quick
@given(SEEDS, st.integers(1, 70), st.sampled_from([0, 2]), st.sampled_from([0.05, 0.2]))
def test_every_score_split_is_the_best_that_is_admissible(seed, n, balance, share):
    x, _, event, rng = draw(seed, n)
    numerator, exposure = rng.normal(x[:, 0]), rng.normal(size=n)
    rule = Score(numerator, exposure**2, event, share, exposure, balance)
    trees, _ = grow(x, rule, GrowthSettings(1, 1.0, 4, 3), rng)

    def admissible(child, parent):
        low = np.sum(exposure[child] < exposure[parent].mean())
        variation = [len(rows) * exposure[rows].var() for rows in (child, parent)]
        balanced = min(low, len(child) - low) >= balance and variation[0] >= share * variation[1]
        return event[child].sum() >= share * len(parent) and (balanced or not balance)

    def score(rows, left):
        squares = exposure[rows] ** 2
        rho = numerator[rows] - squares * numerator[rows].sum() / squares.sum()
        return sum(rho[side].sum() ** 2 / side.sum() for side in (left, ~left))

    for rows, left in walk(trees, x, np.arange(n), trees.roots[0]):
        allowed = [
            s for s in splits(x[rows]) if admissible(rows[s], rows) and admissible(rows[~s], rows)
        ]
        assert (left is None) == (len(rows) < 3 or not allowed)
        if left is not None:
            assert any((left == s).all() for s in allowed)
            assert score(rows, left) == pytest.approx(max(score(rows, s) for s in allowed))


@pytest.mark.parametrize("column", [0, 1])
def test_a_random_cut_is_uniform_on_the_distinct_values_but_the_largest(column):
    x, time, event, rng = draw(2, 40)
    trees, _ = grow(x[:, [column]], LogRank(time, event, 1), GrowthSettings(4000, 1.0, 1, 40), rng)
    counts = np.bincount(trees.nodes[trees.roots, 1])
    assert len(counts) == len(trees.levels[0]) - 1
    assert chisquare(counts).pvalue > 0.001


def test_a_constant_covariate_uses_up_its_try_and_is_barred_below():
    x, time, event, rng = draw(2, 40)
    trees, _ = grow(x[:, [0, 3]], LogRank(time, event, 10), GrowthSettings(2000, 1.0, 1, 2), rng)
    assert np.mean(trees.roots < 0) == pytest.approx(0.5, abs=0.04)  # 3.6 standard errors
    # Two tries among one useful and two constant covariates: the root splits with chance 2/3,
    # having barred one of them, and then every node below tries the useful one.
    event[:] = True
    trees, leaves = grow(
        x[:, [0, 3, 3]], LogRank(time, event, 10), GrowthSettings(200, 1.0, 2, 2), rng
    )
    assert set(np.diff(leaves.starts)) == {1, 40}


@quick
@given(SEEDS, st.integers(4, 200), st.booleans())
def test_leaves_hold_the_drawn_rows_that_are_routed_to_them(seed, n, honest):
    x, time, event, rng = draw(seed, n)
    plan = GrowthSettings(6, 0.5, 2, 3, honest=honest, group=2)
    trees, leaves = grow(x, LogRank(time, event, 5), plan, rng)
    size = round(n / 2)
    drawn = np.unpackbits(trees.drawn, axis=1, count=n, bitorder="little") == 1
    assert (drawn.sum(axis=1) == size).all() and (drawn[::2] == drawn[1::2]).all()

    sizes = np.diff(leaves.starts.astype(int))
    members = leaves.members.reshape(6, size - size // 2 if honest else size).astype(int)
    assert sizes.min() > 0 and all(len(set(rows)) == len(rows) for rows in members)
    assert np.take_along_axis(drawn, members, axis=1).all()
    routed = trees.route(x)
    own = np.take_along_axis(routed, members, axis=1)
    assert (own.ravel() == np.repeat(np.arange(len(sizes)), sizes)).all()
    left_out = drawn & ~drawn.all(axis=0)
    assert (trees.route(x, np.arange(n)) == np.where(left_out, -1, routed)).all()


def test_an_honest_tree_never_sees_the_outcomes_that_fill_it():
    x, y, _, _ = draw(2, 400)

    def tree():
        ones = np.ones(400)
        rule = Score(y, ones, ones > 0, 0.05, ones, 0)
        return grow(x, rule, honest_plan(1, 4, None, 5), np.random.default_rng(1))

    before, leaves = tree()
    y[leaves.members] = -y[leaves.members]
    assert len(before.nodes) > 10 and np.array_equal(tree()[0].nodes, before.nodes)
    y[np.setdiff1d(np.arange(400), leaves.members)] **= 0.1
    assert not np.array_equal(tree()[0].nodes, before.nodes)


def test_a_forest_too_large_to_index_is_refused():
    x, time, event, rng = draw(2, 5000)
    with pytest.raises(FitError, match="too many"):
        grow(x, LogRank(time, event, 10), GrowthSettings(1_000_000, 1.0, 1, 6), rng)
