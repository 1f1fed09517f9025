"""Ordinary slips in a user's functions give a message, and never a wrong number."""

import pytest

import simstudy
from simstudy import InputError
from simstudy.report import write_report


def run(folder, **keys):
    defaults = {"scenario": {"name": "hu2021", "n": 100}, "methods": ["cox"], "replications": 2}
    return simstudy.run(**defaults | keys, jobs=1, out=folder / "run")


def test_a_metrics_arguments_are_never_filled_by_position(tmp_path):
    def bias(y_true, y_pred):
        return (y_pred - y_true).mean()

    def share(estimate, cutoff):
        return (estimate > cutoff).mean()

    for metric, argument in ((bias, "y_true"), (share, "cutoff")):
        with pytest.raises(InputError, match=f"unknown argument '{argument}'"):
            run(tmp_path, metrics=[{"metric": metric, "label": "mine"}])


@pytest.mark.parametrize(
    ("key", "meant"),
    [("SE", "se"), ("stderr", "se"), ("pvalue", "p_value"), ("ci_low", "lower"), ("ucl", "upper")],
)
def test_another_spelling_of_a_result_is_not_stored_unused(key, meant):
    def mine(train):
        return {"estimate": 0.1, key: 0.5}

    cohort = simstudy.simulate(scenario={"name": "hu2021", "n": 100}).iloc[:, :-2]
    with pytest.raises(simstudy.FitError, match=f"did you mean `{meant}`"):
        simstudy.average_effect(cohort, method=mine)


def test_earlier_results_follow_a_replaced_method_and_labels_name_metrics(tmp_path):
    def constant(new, value=1.0):
        return value + 0 * new.x1

    earlier = run(tmp_path, methods={"mine": constant}, keep="effects")
    changed = {"mine": {"method": constant, "value": -1.0}}
    run(tmp_path, methods=changed, keep="effects", replace=True)
    assert set(earlier.effects("mine").effect) == {-1}
    assert earlier.score({"level": lambda estimate: estimate.mean()}).value.tolist() == [-1]
    assert "after the run: level, from" in write_report(earlier.folder).read_text()


def test_a_scenario_that_needs_a_horizon_is_told_the_estimand(tmp_path):
    def draw(n, rng, estimand):
        return 2.0 * estimand.horizon

    with pytest.raises(InputError, match=r"\(line \d+.*the median, which has no horizon"):
        run(tmp_path, scenario={"function": draw, "n": 50})
