"""Each command by the clock, from a fresh process; the first ones with no kernel compiled yet."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from unittest.mock import patch

from lifelines.datasets import load_gbsg2

from benchmarks.harness import Row
from benchmarks.processes import python

ANALYZE = "analyze gbsg2.csv --event cens --treatment horTh"
COMMANDS = {
    "`run study=quick`, the first after installing": "run study=quick out=first",
    "`run study=quick`": "run study=quick out=second",
    "The same again, with nothing left to do": "run study=quick out=second",
    "`analyze` of GBSG2, the first": ANALYZE,
    "`analyze` of GBSG2": ANALYZE,
    "`simulate`, n = 5,000": "simulate scenario=hu2021 out=small.parquet",
    "`simulate`, n = 1,000,000": "simulate scenario=hu2021 scenario.n=1000000 out=large.parquet",
    "`status`": "status second",
    "`list`": "list",
}


def rows() -> Iterator[Row]:
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        patch.dict(os.environ, NUMBA_CACHE_DIR=folder),
    ):
        load_gbsg2().to_csv("gbsg2.csv", index=False)
        for what, words in COMMANDS.items():
            yield Row(what, python("-m", "simstudy", *words.split()).seconds, "s")
