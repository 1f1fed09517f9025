"""Individual effects: one estimand, compared between a subject's two curves."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from simstudy.cohort import Flags, Floats
from simstudy.curves import Curves, Posterior
from simstudy.estimands import Estimand


@dataclass(frozen=True)
class Effects:
    """Each subject's effect, as the estimand under each arm or as the difference alone.

    Parameters
    ----------
    control, treated : ndarray of shape (n,), optional
        The estimand under each arm.
    lower, upper : ndarray of shape (n,), optional
        The effect's 95% interval.
    control_unreached, treated_unreached : ndarray of bool, optional
        The curves that never fall to the quantile. By the tail rule their value is the last time
        that the arm's data support.
    draw_sums : ndarray of shape (2, draws), optional
        For each posterior draw, the sum of the subjects' effects and of their squares.
    difference : ndarray of shape (n,), optional
        The effects, from a method that has no values by arm.
    diagnostics : dict of str to float, optional
        Further numbers, such as `p_value`. In a study each becomes a column.
    """

    control: Floats | None = None
    treated: Floats | None = None
    lower: Floats | None = None
    upper: Floats | None = None
    control_unreached: Flags | None = None
    treated_unreached: Flags | None = None
    draw_sums: Floats | None = None
    difference: Floats | None = field(default=None, kw_only=True)
    diagnostics: dict[str, float] = field(default_factory=dict, kw_only=True)

    @property
    def effect(self) -> Floats:
        """Treated minus control."""
        if self.difference is not None:
            return self.difference
        assert self.control is not None and self.treated is not None
        return self.treated - self.control

    @property
    def unreached(self) -> Flags:
        """The subjects whose effect rests on the tail rule in either arm."""
        if self.control_unreached is None or self.treated_unreached is None:
            return np.zeros(len(self.effect), dtype=bool)
        return self.control_unreached | self.treated_unreached

    @property
    def posterior_se(self) -> float | None:
        """The posterior standard deviation of the population's average effect, given draws.

        It joins the spread of the cohort's mean over the draws with that of a Bayesian bootstrap
        of the subjects, which stands for the unknown law of the covariates.
        """
        if self.draw_sums is None or self.draw_sums.shape[1] < 2:
            return None
        n = len(self.effect)
        mean, square = self.draw_sums / n
        between_subjects = max(float(np.mean(square - mean**2)), 0.0)
        return float(np.sqrt(mean.var(ddof=1) + between_subjects / (n + 1)))


def contrast(control: Curves, treated: Curves, estimand: Estimand) -> Effects:
    if isinstance(control, Posterior) and isinstance(treated, Posterior):
        return _posterior_contrast(control, treated, estimand)
    return _under_tail_rule(control, treated, estimand)


def _under_tail_rule(control: Curves, treated: Curves, estimand: Estimand) -> Effects:
    values = [control.value(estimand), treated.value(estimand)]
    unreached = [np.isposinf(value) for value in values]
    return Effects(
        np.where(unreached[0], control.last_time, values[0]),
        np.where(unreached[1], treated.last_time, values[1]),
        control_unreached=unreached[0],
        treated_unreached=unreached[1],
    )


def _posterior_contrast(control: Posterior, treated: Posterior, estimand: Estimand) -> Effects:
    """A subject's interval is that of the draws as they are, even past the end of follow-up."""
    draws = control.draws(estimand), treated.draws(estimand)
    with np.errstate(invalid="ignore"):  # an overflow is reported once, from the results
        effect = draws[1] - draws[0]
        if estimand.kind == "quantile" and control.inverts_mean_curve:
            point = _under_tail_rule(control, treated, estimand)
            # The average effect is a mean of cut quantiles, so its spread is that of cut draws.
            cut = np.minimum(draws[1], treated.last_time)
            cut -= np.minimum(draws[0], control.last_time)
            sums = draw_sums(cut)
        else:
            point = Effects(*(arm.mean(axis=1, dtype=np.float64) for arm in draws))
            sums = draw_sums(effect)
        lower, upper = credible_interval(effect)
    return replace(point, lower=lower, upper=upper, draw_sums=sums)


def draw_sums(draws: Floats) -> Floats:
    """`Effects.draw_sums` for effects of shape (n, draws)."""
    squares = np.einsum("id,id->d", draws, draws, dtype=np.float64)
    return np.array([draws.sum(axis=0, dtype=np.float64), squares])


def credible_interval(draws: Floats) -> tuple[Floats, Floats]:
    """The 2.5% and 97.5% quantiles of each row of `draws`, which is sorted in place."""
    draws.sort(axis=1)  # a vectorised sort is several times faster than np.quantile's selection
    limits = []
    for probability in (0.025, 0.975):
        position = probability * (draws.shape[1] - 1)
        low, high = (draws[:, int(at(position))].astype(np.float64) for at in (np.floor, np.ceil))
        limits.append(low + (position % 1) * (high - low))
    return limits[0], limits[1]


def join(parts: list[Effects]) -> Effects:
    """The effects of consecutive blocks of subjects as one."""
    names = [item.name for item in fields(Effects) if getattr(parts[0], item.name) is not None]
    names.remove("diagnostics")  # curves have none
    joined: dict[str, Any] = {}
    for name in names:
        values = [getattr(part, name) for part in parts]
        joined[name] = np.sum(values, axis=0) if name == "draw_sums" else np.concatenate(values)
    return Effects(**joined)
