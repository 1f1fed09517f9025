"""`simstudy analyze`."""

import argparse
import sys
from pathlib import Path
from typing import Any

import pandas as pd

from simstudy.analysis import export, findings
from simstudy.analysis.case_study import run_analysis
from simstudy.analysis.folder import check_folder
from simstudy.analysis.question import INDIVIDUAL_METHOD, Choice
from simstudy.analysis.report import write_report
from simstudy.config.parsing import read_value
from simstudy.errors import FitError, InputError
from simstudy.io.data import prepare
from simstudy.io.layout import Layout, fold
from simstudy.io.options import LISTS
from simstudy.io.reading import read_table
from simstudy.methods.registry import merged
from simstudy.render.terminal import say

_COLUMN_LISTS = ("covariates", "exclude", "factors", "id", "independent")


def run(arguments: argparse.Namespace) -> None:
    choice = Choice.of(_method(arguments), arguments.config_dir)
    stated = ("time", "event", "treatment", "decimal", "drop_invalid", *LISTS)
    options = {name: getattr(arguments, name) for name in stated}
    layout = Layout(**options, style="command")
    frame = read_table(arguments.file, layout, None, arguments.sheet, arguments.encoding)
    options |= {name: _columns(options[name], frame) for name in _COLUMN_LISTS}
    data = prepare(frame, Layout(**options, style="command"))
    folder = (arguments.out or Path(f"{arguments.file.stem}-analysis")).expanduser()
    inputs = [arguments.file, *filter(None, [arguments.predict])]
    check_folder(folder, inputs)
    new = None
    if arguments.predict:  # checked before the fit, which takes a while
        if not choice.method.capabilities.individual:
            raise InputError(f"{choice.name} gives only an average effect, so it cannot predict")
        if not choice.method.capabilities.new_subjects:
            raise InputError(
                f"{choice.name} gives effects only for the cohort that it is fitted to"
            )
        names = [covariate.name for covariate in data.encoding.covariates]
        new = read_table(arguments.predict, layout, names, encoding=arguments.encoding)
        data.encoding(new)
    say(*data.notes)
    sys.stdout.flush()

    question = arguments.estimand, arguments.horizon, arguments.quantile
    analysis = run_analysis(
        arguments.file.name, frame, data, choice, question, arguments.seed, arguments.resamples,
        named=bool(arguments.method or arguments.set), inputs=inputs,
    )  # fmt: skip
    say(*findings.summary(analysis), "")
    sys.stdout.flush()
    more, unpredicted = {}, None
    if new is not None:
        try:
            table, notes = analysis.model.table(new, extrapolate=False)
        except (FitError, InputError) as error:  # the report is written all the same
            unpredicted = error
        else:
            known = {fold(frame.columns[j]) for j in data.identifiers}
            identifiers = [j for j, name in enumerate(new.columns) if fold(name) in known]
            more[export.PREDICTIONS] = export.keys_of(new, identifiers), table
            say(*(f"New subjects: {note}" for note in notes))
    say(f"Report: {write_report(analysis, folder, more, lambda notes: say(*notes))}")
    if analysis.individual:
        say(f"Each subject's effect: {folder / export.EFFECTS}")
    if more:
        say(f"New subjects: {folder / export.PREDICTIONS}")
    if unpredicted:
        raise FitError(f"no predictions for the new subjects: {unpredicted}")


def _columns(words: list[str] | None, frame: pd.DataFrame) -> list[str] | None:
    """Commas part names too, except in a column's own."""
    if words is None:
        return None
    names = {fold(name) for name in frame.columns}
    parts = ([word] if fold(word) in names else filter(None, word.split(",")) for word in words)
    return [name for part in parts for name in part]


def _method(arguments: argparse.Namespace) -> dict[str, Any]:
    spec: dict[str, Any] = {"method": arguments.method or INDIVIDUAL_METHOD}
    for word in arguments.set or ():
        key, equals, text = word.partition("=")
        if not equals or not key:
            raise InputError(f"cannot read --set {word}; write it as in --set draws=4000")
        value = read_value(text, f"--set {word}")
        for part in reversed(key.split(".")):
            value = {part: value}
        spec = merged(spec, value)
    return spec
