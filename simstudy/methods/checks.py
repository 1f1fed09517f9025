"""What a plugin may return. `guard` passes all that one returns through these checks.

Each check returns the value to go on with, or raises `Invalid` with what the value is instead.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from simstudy.cohort import Floats
from simstudy.curves import Curves, GridCurves, HazardCurves, Posterior, ShiftCurves
from simstudy.curves.laws import Law
from simstudy.estimands import Estimand
from simstudy.methods.base import ArmModels, Average, Model, built_in
from simstudy.methods.effects import Effects

T = TypeVar("T")

#: How far a probability may stray through rounding, in single precision too.
_ROUNDING = 1e-5


class Invalid(Exception):
    """Its text completes "The plugin returned ..."."""


def instance(value: Any, kind: type[T]) -> T:
    if not isinstance(value, kind):
        found = "None" if value is None else f"an object of type {type(value).__name__}"
        raise Invalid(f"{found}, where {kind.__module__}.{kind.__name__} is needed")
    return value


def numbers(value: Any, what: str, *shape: int | None, nan: bool = False) -> Floats:
    """`value` as an array of this shape, in which None stands for any length."""
    try:
        array = np.asarray(np.ma.filled(value * 1.0, np.nan) if np.ma.is_masked(value) else value)
    except (TypeError, ValueError, RuntimeError):  # ragged, or a tensor that tracks gradients
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise Invalid(f"{what} of type {type(value).__name__}, where real numbers are needed")
    if array.ndim != len(shape) or any(
        wanted not in (None, size) for wanted, size in zip(shape, array.shape, strict=True)
    ):
        needed = str(shape).replace("None", "any") if shape else "one number"
        raise Invalid(f"{what} of shape {array.shape}, where {needed} is needed")
    if not nan:
        _refuse(np.isnan(array), f"NaN in {what}")
    return array if array.dtype.kind == "f" else array.astype(np.float64)


def _refuse(wrong: Any, what: str) -> None:
    if np.any(wrong):
        raise Invalid(what)


def _within(values: Floats, what: str, high: float = 1.0) -> None:
    for value in (values.min(initial=0.0), values.max(initial=0.0)):
        if not -_ROUNDING * high <= value <= (1 + _ROUNDING) * high:
            raise Invalid(f"{what} outside [0, {high:g}], such as {value:g}")


def _survival(values: Floats) -> None:
    """Axis 1 runs over increasing times."""
    _within(values, "survival probabilities")
    if (values[:, 1:] > values[:, :-1]).any():
        rise = (values - np.minimum.accumulate(values, axis=1)).max()
        _refuse(rise > _ROUNDING, f"survival curves that rise, by up to {rise:.3g}")


def _times(value: Any) -> Floats:
    times = numbers(value, "times", None)
    _refuse(times[1:] < times[:-1], "curves whose times are not in increasing order")
    _refuse(times < 0, "curves with negative times")
    return times


def curves(value: Any, n: int, times: Floats) -> Curves:
    """The curves of `n` subjects. Those that are given by a formula are tried at `times`."""
    found: Curves = instance(value, Curves)
    last_time = numbers(found.last_time, "last_time")
    _refuse(last_time < 0, "curves with a negative last_time")
    if type(found) is GridCurves:
        grid = _times(found.times)
        values = numbers(found.values, "survival probabilities", n, len(grid))
        _survival(values)
        return replace(found, times=grid, values=values)
    if type(found) is HazardCurves:
        grid = _times(found.times)
        baseline = numbers(found.baseline, "a baseline hazard", len(grid))
        falls = baseline < np.maximum.accumulate(np.maximum(baseline, 0)) * (1 - _ROUNDING)
        _refuse(falls, "a cumulative baseline hazard that falls or is negative, so curves rise")
        log_risk = numbers(found.log_risk, "log_risk", n)
        return replace(found, times=grid, baseline=baseline, log_risk=log_risk)
    if type(found) is ShiftCurves:
        instance(found.law, Law)
        numbers(found.location, "location", n)
        scale = numbers(found.scale, "scale", n)
        _refuse((scale <= 0) | np.isinf(scale), "a scale that is not positive and finite")
    else:
        _try_out(found, n, times)
    return found


def _try_out(found: Curves, n: int, times: Floats) -> None:
    if isinstance(found, Posterior):  # a mean over the draws could hide a wrong one
        draws = [
            numbers(found.draws(Estimand("survival", float(time))), "posterior draws", n, None)
            for time in times
        ]
        _refuse(len({at.shape for at in draws}) > 1, "a posterior whose number of draws varies")
        _refuse(not draws[0].shape[1], "a posterior without draws")
        _survival(np.stack(draws, axis=1))
        if built_in(type(found)):
            return
    _survival(numbers(found.survival(times), "survival probabilities", n, len(times)))
    if not built_in(type(found)):  # its estimands are the plugin's own code too
        horizon = float(times[-1])
        _within(numbers(found.rmst(horizon), "RMST", n), "RMST", horizon)
        _refuse(numbers(found.quantile(0.5), "quantiles", n) < 0, "negative quantiles")


def probabilities(value: Any, n: int) -> Floats:
    found = numbers(value, "probabilities", n)
    _within(found, "probabilities")
    return np.clip(found, 0.0, 1.0)


def model(value: Any) -> Model:
    found: Model = instance(value, Model)
    whole = isinstance(found.block, int | np.integer)
    _refuse(not whole or found.block < 1, f"a model whose block is {found.block!r}, not a count")
    return found


def arm_models(value: Any, n: int) -> ArmModels:
    found = instance(value, ArmModels)
    if found.training is not None:
        numbers(found.training, "training rows", 2, n)
    return found


def effects(value: Any, n: int) -> Effects:
    found = instance(value, Effects)
    _refuse((found.lower is None) != (found.upper is None), "an interval with only one end")
    _refuse((found.control is None) != (found.treated is None), "the values of only one arm")
    _refuse(found.control is None and found.difference is None, "no effects")
    arrays: dict[str, Any] = {}
    for name in ("difference", "control", "treated", "lower", "upper"):
        if (values := getattr(found, name)) is not None:
            what = "`effect`" if name == "difference" else f"`{name}`"
            arrays[name] = numbers(values, what, n)
            _refuse(np.isinf(arrays[name]), f"infinite values in {what}")
    if {"difference", "control"} <= arrays.keys():
        gap = np.abs(arrays["treated"] - arrays["control"] - arrays["difference"])
        size = np.abs(arrays["treated"]) + np.abs(arrays["control"])
        _refuse(gap > _ROUNDING * size, "an `effect` that is not `treated` minus `control`")
    if "lower" in arrays:
        _refuse(arrays["lower"] > arrays["upper"], "intervals whose lower end is above the upper")
    for name in ("control_unreached", "treated_unreached"):
        if (flags := getattr(found, name)) is not None:
            arrays[name] = numbers(flags, f"`{name}`", n) != 0
    if found.draw_sums is not None:
        arrays["draw_sums"] = numbers(found.draw_sums, "`draw_sums`", 2, None)
    return replace(found, **arrays, diagnostics=_diagnostics(found.diagnostics))


def _diagnostics(value: Any) -> dict[str, float]:
    _refuse(not isinstance(value, Mapping), "diagnostics that are not a mapping")
    found = {
        str(name): float(numbers(figure, f"the diagnostic {name!r}", nan=True))
        for name, figure in value.items()
    }
    p_value = found.get("p_value", np.nan)
    _refuse(p_value < 0 or p_value > 1, f"a `p_value` of {p_value:g}, which is outside [0, 1]")
    return found


def average(value: Any) -> Average:
    found = instance(value, Average)
    estimate, se, lower, upper = (
        float(numbers(getattr(found, name), f"`{name}`", nan=True))
        for name in ("estimate", "se", "lower", "upper")
    )
    _refuse(not np.isfinite(estimate), f"an estimate of {estimate}")
    _refuse(se < 0, f"a negative standard error, {se:g}")
    _refuse(np.isnan(lower) != np.isnan(upper), "an interval with only one end")
    _refuse(lower > upper, f"an interval whose lower end, {lower:g}, is above the upper, {upper:g}")
    diagnostics = _diagnostics(found.diagnostics)
    return replace(
        found, estimate=estimate, se=se, lower=lower, upper=upper, diagnostics=diagnostics
    )
