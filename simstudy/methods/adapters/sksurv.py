"""Any model of scikit-survival as a learner."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from simstudy.cohort import Floats, Ints, Sample
from simstudy.curves import Curves, GridCurves
from simstudy.errors import FitError, InputError, one_line
from simstudy.identifiers import identified
from simstudy.methods.adapters import library
from simstudy.methods.base import Learner, Model
from simstudy.methods.guard import guard
from simstudy.methods.learners.cox import Baseline, Cox, RiskSets
from simstudy.methods.regression.design import Design

_MODULES = ("sksurv.ensemble", "sksurv.linear_model", "sksurv.svm", "sksurv.tree")


def _failures(estimator: Any) -> AbstractContextManager[None]:
    from sklearn.exceptions import ConvergenceWarning

    return library.failures(type(estimator).__name__, category=ConvergenceWarning)


@dataclass(frozen=True)
class _Fitted:
    estimator: Any
    kept: Ints

    def call(self, method: str, x: Floats, **options: Any) -> Any:
        with _failures(self.estimator):
            return getattr(self.estimator, method)(x[:, self.kept], **options)

    def score(self, x: Floats) -> Floats:
        """The risk score, or the log of the predicted time."""
        predicted = self.call("predict", x)
        if not getattr(self.estimator, "_predict_risk_score", True):
            with np.errstate(divide="ignore"):
                predicted = np.log(predicted)
        if not np.isfinite(predicted).all():
            raise FitError(f"{type(self.estimator).__name__} gives predictions that are not finite")
        return predicted


@dataclass(frozen=True)
class HazardModel(Model):
    """The library's risk scores over Efron's baseline, which without ties gives its own curves."""

    fitted: _Fitted
    baseline: Baseline
    block: int = 1 << 20

    def predict(self, x: Floats) -> Curves:
        return self.baseline.curves(self.fitted.score(x))


@dataclass(frozen=True)
class CurveModel(Model):
    fitted: _Fitted
    last_time: float
    block: int

    def predict(self, x: Floats) -> Curves:
        values = self.fitted.call("predict_survival_function", x, return_array=True)
        times = self.fitted.estimator.unique_times_
        return GridCurves(times, library.proper(values), self.last_time)


@dataclass(frozen=True)
class ScoreModel(Model):
    """Curves for a model that gives only a score: a Cox model with that as its one covariate."""

    fitted: _Fitted
    cox: Model

    def predict(self, x: Floats) -> Curves:
        return self.cox.predict(self.fitted.score(x)[:, None])


@identified("methods.adapters.sksurv.ScikitSurvival")
@guard
@dataclass(frozen=True)
class ScikitSurvival(Learner):
    """A model of scikit-survival as a learner.

    Parameters
    ----------
    model : str
        A class of scikit-survival, or `module.Class` for one with the same interface.
    parameters : dict, optional
        Arguments of the class. `random_state`, unless it is set, comes from the seed.
    """

    model: str
    parameters: dict[str, Any] = field(default_factory=dict)

    revision: ClassVar[int] = 2
    extras: ClassVar[dict[str, str]] = {"sksurv": "sksurv"}
    preload: ClassVar[tuple[str, ...]] = _MODULES

    def __post_init__(self) -> None:
        estimator = self._estimator(seed=0)
        # scikit-learn leaves the values unchecked until the fit, when a run is under way.
        if hasattr(estimator, "_parameter_constraints"):
            try:
                estimator._validate_params()
            except ValueError as error:
                raise InputError(one_line(error)) from None

    def _estimator(self, seed: int) -> Any:
        cls = library.find_class(self.model, _MODULES, lambda cls: hasattr(cls, "predict"))
        ours = {"random_state": seed, "fit_baseline_model": True}
        taken = {key: ours[key] for key in library.keywords(cls, "__init__") if key in ours}
        given = {k: v for k, v in self.parameters.items() if v is not None or k not in ours}
        return library.instantiate(cls, taken | given)

    def fit(self, sample: Sample, rng: np.random.Generator) -> Model:
        from sksurv.util import Surv

        estimator = self._estimator(int(rng.integers(1 << 31)))
        name = type(estimator).__name__
        kept: Ints = np.arange(sample.x.shape[1])
        if name == "CoxPHSurvivalAnalysis" and not np.any(estimator.alpha):
            kept = Design.of(sample.x).kept
        if not len(kept):  # the library refuses this, and every model comes to the same curve
            return Cox("efron").fit(sample, rng)
        with _failures(estimator):
            estimator.fit(sample.x[:, kept], Surv.from_arrays(sample.event, sample.time))
        fitted = _Fitted(estimator, kept)

        loss = getattr(estimator, "loss", None)
        if loss == "coxph" or name in ("CoxPHSurvivalAnalysis", "CoxnetSurvivalAnalysis"):
            sets = RiskSets(sample.time, sample.event, "efron")
            return HazardModel(fitted, sets.baseline(fitted.score(sample.x)[sets.order]))
        if loss is None and hasattr(estimator, "predict_survival_function"):
            block = library.block_for(len(estimator.unique_times_))
            return CurveModel(fitted, float(sample.time.max()), block)
        scores = Sample(fitted.score(sample.x)[:, None], sample.time, sample.event, ("score",))
        return ScoreModel(fitted, Cox().fit(scores, rng))
