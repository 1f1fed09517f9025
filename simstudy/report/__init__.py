"""Stored tables to a page, with its tables and figures as files."""

import os
from pathlib import Path


def write_report(folder: str | os.PathLike[str], out: str | os.PathLike[str] | None = None) -> Path:
    """Write the report of a run, finished or not, and return the path of its page.

    It goes to `out`, by default the folder `report` in the run. A report that is already up to
    date is left as it is.
    """
    from simstudy.report.build import write

    run = Path(folder).expanduser()
    return write(run, run / "report" if out is None else Path(out).expanduser())
