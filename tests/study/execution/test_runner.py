"""What a run computes, and what a misbehaving fit costs it."""

import re
import signal
import sys

import numpy as np
import pandas as pd
import pytest

import simstudy
from tests.run_support import (  # noqa: F401
    TINY,
    alive,
    assert_same,
    numbers,
    project_fixture,
    read_results,
    wait_for,
)

SWEEP = "scenario.gain=0,1 replications=6"


def test_workers_order_and_company_change_no_number(project):
    alone = project.run(f"{SWEEP} methods=[cox,probe]")
    assert (alone.replications.status == "ok").all() and alone.replications.pehe.is_unique
    assert_same(alone, project.run(f"{SWEEP} methods=[cox,probe] jobs=2 out=two"))
    more = "scenario.gain=2,1,0 replications=6 methods=[aft_weibull,probe,cox] out=more"
    assert_same(alone, project.run(more), "method != 'aft_weibull' and gain != 2")
    other = project.run(f"{SWEEP} methods=[cox,probe] seed=100 out=other")
    assert not set(other.replications.pehe) & set(alone.replications.pehe)


def test_the_tables_hold_the_scores_of_the_cohorts_that_simulate_gives(project):
    results = project.run("scenario.n=101 methods=[probe] method.probe.noise=0 replications=3")
    errors = []
    for replication in (1, 2, 3):
        cohort = simstudy.simulate("scenario=tiny", "scenario.n=101", f"replication={replication}")
        cohort = cohort.sort_values("true_propensity")
        np.testing.assert_allclose(
            cohort.true_effect, np.log(2) * np.exp(-0.3 * cohort.age) * (np.exp(0.5) - 1)
        )
        errors.append(cohort.time.mean() - cohort.true_effect)
    pehe = np.sqrt(np.mean(np.square(errors), axis=1))
    np.testing.assert_allclose(results.replications.pehe, pehe)
    summary = results.summary.set_index("metric")
    expected = [pehe.mean(), pehe.std(ddof=1) / np.sqrt(3), 3, 0]
    assert list(summary.loc["pehe", ["value", "mcse", "n_ok", "n_failed"]]) == pytest.approx(
        expected
    )
    assert summary.value["coverage"] == pytest.approx(np.mean(np.abs(errors) <= 1))
    parts = np.split(np.array(errors), range(3, 101, 2), axis=1)  # of 3, 2, 2, ... subjects
    by_subclass = np.column_stack([part.mean(axis=1) for part in parts])
    assert list(results.subclasses.subclass) == list(range(1, 51))
    # Scores by subclass are stored in single precision.
    np.testing.assert_allclose(results.subclasses.bias, by_subclass.mean(axis=0), atol=1e-6)
    mcse = by_subclass.std(axis=0, ddof=1) / np.sqrt(3)
    np.testing.assert_allclose(results.subclasses.bias_mcse, mcse, atol=1e-6)


def test_work_goes_replication_by_replication(project):
    project.run("scenario.gain=0,1,2 methods=[probe] method.probe.noise=1,2 replications=4")
    assert project.made() == [number for number in (1, 2, 3, 4) for _ in range(6)]


ACTS = {
    "refuse": ("failed", "too few events"),
    "divide": ("error", "ZeroDivisionError: division by zero"),
    "allocate": ("out_of_memory", "MemoryError: Unable to allocate"),
    "crash": ("killed", "the worker was killed by SIGSEGV"),
    "be_killed": ("killed", "the worker was killed by SIGKILL, as happens when memory runs out"),
    "quit": ("killed", "the worker exited with code 1"),
    "hang": ("timeout", "stopped at the time limit of 3 s"),
    "chatter": ("ok", ""),
    "use_a_pool": ("ok", ""),
    "nothing": ("ok", ""),
}


