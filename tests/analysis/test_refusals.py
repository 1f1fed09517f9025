"""No absurd number reaches a user, and nothing beside the answer can cost them the answer."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter
from lifelines.utils import restricted_mean_survival_time

import simstudy
from benchmarks.bench_subgroups import cohort
from simstudy import FitError, InputError
from simstudy.analysis import averages, individual
from simstudy.analysis.report import page
from simstudy.methods.average.direct import GFormula
from simstudy.methods.average.tmle import Tmle
from simstudy.methods.base import Average, IndividualMethod, Method
from simstudy.methods.effects import Effects
from simstudy.methods.learners.cox import Cox
from simstudy.methods.learners.stack.method import Stack
from simstudy.render.page import exhibits


def observed(treatment, time, censoring, /, **covariates):
    outcome = {"time": np.minimum(time, censoring), "event": 1 * (time <= censoring)}
    return pd.DataFrame({**outcome, "treatment": treatment, **covariates})


def one_extreme_covariate(censored=False):
    """No effect. The control in row 700 has a laboratory value far out."""
    rng = np.random.default_rng(0)
    treated = np.arange(1000) % 2
    lab, time = rng.normal(1 + 0.2 * treated, 0.25), rng.exponential(10, 1000)
    censoring = rng.uniform(0, 40, 1000)
    lab[700], time[700], censoring[700] = 6, 3, 2 if censored else 20
    return observed(treated, time, censoring, age=rng.normal(60, 9, 1000), lab=lab)


def small_arm(treated):
    rng = np.random.default_rng(0)
    x = {name: rng.normal(size=300) for name in "abcd"}
    return observed(1 * (np.arange(300) < treated), rng.exponential(9, 300) + 2, 30.0, **x)


def three_dropouts():
    rng = np.random.default_rng(34)
    table = pd.DataFrame(rng.normal(size=(200, 6))).add_prefix("x")
    table = table.assign(time=rng.exponential(10, 200), treatment=np.arange(200) % 2)
    return table.assign(event=1 * (table.index > 2))


def broken(*_):
    raise ZeroDivisionError("by design")


@pytest.mark.parametrize("function", [simstudy.average_effect, simstudy.analyze])
@pytest.mark.parametrize("method", ["iptw_km", "iptw_ipcw", "iptw_bj", "aiptw_aipcw"])
@pytest.mark.parametrize("censored", [False, True])
def test_a_collapsed_arm_is_refused_with_its_row_and_covariate(function, method, censored):
    message = r"control arm.*effective size of 1.*row 700.*'lab'.*method='tmle'.*exclude='lab'"
    with pytest.raises(FitError, match=message):
        function(one_extreme_covariate(censored), method=method, horizon=10)


def test_the_causal_forests_weights_are_checked_too():
    method = {"method": "csf", "trees": 100, "nuisance_trees": 100}
    assert simstudy.average_effect(cohort(0, 0.0, 200), method=method).se > 0
    # Nearly everyone is censored early, so a few known outcomes stand for each arm.
    table = cohort(0, 0.0, 200).assign(event=lambda t: t.event * (t.index < 10))
    horizon = table.groupby("treatment").time.nlargest(5).min()
    with pytest.raises(FitError, match=r"effective size of .* weight is on rows? \d.*'tmle'"):
        simstudy.average_effect(table, method=method, horizon=horizon)


def test_the_default_and_the_balance_withstand_that_value():
    table = one_extreme_covariate()
    found = simstudy.analyze(table, method="tmle", horizon=10, resamples=0)
    clean = simstudy.analyze(table.drop(index=700), method="tmle", horizon=10, resamples=0)
    assert found.average == simstudy.average_effect(table, horizon=10)
    assert found.average.estimate == pytest.approx(clean.average.estimate, abs=clean.average.se / 2)
    lab = found.baseline.set_index("covariate").loc["lab"]
    assert lab.smd > 0.5 and abs(lab.smd_weighted) < 0.2
    times = np.arange(1.0, 11.0)
    ours, theirs = (a.balance.weighted[0].survival(times) for a in (found, clean))
    np.testing.assert_allclose(ours, theirs, atol=0.02)

    absurd = found.averages.set_index("method").loc[["iptw_km", "aiptw_aipcw"]]
    assert absurd[["estimate", "se", "lower", "upper"]].isna().all(axis=None)
    assert absurd.note.str.startswith("refused").all() and "700" not in repr(found)


def test_weak_overlap_is_still_shown():
    table = cohort(0, 0.0, 300)
    table["treatment"] = 1 * (table.marker + 0.3 * np.random.default_rng(1).logistic(size=300) > 0)
    found = simstudy.analyze(table, method="km", resamples=0)
    assert "Overlap is weak" in repr(found) and "depends most on marker" in repr(found)
    assert set(found.balance.positivity.covariate) == {"marker"}
    assert "Overlap" not in repr(simstudy.analyze(cohort(0, 0.0, 300), method="km", resamples=0))


@pytest.mark.parametrize("method", ["km", "gformula", "aiptw_aipcw", "cox"])
def test_five_treated_are_refused(method):
    with pytest.raises(FitError, match=r"fewer than 10 subjects: rows 0, 1, 2, 3, 4; use the def"):
        simstudy.average_effect(small_arm(5)[["time", "event", "treatment", "a"]], method=method)


def test_the_textbook_interval_is_refused_where_its_outcome_model_overfits():
    with pytest.raises(FitError, match=r"20 subjects are too few .* 4 coefficients.*'tmle'"):
        simstudy.average_effect(small_arm(20), method="aiptw_aipcw")
    assert simstudy.average_effect(small_arm(20), method="aiptw_aipcw", covariates=["a"]).se > 0


def test_an_arms_value_out_of_range_is_refused():
    # Everyone is known to outlive the horizon, and these weights do not sum to the cohort's size.
    table = cohort(2, 0.0, 200).assign(time=lambda t: t.time + 1, age=lambda t: np.exp(t.age))
    with pytest.raises(FitError, match=r"arm's rmst at 1 lies outside 0 to 1: it is 1\.\d+, and"):
        simstudy.average_effect(table, method="iptw_bj", horizon=1, bootstrap=0)


@dataclass(frozen=True)
class Says(Method):
    estimate: float
    se: float

    def average(self, cohort, estimand, context):
        return Average.normal(self.estimate, self.se)


def test_any_methods_average_and_interval_stay_in_range():
    asked = {"df": cohort(0, 0.0, 100), "estimand": "survival"}
    with pytest.raises(FitError, match=r"outside -1 to 1.*it is -2.15"):
        simstudy.average_effect(**asked, method=Says(-2.15, 0.1))
    with pytest.raises(FitError, match="every possible effect"):
        simstudy.average_effect(**asked, method=Says(0.1, 40))
    found = simstudy.average_effect(**asked, method=Says(0.9, 0.1))
    assert (found.estimate, found.lower, found.upper) == pytest.approx((0.9, 0.704, 1), abs=1e-3)


class Linear(IndividualMethod):
    def effects(self, cohort, estimand, context):
        return Effects(np.full(len(cohort), 5.0), 3 * cohort.x[:, cohort.names.index("lab")])


@pytest.mark.parametrize("function", [simstudy.estimate, simstudy.average_effect, simstudy.analyze])
def test_an_individual_value_out_of_range_is_refused(function):
    with pytest.raises(FitError, match=r"outside 0 to 10: row 700, mostly because of 'lab'; use"):
        function(one_extreme_covariate(), method=Linear(), horizon=10)


@pytest.mark.parametrize("method", ["km", "ipcw", "iptw_km", "iptw_ipcw_km", "aiptw_aipcw"])
def test_ordinary_cohorts_are_not_refused(method):
    for seed in range(8):
        found = simstudy.average_effect(cohort(seed, 0.0, 300), method=method, bootstrap=0)
        assert abs(found.estimate) < found.estimand.at / 2


def test_kaplan_meier_answers_for_an_arm_without_events():
    time = np.r_[np.full(50, np.inf), np.random.default_rng(0).exponential(80, 50)]
    table = observed(np.repeat([0, 1], 50), time, 90.0)
    curve = KaplanMeierFitter().fit(table.time[50:], table.event[50:])
    found = simstudy.analyze(table, method="km", horizon=90, resamples=0)
    assert found.average.estimate == pytest.approx(restricted_mean_survival_time(curve, 90) - 90)
    # Nobody is censored before the horizon, so Greenwood's is the standard error of a mean.
    assert found.average.se == pytest.approx(table.time[50:].std(ddof=0) / np.sqrt(50))
    assert "survival" in exhibits(page(found).sections)


def test_a_model_without_a_maximum_stops_only_the_estimator_that_needs_it():
    table = three_dropouts()
    with pytest.raises(FitError, match=r"censoring model.*use the default, method='tmle'"):
        simstudy.average_effect(table, method="aiptw_aipcw", horizon=10)
    for method in ("cox", {"method": "rsf", "trees": 20}):
        found = simstudy.analyze(table, method=method, horizon=10, resamples=0)
        lines = found.averages.set_index("method")
        assert lines.note["aiptw_aipcw"].startswith("failed") and found.effects.effect.notna().all()
        assert found.average.estimate == pytest.approx(lines.estimate["km"], abs=lines.se["km"] / 2)


@pytest.mark.parametrize("method", ["km", "cox"])
def test_no_exception_beside_the_named_method_costs_its_answer(method, monkeypatch):
    table = cohort(0, 0.0, 200)
    whole = simstudy.analyze(table, method=method, resamples=20)
    monkeypatch.setattr(GFormula, "arm_values", broken)
    monkeypatch.setattr(Tmle, "fit", broken)
    found = simstudy.analyze(table, method=method, resamples=20)
    lines = found.averages.set_index("method")
    assert lines.estimate[method] == whole.averages.set_index("method").estimate[method]
    assert set(lines.note[["tmle", "gformula"]]) == {"failed: ZeroDivisionError: by design"}
    assert "by design" in repr(found) and "nan" not in repr(found)
    shown = exhibits(page(found).sections)
    assert "weights" not in shown and shown["survival"].render()


def test_effects_stand_without_their_intervals(monkeypatch):
    monkeypatch.setattr(individual, "subsample_draws", broken)
    found = simstudy.analyze(cohort(0, 0.0, 200), method="cox", resamples=0)
    assert found.effects.effect.notna().all() and "no intervals: ZeroDivision" in repr(found)


def test_the_average_is_given_where_the_default_method_cannot_be_fitted(monkeypatch):
    table = cohort(0, 0.0, 200)
    monkeypatch.setattr(Stack, "fit_arms", broken)
    found = simstudy.analyze(table, resamples=0)
    assert found.average == simstudy.average_effect(table)
    assert "no individual effects. stack: ZeroDivisionError: by design" in repr(found)
    with pytest.raises(FitError, match="by design"):
        _ = found.effects
    with pytest.raises(ZeroDivisionError):
        simstudy.analyze(table, method="stack", resamples=0)


@pytest.mark.parametrize(("n", "columns", "levels"), [(300, 400, 1), (5000, 0, 400)])
def test_comparisons_of_a_wide_table_are_skipped_unfitted(n, columns, levels, monkeypatch):
    rng = np.random.default_rng(0)
    table = observed(
        np.arange(n) % 2, rng.exponential(size=n), 2.0, site=np.arange(n) // 2 % levels
    )
    table = table.join(pd.DataFrame(rng.normal(size=(n, columns))).add_prefix("x"))
    monkeypatch.setattr(Cox, "fit", broken)
    lines = simstudy.analyze(table, method="km", factors="site").averages.set_index("method")
    assert lines.se[["km", "tmle"]].notna().all()
    assert lines.note[["iptw_km", "gformula", "aiptw_aipcw"]].str.startswith("skipped").all()


def test_only_the_named_method_is_resampled_beyond_the_bound_on_work(monkeypatch):
    monkeypatch.setattr(averages, "_MOST_RESAMPLING", 1e5)
    found = simstudy.analyze(cohort(0, 0.0, 200), method="iptw_km", resamples=20)
    lines = found.averages.set_index("method")
    assert lines.estimate.notna().all() and list(lines.index[lines.se.isna()]) == ["gformula"]
    assert list(lines.note.str.startswith("no interval")) == list(lines.se.isna())


def with_stray_time():
    """Followed for 3 at most, but for one censored time of 99999 in each arm."""
    table = cohort(3, 0.0, 400)
    table = table.assign(event=table.event * (table.time < 3), time=table.time.clip(upper=3))
    table.loc[table.groupby("treatment").time.idxmax(), ["time", "event"]] = 99999, 0
    return table


@pytest.mark.filterwarnings("ignore::simstudy.DataWarning")
def test_a_stray_time_does_not_extend_follow_up():
    table = with_stray_time()
    with pytest.raises(InputError, match="largest horizon that works") as refusal:
        simstudy.average_effect(table, horizon=50)
    end = float(str(refusal.value).split()[-1])
    assert (table.time >= end).groupby(table.treatment).sum().min() == 5
    assert simstudy.average_effect(table, horizon=end).se > 0
    assert simstudy.average_effect(table.head(24)).estimand.at < 3
    found = simstudy.estimate(table, method="aft_lognormal", quantile=0.7)
    assert found.effect.isna().any() and found[["control", "treated"]].max().max() <= 3


def test_a_stray_time_does_not_widen_the_intervals_of_a_quantile():
    found = simstudy.analyze(with_stray_time(), method="cox", quantile=0.4, resamples=20)
    assert found.modifiers[["lower", "upper"]].abs().max().max() < 1
    assert found.tree[["lower", "upper"]].abs().max().max() < 3


def test_the_subjects_who_reach_a_median_are_not_summarised_for_the_rest():
    table = cohort(3, 0.0, 400)
    table = table.assign(event=table.event * (table.time < 0.7), time=table.time.clip(upper=0.7))
    found = simstudy.analyze(table, method="aft_weibull", estimand="median", resamples=20)
    assert 40 < found.effects.effect.notna().sum() < 300
    assert "not summarised" in repr(found) and "around" not in repr(found)
    assert found.individual.average is found.modifiers is found.tree is None
    assert not {"effects", "modifiers", "tree"} & exhibits(page(found).sections).keys()

    reached = simstudy.analyze(table, method="aft_weibull", quantile=0.05, resamples=20)
    assert "around" in repr(reached)
    assert {"effects", "modifiers", "tree"} <= exhibits(page(reached).sections).keys()


def test_weights_from_a_model_that_separates_the_arms_are_refused():
    rng = np.random.default_rng(0)
    genes = {f"g{j}": rng.normal(size=100) for j in range(70)}
    table = observed(np.arange(100) % 2, rng.exponential(9, 100), 30.0, **genes)
    with pytest.raises(FitError, match="weights adjust for nothing; use the default"):
        simstudy.average_effect(table, method="iptw_km", bootstrap=0)


def test_a_large_move_on_adjusting_is_pointed_out_with_its_covariate():
    rng = np.random.default_rng(0)
    treated, age, noise = np.arange(1500) % 2, rng.normal(size=1500), rng.normal(size=1500)
    week20 = noise + treated
    table = observed(treated, rng.exponential(9 * np.exp(week20 / 2)), 30.0, age=age)
    later = repr(simstudy.analyze(table.assign(week20=week20), method="tmle", resamples=0))
    assert "Adjusting moves the estimate" in later and "differ most in week20" in later
    baseline = simstudy.analyze(table.assign(lab=noise), method="tmle", resamples=0)
    assert "Adjusting moves" not in repr(baseline)
