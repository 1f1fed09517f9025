"""The hu2021 scenario against its check values, and users' own scenarios."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import simstudy
from simstudy.config.formulas import parse
from simstudy.errors import InputError
from simstudy.estimands import MEDIAN
from simstudy.scenarios.scenario import load
from tests.support import reference

# Mean and SD of the effect, and the censoring rates for 20% and 60%, from four million draws.
CHECKS = {
    ("i", "ph"): (0.729, 1.644, 0.100, 0.528),
    ("ii", "ph"): (1.589, 0.829, 0.123, 0.625),
    ("iii", "ph"): (0.226, 0.369, 0.186, 0.861),
    ("iv", "ph"): (0.087, 0.423, 0.175, 0.813),
    ("i", "nph"): (0.799, 1.681, 0.098, 0.507),
    ("ii", "nph"): (1.635, 0.938, 0.120, 0.593),
    ("iii", "nph"): (0.230, 0.403, 0.180, 0.821),
    ("iv", "nph"): (0.078, 0.475, 0.170, 0.774),
}


@pytest.mark.parametrize(("heterogeneity", "hazards"), CHECKS)
def test_check_values(heterogeneity, hazards):
    mean, sd, *rates = CHECKS[heterogeneity, hazards]
    chosen = {"heterogeneity": heterogeneity, "hazards": hazards, "n": 400_000}
    for share, rate in zip((0.2, 0.6), rates, strict=True):
        scenario = load("hu2021", censoring=share, **chosen)
        assert scenario.constants["censoring_rate"] == pytest.approx(rate, abs=0.0015)
    cohort, truth = scenario.draw(1, 1)
    assert scenario.average_effect(MEDIAN) == pytest.approx(mean, abs=0.002)
    assert truth.effect(MEDIAN).std() == pytest.approx(sd, rel=0.015)  # nph is heavy-tailed
    assert cohort.event.mean() == pytest.approx(0.4, abs=0.003)  # four standard errors


@pytest.mark.parametrize(("overlap", "outside"), [(1, 0.0), (2.5, 0.064), (5, 0.369)])
def test_overlap(overlap, outside):
    scenario = load("hu2021", overlap=overlap, n=400_000)
    cohort, truth = scenario.draw(1, 1)
    assert scenario.constants["intercept"] == pytest.approx(0.1 * overlap, abs=1e-4)
    assert np.mean(np.abs(truth.propensity - 0.5) > 0.4) == pytest.approx(outside, abs=0.003)
    assert cohort.treatment.mean() == pytest.approx(0.5, abs=0.003)


def test_dependent_censoring_constant():
    scenario = load(
        "hu2021", heterogeneity="iv", hazards="nph", censoring=0.6, dependent_censoring=True
    )
    assert scenario.constants["censoring_rate"] == pytest.approx(6.64, abs=0.01)


@pytest.mark.parametrize(
    ("name", "heterogeneity", "hazards"), [("ii_ph_20", "ii", "ph"), ("iv_nph_60", "iv", "nph")]
)
def test_truth_matches_the_reference_cohorts(name, heterogeneity, hazards):
    cohort, table = reference(name)
    population = load("hu2021", heterogeneity=heterogeneity, hazards=hazards).sampler
    x = dict(zip(cohort.names, cohort.x.T, strict=True))
    standard = {k: v / 0.35 for k, v in x.items()}
    if heterogeneity == "iv":
        standard["x4"] = (standard["x4"] - 0.6 * standard["x2"]) / 0.8
    uniforms = [
        special.ndtr(standard[k]) if int(k[1:]) <= 5 else 0.75 - x[k] / 2 for k in sorted(x)
    ]
    subjects = population.subjects(np.array(uniforms))
    np.testing.assert_allclose(subjects.x, cohort.x, atol=1e-9)
    np.testing.assert_allclose(special.expit(subjects.logit), table.true_propensity, atol=2e-5)
    for arm in (0, 1):
        np.testing.assert_allclose(
            subjects.outcome[arm].value(MEDIAN), table[f"true_median{arm}"], rtol=2e-6
        )


def test_other_readings():
    # The scripts' rates, 0.007 and 0.03, are known to censor about 20% and 60% under ph.
    rates = [
        load("hu2021", reading="scripts", censoring=c).constants["censoring_rate"]
        for c in (0.2, 0.6)
    ]
    assert rates == pytest.approx([0.007, 0.03], rel=0.25)
    cohort, _ = load("hu2021", reading="sampling", censoring=0, sd=1).draw(1, 1)
    assert cohort.event.all() and np.mean(1 - np.exp(-0.02 * cohort.time)) < 0.003
    assert cohort.x[:, 0].std() == pytest.approx(1, abs=0.04)


def test_hidden_covariates_are_withheld_from_the_same_cohort():
    (full, truth), (part, same) = (
        load("hu2021", n=50, hidden=h).draw(1, 1) for h in ([], ["x5", "x3"])
    )
    assert part.names == tuple(name for name in full.names if name not in ("x3", "x5"))
    np.testing.assert_array_equal(part.x, np.delete(full.x, [2, 4], axis=1))
    np.testing.assert_array_equal(same.effect(MEDIAN), truth.effect(MEDIAN))


OWN = """\
n: 20000
model:
  covariates: {{age: 'uniform(0, 1)'}}
  treatment: {{logit: 2*age, share: 0.3}}
  outcome: {{family: {outcome}}}
