"""Runs on a real Dask scheduler and workers, which the tests start on the loopback interface."""

import re
import signal
import socket
import subprocess
from contextlib import closing

import psutil
import pytest
import scipy

from simstudy.methods.learners.cox import Cox
from simstudy.study.execution import cluster as cluster_module
from simstudy.study.execution import versions
from tests.function_support import FUNCTIONS, TOOLS
from tests.run_support import (
    TINY,
    Project,
    alive,
    assert_same,
    project_fixture,  # noqa: F401
    read_results,
    wait_for,
)

pytest.importorskip("distributed")

CLUSTER = """\
import sys

import dask
from distributed import LocalCluster

if __name__ == "__main__":
    dask.config.set({"distributed.scheduler.allowed-failures": 1})
    with LocalCluster(
        n_workers=int(sys.argv[1]), threads_per_worker=1, memory_limit=0, local_directory=".",
        host="127.0.0.1", scheduler_port=0, dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0", scheduler_kwargs={"dashboard": False},
    ) as cluster:
        print(cluster.scheduler_address, flush=True)
        sys.stdin.read()
"""
# Dask's monitoring would cost more than the fits.
QUIET = {
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "false",
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "1s",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL": "30s",
}


def start_cluster(home, workers):
    home.write("cluster.py", CLUSTER)
    process = home.start(
        "cluster.py", str(workers), stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, env=QUIET
    )
    address = process.stdout.readline().strip()
    assert address.startswith("tcp://127.0.0.1:")
    return process, address


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    """Its processes live in another folder, and cannot import a project's plugin."""
    with closing(Project(tmp_path_factory.mktemp("cluster"))) as home:
        process, address = start_cluster(home, 2)
        yield f"scheduler={address}"
        process.communicate(timeout=120)


def test_a_cluster_gives_the_numbers_of_a_local_run_and_needs_no_shared_files(project, scheduler):
    words = "scenario.gain=0,1 methods=[cox,probe] replications=8"
    words += " method.probe.act=refuse method.probe.at=[3]"
    local = project.run(f"{words} out=local")
    project.made()
    # Once the run has read its config folder, the folder goes.
    process = project.start("-c", VANISH, "run", *f"{TINY} {words} {scheduler}".split())
    assert "32 fits (32 new), 2 failed" in process.communicate(timeout=300)[0]
    assert not (project.folder / "configs").exists()
    assert_same(local, read_results(project.folder / "run"))


VANISH = """\
import shutil, sys
from simstudy.cli import main
from simstudy.study.execution import runner

open_pool = runner.open_pool
runner.open_pool = lambda options: shutil.rmtree("configs") or open_pool(options)
sys.exit(main())
"""


def test_a_scripts_functions_and_its_modules_travel_to_the_cluster(project, scheduler):
    address = scheduler.partition("=")[2]
    project.write("lib/tools.py", TOOLS)
    calls = f"""
simstudy.run(**KEYWORDS, jobs=1, out="local")
from simstudy.study.execution import runner
open_pool = runner.open_pool
runner.open_pool = lambda options: Path(tools.__file__).unlink() or open_pool(options)
simstudy.run(**KEYWORDS, scheduler="{address}", out="run")
"""
    project.write("lib/study.py", FUNCTIONS + calls)
    script = project.start("lib/study.py")
    errors = script.communicate(timeout=300)[1]
    assert script.returncode == 0, errors
    assert set(read_results("run").replications.status) == {"ok"}
    assert_same(read_results("local"), read_results("run"))
    assert address not in (project.folder / "run/run.json").read_text()


def test_workers_with_other_libraries_or_revisions_are_refused(project, scheduler, monkeypatch):
    words = f"run {TINY} methods=[cox] replications=2 {scheduler}"
    with monkeypatch.context() as patch:
        here = versions.installed
        patch.setattr(versions, "installed", lambda names: here(names) | {"scipy": "0.1"})
        code, _, err = project.cli(words)
    assert code == 1 and f"has scipy {scipy.__version__}, not 0.1 as here" in err
    theirs = Cox.revision
    monkeypatch.setattr(Cox, "revision", 99)
    code, _, err = project.cli(f"{words} replace=true")
    assert code == 1 and f"has revision {theirs} of Cox, not 99 as here" in err
    assert project.stored() == 0


def test_a_worker_killed_mid_run_costs_no_fit(project, scheduler):
    words = "methods=[cox,probe] replications=6 method.probe.act=hang method.probe.at=[3]"
    process = project.start_run(f"{words} {scheduler}")
    stuck = project.hanging()
    project.write("mended", "")
    psutil.Process(stuck[0]).parent().kill()
    assert "12 fits (12 new), 0 failed" in process.communicate(timeout=300)[0]
    wait_for(lambda: not alive(stuck), 20)
    assert_same(read_results(project.folder / "run"), project.run(f"{words} out=local"))


def test_a_fit_that_kills_every_worker_it_meets_fails_alone(project, scheduler):
    words = "methods=[cox,probe] replications=5 method.probe.act=kill_parent method.probe.at=[2]"
    fits = project.run(f"{words} {scheduler}").replications
    assert len(fits) == 10
    failed = fits.loc[fits.status != "ok", ["method", "replication", "status", "message"]]
    assert failed.to_numpy().tolist() == [
        ["probe", 2, "killed", "it killed every Dask worker that ran it"]
    ]


def test_a_time_limit_and_ctrl_c_end_a_remote_fit(project, scheduler):
    words = f"methods=[probe] replications=3 method.probe.act=hang method.probe.at=[2] {scheduler}"
    fits = project.run(f"{words} time_limit=2 out=limited").replications
    assert list(fits.status) == ["ok", "timeout", "ok"]
    wait_for(lambda: not alive(project.hanging()), 20)

    (project.folder / "hanging").unlink()
    process = project.start_run(words)
    stuck = project.hanging()
    process.send_signal(signal.SIGINT)
    assert "repeat the command" in process.communicate(timeout=60)[1]
    wait_for(lambda: not alive(stuck), 20)


def test_a_scheduler_without_workers_is_waited_for_and_its_loss_is_one_line(project):
    cluster, address = start_cluster(project, 0)
    hurry = "from simstudy.study.execution import cluster as c, progress as p"
    hurry += "; c._CONNECT = p._LINE_SECONDS = 2"
    command = f"{hurry}; import sys, simstudy.cli; sys.exit(simstudy.cli.main())"
    process = project.start("-c", command, "run", *f"{TINY} scheduler={address}".split())
    assert "waiting for workers" in process.stderr.readline()
    cluster.kill()
    error = process.communicate(timeout=120)[1]
    assert process.returncode == 1 and "Traceback" not in error, error
    assert re.search(r"simstudy: the Dask cluster failed .* repeat the command\n$", error)


def test_an_address_where_no_scheduler_answers(project, monkeypatch):
    monkeypatch.setattr(cluster_module, "_CONNECT", 0.3)
    with socket.socket() as ours:  # bound, and not listening
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        code, _, err = project.cli(f"run {TINY} scheduler={address}")
    assert code == 2 and err.startswith(f"simstudy: no Dask scheduler answers at {address}")
    assert err.count("\n") == 1 and not (project.folder / "run").exists()
