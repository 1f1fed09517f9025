"""Cross-fitted propensities, censoring weights, outcome means and pseudo-outcomes of a cohort."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from simstudy.cohort import Cohort, Flags, Floats
from simstudy.config.catalog import Catalog
from simstudy.curves import Curves
from simstudy.errors import FitError, InputError
from simstudy.estimands import Estimand
from simstudy.methods import components
from simstudy.methods.base import Component
from simstudy.methods.context import Context
from simstudy.methods.nuisance import quadrature, transforms
from simstudy.methods.nuisance.fitting import Fitter
from simstudy.methods.nuisance.models import (
    Censoring,
    Floor,
    Nuisance,
    Outcome,
    Survival,
    Treatment,
)
from simstudy.methods.nuisance.penalised.learners import PenalisedCox, PenalisedLogistic
from simstudy.methods.nuisance.weights import describe_weights, weight_bound
from simstudy.settings import construct, convert

N = TypeVar("N", bound=Nuisance)
#: How a caller chooses a nuisance model; see `CrossFit`.
ModelSpec: TypeAlias = str | Mapping[str, Any] | Component | Nuisance | None

FOLDS = 5


class CrossFit:
    """The nuisance models of one cohort. Every result has the subjects in the cohort's order.

    Nothing is fitted until it is asked for, and then once for all the methods that see the cohort.
    Each subject is predicted by models that were fitted to the other folds.

    The arguments `treatment`, `outcome` and `censoring` of its methods each choose a model:

    - None, for a penalised logistic or Cox regression that finds its own nonlinear terms;
    - a learner: a built-in name, a mapping like ``{"method": "rsf", "trees": 50}``, or an object;
    - a mapping with any of the keys `learner`, `covariates`, `terms`, `folds`, `pooled`, `floor`.

    Below, y is the outcome whose mean the estimand compares: min(T, horizon) for RMST, and
    1(T > horizon) for survival. U is the follow-up time, cut at the horizon.

    Parameters
    ----------
    cohort : Cohort
        The subjects, n of them.
    estimand : Estimand
        RMST or survival at a horizon. With a quantile, only the treatment model is available.
    context : Context
        The method's context, which holds the random streams and the shared fits.
    """

    def __init__(self, cohort: Cohort, estimand: Estimand, context: Context) -> None:
        self.cohort, self.estimand, self._context = cohort, estimand, context

    def propensity(self, treatment: ModelSpec = None, *, folds: int | None = None) -> Floats:
        """P(treated | x), kept between the model's floor and one minus it.

        Parameters
        ----------
        treatment : str, mapping or Classifier, optional
            The model of treatment.
        folds : int, optional
            The number of folds, by default 5; 1 turns cross-fitting off.

        Returns
        -------
        ndarray of shape (n,)
        """
        model = self._model(Treatment, treatment, folds)
        return self._ordered(self.fitter.propensity(model).clip(model.floor, 1 - model.floor))

    def treatment_weights(self, treatment: ModelSpec = None, *, folds: int | None = None) -> Floats:
        """The inverse of each subject's chance of their own arm, or of the floor if that is more.

        Parameters
        ----------
        treatment, folds
            As for `propensity`.

        Returns
        -------
        ndarray of shape (n,)
        """
        model = self._model(Treatment, treatment, folds)
        chance = np.maximum(self._assigned(model), model.floor)
        if impossible := np.count_nonzero(~(chance > 0)):
            raise FitError(
                f"the treatment model gives {impossible} subjects no chance of their own arm; "
                "choose a smoother model, or set treatment.floor"
            )
        return 1 / chance

    def outcome_means(self, outcome: ModelSpec = None, *, folds: int | None = None) -> Floats:
        """E[y | x, arm] for every subject, under control and under treatment.

        Parameters
        ----------
        outcome : str, mapping or survival method, optional
            The model of the event time.
        folds : int, optional
            As for `propensity`.

        Returns
        -------
        ndarray of shape (2, n)
        """
        model = self._model(Outcome, outcome, folds)
        of = partial(quadrature.means, estimand=self.estimand)
        means = self.fitter.shared(["means", model.key], lambda _: self._both_arms(of, model))
        return self._ordered(means)

    def censoring_survival(
        self, times: ArrayLike, censoring: ModelSpec = None, *, folds: int | None = None
    ) -> Floats:
        """P(C >= t | x, arm) for every subject, under control and under treatment, with no floor.

        Parameters
        ----------
        times : float or array of shape (k,)
            Times from zero to the horizon.
        censoring : str, mapping or survival method, optional
            The model of the censoring time.
        folds : int, optional
            As for `propensity`.

        Returns
        -------
        ndarray of shape (2, n), or (2, n, k)
        """
        model, at = self._model(Censoring, censoring, folds), np.asarray(times, dtype=np.float64)
        if at.ndim > 1 or not ((at >= 0) & (at <= self.estimand.at)).all():
            raise InputError(
                "censoring_survival needs a time, or a list of times, "
                f"from 0 to the horizon of {self.estimand.at:g}"
            )
        before = np.maximum(quadrature.just_before(at.ravel()), 0.0)
        values = self._both_arms(lambda curves, _: curves.survival(before).T, model, at.size)
        values[:, at.ravel() == 0] = 1.0
        return self._ordered(values).transpose(0, 2, 1).reshape(2, len(self.cohort), *at.shape)

    def censoring_weights(self, censoring: ModelSpec = None, *, folds: int | None = None) -> Floats:
        """1 / P(C >= U | x, own arm), or the inverse of the floor if that is less.

        Parameters
        ----------
        censoring, folds
            As for `censoring_survival`.

        Returns
        -------
        ndarray of shape (n,)
        """
        model = self._model(Censoring, censoring, folds, floor=transforms.FLOOR)
        return 1 / np.maximum(self._uncensored(model), model.floor)

    def ipcw_outcome(self, censoring: ModelSpec = None, *, folds: int | None = None) -> Floats:
        """y times its censoring weight where y is known, and zero elsewhere.

        Its mean given x and the arm is that of y if the censoring model is right.

        Parameters
        ----------
        censoring, folds
            As for `censoring_survival`.

        Returns
        -------
        ndarray of shape (n,)
        """
        model = self._model(Censoring, censoring, folds, floor=transforms.FLOOR)
        of = partial(transforms.ipcw, estimand=self.estimand, floor=model.floor)
        return self._own_arm(f"ipcw {model.floor!r}", of, model)

    def buckley_james_outcome(
        self, outcome: ModelSpec = None, *, folds: int | None = None
    ) -> Floats:
        """y where it is known, and E[y | T > U, x, own arm] elsewhere.

        Its mean given x and the arm is that of y if the outcome model is right.

        Parameters
        ----------
        outcome, folds
            As for `outcome_means`.

        Returns
        -------
        ndarray of shape (n,)
        """
        of = partial(transforms.buckley_james, estimand=self.estimand)
        return self._own_arm("buckley_james", of, self._model(Outcome, outcome, folds))

    def doubly_robust_outcome(
        self, outcome: ModelSpec = None, censoring: ModelSpec = None, *, folds: int | None = None
    ) -> Floats:
        """The augmented IPCW transformation of y.

        Its mean given x and the arm is that of y if either model is right.

        Parameters
        ----------
        outcome, censoring : str, mapping or survival method, optional
            The models of the event time and of the censoring time.
        folds : int, optional
            As for `propensity`.

        Returns
        -------
        ndarray of shape (n,)
        """
        s, g = self._model(Outcome, outcome, folds), self._model(Censoring, censoring, folds)
        of = partial(transforms.doubly_robust, estimand=self.estimand, floor=g.floor)
        return self._own_arm(f"doubly_robust {g.floor!r}", of, s, g)

    def pseudo_outcome(
        self,
        treatment: ModelSpec = None,
        outcome: ModelSpec = None,
        censoring: ModelSpec = None,
        *,
        folds: int | None = None,
        floor: float | None = None,
    ) -> Floats:
        """The doubly robust pseudo-outcome of the effect, which a DR-learner regresses on x.

        Its mean given x is the effect at x if the outcome model is right, or if the treatment
        and censoring models both are. Its mean over the cohort is an AIPTW-AIPCW estimate.

        Parameters
        ----------
        treatment, outcome, censoring : str, mapping or learner, optional
            The three models.
        folds : int, optional
            As for `propensity`.
        floor : float, optional
            The least chance that a weight uses of being both in one's arm and uncensored. By
            default no weight exceeds a typical one by more than 0.8 times the cube root of the
            smaller arm's size. With 0, only each model's own floor applies.

        Returns
        -------
        ndarray of shape (n,)
        """
        e, s = self._model(Treatment, treatment, folds), self._model(Outcome, outcome, folds)
        g, least = self._model(Censoring, censoring, folds), self._joint_floor(floor)
        control, treated = self.outcome_means(s)
        weight = self.treatment_weights(e)
        if least:
            # Two weights that are each bearable can multiply to one that decides the answer.
            weight = np.minimum(weight, 1 / least)
            floors = np.clip(least * weight, g.floor, 1.0)
            floors = floors if self.cohort is self.fitter.cohort else floors[self.fitter.order]
            name = f"doubly_robust {g.floor!r} {e.key} {e.floor!r} {least!r}"
            of = partial(transforms.doubly_robust, estimand=self.estimand)
            y = self._own_arm(name, of, s, g, floor=floors)
        else:
            y = self.doubly_robust_outcome(s, g)
        residual = np.where(self.cohort.treatment, y - treated, control - y)
        return treated - control + weight * residual

    def diagnostics(
        self,
        treatment: ModelSpec = None,
        censoring: ModelSpec = None,
        *,
        folds: int | None = None,
        floor: float | None = None,
    ) -> dict[str, float]:
        """How extreme the weights of `pseudo_outcome` are. Warns if a floor has capped any.

        Parameters
        ----------
        treatment, censoring, folds, floor
            As for `pseudo_outcome`.

        Returns
        -------
        dict
            The effective sample sizes, `largest_weight`, `floored` and `unfollowed`.
        """
        e, g = self._model(Treatment, treatment, folds), self._model(Censoring, censoring, folds)
        return self.describe_weights(e, g, self._joint_floor(floor))

    # The rest serves the built-in estimators.

    def by_time(self) -> "CrossFit":
        """The same fits for the cohort sorted by time, in which searches among times are faster.

        Its results are the shared arrays themselves, and must not be modified.
        """
        view = CrossFit(self.fitter.cohort, self.estimand, self._context)
        view.fitter = self.fitter
        return view

    @cached_property
    def fitter(self) -> Fitter:
        """The folds and the fitted models, with the subjects sorted by time."""
        return Fitter.of(self.cohort, self.estimand, self._context)

    @cached_property
    def restricted(self) -> transforms.Restricted:
        """U, whether y is known, and y."""
        transforms.check_estimand(self.estimand)
        return transforms.restrict(self.cohort.time, self.cohort.event, self.estimand)

    def describe_weights(
        self, treatment: Treatment | None, censoring: Censoring | None, floor: float = 0.0
    ) -> dict[str, float]:
        """As `diagnostics`, for an estimator that may lack one of the two weights.

        Parameters
        ----------
        treatment, censoring : Treatment, Censoring or None
            The estimator's models; None leaves that weight out.
        floor : float, default 0
            As for `pseudo_outcome`.
        """
        n, figures = len(self.cohort), {}
        weight: Floats = np.ones(n)
        carrying, floored = np.ones(n, bool), np.zeros(n, bool)
        if censoring:
            # Under censoring weights, those with a known outcome stand for everyone.
            weight, carrying = self.censoring_weights(censoring), self.restricted.known
            floored |= self._uncensored(censoring) < censoring.floor

            def of(time: Floats, event: Flags, curves: Curves) -> Floats:
                return transforms.reaching_horizon(curves, self.estimand)

            # Such subjects are mostly censored long before the floor can bind.
            unfollowed = self._own_arm("reaching_horizon", of, censoring) < censoring.floor
            figures["unfollowed"] = float(unfollowed.mean())
        if treatment:
            weight = weight * self.treatment_weights(treatment)
            floored |= self._assigned(treatment) < treatment.floor
        if floor:
            weight, floored = np.minimum(weight, 1 / floor), floored | (weight > 1 / floor)
        return figures | describe_weights(weight, self.cohort.treatment, carrying, floored)

    def _model(
        self, kind: type[N], spec: ModelSpec, folds: int | None, floor: float | None = None
    ) -> N:
        """The model that `spec` asks for. One that is complete already is taken as it is."""
        if kind is not Treatment:
            transforms.check_estimand(self.estimand)
        if isinstance(spec, kind):
            return spec if folds is None else replace(spec, folds=folds)
        settings: dict[str, Any] = {"folds": FOLDS if folds is None else folds}
        settings["learner"] = PenalisedLogistic() if kind is Treatment else PenalisedCox()
        if kind is not Outcome:
            settings["floor"] = floor or self._floor(kind)
        if isinstance(spec, Mapping) and "method" not in spec:
            settings |= spec
        elif spec is not None:
            settings["learner"] = spec

        def learner(annotation: type, value: Any, where: str) -> Any:
            return components.build(Catalog(), value, annotation, where)

        model: N = construct(kind, settings, kind.role, learner)
        model.check(self.cohort.names)
        return model

    def _floor(self, kind: type[Nuisance]) -> float:
        """It falls with n, so that the bias of capping vanishes, and with an arm's rarity."""
        n, share = max(len(self.cohort), 2), float(self.cohort.treatment.mean())
        floor = min(5 / float(np.sqrt(n) * np.log(n)), 0.1)
        return floor * 2 * min(share, 1 - share) if kind is Treatment else floor

    def _joint_floor(self, floor: float | None) -> float:
        """By default the typical chance of being in the smaller arm and followed, over a bound."""
        if floor is not None:
            return float(convert(Floor, floor, "floor"))
        size = min(map(len, self.fitter.arms))
        return size / len(self.cohort) * float(self.restricted.known.mean()) / weight_bound(size)

    def _ordered(self, values: Floats) -> Floats:
        """`values`, whose last axis has the subjects sorted by time, in the cohort's order."""
        if self.cohort is self.fitter.cohort:
            return values
        result = np.empty_like(values)
        result[..., self.fitter.order] = values
        return result

    def _assigned(self, model: Treatment) -> Floats:
        """Each subject's chance of the arm that they are in, before any floor."""
        score = self._ordered(self.fitter.propensity(model))
        return np.where(self.cohort.treatment, score, 1 - score)

    def _uncensored(self, model: Censoring) -> Floats:
        """G(U), before the floor."""

        def of(time: Floats, event: Flags, curves: Curves) -> Floats:
            return transforms.uncensored(time, curves, self.estimand)

        return self._own_arm("uncensored", of, model)

    def _own_arm(
        self, name: str, of: Callable[..., Floats], *models: Survival, **own: Floats
    ) -> Floats:
        """`of(time, event, *curves, **own)` for every subject, with the curves of their own arm.

        `own` holds a value for each subject, sorted by time.
        """

        def compute(_: np.random.Generator) -> Floats:
            cohort, result = self.fitter.cohort, np.empty(len(self.cohort))
            for arm, members in enumerate(self.fitter.arms):
                for rows, curves in self.fitter.curves(arm, members, *models):
                    theirs = {key: values[rows] for key, values in own.items()}
                    result[rows] = of(cohort.time[rows], cohort.event[rows], *curves, **theirs)
            return result

        return self._ordered(self.fitter.shared([name, *(model.key for model in models)], compute))

    def _both_arms(self, of: Callable[[Curves, int], Floats], model: Survival, *k: int) -> Floats:
        """`of(curves, their number)` under each arm, as (2, *k, n) and sorted by time."""
        n = len(self.cohort)
        result = np.empty((2, *k, n))
        for arm in (0, 1):
            for rows, (curves,) in self.fitter.curves(arm, np.arange(n), model):
                result[arm][..., rows] = of(curves, len(rows))
        return result
