"""Stored tables to a page, with its tables and figures as files."""

import os
from pathlib import Path


def write_report(folder: str | os.PathLike[str], out: str | os.PathLike[str] | None = None) -> Path:
    """Write the report of a run, finished or not. One that is up to date is left as it is.

    Parameters
    ----------
    folder : path
        The run's folder.
    out : path, optional
        Where the report goes; by default, the folder `report` in the run.

    Returns
    -------
    Path
        The report's page, `index.html`.
    """
    from simstudy.report.build import write

    run = Path(folder).expanduser()
    return write(run, run / "report" if out is None else Path(out).expanduser())
