"""Deal one cohort into folds, and fit each nuisance model to it once, for all its methods.

The keys of the shared work also key its random streams, so changing one changes numbers.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from simstudy.cohort import Cohort, Floats, Ints
from simstudy.curves import Curves
from simstudy.errors import FitError, InputError
from simstudy.estimands import Estimand
from simstudy.methods.bootstrap import Resample
from simstudy.methods.context import Context
from simstudy.methods.nuisance import quadrature, saturated
from simstudy.methods.nuisance.models import Nuisance, Survival, Treatment
from simstudy.methods.nuisance.predictors import CurvePredictor, Inputs, fit_survival
from simstudy.methods.nuisance.propensity import prefixed

T = TypeVar("T")


@dataclass(frozen=True)
class Fitter:
    #: Sorted by time, which makes every search among times several times faster.
    cohort: Cohort
    #: Each subject's row in the cohort as it was given.
    order: Ints
    #: The rows of each arm.
    arms: tuple[Ints, Ints]
    estimand: Estimand
    context: Context

    @classmethod
    def of(cls, cohort: Cohort, estimand: Estimand, context: Context) -> "Fitter":
        def arrange(_: np.random.Generator) -> tuple[Cohort, Cohort, Ints, tuple[Ints, Ints]]:
            order = np.argsort(cohort.time, kind="stable")
            data = cohort.take(order)
            arms = np.flatnonzero(~data.treatment), np.flatnonzero(data.treatment)
            return cohort, data, order, arms

        first, data, order, arms = context.shared(["average", estimand.kind, estimand.at], arrange)
        if first is cohort or all(map(np.array_equal, vars(first).values(), vars(cohort).values())):
            return cls(data, order, arms, estimand, context)
        # A method has passed a subset or other covariates, whose fits must not be taken for these.
        return cls.of(cohort, estimand, replace(context, memo={}, borrowed={}))

    def shared(self, what: list[object], compute: Callable[[np.random.Generator], T]) -> T:
        return self.context.shared(["average", self.estimand.kind, self.estimand.at, what], compute)

    def propensity(self, treatment: Treatment) -> Floats:
        """Each subject's chance of treatment, before any floor."""

        def fit(rng: np.random.Generator) -> Floats:
            if treatment.learner == "truth":
                return self._truth(treatment)
            inputs, score = self._inputs(treatment), np.empty(len(self.cohort))
            learner = treatment.learner
            if isinstance(learner, str):
                learner = saturated.CellShares(inputs.cells)
            for number, rows in enumerate(inputs.training()):
                if (held := inputs.fold == number).any():
                    model = learner.fit(inputs.x[rows], self.cohort.treatment[rows], rng)
                    score[held] = model.predict(inputs.x[held])
            return score

        return self._fitted(treatment, fit)

    def curves(
        self, arm: int, rows: Ints, *models: Survival
    ) -> Iterator[tuple[Ints, list[Curves]]]:
        """Blocks of the subjects `rows`, with their curves under `arm` from each model."""
        predictors = [self._predictor(model) for model in models]
        size = min(predictor.block for predictor in predictors)
        folds = np.zeros(len(rows), dtype=np.intp)
        for model, predictor in zip(models, predictors, strict=True):
            if model.splits > 1:
                folds = folds * model.splits + predictor.fold[rows]
        for part in quadrature.partition(folds):
            for start in range(0, len(part), size):
                block = rows[part[start : start + size]]
                yield block, [predictor.curves(arm, block) for predictor in predictors]

    def empty_cells(self, nuisance: Nuisance) -> int:
        """The pairs of a cell and an arm for which a saturated model had nobody to learn from."""
        inputs = self._inputs(nuisance)
        pair = 2 * inputs.x[:, 0].astype(np.intp) + self.cohort.treatment
        sizes = [np.bincount(pair[rows], minlength=2 * inputs.cells) for rows in inputs.training()]
        return int(np.count_nonzero(np.min(sizes, axis=0) == 0))

    def _fitted(self, nuisance: Nuisance, fit: Callable[[np.random.Generator], T]) -> T:
        try:
            return self.shared(["fit", nuisance.key], fit)
        except FitError as error:
            raise prefixed(f"{nuisance.role} model", error) from error

    def _truth(self, nuisance: Nuisance) -> Any:
        """The true propensities, or the true curves under (control, treated)."""
        part = "propensity" if isinstance(nuisance, Treatment) else nuisance.role
        if self.context.truth is None or getattr(self.context.truth, part) is None:
            raise InputError(
                f"the learner 'truth' needs a simulated cohort whose {nuisance.role} model is known"
            )
        return getattr(self.context.truth.take(self.order), part)

    def _inputs(self, nuisance: Nuisance) -> Inputs:
        by_cell, folds = nuisance.learner == "saturated", nuisance.splits

        def compute(_: np.random.Generator) -> Inputs:
            x, names = nuisance.columns(self.cohort)
            if not by_cell:
                return Inputs(x, names, self._folds(folds), folds, 0)
            cell = saturated.cells(x)
            x = cell[:, None].astype(np.float64)
            return Inputs(x, ("cell",), self._folds(folds), folds, int(cell.max()) + 1)

        what = ["inputs", nuisance.covariates, nuisance.terms, by_cell, folds]
        return self.shared(what, compute)

    def _folds(self, count: int) -> Ints:
        """Folds that are balanced in each arm. A resample's copies of a subject stay together."""
        n = len(self.cohort)
        if count == 1:
            return np.zeros(n, dtype=np.intp)
        if count > n:
            raise FitError(f"{n} subjects cannot fill {count} folds")

        def deal(rng: np.random.Generator) -> Ints:
            context = self.context
            rows = context.rows[self.order] if isinstance(context, Resample) else self.order
            _, first, subject = np.unique(rows, return_index=True, return_inverse=True)
            order = np.lexsort((rng.random(len(first)), self.cohort.treatment[first]))
            return (np.argsort(order) % count)[subject]

        return self.shared(["folds", count], deal)

    def _predictor(self, model: Survival) -> CurvePredictor:
        def fit(rng: np.random.Generator) -> CurvePredictor:
            if model.learner == "truth":
                laws = self._truth(model)
                return CurvePredictor(
                    lambda arm, rows: laws[arm].take(rows), self._folds(1), 1 << 24
                )
            return fit_survival(model, self._inputs(model), self.cohort, self.estimand, rng)

        return self._fitted(model, fit)
