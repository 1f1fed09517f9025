"""Any regression model of lifelines as a learner."""

import ast
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from simstudy.cohort import Floats, Ints, Sample
from simstudy.curves import EXTREME, LOGISTIC, NORMAL, Curves, GridCurves, HazardCurves, ShiftCurves
from simstudy.errors import InputError, one_line, unknown
from simstudy.estimands import Estimand
from simstudy.identifiers import identified
from simstudy.methods.adapters import library
from simstudy.methods.base import Learner, Model
from simstudy.methods.guard import guard
from simstudy.methods.learners.aft import Lognormal
from simstudy.methods.regression.design import Design
from simstudy.methods.regression.scaling import scaling
from simstudy.settings import NonNegative, convert

if TYPE_CHECKING:
    import pandas as pd

_LAWS = {
    "LogLogisticAFTFitter": LOGISTIC,
    "LogNormalAFTFitter": NORMAL,
    "WeibullAFTFitter": EXTREME,
}
_UNCONVERGED = r"(?s).*(failed to converge|did not converge)"
# The outcome's columns, under names that no formula can mistake for a covariate.
_TIME, _EVENT = "simstudy time", "simstudy event"
# lifelines adds a column of this name itself.
_ALIASES = {"Intercept": "simstudy Intercept"}


@dataclass(frozen=True)
class _Columns:
    """The covariates that lifelines sees."""

    kept: Ints
    names: list[str]
    centre: Floats | float = 0.0

    def __call__(self, x: Floats) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(x[:, self.kept] - self.centre, columns=self.names)


@dataclass(frozen=True)
class LifelinesModel(Model):
    fitter: Any
    columns: _Columns
    last_time: float
    #: Where to evaluate a smooth curve that has no closed form here; None for a step function.
    grid: Floats | None
    block: int

    def predict(self, x: Floats) -> Curves:
        name = type(self.fitter).__name__
        with library.failures(name, _UNCONVERGED):
            return self._curves(self.columns(x), name)

    def _curves(self, frame: "pd.DataFrame", name: str) -> Curves:
        fitter = self.fitter
        if law := _LAWS.get(name):
            # Two quantiles fix the location and the scale, which may both vary by subject.
            low, high = (np.log(fitter.predict_percentile(frame, p=p)) for p in (0.75, 0.25))
            scale = np.asarray(high - low) / (law.quantile(0.75) - law.quantile(0.25))
            return ShiftCurves(law, np.asarray(low) - scale * law.quantile(0.25), scale)
        if _one_baseline(fitter):
            baseline = fitter.baseline_cumulative_hazard_.iloc[:, 0]
            log_risk = fitter.predict_log_partial_hazard(frame).to_numpy()
            times = baseline.index.to_numpy()
            return HazardCurves(times, baseline.to_numpy(), log_risk, self.last_time)
        # A stratified model returns its subjects grouped by stratum.
        table = fitter.predict_survival_function(frame, times=self.grid)[frame.index]
        values = library.proper(table.to_numpy().T)
        return GridCurves(table.index.to_numpy(), values, self.last_time, self.grid is not None)


def _steps(fitter: Any) -> bool:
    """Whether its curves are step functions."""
    cox = getattr(fitter, "baseline_estimation_method", None) == "breslow"
    return cox or type(fitter).__name__ == "AalenAdditiveFitter"


def _one_baseline(fitter: Any) -> bool:
    return type(fitter).__name__ == "CoxPHFitter" and _steps(fitter) and not fitter.strata