def test_a_fault_costs_one_fit_and_is_recorded_with_its_cause(project):
    words = f"methods=[probe] method.probe.at=[2] method.probe.act={','.join(ACTS)} replications=3"
    code, out, _ = project.cli(f"run {TINY} {words} jobs=1 time_limit=3")
    assert code == 0 and "30 fits (30 new), 7 failed." in out and "simstudy status run" in out
    results = read_results(project.folder / "run")
    rows = results.replications.set_index(["method", "replication"])
    summary = results.summary.query("metric == 'pehe'").set_index("method")
    for act, (status, message) in ACTS.items():
        label = f"probe[act={act}]"
        assert list(rows.status[label]) == ["ok", status, "ok"]
        assert rows.message[label, 2].startswith(message)
        assert list(summary.loc[label, ["n_ok", "n_failed"]]) == ([3, 0], [2, 1])[status != "ok"]
    assert rows.warning["probe[act=chatter]", 2] == "slow to converge ?"
    # No cohort was redrawn, and no fit was tried twice.
    assert (rows.groupby("replication").pehe.nunique() == 1).all()
    assert len(project.made()) == 30
    wait_for(lambda: not alive(project.hanging()), 20)

    code, out, _ = project.cli("status run")
    assert code == 0 and "30 of 30 fits stored (100%), 7 failed" in out
    assert "probe[act=hang]: 1 timeout: stopped at the time limit of 3 s" in out

    # The command that status prints replays the fit, with its traceback.
    (replay,) = re.findall(r"simstudy (replay .*divide.*)", out)
    code, _, err = project.cli(replay.replace("'", ""))
    assert code == 1 and 'probe.py", line' in err and "return 1 / 0" in err
    code, out, _ = project.cli("replay run --replication 3 --method probe[act=divide]")
    assert code == 0 and repr(float(rows.pehe["probe[act=divide]", 3])) in out
    project.made()

    project.write("mended", "")
    assert (project.run(words).replications.status != "ok").sum() == 7 and not project.made()
    mended = project.run(f"{words} retry_failed=true").replications
    assert project.made() == [2] * 7 and (mended.status == "ok").all()
    assert (mended.groupby("replication").pehe.nunique() == 1).all()


def test_a_run_whose_every_fit_fails_ends_with_an_error_code(project):
    words = "methods=[cox] estimand=rmst horizon=1000 replications=2 jobs=1"
    code, out, _ = project.cli(f"run {TINY} {words}")
    assert code == 1 and "2 fits (2 new), 2 failed." in out
    assert "failed: horizon 1000 lies beyond" in project.cli("status run")[1]


HANGING = "methods=[probe] method.probe.act=hang method.probe.at=[4] replications=6 jobs=1"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=str)
def test_a_stopped_run_leaves_no_process_and_keeps_its_work(project, stop):
    if stop == signal.SIGKILL and sys.platform != "linux":
        pytest.skip("only Linux ends an orphan that is stuck in compiled code")
    process = project.start_run(HANGING)
    stuck = project.hanging()
    # Finished fits reach the disk although the next one never ends.
    wait_for(lambda: project.stored() == 3)
    assert "3 of 6 fits stored (50%)" in project.cli("status run")[1]
    code, _, err = project.cli(f"run {TINY} {HANGING}")
    assert code == 2 and "another process is writing to run" in err
    assert len(alive(stuck)) == 2

    process.send_signal(stop)
    _, err = process.communicate(timeout=60)
    wait_for(lambda: not alive(stuck), 20)
    if stop != signal.SIGKILL:
        assert process.returncode == 130 and "Traceback" not in err
        assert err.endswith(f"repeat the command: simstudy run {quoted(f'{TINY} {HANGING}')}\n")
        assert list(pd.read_parquet("run/replications.parquet").status) == ["ok"] * 3
    project.write("mended", "")
    project.made()
    assert list(project.run(HANGING).replications.status) == ["ok"] * 6
    assert project.made() == [4, 5, 6]


def quoted(words):
    return " ".join(f"'{word}'" if "[" in word else word for word in words.split())


def test_a_target_error_stops_at_a_point_that_the_workers_do_not_change(project):
    words = "methods=[probe] method.probe.noise=0.01,0.6,20 target_mcse=0.06 min_replications=10"
    one = project.run(f"{words} replications=200")
    counts = one.replications.groupby("method", sort=False).size()
    assert counts.iloc[0] == 10 and 10 < counts.iloc[1] < 200 and counts.iloc[2] == 200
    # It is the first of the counts 10, 12, 15, 18, ... at which the error is small enough.
    pehe, count = one.replications.query("method == 'probe[noise=0.6]'").pehe, 10
    while pehe[:count].sem() > 0.06:
        count = int(np.ceil(1.2 * count))
    assert counts.iloc[1] == count

    project.run(f"{words} replications=13 jobs=2 out=two")
    code, _, err = project.cli(
        f"run scenario=tiny {words} replications=200 jobs=2 out=two report=false"
    )
    assert code == 0 and "1 of 3 pairs of scenario and method have not reached target_mcse" in err
    assert_same(one, read_results(project.folder / "two"))


