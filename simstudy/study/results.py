"""A run's results in Python."""

from pathlib import Path

from simstudy.study.storage.tables import Results, read_results


def load(folder: str | Path, config_dir: str | None = None) -> Results:
    return read_results(Path(folder))
