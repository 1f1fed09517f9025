"""`simstudy score`: add metrics to a run."""

from pathlib import Path

from simstudy.errors import InputError
from simstudy.settings import construct
from simstudy.study.planning.choices import Choices
from simstudy.study.planning.options import Options
from simstudy.study.planning.overrides import read_overrides
from simstudy.study.results import load
from simstudy.study.storage.manifest import read_manifest
from simstudy.study.summary import summary_lines

_OPTIONS: tuple[str, ...] = ("replace", "jobs")


def score_lines(folder: Path, words: list[str], config_dir: str | None) -> list[str]:
    choices = Choices.of(read_overrides(words, ("metrics", "methods", *_OPTIONS)))
    if choices.method:
        raise InputError("score takes the methods as they were run, so it cannot change settings")
    if "metrics" not in choices.top or not choices.listed("metrics"):
        raise InputError("name the metrics to add, such as metrics=[calibration_slope,mine.loss]")
    stated = {key: choices.single(key) for key in _OPTIONS if key in choices.top}
    options = construct(Options, stated, "")
    results = load(folder, config_dir)
    results.score(
        *choices.listed("metrics"),
        methods=list(map(str, choices.listed("methods"))) if "methods" in choices.top else None,
        where={key: v[0] if len(v) == 1 else v for key, v in choices.scenario.items()},
        replace=options.replace,
        jobs=options.jobs,
    )
    return summary_lines(read_manifest(folder), results.summary)
