"""The pseudo-outcomes of DR-DL and BJ-DL."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lifelines import CoxPHFitter, KaplanMeierFitter

from simstudy.cohort import Sample
from simstudy.curves import EXTREME, GridCurves, ShiftCurves
from simstudy.methods.base import Model
from simstudy.methods.learners.networks import pseudo
from simstudy.methods.learners.networks.censoring import cox_censoring, marginal_censoring
from simstudy.methods.learners.networks.pseudo import PseudoOutcomeInputs, pseudo_outcomes
from tests.support import method

HORIZONS = np.array([0.25, 0.5, 1.0, 1.25])
# The nuisance curves carry 1e-9 of the pooled one, and are divided by values down to about 0.01.
CLOSE = {"atol": 1e-6, "rtol": 0}
seeds = settings(derandomize=True, deadline=None, max_examples=25)


@dataclass
class Exponential(Model):
    slope: float = 0.5
    block: int = 32

    def predict(self, x):
        return ShiftCurves(EXTREME, self.slope * x[:, 0], 1.0)


@dataclass
class Same(Model):
    times: np.ndarray
    values: np.ndarray

    def predict(self, x):
        return GridCurves(self.times, np.tile(self.values, (len(x), 1)))


def simulate(seed, n=80, ties=False, censoring=1.5, dependence=0.0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1.5, 1.5, size=(n, 1))
    t = rng.exponential(np.exp(0.5 * x[:, 0]))
    c = censoring * rng.exponential(np.exp(dependence * x[:, 0]))
    if ties:
        t, c = np.floor(t * 4) / 4, np.floor(c * 4) / 4
    return Sample(x, np.minimum(t, c), t <= c, ("x",))


def outcomes(sample, model, truncation, censoring=marginal_censoring):
    """Doubly robust outcomes; Buckley-James ones with a truncation of 1."""
    nuisance = PseudoOutcomeInputs.of(model, sample, HORIZONS)
    return pseudo_outcomes(sample, nuisance, censoring(sample, nuisance.times, truncation))


def by_the_formula(sample, model, truncation, risk):
    """`risk` is each subject's relative hazard of censoring."""
    y, event = sample.time, sample.event
    result = np.zeros((len(y), len(HORIZONS)))
    for i, k in np.ndindex(result.shape):
        t, curve, g = HORIZONS[k], model.predict(sample.x[i : i + 1]), 1.0
        for c in np.unique(y[~event & (y <= min(t, y[i]))]):
            if c == y[i] and event[i]:
                break
            lost, later = np.sum((y == c) & ~event), np.sum(y > c)
            a = lost / (lost + later) if later > truncation * len(y) else 0.0
            at_risk = (y > c) | ((y == c) & ~event)
            a = min(1 - (1 - a) ** (risk[i] / risk[at_risk].mean()), 1 - truncation / g)
            g *= 1 - a
            m = np.divide(*curve.survival(np.array([t, c]))[0])
            result[i, k] += ((c == y[i]) - a) * m / g
        result[i, k] += (y[i] > t) / g
    return result


def kaplan_meier(sample):
    curve = KaplanMeierFitter().fit(sample.time, sample.event).survival_function_.iloc[:, 0]
    return Same(curve.index.to_numpy(), curve.to_numpy())


@pytest.mark.parametrize("censoring", [marginal_censoring, cox_censoring])
@seeds
@given(st.integers(0, 10_000), st.booleans(), st.sampled_from([0, 0.1, 0.5, 1]))
def test_outcomes_match_the_formula(censoring, seed, ties, truncation):
    sample = simulate(seed, 40, ties, dependence=1)
    risk = censoring(
        sample, PseudoOutcomeInputs.of(Exponential(), sample, HORIZONS).times, truncation
    ).risk
    case = sample, Exponential(), truncation
    np.testing.assert_allclose(outcomes(*case, censoring), by_the_formula(*case, risk), **CLOSE)


@seeds
@given(st.integers(0, 10_000), st.booleans())
def test_buckley_james_outcomes_are_those_without_a_censoring_hazard(seed, ties):
    sample = simulate(seed, 40, ties)
    found = pseudo_outcomes(sample, PseudoOutcomeInputs.of(Exponential(), sample, HORIZONS))
    np.testing.assert_allclose(
        found, by_the_formula(sample, Exponential(), 1, np.ones(40)), **CLOSE
    )


def test_the_censoring_model_is_lifelines_cox_model():
    sample = simulate(7, 2000, dependence=1)
    times = np.unique(sample.time[~sample.event & (sample.time < 1)])
    table = pd.DataFrame({"x": sample.x[:, 0], "time": sample.time})
    theirs = CoxPHFitter().fit(table.assign(lost=np.isin(sample.time, times)), "time", "lost")
    expected = theirs.predict_survival_function(table[:50], times[::100]).T
    weights = cox_censoring(sample, times, 0).weights(np.arange(len(times))[::100] + 1)
    np.testing.assert_allclose(1 / weights[:50], expected, atol=0.002)  # the prior's pull


