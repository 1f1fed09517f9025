"""Read what a method's function returns as `Effects` or an `Average`, and have it checked."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from simstudy.methods import checks
from simstudy.methods.base import Average
from simstudy.methods.checks import Invalid
from simstudy.methods.effects import Effects

_BY_SUBJECT = ("effect", "lower", "upper", "control", "treated")
_AVERAGE = ("estimate", "se", "lower", "upper")
#: Other libraries' spellings. As further numbers they would be stored, and then go unused.
_SPELLINGS = {
    "se": r"se|sem|bse|st(an)?d(ard)?err(or)?",
    "p_value": r"p(val(ue)?s?)?",
    "lower": r"(ci|conf)?(lo|low|lower|lwr|lcl|lb)(ci|limit|bound)?",
    "upper": r"(ci|conf)?(hi|high|upper|upr|ucl|ub)(ci|limit|bound)?",
}


def effects(value: Any, n: int, covariates: tuple[str, ...]) -> Effects:
    """From an array, a Series, a DataFrame or a mapping, for the `n` rows of `new`."""
    import pandas as pd

    if isinstance(value, Effects):
        return checks.effects(value, n)
    if value is None:
        raise Invalid("None, where an effect for each row of `new` is needed")
    if isinstance(value, tuple):
        raise Invalid("a tuple; name its parts, as in {'effect': ..., 'lower': ..., 'upper': ...}")
    if table := isinstance(value, pd.DataFrame):
        if value.columns.has_duplicates:
            raise Invalid(f"two columns called {value.columns[value.columns.duplicated()][0]!r}")
        # As after new.assign(effect=...).
        parts = {key: value[key] for key in value if key in _BY_SUBJECT or key not in covariates}
    else:
        parts = dict(value) if isinstance(value, Mapping) else {"effect": value}
    if "effect" not in parts and not {"control", "treated"} <= parts.keys():
        raise Invalid(f"no `effect`, but only {_listed(value)}")
    for key in sorted(parts.keys() & {"estimate", "se"}):
        raise Invalid(
            f"`{key}` beside `effect`; give each subject's interval as `lower` and `upper`, and "
            "an average from a function that does not take `new`"
        )
    columns = {key: _column(parts.pop(key), key, n) for key in _BY_SUBJECT if key in parts}
    for key, column in parts.items() if table else ():
        if column.nunique(dropna=False) != 1:
            raise Invalid(
                f"a column {key!r} that is none of {', '.join(_BY_SUBJECT)}, and not one number"
            )
        parts[key] = column.iloc[0]
    _check_spelling(parts)
    difference = columns.pop("effect", None)
    return checks.effects(Effects(**columns, difference=difference, diagnostics=parts), n)


def _column(value: Any, key: str, n: int) -> Any:
    """In the order of `new`, whose index runs from 0 to n - 1."""
    import pandas as pd

    if isinstance(value, pd.Series | pd.DataFrame) and len(value) == n:
        order = value.index.get_indexer(pd.RangeIndex(n)) if value.index.is_unique else [-1]
        if np.min(order, initial=0) < 0:
            raise Invalid(
                f"`{key}` on an index that is not that of `new`; keep that index, or return an "
                "array in the order of its rows"
            )
        value = value.iloc[order]
    if np.isscalar(value):
        raise Invalid(
            f"one value as `{key}`, where each of the {n:,} rows of `new` needs one; a function "
            "that estimates only the average effect does not take `new`"
        )
    shape = getattr(value, "shape", None)
    return checks.numbers(value, f"`{key}`", *((n, 1) if shape == (n, 1) else (n,))).flatten()


def average(value: Any) -> tuple[Average, bool]:
    """From a number or a mapping; and whether it states a standard error or an interval."""
    import pandas as pd

    if isinstance(value, Average):
        return checks.average(value), True
    if value is None:
        raise Invalid("None, where an estimate is needed")
    named = isinstance(value, Mapping) or (isinstance(value, pd.Series) and "estimate" in value)
    parts = dict(value) if named else {"estimate": value}
    if "estimate" not in parts:
        hint = "; a function that estimates each subject's effect takes `new`" * ("effect" in parts)
        raise Invalid(f"no `estimate`, but only {_listed(parts)}{hint}")
    if isinstance(value, tuple | list) or getattr(parts["estimate"], "shape", None):
        raise Invalid(
            "several values, where one number or a mapping with `estimate` is needed; a function "
            "that estimates each subject's effect takes `new`"
        )
    stated = {key: parts.pop(key) for key in _AVERAGE if key in parts}
    _check_spelling(parts)
    found = checks.average(Average(**stated, diagnostics=parts))
    if "lower" not in stated:
        found = Average.normal(found.estimate, found.se, found.diagnostics)
    return found, len(stated) > 1


def _check_spelling(further: Mapping[Any, Any]) -> None:
    for key in further:
        for meant, pattern in _SPELLINGS.items():
            if key != meant and re.fullmatch(pattern, re.sub(r"[\W_]", "", str(key)).casefold()):
                raise Invalid(f"{key!r}; did you mean `{meant}`? If not, give it another name")


def _listed(keys: Any) -> str:
    return ", ".join(repr(key) for key in list(keys)[:10]) or "nothing"
