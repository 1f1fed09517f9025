"""`analyze`: the whole case-study analysis of one cohort."""

import os
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from simstudy.analysis import averages, fitting
from simstudy.analysis.balance import Balance
from simstudy.analysis.estimation import AverageEffect, Source, frame_of
from simstudy.analysis.export import keys_of
from simstudy.analysis.individual import individual_part
from simstudy.analysis.question import (
    AVERAGE_METHOD,
    INDIVIDUAL_METHOD,
    Choice,
    MethodSpec,
    estimand_for,
)
from simstudy.analysis.record import AnalysisRecord
from simstudy.analysis.splits import Splits
from simstudy.errors import warn
from simstudy.io.data import Data, prepare
from simstudy.io.layout import Layout
from simstudy.methods.threads import one_thread


@dataclass(frozen=True, repr=False)
class Analysis(AnalysisRecord):
    """What `analyze` finds. It prints as its summary.

    Attributes
    ----------
    average : AverageEffect
        The main estimate.
    averages : DataFrame
        The estimators side by side, with the main one first.
    effects : DataFrame
        The table of `estimate`, with each subject's propensity and any supported subgroup.
    settings : dict
        The method, seed and so on, for the record.
    """

    @property
    def baseline(self) -> pd.DataFrame:
        """The covariates by arm, and their standardised differences before and after weighting."""
        return self.balance.baseline

    @property
    def modifiers(self) -> pd.DataFrame | None:
        """The linear regression of the effects on the covariates; None if there are too few."""
        found = self._individual.heterogeneity
        return found.modifiers if found else None

    @property
    def tree(self) -> pd.DataFrame | None:
        """The nodes of a regression tree of the effects; None if there are too few."""
        found = self._individual.heterogeneity
        return found.tree.nodes if found else None

    @property
    def subgroups(self) -> pd.DataFrame | None:
        """The nodes of `tree` that the data support as subgroups; often there are none."""
        found = self._individual.heterogeneity
        return found.tree.subgroups if found else None

    @property
    def model(self) -> fitting.EffectPredictor:
        """The fitted method on its own, to pickle and to predict with."""
        return self._individual.model

    def predict(self, subjects: pd.DataFrame, extrapolate: bool = False) -> pd.DataFrame:
        """The table of `estimate`, for new subjects.

        Parameters
        ----------
        subjects : DataFrame
            The covariates, under the names and in the coding of the cohort.
        extrapolate : bool, default False
            As for `estimate`.
        """
        return self.model.predict(subjects, extrapolate)

    def write(self, folder: str | os.PathLike[str]) -> Path:
        """Write the report and effects.csv, and return the path of the report's page.

        Parameters
        ----------
        folder : path
            It is made if need be. An earlier analysis in it is replaced.
        """
        from simstudy.analysis.report import write_report

        return write_report(self, Path(folder).expanduser())

    def __repr__(self) -> str:
        from simstudy.analysis.findings import summary

        return "\n".join(summary(self))


