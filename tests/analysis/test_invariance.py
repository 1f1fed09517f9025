"""Every number of an analysis, under changes to the table that should not matter.

The numbers are found by walking the `Analysis` and its page, so a new one is tested unasked.
"""

import dataclasses
import io
import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import simstudy
from benchmarks.bench_subgroups import cohort
from simstudy.analysis.report import page
from simstudy.methods.average.direct import AiptwAipcw
from simstudy.methods.context import Context
from simstudy.render.page import exhibits
from simstudy.render.table import Table
from tests.average_support import RMST, confounded

N = 800
ASKED = {"method": "cox", "resamples": 20, "horizon": 30}
#: The input, what depends on its layout by design, and the fitted model.
NOT_RESULTS = {"data", "keys", "model", "used"}
#: The bootstrap deals its resamples by row.
RESAMPLED = re.compile(r"/(iptw_km|gformula)\b.*(se|SE|lower|upper)$")


def marked(seed, n):
    """Treatment helps only those whose marker is 1."""
    return cohort(seed, 2.0, n).assign(marker=lambda table: 1 * (table.marker > 0.5))


def table_of_subjects():
    """With a planted subgroup, a factor, and two columns that have the same gaps."""
    table = marked(0, N).assign(time=lambda t: 30 * t.time)
    table.loc[::12, ["size", "noise"]] = np.nan
    return table.assign(sex=table.male.map({0: "f", 1: "m"}))


def cells(frame, path):
    """A table's cells, under the text of their row."""
    text = [c for c in frame if frame[c].map(lambda value: isinstance(value, str)).any()]
    frame = frame.assign(**{name: frame[name].ffill() for name in text[:1]})
    labels = frame[text].fillna("").astype(str).agg(" ".join, axis=1) if text else None
    for number, (_, row) in enumerate(frame.drop(columns=text).iterrows()):
        label = number if labels is None else labels.iloc[number]
        for column, value in row.items():
            yield from walk(value, f"{path}/{label}/{column}", None)


def walk(value, path, subjects):
    if dataclasses.is_dataclass(value):
        value = {name: item for name, item in vars(value).items() if name not in NOT_RESULTS}
    if isinstance(value, pd.DataFrame) and len(value) != N:
        yield from cells(value, path)
    elif isinstance(value, Mapping | pd.DataFrame):
        for name, item in value.items():
            yield from walk(item, f"{path}/{name}", subjects)
    elif isinstance(value, tuple):
        for number, item in enumerate(value):
            yield from walk(item, f"{path}/{number}", subjects)
    elif value is not None:
        array = np.asarray(value)
        yield path, array[subjects] if array.shape == (N,) else array


def results(table):
    """{path: value} for the analysis and its page, with subjects in the order of their labels."""
    analysis = simstudy.analyze(table, **ASKED)
    found = dict(walk(analysis, "", np.argsort(table.index)))
    found |= walk(analysis.effects.sort_index(), "/effects", slice(None))
    groups = "/individual/heterogeneity/groups/x"
    found[groups] = found[groups][:, np.argsort(analysis.data.cohort.names)]
    # Internal, and by position among the subjects; `subgroup` is what it gives.
    del found["/individual/heterogeneity/tree/membership"]
    for name, item in exhibits(page(analysis).sections).items():
        if isinstance(item, Table):
            exported = pd.read_csv(io.StringIO(item.csv()), na_values=["withheld", "<5"])
            found |= cells(exported, f"/page/{name}")
    return found


def assert_close(ours, theirs, path, rtol=1e-4, atol=1e-5):
    if ours.dtype.kind in "OU":
        np.testing.assert_array_equal(ours, theirs, err_msg=path)
    else:
        np.testing.assert_allclose(1.0 * ours, 1.0 * theirs, rtol, atol, err_msg=path)


pytestmark = pytest.mark.filterwarnings("ignore::simstudy.DataWarning")


@pytest.fixture(scope="module")
def original():
    found = results(table_of_subjects())
    assert len(found) > 600 and any(path.endswith("robust_coefficient") for path in found)
    assert any("marker = 1" in path and "/subgroups/" in path for path in found)
    return found


@pytest.mark.parametrize("change", ["shuffled", "sorted by time", "columns"])
def test_the_order_of_rows_and_columns_changes_no_number(original, change):
    table = table_of_subjects()
    changed = {
        "shuffled": table.sample(frac=1, random_state=0),
        "sorted by time": table.sort_values("time"),
        "columns": table.iloc[:, ::-1],
    }
    found = results(changed[change])
    assert found.keys() == original.keys()
    error = float(original["/average/se"])
    for path, value in original.items():
        # Two standard errors from 20 resamples each differ by 23%, and a limit by twice that.
        noisy = change != "columns" and RESAMPLED.search(path)
        assert_close(found[path], value, path, atol=1.5 * error if noisy else 1e-5)