def test_a_target_error_needs_enough_good_fits_and_has_room_by_default(project):
    failing = ",".join(map(str, range(3, 21)))
    words = f"methods=[probe] method.probe.act=refuse method.probe.at=[{failing}] target_mcse=100"
    assert project.run(words).replications.status.value_counts().to_dict() == {
        "ok": 24,
        "failed": 18,
    }


def test_a_dry_run_prints_the_grid_and_a_time_and_writes_nothing(project):
    words = "scenario.gain=0,1 methods=[probe] method.probe.pause=0.2 replications=9 jobs=1"
    code, out, _ = project.cli(f"run {TINY} {words} dry_run=true")
    assert code == 0 and not (project.folder / "run").exists()
    assert re.search(r"gain=0 +1 +9 +9\ngain=1 +1 +9 +9\n", out)
    (seconds,) = re.findall(r"18 fits: about ([\d.]+) s on 1 worker, into run", out)
    assert float(seconds) >= 18 * 0.2 and len(project.made()) == 1


COMPILING = """\
import os
import time
from pathlib import Path

import numpy as np
from numba.extending import overload

from simstudy.compiled import kernel


def slow():
    pass


@overload(slow)
def _slow():
    with open(Path(__file__).with_name("compilers"), "a") as log:
        print(os.getpid(), file=log)
    time.sleep(4)
    return lambda: 1.0


@kernel()
def one():
    return slow()
"""


def test_one_worker_compiles_a_kernel_and_no_fit_pays_for_it(project, monkeypatch):
    project.write("site/kernels.py", COMPILING)
    monkeypatch.syspath_prepend(project.folder / "site")
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    share = "context.shared('one', lambda rng: __import__('kernels').one())"
    project.edit("configs/probe.py", "time.sleep(self.pause)", share)
    project.edit(
        "configs/probe.py", "    project: str\n", "    preload = ('kernels',)\n    project: str\n"
    )
    fits = project.run("methods=[probe] method.probe.noise=1,2 replications=4 jobs=2 time_limit=3")
    assert list(fits.replications.status) == ["ok"] * 8
    assert len({line[2] for line in project.lines("fits.log")}) == 2
    assert len({line[0] for line in project.lines("site/compilers")}) == 1
    assert fits.replications.seconds.max() < 3


def test_shared_work_is_charged_without_its_compiling(monkeypatch):
    from numba.core.compiler_lock import global_compiler_lock

    from simstudy.estimands import MEDIAN
    from simstudy.scenarios.scenario import load
    from simstudy.study.execution import fit
    from tests.support import method

    now = [0.0]
    monkeypatch.setattr(fit.time, "process_time", lambda: now[0])

    def work(rng):
        now[0] += 2
        with global_compiler_lock:
            now[0] += 100

    class Sharing(type(method("cox"))):
        def effects(self, cohort, estimand, context):
            context.shared("work", work)
            return super().effects(cohort, estimand, context)

    monkeypatch.setattr(fit, "seed_globals", lambda context: None)
    replication = fit.Replication(fit.Setup(load("hu2021", n=200), MEDIAN, "individual", 100), 1)
    for _ in range(2):
        outcome = fit.attempt(replication, fit.Job(Sharing(), "sharing", 0), fit.Stopwatch())
        assert outcome.status == "ok" and outcome.values["cpu_seconds"] == 2


def test_an_average_effect_is_scored_against_its_closed_form(project):
    project.edit("configs/scenario/tiny.yaml", "0.3*age", "0")
    words = "scenario.n=200 estimand=rmst horizon=1 methods=[km,cox] bootstrap=0 replications=8"
    results = project.run(words)
    rate = np.exp(-0.5)
    truth = (1 - np.exp(-rate)) / rate - (1 - np.exp(-1))
    fits = numbers(results.replications).query("method == 'km'")
    np.testing.assert_allclose(fits.truth, truth)
    summary = results.summary.query("method == 'km'").set_index("metric").value
    assert summary["bias"] == pytest.approx(fits.estimate.mean() - truth)
    assert summary["coverage"] == ((fits.lower <= truth) & (truth <= fits.upper)).mean()
    assert results.subclasses.empty
