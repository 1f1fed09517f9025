"""A run is extended, never mixed, and survives kills and a full disk."""

import resource
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

from simstudy.errors import InputError
from tests.run_support import TINY, assert_same, project_fixture, read_results  # noqa: F401

FILES = {"run.json", "fits.sqlite", "replications.parquet", "subclasses.parquet", "summary.parquet"}


def contents(folder):
    return {name: (folder / name).read_bytes() for name in FILES}


def test_a_repeated_command_does_only_what_is_missing(project):
    first = project.run("methods=[probe] replications=2")
    assert project.made() == [1, 2]
    before = contents(first.folder)
    project.run("methods=[probe] replications=2")
    assert not project.made() and contents(first.folder) == before
    assert len(project.run("methods=[probe] replications=1").replications) == 2

    project.run("methods=[cox,probe] replications=3")
    assert project.made() == [3]
    words = "methods=[cox,probe] replications=3 scenario.gain=0,0.5"
    extended = project.run(words)
    assert project.made() == [1, 2, 3]
    assert_same(extended, project.run(f"{words} out=at_once"))
    assert {path.name for path in first.folder.iterdir()} - {".lock"} == FILES

    # The tables are derived, so a lost one comes back without a fit.
    project.made()
    (first.folder / "summary.parquet").unlink()
    assert_same(extended, project.run(words))
    assert not project.made()


def test_results_of_other_settings_are_neither_reused_nor_overwritten(project):
    project.write("configs/helper.py", "SCALE = 1\n")
    project.edit("configs/probe.py", "import numpy as np", "import helper\nimport numpy as np")
    words = "methods=[cox,probe] replications=2"
    first = project.run(words)
    before = contents(first.folder)
    project.made()

    def refused(more, message):
        for dry_run in ("false", "true"):
            with pytest.raises(InputError, match=message):
                project.run(f"{words} {more} dry_run={dry_run}")
        assert contents(first.folder) == before and not project.made()

    refused("seed=2", "holds results with seed=1, not 2")
    refused("seed=2 replace=true", "holds results with seed=1, not 2")
    refused("target=average", "holds results with target=individual, not average")
    refused("method.probe.noise=2", "of probe made with noise=0.1, not 2.0")
    refused("method.probe.noise=2 scenario.n=61", "of probe made with noise=0.1, not 2.0")
    for file, old, new, message in [
        ("scenario/tiny.yaml", "0.3*age", "0.4*age", "another definition of the scenario tiny"),
        ("method/probe.yaml", "project:", "noise: 3\nproject:", "noise=0.1, not 3.0"),
        ("probe.py", "treated - 1,", "treated - 2,", "of probe made with other code"),
        ("helper.py", "SCALE = 1", "SCALE = 2", "of probe made with other code"),
    ]:
        project.edit(f"configs/{file}", old, new)
        refused("", message)
        project.edit(f"configs/{file}", new, old)

    project.edit("configs/scenario/tiny.yaml", "0.3*age - gain*z)", "0.30 * age - gain*z)  # same")
    project.run(words)
    assert not project.made()

    project.edit("configs/probe.py", "treated - 1,", "treated - 2,")
    replaced = project.run(f"{words} replace=true").replications
    assert project.made() == [1, 2] and project.stored() == 4
    assert list(replaced.query("method == 'probe'").width) == pytest.approx([3, 3])
    kept = [table.query("method == 'cox'") for table in (replaced, first.replications)]
    pd.testing.assert_frame_equal(*kept)  # the timings too, so it was not fitted again


def test_an_older_run_json_put_back_deletes_no_fit(project):
    project.run("methods=[cox] replications=1")
    older = (project.folder / "run/run.json").read_text()
    project.run("methods=[cox,probe] replications=2")
    project.write("run/run.json", older)
    project.run("methods=[cox] replications=1")
    assert len(project.run("methods=[cox,probe] replications=2").replications) == 4
    assert project.made() == [1, 2]


KILLER = """\
import os, random, signal, sys, time
from pathlib import Path

import psutil

from simstudy.cli import main
from simstudy.study.execution import runner

# Write all the time, so that most kills land in a write.
runner._COMMIT_SECONDS, runner._EXPORT_SECONDS = 0, 0.03
main(["simulate", "scenario=tiny", "out=warm.csv"])  # import once for all twenty
log, chance = Path("fits.log"), random.Random(100)
log.touch()
for turn in range(20):
    goal = log.read_text().count("\\n") + (0 if turn % 5 == 0 else chance.randint(1, 20))
    if (pid := os.fork()) == 0:
        os._exit(main(sys.argv[1:]))
    while log.read_text().count("\\n") < goal and not Path("hanging").exists():
        time.sleep(0.005)
    time.sleep(chance.uniform(0, 0.06))
    workers = psutil.Process(pid).children() if turn % 2 else []
    os.kill(pid, signal.SIGKILL)
    for worker in workers:
        try:
            worker.kill()
        except psutil.NoSuchProcess:
            pass
    assert os.waitpid(pid, 0)[1] == signal.SIGKILL
"""


def test_twenty_kills_change_no_number(project):
    # The last replication hangs until the kills are over, so none of them finds the run finished.
    words = (
        "scenario.gain=0,1 methods=[cox,probe] replications=200 method.probe.pause=0.004 "
        "method.probe.act=hang method.probe.at=[200] jobs=1"
    )
    project.write("killer.py", KILLER)
    killer = project.start("killer.py", "run", *f"{TINY} {words}".split())
    assert killer.communicate(timeout=600)[1] == "" and killer.returncode == 0
    assert 0 < project.stored() < 800
    project.write("mended", "")
    resumed = project.run(words)
    assert list(resumed.replications.status) == ["ok"] * 800
    assert_same(resumed, project.run(f"{words} out=left_alone"))
    assert {path.name for path in resumed.folder.iterdir()} - {".lock"} == FILES


def test_a_full_disk_gives_one_clear_line_and_loses_nothing(project):
    words = "methods=[probe] jobs=1"
    first = project.run(f"{words} replications=20")
    size = (first.folder / "fits.sqlite").stat().st_size

    def no_more_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size + 20_000, size + 20_000))

    process = project.start_run(f"{words} replications=200", preexec_fn=no_more_room)
    error = process.communicate(timeout=300)[1].splitlines()[-1]
    assert process.returncode == 1 and error.startswith("simstudy: cannot write to run: ")
    assert "free space" in error
    assert_same(first, read_results(first.folder))
    with closing(sqlite3.connect("run/fits.sqlite")) as journal:
        assert journal.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    stored = project.stored()
    assert 20 <= stored < 200
    project.made()
    resumed = project.run(f"{words} replications=200")
    assert len(project.made()) == 200 - stored
    assert_same(resumed, project.run(f"{words} replications=200 out=left_alone"))