def test_swapping_the_arms_flips_every_effect_and_nothing_else(original):
    found = results(table_of_subjects().assign(treatment=lambda t: 1 - t.treatment))
    pairs = {"control": "treated", "lower": "upper", "crude/0": "crude/1"}
    pairs |= {"weighted/0": "weighted/1"}
    pairs |= {second: first for first, second in pairs.items()}
    signed = re.compile(r"(estimate|effect|coefficient|lower|upper|smd|smd_weighted|draws)$")
    for path, value in original.items():
        if path.startswith("/page/"):
            continue
        mirrored = found[re.sub("|".join(pairs), lambda word: pairs[word[0]], path)]
        if "/groups/" in path:
            mirrored = mirrored[::-1]
        if path.endswith("propensity"):
            mirrored = 1 - mirrored
        elif signed.search(path) and path != "/individual/draws":
            mirrored = -mirrored
        assert_close(mirrored, value, path)

    def sizes(numbers, name):
        """Of the numbers in one of the page's tables. A propensity p becomes 1 - p."""
        own = {path: value for path, value in numbers.items() if path.startswith(f"/page/{name}/")}
        centred = [v - 0.5 * bool(re.search("least|median|greatest", p)) for p, v in own.items()]
        return np.sort(np.abs(centred))

    for name in {path.split("/")[2] for path in original if path.startswith("/page/")}:
        assert_close(sizes(found, name), sizes(original, name), name)


def test_whole_days_keep_every_number_near(original):
    table = table_of_subjects()
    found = results(table.assign(time=table.time.round().clip(lower=1)))
    assert len(np.unique(table.time.round())) < N / 5
    compared = 0
    for path, value in original.items():
        # Curves have other steps, and a tree's lower splits and the groups' members may change.
        if re.search(r"/(crude|weighted)/|/groups/|/tree/|/nodes/|/thresholds/|subgroup$", path):
            continue
        if value.dtype.kind == "f":
            # An effect may move by half of the average's standard error, and the rest by a tenth.
            timed = re.search(r"estimate|effect|coefficient|lower|upper|modifiers|d$|l$", path)
            atol = 0.5 * original["/average/se"] if timed else 0.02
            assert_close(found[path], value, path, rtol=0.1, atol=atol)
            compared += 1
    assert compared > 300
    assert any("marker = 1" in path and "/subgroups/" in path for path in found)


def test_the_doubly_robust_column_finds_a_planted_modifier():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(-1, 1, (4000, 2)), columns=["modifier", "confounder"])
    treated = rng.random(4000) < expit(table.confounder)
    chance = 0.5 + 0.15 * table.confounder + 0.25 * treated * table.modifier
    # Survival at time 1 is `chance`, so the effect on it rises by 0.25 with the modifier.
    time, censoring = rng.exponential(-1 / np.log(chance)), rng.exponential(5, 4000)
    table = table.assign(
        treatment=treated, time=np.minimum(time, censoring), event=time <= censoring
    )
    found = simstudy.analyze(table, method="cox", estimand="survival", horizon=1, resamples=0)
    modifier, confounder = found.modifiers.itertuples()
    # Three standard errors.
    assert modifier.robust_coefficient == pytest.approx(0.25, abs=0.09)
    assert confounder.robust_coefficient == pytest.approx(0, abs=0.09)
    assert modifier.robust_lower > 0.1


def test_cox_finds_a_planted_subgroup_in_unsorted_rows():
    for seed in range(4):
        table = marked(seed, 1000)
        found = simstudy.analyze(table, method="cox", resamples=20)
        assert list(found.effects.subgroup.str.startswith("marker = 1")) == list(table.marker == 1)


def test_an_estimators_weights_come_in_the_cohorts_order():
    data = confounded()
    support = AiptwAipcw().support_in(data, RMST, Context((1,)))
    model = LogisticRegression(C=np.inf, tol=1e-10).fit(data.x, data.treatment)
    chance = model.predict_proba(data.x)[np.arange(len(data)), 1 * data.treatment]
    np.testing.assert_allclose(support.treatment_weights, 1 / chance, rtol=1e-3)
    control, treated = support.arm_values
    estimate = AiptwAipcw().average(data, RMST, Context((1,))).estimate
    assert treated - control == pytest.approx(estimate)
