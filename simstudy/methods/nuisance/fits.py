"""The nuisance models fitted to one cohort, and what the estimators take from them.

Each result is computed once per cohort, under a key that names all that it depends on, and so
is the same whichever estimator asks first.

Subjects are sorted by time here, so this module is private to its package. Whatever leaves the
package with a value for each subject passes through `Fits.in_cohort_order`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from simstudy.cohort import Cohort, Flags, Floats, Ints
from simstudy.curves import Curves
from simstudy.errors import FitError, InputError
from simstudy.estimands import Estimand
from simstudy.methods.bootstrap import Resample
from simstudy.methods.context import Context
from simstudy.methods.nuisance import quadrature, saturated, transforms
from simstudy.methods.nuisance.models import Censoring, Nuisance, Outcome, Survival, Treatment
from simstudy.methods.nuisance.predictors import CurvePredictor, Inputs, fit_survival
from simstudy.truth import Truth

T = TypeVar("T")


@dataclass(frozen=True)
class Fits:
    #: Sorted by time, which makes every search among times several times faster.
    cohort: Cohort
    #: Each subject's row in the context's cohort.
    order: Ints
    #: The rows of each arm.
    arms: tuple[Ints, Ints]
    restricted: transforms.Restricted
    estimand: Estimand
    context: Context

    @classmethod
    def of(cls, cohort: Cohort, estimand: Estimand, context: Context) -> "Fits":
        def arrange(
            _: np.random.Generator,
        ) -> tuple[Cohort, Ints, tuple[Ints, Ints], transforms.Restricted]:
            order = np.argsort(cohort.time, kind="stable")
            data = cohort.take(order)
            arms = np.flatnonzero(~data.treatment), np.flatnonzero(data.treatment)
            return data, order, arms, transforms.restrict(data.time, data.event, estimand)

        arranged = context.shared(["average", estimand.kind, estimand.at], arrange)
        return cls(*arranged, estimand, context)

    def in_cohort_order(self, values: Floats) -> Floats:
        result = np.empty_like(values)
        result[self.order] = values
        return result

    def assigned(self, treatment: Treatment) -> Floats:
        """Each subject's chance of the arm that they are in, before any floor."""

        def fit(rng: np.random.Generator) -> Floats:
            treated = self.cohort.treatment
            if treatment.learner == "truth":
                score = self._truth().propensity
            else:
                inputs, score = self._inputs(treatment), np.empty(len(treated))
                learner = treatment.learner
                if isinstance(learner, str):
                    learner = saturated.CellShares(inputs.cells)
                for number, rows in enumerate(inputs.training()):
                    if (held := inputs.fold == number).any():
                        model = learner.fit(inputs.x[rows], treated[rows], rng)
                        score[held] = model.predict(inputs.x[held])
            return np.where(treated, score, 1 - score)

        return self._fitted(treatment, fit)

    def weights(self, treatment: Treatment | None) -> Floats:
        """The inverse chance of each subject's own arm; without a model, of the arm's share."""
        if treatment is None:
            share = len(self.arms[1]) / len(self.cohort)
            return np.where(self.cohort.treatment, 1 / share, 1 / (1 - share))
        chance = np.maximum(self.assigned(treatment), treatment.floor)
        if impossible := np.count_nonzero(~(chance > 0)):
            raise FitError(
                f"the treatment model gives {impossible} subjects no chance of their own arm; "
                "choose a smoother model, or set treatment.floor"
            )
        return 1 / chance

    def uncensored(self, censoring: Censoring) -> Floats:
        """G(U), before the floor."""

        def of(time: Floats, event: Flags, curves: Curves) -> Floats:
            return transforms.uncensored(time, curves, self.estimand)

        return self._transformed("uncensored", of, censoring)

    def reaching_horizon(self, censoring: Censoring) -> Floats:
        def of(time: Floats, event: Flags, curves: Curves) -> Floats:
            return transforms.reaching_horizon(curves, self.estimand)

        return self._transformed("reaching_horizon", of, censoring)

    def censoring_weights(self, censoring: Censoring | None) -> Floats:
        if censoring is None:
            return np.ones(len(self.cohort))
        return 1 / np.maximum(self.uncensored(censoring), censoring.floor)

    def buckley_james(self, outcome: Outcome) -> Floats:
        def of(time: Floats, event: Flags, curves: Curves) -> Floats:
            return transforms.buckley_james(time, event, curves, self.estimand)

        return self._transformed("buckley_james", of, outcome)

    def doubly_robust(self, outcome: Outcome, censoring: Censoring) -> Floats:
        def of(time: Floats, event: Flags, s: Curves, g: Curves) -> Floats:
            return transforms.doubly_robust(time, event, s, g, self.estimand, censoring.floor)

        return self._transformed(f"doubly_robust {censoring.floor!r}", of, outcome, censoring)

    def means(self, outcome: Outcome) -> Floats:
        """mu(x, arm) for every subject under both arms, as (2, n)."""

        def compute(_: np.random.Generator) -> Floats:
            means = np.empty((2, len(self.cohort)))
            for arm in (0, 1):
                for rows, (curves,) in self.blocks(arm, np.arange(len(self.cohort)), outcome):
                    means[arm, rows] = quadrature.means(curves, len(rows), self.estimand)
            return means

        return self._shared(["means", outcome.key], compute)

    def empty_cells(self, nuisance: Nuisance) -> int:
        """The pairs of a cell and an arm for which a saturated model had nobody to learn from."""
        inputs = self._inputs(nuisance)
        pair = 2 * inputs.x[:, 0].astype(np.intp) + self.cohort.treatment
        sizes = [np.bincount(pair[rows], minlength=2 * inputs.cells) for rows in inputs.training()]
        return int(np.count_nonzero(np.min(sizes, axis=0) == 0))

    def blocks(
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

    def _transformed(self, name: str, of: Callable[..., Floats], *models: Survival) -> Floats:
        """`of(time, event, *curves)` for every subject, with the curves of their own arm."""

        def compute(_: np.random.Generator) -> Floats:
            result = np.empty(len(self.cohort))
            for arm, members in enumerate(self.arms):
                for rows, curves in self.blocks(arm, members, *models):
                    result[rows] = of(self.cohort.time[rows], self.cohort.event[rows], *curves)
            return result

        return self._shared([name, *(model.key for model in models)], compute)

    def _shared(self, what: list[object], compute: Callable[[np.random.Generator], T]) -> T:
        return self.context.shared(["average", self.estimand.kind, self.estimand.at, what], compute)

    def _fitted(self, nuisance: Nuisance, fit: Callable[[np.random.Generator], T]) -> T:
        try:
            return self._shared(["fit", nuisance.key], fit)
        except FitError as error:
            raise FitError(f"{nuisance.role} model: {error}") from error

    def _truth(self) -> Truth:
        if self.context.truth is None:
            raise InputError("the learner 'truth' needs a simulated cohort, whose truth is known")
        return self.context.truth.take(self.order)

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
        return self._shared(what, compute)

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

        return self._shared(["folds", count], deal)

    def _predictor(self, model: Survival) -> CurvePredictor:
        def fit(rng: np.random.Generator) -> CurvePredictor:
            if model.learner == "truth":
                truth = self._truth()
                laws = truth.outcome if isinstance(model, Outcome) else truth.censoring
                return CurvePredictor(
                    lambda arm, rows: laws[arm].take(rows), self._folds(1), 1 << 24
                )
            return fit_survival(model, self._inputs(model), self.cohort, self.estimand, rng)

        return self._fitted(model, fit)