def analyze(
    df: Source,
    time: Hashable = "time",
    event: Hashable = "event",
    treatment: Hashable = "treatment",
    covariates: Iterable[Hashable] | None = None,
    method: MethodSpec | None = None,
    estimand: str | None = None,
    horizon: float | None = None,
    seed: int = 1,
    *,
    quantile: float | None = None,
    resamples: int = 200,
    out: str | os.PathLike[str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    config_dir: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Analysis:
    """Balance, overlap, the average effect, individual effects and subgroups of one cohort.

    Parameters
    ----------
    df, time, event, treatment, covariates
        The cohort and its columns, as for `estimate`.
    method : str, function, Method or mapping, optional
        Given as for `estimate`. One for average effects becomes the main estimate, and leaves out
        the individual parts. By default the individual effects are those of `stack`, and the
        average effect is given even if that cannot be fitted.
    estimand, horizon, seed, quantile
        As for `estimate`.
    resamples : int, default 200
        The bootstrap resamples and the subsamples behind intervals that need them.
    out : path, optional
        A folder to write the report to.
    sheet, encoding, config_dir, **options
        As for `estimate`.

    Returns
    -------
    Analysis

    Raises
    ------
    InputError
        If the table or an argument cannot be used as given.
    FitError
        If the method that was named cannot be fitted or is refused; without one, if the default
        average effect cannot be fitted.
    """
    choice = Choice.of(INDIVIDUAL_METHOD if method is None else method, config_dir)
    layout = Layout.of(
        time=time, event=event, treatment=treatment, covariates=covariates, **options
    )
    frame = frame_of(df, layout, sheet, encoding)
    inputs = [df] if isinstance(df, str | os.PathLike) else []
    data = prepare(frame, layout)
    if out is not None:
        from simstudy.analysis.folder import check_folder

        check_folder(Path(out).expanduser(), inputs)
    warn(data.notes)
    question = estimand, horizon, quantile
    analysis = run_analysis(
        Path(inputs[0]).name if inputs else "", frame, data, choice, question, seed, resamples,
        named=method is not None, inputs=inputs,
    )  # fmt: skip
    if out is not None:
        analysis.write(out)
    return analysis


def run_analysis(
    source: str,
    frame: pd.DataFrame,
    data: Data,
    choice: Choice,
    question: tuple[str | None, float | None, float | None],
    seed: int,
    resamples: int,
    *,
    named: bool = True,
    inputs: Sequence[str | os.PathLike[str]] = (),
) -> Analysis:
    """`question` is the estimand's name, horizon and quantile, as the user gave them.

    `inputs` are the files that were read. Only a failure of what was asked for is raised: the
    method if the user `named` it, and otherwise the default average effect.
    """
    cohort, (name, horizon, quantile) = data.cohort, question
    # Quantiles have no doubly robust average here, so the horizon then serves an average RMST.
    untimed = name in ("median", "quantile") or (name is None and quantile is not None)
    asked = estimand_for(cohort, name, None if untimed else horizon, quantile)
    averaged = estimand_for(cohort, "rmst", horizon, None) if untimed else asked
    choice.check(cohort, asked)
    context = choice.context(seed, resamples, "resamples")
    per_subject = choice.method.capabilities.individual

    with one_thread(choice.method):
        main = Choice.built_in(AVERAGE_METHOD) if per_subject else choice
        estimate = partial(
            averages.checked, main, data, averaged, replace(context, method=main.name)
        )
        with averages.with_way_out(main, data, AVERAGE_METHOD):
            average, note = (averages.beside if per_subject and named else averages.noted)(estimate)
        lines = [averages.line(main.name, averages.description(main), average, note)]
        lines += averages.comparisons(main, data, averaged, context)
        propensity, weights, scores = averages.by_subject(cohort, averaged, context)
        context.memo.clear()
        covariates = [Splits.of(*pair) for pair in data.values()]
        balance = Balance.of(data, covariates, propensity, weights)

        individual, unfitted = None, ""
        if per_subject and named:
            with averages.with_way_out(choice, data, INDIVIDUAL_METHOD):
                individual = individual_part(data, covariates, choice, asked, scores, context)
        elif per_subject:
            try:
                individual = individual_part(data, covariates, choice, asked, scores, context)
            except Exception as error:
                unfitted = averages.cause(error)
        if individual and individual.average and not untimed:
            mean = individual.average, individual.average_note
            lines.append(averages.line(choice.name, "the mean of its effects", *mean))
    settings = {"method": choice.name, **choice.settings, "seed": seed, "resamples": resamples}
    return Analysis(
        source, data, keys_of(frame, data.identifiers),
        AverageEffect(**vars(average), estimand=averaged), pd.DataFrame(lines), balance, individual,
        settings, unfitted, tuple(Path(file).expanduser().absolute() for file in inputs),
    )  # fmt: skip
