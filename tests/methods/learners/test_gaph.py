from functools import partial

import numpy as np
import pytest

from simstudy.cohort import Sample
from simstudy.methods.learners.cox import Cox, RiskSets
from simstudy.methods.learners.gaph import Gaph
from simstudy.methods.regression.newton import maximise, penalised
from simstudy.methods.regression.splines import AdditiveBasis
from tests.support import REFERENCES, effects, reference, rms

# The root mean square change in mgcv's own medians, by arm, from its "tp" basis to its "cr".
ACROSS_BASES = {"ii_ph_20": (0.0025, 0.0122), "iv_nph_60": (0.0023, 0.0018)}


def curved_sample(n, seed=0, decimals=12):
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.uniform(-2, 2, (n, 2)), rng.random(n) < 0.5])
    log_risk = np.sin(2 * x[:, 0]) + 0.4 * x[:, 1] ** 2 + 0.5 * x[:, 2]
    time = (rng.exponential(size=n) / np.exp(log_risk)).round(decimals)
    return Sample(x, time, rng.random(n) < 0.8, ("a", "b", "c")), log_risk


@pytest.mark.parametrize("name", REFERENCES)
def test_agrees_with_mgcv_as_well_as_it_does_with_itself(name):
    cohort, table = reference(name)
    ours = effects("gaph", cohort)
    assert rms(ours.control - table.gaph_0) < ACROSS_BASES[name][0]
    assert rms(ours.treated - table.gaph_1) < ACROSS_BASES[name][1]
    truth = table.true_median1 - table.true_median0
    assert rms(ours.effect - truth) < 1.1 * rms(table.gaph_1 - table.gaph_0 - truth)


def test_heavy_smoothing_gives_breslow_cox():
    sample, _ = curved_sample(300, decimals=1)
    sets = RiskSets(sample.time, sample.event, "breslow")
    basis, columns = AdditiveBasis.of(sample.x[sets.order], 10)
    objective = penalised(partial(sets.likelihood, columns), basis.penalty(np.full(2, 25.0)))
    beta = maximise(objective, np.zeros(len(columns))).point
    cox = Cox("breslow").fit(sample, None).coefficients
    # The curved coefficients are of the order n / λ.
    assert beta == pytest.approx(np.append(cox, np.zeros(16)), abs=1e-6)


@pytest.mark.parametrize("ties", ["breslow", "efron"])
def test_trace_gradient_matches_differences_of_the_information(ties):
    sample, _ = curved_sample(80, decimals=1)
    sets = RiskSets(sample.time, sample.event, ties)
    columns, beta = sample.x[sets.order].T, np.array([0.3, -0.2, 0.5])
    matrix = np.cov(np.random.default_rng(1).normal(size=(3, 5)))

    def trace(point):
        return np.sum(matrix * sets.likelihood(columns, point)[1]()[1])

    expected = [(trace(beta + step) - trace(beta - step)) / 2e-5 for step in 1e-5 * np.eye(3)]
    assert sets.trace_gradient(columns, beta, matrix) == pytest.approx(expected, rel=1e-6)


def test_smoothing_maximises_reml():
    sample, _ = curved_sample(400)
    model = Gaph().fit(sample, None)
    sets = RiskSets(sample.time, sample.event, "breslow")
    likelihood = partial(sets.likelihood, model.basis(sample.x[sets.order]))

    def reml(log_smoothing):
        objective = penalised(likelihood, model.basis.penalty(log_smoothing))
        value, derivatives = objective(maximise(objective, model.coefficients).point)
        return value + 4 * log_smoothing.sum() - np.linalg.slogdet(derivatives()[1])[1] / 2

    for step in 0.05 * np.vstack([np.eye(2), -np.eye(2)]):
        assert reml(model.log_smoothing + step) < reml(model.log_smoothing)


def test_recovers_a_curved_log_risk():
    sample, log_risk = curved_sample(3000)
    fitted = Gaph().fit(sample, None).predict(sample.x).log_risk
    # About 15 degrees of freedom on 2,400 events give 0.08; a linear fit is off by 0.8.
    assert np.std(fitted - log_risk) < 0.13


def test_more_spline_columns_than_events_do_not_interpolate():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 20))
    sample = Sample(x, rng.exponential(size=60), np.ones(60, bool), tuple(map(str, range(20))))
    # The truth is 0. Interpolating 60 events takes log risks that spread over hundreds.
    assert np.std(Gaph().fit(sample, None).predict(x).log_risk) < 5
