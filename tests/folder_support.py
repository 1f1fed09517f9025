"""Quick runs whose fits are made in the test's own process, and ways to harm their folders."""

import json
import pickle
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

from simstudy.study.execution import pilot, runner
from simstudy.study.execution.fit import Replication, Stopwatch, attempt
from simstudy.study.outcome import Finished

TABLES = ("replications.parquet", "subclasses.parquet", "summary.parquet")
FILES = ("run.json", "fits.sqlite", *TABLES)
RUN = Path("run")


class InlinePool:
    size = 1

    def run(self, batches):
        for batch in batches:
            replication = Replication(
                pickle.loads(pickle.loads(batch.setup).contents), batch.replication
            )
            for series, parcel in batch.jobs:
                outcome = attempt(
                    replication, pickle.loads(pickle.loads(parcel).contents), Stopwatch()
                )
                yield Finished(series, batch.replication, outcome)

    def close(self):
        pass


@pytest.fixture(autouse=True)
def inline_fits(monkeypatch):
    """Importing this spares a module's runs the start of a worker."""
    for module in (runner, pilot):
        monkeypatch.setattr(module, "open_pool", lambda options: InlinePool())


def contents(folder=RUN):
    return {p.name: p.read_bytes() for p in folder.iterdir() if p.is_file() and p.name != ".lock"}


def put_back(saved, *names, folder=RUN):
    for name in names:
        (folder / name).write_bytes(saved[name])


def start_afresh(saved, folder=RUN):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    put_back(saved, *saved, folder=folder)


def truncate(name, share=0.5, folder=RUN):
    content = (folder / name).read_bytes()
    (folder / name).write_bytes(content[: int(share * len(content))])


def sql(statement, folder=RUN):
    with closing(sqlite3.connect(folder / "fits.sqlite")) as db, db:
        return db.execute(statement).fetchall()


def as_first_release(folder=RUN):
    """Take away the copies of run.json, which the first release did not write."""
    for name in TABLES:
        pq.write_table(pq.read_table(folder / name).replace_schema_metadata(), folder / name)
    sql("DROP TABLE notes", folder)


def assert_identical(first, second):
    """To the last bit, timings included, so nothing was fitted again."""
    for name in first:
        pd.testing.assert_frame_equal(first[name], second[name], check_exact=True)


def edit_manifest(change, folder=RUN):
    manifest = json.loads((folder / "run.json").read_text())
    change(manifest)
    (folder / "run.json").write_text(json.dumps(manifest))
