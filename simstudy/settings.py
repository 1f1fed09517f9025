"""Check values from a config against the type annotations of what they configure.

pydantic would need a validator of ours for each type: its lax mode takes `true` for 1, its strict
mode refuses 1e3 and NumPy's integers, and importing it adds 60 ms to each command and worker.
"""

import dataclasses
import inspect
import math
import os
import re
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAlias, Union, get_args, get_origin, get_type_hints

from simstudy.errors import InputError, unknown
from simstudy.estimands import NAMES, Estimand


@dataclasses.dataclass(frozen=True)
class Range:
    """Bounds on a setting, as in ``Annotated[float, Range(0, 1)]``.

    This module has the common ones: `Count` (a whole number from 1 to 1,000,000), `CountOrZero`,
    `Positive`, `NonNegative` and `Probability` (above 0 and below 1).

    Parameters
    ----------
    low : float
        The lower bound.
    high : float, optional
        The upper bound; by default there is none.
    open : bool, default False
        Whether the bounds themselves are excluded.
    """

    low: float
    high: float = math.inf
    open: bool = False

    def __contains__(self, value: float) -> bool:
        return self.low < value < self.high if self.open else self.low <= value <= self.high

    def __str__(self) -> str:
        if self.high == math.inf:
            return f"above {self.low:,}" if self.open else f"at least {self.low:,}"
        if self.open:
            return f"above {self.low:,} and below {self.high:,}"
        return f"from {self.low:,} to {self.high:,}"


Count: TypeAlias = Annotated[int, Range(1, 1_000_000)]
CountOrZero: TypeAlias = Annotated[int, Range(0, 1_000_000)]
Positive: TypeAlias = Annotated[float, Range(0, open=True)]
NonNegative: TypeAlias = Annotated[float, Range(0)]
Probability: TypeAlias = Annotated[float, Range(0, 1, open=True)]

#: Builds a value of a class that this module does not know: (class, value, where) -> object.
Builder: TypeAlias = Callable[[type, Any, str], Any]

#: YAML's other words for true and false, which an override leaves as text.
_BOOLEANS = {"yes": True, "on": True, "no": False, "off": False}
_VARIABLE = re.compile(r"\$\{ *oc\.env: *(\w+) *(?:, *([^${}]*?) *)?\}")


