"""Contrasts of means, against SciPy and closed forms."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from simstudy.metrics.contrasts import average, geometric_mean, lone, mean, paired_means

NUMBERS = np.arange(1, 41)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 10**6))
def test_a_paired_difference_is_scipys_whatever_the_gaps_and_the_order(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=40) + 0.1 * rng.normal(size=(2, 40))
    here, there = (rng.permutation(40)[:30] for _ in range(2))
    first, second = paired_means(
        "cohorts", (NUMBERS[here], values[0, here]), (NUMBERS[there], values[1, there])
    )
    peer = stats.ttest_rel(*values[:, np.intersect1d(here, there)])
    assert (first - second).interval() == pytest.approx(tuple(peer.confidence_interval()))


def test_means_over_different_cohorts_have_welchs_interval():
    a, b = np.random.default_rng(0).normal(size=(2, 40)) * [[1], [3]]
    gap = mean("one", NUMBERS, a) - mean("other", NUMBERS, b)
    peer = stats.ttest_ind(a, b, equal_var=False)
    assert gap.interval() == pytest.approx(tuple(peer.confidence_interval()))


def test_stored_errors_add_in_squares_unless_they_share_cohorts():
    assert average([lone(1, 0.3, 9), lone(2, 0.4, 9)]).mcse == pytest.approx(0.25)
    assert average([lone(1, 0.3, 9, "a"), lone(2, 0.4, 9, "a")]).mcse == pytest.approx(0.35)


def test_a_geometric_mean_has_the_error_of_the_delta_method():
    found = geometric_mean([lone(1, 0.03, 9), lone(4, 0.16, 9)])
    assert (found.value, found.mcse) == pytest.approx((2, 2 * np.hypot(0.03, 0.04) / 2))
