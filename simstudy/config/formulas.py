"""Arithmetic formulas from configs: parsed against a list of operations, never executed."""

import ast
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from simstudy.cohort import Floats
from simstudy.errors import InputError, one_line, unknown
from simstudy.limits import MAX_FORMULA_LENGTH

#: name: (number of arguments, function)
FUNCTIONS: dict[str, tuple[int, Callable[..., Any]]] = {
    "abs": (1, np.abs),
    "cos": (1, np.cos),
    "exp": (1, np.exp),
    "expit": (1, special.expit),
    "floor": (1, np.floor),
    "log": (1, np.log),
    "logit": (1, special.logit),
    "max": (2, np.maximum),
    "min": (2, np.minimum),
    "pnorm": (1, special.ndtr),
    "qnorm": (1, special.ndtri),
    "sin": (1, np.sin),
    "sqrt": (1, np.sqrt),
    "tanh": (1, np.tanh),
    "where": (3, np.where),
}

#: Random draws, as quantile functions of a uniform `u`. An impossible parameter gives NaN.
DRAWS: dict[str, tuple[int, Callable[..., Any]]] = {
    "bernoulli": (1, lambda u, p: np.where((p >= 0) & (p <= 1), u < p, np.nan)),
    "exponential": (1, lambda u, rate: np.where(rate > 0, -np.log1p(-u) / rate, np.nan)),
    "normal": (2, lambda u, mean, sd: np.where(sd >= 0, mean + sd * special.ndtri(u), np.nan)),
    "uniform": (2, lambda u, low, high: np.where(low <= high, low + (high - low) * u, np.nan)),
}

_OPERATORS: dict[str, tuple[int, Callable[..., Any]]] = {
    "Add": (2, np.add),
    "Sub": (2, np.subtract),
    "Mult": (2, np.multiply),
    "Div": (2, np.divide),
    "Pow": (2, np.power),
    "USub": (1, np.negative),
    "UAdd": (1, np.positive),
    "Lt": (2, np.less),
    "LtE": (2, np.less_equal),
    "Gt": (2, np.greater),
    "GtE": (2, np.greater_equal),
    "Eq": (2, np.equal),
    "NotEq": (2, np.not_equal),
    "And": (2, np.logical_and),
    "Or": (2, np.logical_or),
    "Not": (1, np.logical_not),
}

CONSTANTS = {"pi": float(np.pi)}
#: Stands in for the name `lambda`, which Python's parser keeps for itself; of the same length.
_LAMBDA = "_lmbd_"

#: ("number", value), ("name", name), ("apply", operation) or ("draw", law)
Step = tuple[str, Any]


@dataclass(frozen=True)
class Formula:
    """`steps` is the formula in postfix order; `where` names its place in the config."""

    steps: tuple[Step, ...]
    where: str

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(value for kind, value in self.steps if kind == "name"))

    @property
    def draws(self) -> int:
        return sum(kind == "draw" for kind, _ in self.steps)

    def bind(self, numbers: Mapping[str, float]) -> "Formula":
        """The formula with these names replaced by their numbers."""
        steps = (
            ("number", float(numbers[value]))
            if kind == "name" and value in numbers
            else (kind, value)
            for kind, value in self.steps
        )
        return Formula(tuple(steps), self.where)

    def __call__(
        self, values: Mapping[str, Floats], uniforms: Iterator[Floats] | None = None
    ) -> Floats:
        """Evaluate with `values` for the names; each draw takes the next of `uniforms`."""
        stack: list[Any] = []
        with np.errstate(all="ignore"):
            for kind, value in self.steps:
                if kind in ("number", "name"):
                    stack.append(values[value] if kind == "name" else np.float64(value))
                    continue
                count, function = _OPERATORS.get(value) or FUNCTIONS.get(value) or DRAWS[value]
                arguments = stack[-count:]
                if kind == "draw":
                    assert uniforms is not None
                    arguments.insert(0, next(uniforms))
                stack[-count:] = [np.asarray(function(*arguments), dtype=np.float64)]
        return np.asarray(stack[0], dtype=np.float64)


def parse(source: object, where: str, random: bool = False) -> Formula:
    """Parse a number or a formula. `^` and `**` are both powers; `random` allows draws."""
    if not isinstance(source, str | int | float):
        raise InputError(f"{where}: expected a number or a formula, not {source!r}")
    text = re.sub("[\N{MINUS SIGN}\N{EN DASH}]", "-", one_line(source)).replace("^", "**")
    if len(text) > MAX_FORMULA_LENGTH:
        raise InputError(
            f"{where}: the formula is over the limit of {MAX_FORMULA_LENGTH:,} characters"
        )
    if "#" in text:  # YAML has joined the lines, so a comment would swallow the terms after it
        raise InputError(f"{where}: a formula cannot hold a comment; move the # to its own line")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(re.sub(r"\blambda\b(?!\s*:)", _LAMBDA, text), mode="eval").body
    except (SyntaxError, ValueError) as error:
        reason = getattr(error, "msg", str(error))
        if "never closed" in reason:
            reason += " (inside YAML's { }, a formula with a comma goes in quotes)"
        raise InputError(f"{where}: cannot read the formula {_short(text)}: {reason}") from None
    except (RecursionError, MemoryError):
        raise InputError(f"{where}: the formula nests too deeply; split it into parts") from None

    # An explicit stack, because a long sum is a tree deeper than Python's recursion limit.
    steps: list[Step] = []
    pending = [tree]
    while pending:
        step, operands = _step(pending.pop(), text, where, random)
        steps.extend(step)
        pending.extend(operands)
    return Formula(tuple(reversed(steps)), where).bind(CONSTANTS)


def _step(node: ast.expr, text: str, where: str, random: bool) -> tuple[list[Step], list[ast.expr]]:
    match node:
        case ast.Constant(value=int() | float() as number) if abs(number) < 1e308:
            return [("number", float(number))], []
        case ast.Name(id=name):
            return [("name", "lambda" if name == _LAMBDA else name)], []
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if (
            type(op).__name__ in _OPERATORS
        ):
            return [("apply", type(op).__name__)], [left, right]
        case ast.UnaryOp(unary, operand) if type(unary).__name__ in _OPERATORS:
            return [("apply", type(unary).__name__)], [operand]
        case ast.BoolOp(logical, operands):
            return [("apply", type(logical).__name__)] * (len(operands) - 1), operands
        case ast.Call(ast.Name(id=name), arguments, []):
            if name in DRAWS and not random:
                raise InputError(f"{where}: {name}() is a random draw, which is not allowed here")
            known = FUNCTIONS | (DRAWS if random else {})
            if name not in known:
                raise unknown("function", name, known, where)
            if len(arguments) != known[name][0]:
                raise InputError(
                    f"{where}: {name}() takes {known[name][0]} argument(s), not {len(arguments)}"
                )
            return [("draw" if name in DRAWS else "apply", name)], arguments
    raise InputError(
        f"{where}: {_short(ast.get_source_segment(text, node) or text)} is not allowed; a formula "
        "holds numbers, names, + - * / ^, single comparisons, and/or/not, and functions like exp(x)"
    )


def _short(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")