def convert(annotation: Any, value: Any, where: str, builder: Builder | None = None) -> Any:
    """`value` as the annotated type, or an InputError that names `where`."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if annotation is Any:
        return value
    if origin is Annotated:
        value = convert(parts[0], value, where, builder)
        for bounds in parts[1:]:
            if isinstance(bounds, Range) and value is not None and value not in bounds:
                raise InputError(f"{where} must be {bounds}, not {value}")
        return value
    if origin is Literal:
        if value not in parts:
            raise unknown("value", value, parts, where)
        return value
    if origin in (Union, UnionType):
        return _first_match(parts, value, where, builder)
    if origin in (tuple, list):
        return origin(_items(parts, value, where, builder))
    if (origin or annotation) in (dict, Mapping):
        return dict(_expect(isinstance(value, Mapping), "a mapping", value, where))
    if annotation is bool:
        value = _BOOLEANS.get(value.lower(), value) if isinstance(value, str) else value
        return _expect(isinstance(value, bool), "true or false", value, where)
    if annotation is str:
        return _expect(isinstance(value, str), "text", value, where)
    if annotation in (int, float):
        if isinstance(value, str) and re.fullmatch(r"[-+]?0\d{1,20}", value):
            value = int(value)  # 007 is text to the parsers, as it may be a name
        real = isinstance(value, Real) and not isinstance(value, bool)
        number = real and abs(value) < 1e308
        if annotation is float:
            return float(_expect(number, "a number", value, where))
        whole = number and (isinstance(value, Integral) or float(value).is_integer())
        return int(_expect(whole, "a whole number", value, where))
    if builder is not None and inspect.isclass(annotation):
        return builder(annotation, value, where)
    return value


def _items(parts: tuple[Any, ...], value: Any, where: str, builder: Builder | None) -> list[Any]:
    """One value stands for a list of one."""
    items = value if isinstance(value, list | tuple) else [value]
    if len(parts) < 2 or parts[-1] is ...:
        parts = (parts[:1] or (Any,)) * len(items)
    _expect(len(items) == len(parts), f"a list of {len(parts)} values", value, where)
    return [convert(part, item, where, builder) for part, item in zip(parts, items, strict=True)]


def _first_match(options: tuple[Any, ...], value: Any, where: str, builder: Builder | None) -> Any:
    if value is None and NoneType in options:
        return None
    errors = []
    for option in options:
        if option is not NoneType:
            try:
                return convert(option, value, where, builder)
            except InputError as error:
                errors.append(error)
    raise errors[-1]


def _expect(holds: bool, what: str, value: Any, where: str) -> Any:
    if not holds:
        quoted = isinstance(value, str) and re.fullmatch(
            r"-?(0|[1-9]\d*)(\.\d+)?|true|false", value
        )
        hint = "; drop the quotes" if quoted else ""
        raise InputError(f"{where} must be {what}, not {value!r}{hint}")
    return value


def construct(
    cls: type, values: Mapping[str, Any], where: str, builder: Builder | None = None
) -> Any:
    """`cls(**values)`, after checking each value against the constructor's annotations."""
    parameters = inspect.signature(cls).parameters
    named = {n: p for n, p in parameters.items() if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    annotated = cls if dataclasses.is_dataclass(cls) else inspect.getattr_static(cls, "__init__")
    hints = get_type_hints(annotated, include_extras=True)
    for name in values:
        if name not in named and not takes_any:
            raise unknown("setting", name, named, where)
    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in values:
            raise InputError(f"{where} needs the setting {name!r}")
    checked = {
        name: convert(hints.get(name, Any), value, f"{where}.{name}".lstrip("."), builder)
        for name, value in values.items()
    }
    try:
        return cls(**checked)
    except ValueError as error:  # the class's own check of its settings taken together
        raise InputError(f"{where}: {error}".lstrip(": ")) from None


def rounded(value: Any) -> Any:
    """`value` without the error that arithmetic leaves in a short decimal, as in 0.1 + 0.2.

    A number that needs its digits, such as a third, keeps them.
    """
    if isinstance(value, list):
        return [rounded(item) for item in value]
    if isinstance(value, dict):
        return {key: rounded(item) for key, item in value.items()}
    if isinstance(value, float) and math.isfinite(value):
        short = float(f"{value:.9g}") + 0.0  # and -0.0 is 0.0
        exact = value.is_integer() and value != 0
        return short if not exact and math.isclose(short, value, rel_tol=1e-14) else value
    return value


def with_environment(text: str, where: str) -> str:
    """A path or an address with each `${oc.env:NAME}` or `${oc.env:NAME,DEFAULT}` filled in."""

    def value(match: re.Match[str]) -> str:
        if found := os.environ.get(match[1]) or (match[2] or "").strip("'\""):
            return found
        raise InputError(f"{where} needs the environment variable {match[1]}, which is not set")

    if re.search(r"\$\{|(^|[/\\])\$[A-Za-z_]", _VARIABLE.sub("_", text)):
        raise InputError(
            f"{where}: cannot fill in {text!r}; the only thing filled in is an environment "
            "variable, written as in ${oc.env:SCRATCH}/runs"
        )
    return _VARIABLE.sub(value, text)


def estimand_from(name: Any, horizon: Any = None, quantile: Any = None) -> Estimand:
    """The estimand for the three keys that describe it; a key that it has no use for is ignored."""
    if name not in NAMES:
        raise unknown("estimand", name, NAMES)
    if name == "median":
        return Estimand("quantile", 0.5)
    if name == "quantile":
        if quantile is None:
            raise InputError("the estimand 'quantile' needs a probability, such as quantile=0.25")
        return Estimand("quantile", convert(Probability, quantile, "quantile"))
    if horizon is None:
        raise InputError(f"the estimand {name!r} needs a time, such as horizon=2")
    return Estimand(name, convert(Positive, horizon, "horizon"))