def test_a_censoring_model_without_a_maximum_still_gives_bounded_weights():
    sample = simulate(8, 100)
    lost = sample.time < np.quantile(sample.time, 0.03)
    x = np.column_stack([sample.x, lost, 1e6 * (np.arange(100) == 0)])
    times = np.sort(sample.time[lost])
    weights = cox_censoring(replace(sample, x=x, event=~lost), times, 0.1).weights(np.arange(4))
    assert weights.min() == 1 and 1.03 < weights.max() <= 10 + 1e-9


@pytest.mark.parametrize("truncation", [0.1, 1])
def test_without_censoring_the_outcome_is_the_indicator(truncation):
    sample = simulate(1, censoring=1e12)
    assert (outcomes(sample, Exponential(), truncation) == (sample.time[:, None] > HORIZONS)).all()


@seeds
@given(st.integers(0, 10_000), st.booleans(), st.sampled_from([0, 0.5, 1]))
def test_with_kaplan_meier_as_nuisance_the_mean_is_kaplan_meier(seed, ties, truncation):
    sample = simulate(seed, ties=ties)
    model = kaplan_meier(sample)
    expected = model.predict(sample.x[:1]).survival(HORIZONS)[0]
    np.testing.assert_allclose(outcomes(sample, model, truncation).mean(axis=0), expected, **CLOSE)


@pytest.mark.parametrize("ties", [False, True])
def test_the_doubly_robust_mean_is_kaplan_meier_for_any_common_nuisance(ties):
    sample = simulate(2, 1000, ties)  # enough censorings to be grouped into runs
    expected = kaplan_meier(sample).predict(sample.x[:1]).survival(HORIZONS)[0]
    np.testing.assert_allclose(outcomes(sample, Exponential(0), 0).mean(axis=0), expected, **CLOSE)


def test_outcomes_are_unbiased_if_either_model_is_right():
    def bias(name, model, dependence, **settings):
        sample = simulate(3, 40_000, dependence=dependence)
        model.block = 1 << 16
        error = method(name, **settings).outcomes(
            sample, PseudoOutcomeInputs.of(model, sample, HORIZONS)
        )
        error -= Exponential().predict(sample.x).survival(HORIZONS)
        error = error[sample.x[:, 0] > 0, 2]
        return abs(error.mean()) / error.std() * np.sqrt(len(error))

    # In standard errors.
    right, wrong = Exponential(), Exponential(-1)
    assert bias("dr_dl", right, dependence=1) < 3.5
    assert bias("dr_dl", right, dependence=1, censoring="marginal") < 3.5
    assert bias("bj_dl", right, dependence=1) < 3.5
    for dependence in (-0.5, 0, 1):
        assert bias("dr_dl", wrong, dependence) < 3.5
    assert bias("dr_dl", wrong, dependence=0, censoring="marginal") < 3.5
    assert bias("dr_dl", wrong, dependence=1, censoring="marginal") > 10
    assert bias("bj_dl", wrong, dependence=0) > 10


@pytest.mark.parametrize("truncation", [0.1, 1])
def test_grouping_the_censoring_times_barely_moves_the_outcomes(truncation, monkeypatch):
    case = simulate(4, 2000), Exponential(), truncation
    grouped = outcomes(*case)
    monkeypatch.setattr(pseudo, "RUNS", 2000)
    error = grouped - outcomes(*case)
    # Against a standard deviation of 0.5 for one outcome, and of 0.01 for their mean.
    assert 0 < error.std() < 0.005 and np.abs(error.mean(axis=0)).max() < 2e-4


def test_a_mass_of_censorings_at_the_end_leaves_the_weights_bounded():
    sample = simulate(5, 200)
    ended = Sample(
        sample.x, np.minimum(sample.time, 0.5), sample.event & (sample.time < 0.5), ("x",)
    )
    jumps = marginal_censoring(ended, np.unique(ended.time[~ended.event]), 0.1).jumps
    assert jumps[-1] == 0 and 0.1 < np.exp(-jumps.sum()) < 1


def test_a_subject_who_outlives_their_curve_is_imputed_from_the_whole_sample():
    sample = simulate(6, 400)
    dead = outcomes(sample, Same(np.array([0.0]), np.array([0.0])), 1)
    assert ((dead >= 0) & (dead <= 1)).all()
    # The pooled curve is Nelson-Aalen's, which differs from Kaplan-Meier by about 1 / (2 at risk).
    np.testing.assert_allclose(dead, outcomes(sample, kaplan_meier(sample), 1), atol=0.01)
