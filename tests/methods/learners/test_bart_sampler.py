"""The sampler against exact answers: trees small enough to enumerate, and its own prior."""

from collections import Counter

import numpy as np
import pytest
from scipy import stats

from simstudy.methods.learners.bart.bins import Bins
from simstudy.methods.learners.bart.latent import normal_above
from simstudy.methods.learners.bart.noise import MixtureNoise, update_labels
from simstudy.methods.learners.bart.source import source_of
from simstudy.methods.learners.bart.trees import FOUR_MOVES, GROW_AND_PRUNE, Trees

MOVES = {"grow_and_prune": GROW_AND_PRUNE, "four_moves": FOUR_MOVES}
# A binary variable, one with three values and one with four: all get used up in a deep tree.
X = np.array([[a, b, c] for a in range(2) for b in range(3) for c in range(4)], dtype=float)


def all_trees(x, rows, open_cuts, rules, weights, depth=0):
    """Every tree as (prior, leaves, root variable), straight from the prior's definition."""
    usable = [j for j, cuts in enumerate(open_cuts) if cuts]
    grow = rules.base / (1 + depth) ** 2 * (rules.small if len(rows) < 5 else 1) * bool(usable)
    if depth and len(rows) < rules.least:
        return []
    found = [(1 - grow, [rows], None)]
    for j in usable if depth < 3 else ():  # deeper trees have under 0.5% of the prior
        for at, cut in enumerate(open_cuts[j]):
            sides = []
            for keep, cuts in ((np.less, open_cuts[j][:at]), (np.greater, open_cuts[j][at + 1 :])):
                narrowed = [*open_cuts[:j], cuts, *open_cuts[j + 1 :]]
                inside = rows[keep(x[rows, j], cut)]
                sides.append(all_trees(x, inside, narrowed, rules, weights, depth + 1))
            rule = grow * weights[j] / weights[usable].sum() / len(open_cuts[j])
            found += [(rule * p * q, a + b, j) for p, a, _ in sides[0] for q, b, _ in sides[1]]
    return found


def enumerate_trees(x, rules, penalty):
    cuts = [list(cuts) for cuts in Bins.of(x).cuts]
    weights = np.array([len(c) for c in cuts]) ** -float(penalty)
    return all_trees(x, np.arange(len(x)), cuts, rules, weights)


@pytest.mark.parametrize("penalty", [0, 1])
@pytest.mark.parametrize("moves", MOVES)
def test_sampler_without_data_recovers_prior(moves, penalty):
    rules = MOVES[moves]._replace(least=0, small=1.0)
    exact = Counter()
    for prior, leaves, root in enumerate_trees(X, rules, penalty):
        exact[len(leaves), root] += prior

    trees = Trees(Bins.of(X), X, 1000, rules, leaf_sd=10, cut_penalty=penalty)
    residual, source = trees.padded(np.zeros(len(X))), source_of(np.random.default_rng(1))
    seen = Counter()
    for sweep in range(1, 1001):
        trees.update(source, residual, 1e12)  # at this noise the likelihood is flat
        if sweep > 200 and sweep % 20 == 0:
            nodes = trees.state.trees[:-1]
            sizes = (nodes["depth"] > 0).sum(axis=1) // 2 + 1
            seen.update(
                (s, v if s > 1 else None)
                for s, v in zip(sizes, nodes["variable"][:, 0], strict=True)
            )
    # 40,000 correlated trees give each share a standard error of about 0.003.
    assert max(abs(seen[key] / seen.total() - exact[key]) for key in exact | seen) < 0.012


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("moves", MOVES)
def test_one_tree_has_the_enumerated_posterior_mean(moves, weighted):
    rng = np.random.default_rng(2)
    x = np.vstack([X, X])
    basis = rng.uniform(-1, 1, len(x)) if weighted else np.ones(len(x))
    sigma = leaf_sd = 30_000.0
    y = sigma * (basis * (0.6 * x[:, 0] - 0.8 * (x[:, 2] > 1)) + rng.normal(size=len(x)))

    weights, fits = [], []
    for prior, leaves, _ in enumerate_trees(x, MOVES[moves], 0.3):
        fit = np.empty(len(x))
        for rows in leaves:
            precision = 1 + basis[rows] @ basis[rows]
            fit[rows] = basis[rows] @ y[rows] / precision
            prior *= np.exp((fit[rows[0]] / sigma) ** 2 * precision / 2) / np.sqrt(precision)
        weights.append(prior)
        fits.append(fit)

    trees = Trees(Bins.of(x), x, 1, MOVES[moves], leaf_sd, 0.3, basis if weighted else None)
    residual, source = trees.padded(y), source_of(rng)
    for sweep in range(60_000):
        trees.update(source, residual, sigma)
        if sweep % 6 == 0:
            trees.keep()
    exact = np.average(fits, axis=0, weights=weights)
    assert np.ptp(exact) > 0.5 * sigma
    # The posterior sd is about 0.3 sigma, and grow-and-prune chains mix slowly.
    assert np.abs(trees.draws(1.0)(x).mean(axis=1) - exact).max() < 0.05 * sigma


