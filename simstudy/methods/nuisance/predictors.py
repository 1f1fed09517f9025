"""Fit a model of the outcome or of censoring, fold by fold, and predict everyone's curves."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from simstudy.cohort import Cohort, Flags, Floats, Ints, Sample
from simstudy.curves import Curves, GridCurves, HazardCurves, Posterior
from simstudy.errors import FitError
from simstudy.estimands import Estimand
from simstudy.methods.base import ArmModels, CurveMethod, Learner, Model, fit_by_arm, training_rows
from simstudy.methods.context import Context
from simstudy.methods.nuisance import quadrature, saturated, transforms
from simstudy.methods.nuisance.models import Censoring, Survival


@dataclass(frozen=True)
class Inputs:
    """What a nuisance model is fitted to, and each subject's fold."""

    x: Floats
    names: tuple[str, ...]
    fold: Ints
    folds: int
    #: The number of cells of a saturated model, whose one column is the cell; else zero.
    cells: int

    def training(self) -> Iterator[Flags]:
        """For each fold, the subjects who train its model."""
        for number in range(self.folds):
            yield (self.fold != number) | (self.folds == 1)


@dataclass(frozen=True)
class CurvePredictor:
    """Everyone's curves under either arm, made for a block of subjects at a time."""

    #: (arm, rows of one fold) -> their curves
    curves: Callable[[int, Ints], Curves]
    fold: Ints
    block: int


class _NoEvents(Model):
    """What every learner tends to in a sample without events: a curve that stays at one."""

    block = 1 << 24

    def predict(self, x: Floats) -> Curves:
        return HazardCurves(np.empty(0), np.empty(0), np.zeros(len(x)))


def fit_survival(
    model: Survival, inputs: Inputs, cohort: Cohort, estimand: Estimand, rng: np.random.Generator
) -> CurvePredictor:
    time, event, treated = cohort.time, cohort.event, cohort.treatment
    if censoring := isinstance(model, Censoring):
        time, event = transforms.censoring_data(time, event, estimand)
    learner = model.learner
    if isinstance(learner, str):
        learner = saturated.CellKaplanMeier(inputs.cells)
    # A saturated model with the treatment as a column is the model for each arm.
    pooled = model.pooled and not inputs.cells
    x, names = inputs.x, inputs.names
    if pooled:
        x, names = np.column_stack([x, treated]), (*names, "treatment")
    data = Cohort(x, treated, time, event, names)

    def fit_arms(member: Flags) -> ArmModels:
        if not isinstance(learner, Learner):
            return _fit_together(learner, data, member, rng)
        if not pooled:
            return fit_by_arm(data, lambda sample, _: _fit(learner, sample, rng), member)
        both = _fit(learner, Sample(x, time, event, names).take(np.flatnonzero(member)), rng)
        return ArmModels(both, both, (training_rows(member),) * 2)

    fitted = [fit_arms(rows & (time >= 0)) for rows in inputs.training()]

    def curves(arm: int, rows: Ints) -> Curves:
        arms = fitted[inputs.fold[rows[0]]]
        fit = arms.treated if arm else arms.control
        at = x.take(rows, axis=0)
        if pooled:
            at[:, -1] = arm
        training = arms.training[arm][rows] if arms.training else np.full(len(at), -1)
        result = fit.predict_own(at, training)
        if censoring and isinstance(result, Posterior):
            # Weights are needed at every event time, and each time would cost all the draws.
            times = quadrature.Grid.of(result, estimand.at).times[1:]
            return GridCurves(times, result.survival(times), linear=True)
        return result

    block = min(fit.block for arms in fitted for fit in (arms.control, arms.treated))
    return CurvePredictor(curves, inputs.fold, block)


def _fit(learner: Learner, sample: Sample, rng: np.random.Generator) -> Model:
    if not len(sample):
        raise FitError("no subjects to fit to")
    return learner.fit(sample, rng) if sample.event.any() else _NoEvents()


def _fit_together(
    method: CurveMethod, cohort: Cohort, member: Flags, rng: np.random.Generator
) -> ArmModels:
    """Each arm's model, from a method that learns from both arms at once."""
    context = Context(("nuisance", int(rng.integers(2**63))), bootstrap=0)
    arms = method.fit_arms(cohort.take(member), context)
    if not arms.training:
        return arms
    training = np.full((2, len(cohort)), -1)
    training[:, member] = arms.training
    return replace(arms, training=(training[0], training[1]))