@identified("methods.adapters.lifelines.Lifelines")
@guard
@dataclass(frozen=True)
class Lifelines(Learner):
    """A regression model of lifelines as a learner.

    Parameters
    ----------
    model : str
        A class of lifelines, or `module.Class` for one with the same interface.
    parameters : dict, optional
        Arguments of the class.
    fit_parameters : dict, optional
        Further arguments of its `fit`, such as `formula` or `strata`.
    """

    model: str
    parameters: dict[str, Any] = field(default_factory=dict)
    fit_parameters: dict[str, Any] = field(default_factory=dict)

    preload: ClassVar[tuple[str, ...]] = ("lifelines",)

    def __post_init__(self) -> None:
        cls = type(self._fitter())
        ours = ("df", "duration_col", "event_col")
        valid = [name for name in library.keywords(cls, "fit") if name not in ours]
        for name in self.fit_parameters:
            if name not in valid:
                raise unknown("fit parameter", name, valid, cls.__name__)
        for name in ("penalizer", "l1_ratio", "coef_penalizer", "smoothing_penalizer"):
            convert(NonNegative, self.parameters.get(name, 0), name)
        self._named()

    def _fitter(self) -> Any:
        cls = library.find_class(self.model, ["lifelines"], _is_regression)
        return library.instantiate(cls, self.parameters)

    def _named(self) -> set[str]:
        """The covariates that the settings refer to."""
        settings = self.parameters | self.fit_parameters
        named = set()
        for key in ("strata", "weights_col", "cluster_col", "entry_col"):
            named |= set(map(str, np.atleast_1d(settings.get(key) or [])))
        formulas = [settings.get("formula"), settings.get("ancillary")]
        if isinstance(settings.get("regressors"), dict):
            formulas += settings["regressors"].values()
        for formula in formulas:
            if isinstance(formula, list):
                named |= set(map(str, formula))
            elif isinstance(formula, str):
                named |= _variables(formula)
        return named

    def check(self, estimand: Estimand, names: tuple[str, ...]) -> None:
        for name in sorted(self._named() - set(names)):
            raise unknown("covariate", name, names, self.model)

    def fit(self, sample: Sample, rng: np.random.Generator) -> LifelinesModel:
        fitter = self._fitter()
        name = type(fitter).__name__
        penalised = any(np.any(getattr(fitter, key, 0)) for key in ("penalizer", "coef_penalizer"))
        aft, named, formula = name in _LAWS, self._named(), self.fit_parameters.get("formula")
        varying = np.flatnonzero(np.isfinite(scaling(sample.x).spread))
        usable = varying if penalised else Design.of(sample.x).kept
        kept = np.array(
            [j for j, column in enumerate(sample.names) if j in usable or column in named], np.intp
        )
        # Its optimiser stops early on a covariate far from zero; an intercept absorbs the shift.
        centred = aft and fitter.fit_intercept and not named and not formula
        columns = _Columns(
            kept,
            [_ALIASES.get(sample.names[j], sample.names[j]) for j in kept],
            sample.x[:, kept].mean(axis=0) if centred else 0.0,
        )
        frame = columns(sample.x).assign(**{_TIME: sample.time, _EVENT: sample.event})
        with library.failures(name, _UNCONVERGED):
            if aft and not penalised:
                # lifelines would stop on its way to an infinite coefficient and call that a fit.
                # Whether there is one does not depend on the error's law.
                Lognormal().fit(_expanded(sample, formula, frame) if formula else sample, rng)
            fitter.fit(frame, _TIME, _EVENT, **self.fit_parameters)

        grid = None if _steps(fitter) else _grid(sample.time)
        points = len(sample) if grid is None else len(grid)
        block = 1 << 20 if aft or _one_baseline(fitter) else library.block_for(points)
        return LifelinesModel(fitter, columns, float(sample.time.max()), grid, block)


def _is_regression(cls: type) -> bool:
    return hasattr(cls, "predict_survival_function") or cls.__name__ == "CoxPHFitter"


def _variables(formula: str) -> set[str]:
    """The columns that a formula reads. formulaic's own list leaves out those inside a spline."""
    from formulaic import Formula
    from formulaic.errors import FormulaicError

    if "~" in formula:
        raise InputError(f"the formula {formula!r} must hold only its right side, without `~`")
    try:
        parsed = Formula(formula)
        names = set(map(str, parsed.required_variables))
        for factor in {factor for term in parsed for factor in term.factors}:
            if factor.eval_method.value == "python" and "`" not in factor.expr:
                for node in ast.walk(ast.parse(factor.expr)):
                    if isinstance(node, ast.Call):
                        names |= {arg.id for arg in node.args[:1] if isinstance(arg, ast.Name)}
    except (FormulaicError, SyntaxError) as error:
        reason = one_line(str(error).split("\n")[0])
        raise InputError(f"cannot read the formula {formula!r}: {reason}") from None
    return names


def _expanded(sample: Sample, formula: str, frame: "pd.DataFrame") -> Sample:
    """The sample with the formula's terms as its covariates."""
    from formulaic import model_matrix

    terms = model_matrix(formula, frame, na_action="raise")
    return Sample(terms.to_numpy(dtype=float), sample.time, sample.event, tuple(terms.columns))


def _grid(time: Floats) -> Floats:
    """Times that are dense where the data are, and leave no long gap elsewhere."""
    shares = np.linspace(0, 1, 257)[1:]
    grid = np.union1d(np.quantile(time, shares), shares * time.max())
    return grid[grid > 0]
