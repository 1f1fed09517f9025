"""A throwaway project folder, in which tests use simstudy as a user does."""

import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest

import simstudy
from simstudy.cli import main
from simstudy.study.results import Results
from simstudy.study.storage.tables import NAMES, read_table

ROOT = Path(__file__).parents[1]
SCENARIO = """\
n: 60
gain: 0.5
model:
  covariates:
    age: normal(0, 1)
  treatment:
    logit: 0.5*age
  outcome:
    family: exponential
    rate: exp(0.3*age - gain*z)
  censoring:
    family: exponential
    rate: 0.2
"""
TINY = "scenario=tiny out=run report=false"


class Project:
    """The working folder. Its configs/ has the scenario `tiny` and the method `probe`."""

    def __init__(self, folder, capture=None):
        self.folder, self._capture, self._started = folder, capture, []
        self.write("configs/scenario/tiny.yaml", SCENARIO)
        self.write("configs/method/probe.yaml", f"_target_: probe.Probe\nproject: '{folder}'\n")
        shutil.copy(Path(__file__).with_name("probe.py"), folder / "configs")

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text, encoding="utf-8")

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text
        self.write(name, text.replace(old, new))

    def run(self, words):
        """`simstudy.run` on the tiny scenario with one worker, unless `words` say otherwise."""
        where = "" if "scheduler=" in words else "jobs=1"
        given = {word.partition("=")[0]: word for word in f"{TINY} {where} {words}".split()}
        return simstudy.run(*given.values())

    def cli(self, words):
        """The exit code, output and errors of a command, run in this process."""
        self._capture.readouterr()
        code = main(words.split() if isinstance(words, str) else words)
        return code, *self._capture.readouterr()

    def start(self, *arguments, **options):
        """Python, in a process of its own."""
        process = subprocess.Popen(
            [sys.executable, *arguments],
            cwd=self.folder,
            env=os.environ | {"PYTHONPATH": str(ROOT)} | options.pop("env", {}),
            text=True,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
        )
        self._started.append(process)
        return process

    def start_run(self, words, **options):
        return self.start("-m", "simstudy", "run", *f"{TINY} {words}".split(), **options)

    def lines(self, name):
        path = self.folder / name
        return [line.split() for line in path.read_text().splitlines()] if path.exists() else []

    def made(self):
        """The replications that probes have begun since this was last asked."""
        replications = [int(line[1]) for line in self.lines("fits.log")]
        (self.folder / "fits.log").unlink(missing_ok=True)
        return replications

    def hanging(self):
        """The ids of the processes of the fits that hang, once there is one."""
        wait_for(lambda: self.lines("hanging"))
        return [int(pid) for line in self.lines("hanging") for pid in line]

    def stored(self):
        """The number of fits in the journal."""
        address = f"{(self.folder / 'run' / 'fits.sqlite').as_uri()}?mode=rw"
        with suppress(sqlite3.OperationalError), closing(sqlite3.connect(address, uri=True)) as db:
            return db.execute("SELECT count(*) FROM fits").fetchone()[0]
        return 0

    def close(self):
        for process in self._started:
            process.kill()
            process.wait()


@pytest.fixture(name="project")
def project_fixture(tmp_path, tmp_path_factory, monkeypatch, capfd):
    """Importing this gives a test module the fixture `project`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    monkeypatch.setattr(sys, "path", list(sys.path))
    with closing(Project(tmp_path, capfd)) as project:
        yield project


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def alive(pids):
    living = []
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            living += [pid] * (psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    return living


def read_results(folder):
    """The tables as they are on the disk, where `simstudy.load` would bring them up to date."""
    return Results(*(read_table(Path(folder), name) for name in NAMES), Path(folder), {})


def numbers(table):
    """A table without its timings, in an order that does not depend on the command."""
    keys = [key for key in ("replication", "subclass", "metric") if key in table]
    table = table.drop(columns=["seconds", "cpu_seconds"], errors="ignore")
    return table.sort_values(["scenario_id", "method", *keys], ignore_index=True)


def assert_same(first, second, query=None):
    for name in ("replications", "subclasses", "summary"):
        ours, theirs = first[name], second[name].query(query) if query else second[name]
        assert len(ours) or name == "subclasses"
        pd.testing.assert_frame_equal(numbers(ours), numbers(theirs), check_exact=True)
