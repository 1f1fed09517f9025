"""`simstudy report` in a fresh process, on the reference runs and at the paper's full size."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchmarks.harness import Row
from benchmarks.processes import processor_cost

_REFERENCE = Path(__file__).parents[1] / "runs" / "reference"
_PAPER = {5000: 250, 500: 1000}


def enlarge(folder: Path) -> None:
    """Repeat the stored fits up to the paper's replications. The other tables do not grow."""
    fits, manifest = pd.read_parquet(folder / "replications.parquet"), folder / "run.json"
    parts = []
    for _, own in fits.groupby(["scenario_id", "method"], sort=False):
        count = _PAPER[own.n.iloc[0]]
        repeated = own.iloc[[k % len(own) for k in range(count)]]
        parts.append(repeated.assign(replication=range(1, count + 1)))
    pd.concat(parts).to_parquet(folder / "replications.parquet")
    stored = json.loads(manifest.read_text())
    for series in stored["series"]:
        series["replications"] = _PAPER[stored["scenarios"][series["scenario"]]["settings"]["n"]]
    manifest.write_text(json.dumps(stored))


def cost(name: str, full: bool = False) -> tuple[float, str]:
    """The command's processor seconds, and what it read and wrote."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for path in [_REFERENCE / name / "run.json", *(_REFERENCE / name).glob("*.parquet")]:
            shutil.copy(path, folder)
        if full:
            enlarge(folder)
        seconds, _ = processor_cost(temporary, "report", ".")
        fits = len(pd.read_parquet(folder / "replications.parquet", columns=["status"]))
        tables, figures = (len(list(folder.glob(f"report/*/*.{end}"))) for end in ("csv", "pdf"))
    return seconds, f"{fits:,} fits, {tables} tables, {figures} figures"


def rows() -> Iterator[Row]:
    for name, full in (("hu2021", True), ("voinot", False), ("voinot_coverage", False)):
        seconds, detail = cost(name, full)
        what = f"`report` of {name}" + ", at the paper's size" * full
        yield Row(what, seconds, "s", detail, at_most=30)
