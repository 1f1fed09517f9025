"""A metric: a plain function of one fit's estimate and the truth, and the way it is called."""

import math
import warnings
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from simstudy.config.seeds import seeded
from simstudy.errors import FitError, one_line
from simstudy.methods.identity import Code

#: What a metric may ask for by name, and why it can be missing.
INPUTS = {
    "estimate": "",
    "truth": "",
    "lower": "the method gives no interval",
    "upper": "the method gives no interval",
    "se": "the method gives no standard error",
    "p_value": "the method gives no p-value",
    "propensity": "the scenario has no true propensity",
    "x": "",
}
#: A metric's number for one fit, or the reason why it has none.
Score: TypeAlias = float | str
#: Begins the reason where the function is at fault, as opposed to being undefined for the fit.
FAILED = "failed: "


def has_failed(score: Score | None) -> bool:
    return isinstance(score, str) and score.startswith(FAILED)


def is_constant(values: Any) -> bool:
    """Whether effects are all the same, but for the rounding of single precision."""
    return bool(np.ptp(values) <= 1e-6 * np.abs(values).max() + 1e-12)


@dataclass(frozen=True)
class Metric:
    """A function that scores one fit, under the name of its column."""

    name: str
    function: Callable[..., Any]
    #: Names the version: the name, the settings and the code.
    fingerprint: str
    #: The built-in name, or module.function.
    source: str
    #: The inputs that it asks for, and whether it can do without each.
    inputs: Mapping[str, bool]
    settings: Mapping[str, Any] = field(default_factory=dict)
    #: That of a user's function.
    code: Code | None = None

    def asks(self, *names: str) -> bool:
        return any(name in names for name in self.inputs)

    def requires(self, *names: str) -> bool:
        return any(name in names and not optional for name, optional in self.inputs.items())

    def score(self, given: Mapping[str, Any], key: tuple[object, ...] = ()) -> Score:
        """Score one fit, whatever goes wrong. `key` seeds the global generators."""
        arguments = {}
        for name, optional in self.inputs.items():
            if (value := given.get(name)) is not None:
                # Each metric has copies, which it may sort or overwrite.
                arguments[name] = value.copy() if hasattr(value, "copy") else value
            elif not optional:
                return INPUTS[name]
        scope = seeded(*key, "metric", self.name) if self.code else nullcontext()
        try:
            with warnings.catch_warnings(action="ignore"), scope:
                returned = self.function(**arguments, **self.settings)
                value = np.asarray(returned)
        except FitError as error:
            return _text(error) or "it is undefined"
        except (Exception, SystemExit) as error:
            columns = "x" in arguments and isinstance(error, KeyError | AttributeError)
            hint = f"; x has the columns {', '.join(given['x'].columns[:20])}" if columns else ""
            return self._failure(f"raised {type(error).__name__}: {error}{hint}")
        if value.shape:
            listed = any(isinstance(setting, list) for setting in self.settings.values())
            hint = "; a list does not sweep a metric's setting, so name it once for each value"
            return self._failure(
                f"returned an array of shape {value.shape}, not one number{hint * listed}"
            )
        if value.dtype.kind not in "biuf":
            return self._failure(f"returned {returned!r:.60}, not a number")
        if math.isfinite(value) and not np.ma.is_masked(returned):
            return float(value)
        for name, what in (("estimate", "estimated"), ("truth", "true")):
            if np.ndim(given.get(name, 0)) and is_constant(given[name]):
                return f"the {what} effect is constant"
        return self._failure(
            f"returned {returned}; where it is undefined, raise simstudy.FitError with the reason"
        )

    def _failure(self, cause: str) -> str:
        return _text(f"{FAILED}the metric {self.name} {cause}")


def _text(message: object) -> str:
    return one_line(message)[:500].encode(errors="replace").decode()