@pytest.mark.parametrize("n", [3, 64, 9000])
def test_stored_draws_equal_the_fit_that_the_sampler_tracked(n):
    rng = np.random.default_rng(n)
    x = np.column_stack([rng.normal(size=(n, 3)), rng.integers(2, size=n), np.ones(n)])
    y = np.rint(100_000 * (1 + np.sin(2 * x[:, 0]) * x[:, 1] * x[:, 3] + rng.normal(size=n) / 9))
    trees = Trees(Bins.of(x), x, 20, FOUR_MOVES, leaf_sd=20_000)
    residual, source, tracked = trees.padded(y), source_of(rng), []
    for _ in range(150):
        trees.update(source, residual, 15_000.0)
        trees.keep()
        tracked.append(y - residual[:n])
    # Integers under 2^24 are exact in float32, so there is no drift to allow for.
    np.testing.assert_array_equal(trees.draws(1.0)(x), np.transpose(tracked))


@pytest.mark.parametrize("bound", [-3.0, -0.2, 0.3, 0.6, 4.0, 40.0])
def test_imputed_values_follow_the_truncated_normal(bound):
    rng = np.random.default_rng(3)
    draws = [normal_above(rng, bound) for _ in range(3000)]
    assert stats.kstest(draws, stats.truncnorm(bound, np.inf).cdf).pvalue > 0.001


def test_labels_follow_their_full_conditional():
    rng = np.random.default_rng(4)
    weights, means = np.array([0.5, 0.3, 0.15, 0.05, 0.0]), np.array([0.0, 900, -1500, 2500, 1])
    errors = np.repeat(np.array([-3000, -610, 370, 1333, 9000], dtype=np.int32), 20_000)
    labels = np.zeros(len(errors), dtype=np.uint32)
    for _ in range(12):
        update_labels(rng, errors, labels, weights, means, 800.0)
    for error, drawn in zip(errors[::20_000], labels.reshape(5, -1), strict=True):
        exact = weights * stats.norm.pdf(error, means, 800)
        # Four standard errors of a share among 20,000.
        np.testing.assert_allclose(
            np.bincount(drawn, minlength=5) / 20_000, exact / exact.sum(), atol=0.014
        )


def test_mixture_without_data_recovers_the_prior_of_its_mass():
    rng = np.random.default_rng(5)
    noise = MixtureNoise(0, 1.0, 1.0, 1.0, np.zeros(10), 1.0)
    source, masses = source_of(rng), []
    for _ in range(30_000):
        noise.update(source, np.zeros(64, dtype=np.int32))
        masses.append(noise.mass)
    assert stats.kstest(masses[::30], stats.gamma(2, scale=10).cdf).pvalue > 0.001