"""


@pytest.mark.parametrize(
    ("outcome", "law"),
    [
        (
            "weibull, shape: 1 + z, scale: 1 + age",
            lambda a, z: stats.weibull_min(1 + z, scale=1 + a),
        ),
        ("exponential, rate: 1 + age*z", lambda a, z: stats.expon(scale=1 / (1 + a * z))),
        (
            "lognormal, meanlog: age - z, sdlog: 0.5",
            lambda a, z: stats.lognorm(0.5, scale=np.exp(a - z)),
        ),
        (
            "loglogistic, shape: 3, scale: 2^age, shift: z",
            lambda a, z: stats.fisk(3, loc=z, scale=2**a),
        ),
    ],
)
def test_a_users_scenario_draws_from_its_family(tmp_path, outcome, law):
    (tmp_path / "scenario").mkdir()
    (tmp_path / "scenario" / "own.yaml").write_text(OWN.format(outcome=outcome))
    frame = simstudy.simulate(
        "scenario=own", "estimand=quantile", "quantile=0.2", f"--config-dir={tmp_path}"
    )
    assert list(frame) == ["age", "treatment", "time", "event", "true_propensity", "true_effect"]
    assert frame.treatment.mean() == pytest.approx(0.3, abs=0.013)
    assert stats.kstest(law(frame.age, frame.treatment).cdf(frame.time), "uniform").pvalue > 0.001
    np.testing.assert_allclose(
        frame.true_effect, law(frame.age, 1).ppf(0.2) - law(frame.age, 0).ppf(0.2), atol=1e-12
    )


expressions = st.recursive(
    st.sampled_from(["x", "y", "2.0", "0.5"]),
    lambda inner: st.one_of(
        st.builds("{} {} {}".format, inner, st.sampled_from("+-*"), inner),
        st.builds("{}({})".format, st.sampled_from(["", "-", "sin", "abs"]), inner),
        st.builds("({})^2".format, inner),
        st.builds("max({}, {})".format, inner, inner),
    ),
    max_leaves=12,
)


@settings(derandomize=True, deadline=None)
@given(expressions)
def test_formulas_agree_with_python(text):
    values = {"x": np.float64(0.3), "y": np.float64(-1.1)}
    expected = eval(text.replace("^", "**"), {"sin": np.sin, **values})
    assert parse(text, "f")(values) == pytest.approx(expected)


def test_a_long_sum_is_no_deep_recursion():
    assert parse(" + ".join(["1"] * 2000), "f")({}) == 2000


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x.real", "'x.real' is not allowed"),
        ("__import__('os')", "unknown function '__import__'"),
        ("[1][0]", "is not allowed"),
        ("(lambda: 1)()", "is not allowed"),
        ("'text'", "is not allowed"),
        ("epx(x)", "did you mean 'exp'"),
        ("max(x)", "takes 2 argument"),
        ("0.5x", "cannot read the formula"),
        ("normal(0, 1)", "random draw"),
        ("1+" * 20_000 + "1", "over the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_anything_but_arithmetic_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse(text, "f")
