"""What the lifelines and scikit-survival adapters share."""

import importlib
import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from simstudy.cohort import Floats
from simstudy.errors import FitError, InputError, one_line, unknown


def find_class(name: str, modules: Iterable[str], fits: Callable[[type], bool]) -> type:
    """The class that `fits` and is called `name` in one of `modules`, or is `module.Class`."""
    path, _, name = name.rpartition(".")
    classes: dict[str, type] = {}
    for module in [path] if path else modules:
        try:
            loaded = importlib.import_module(module)
        except ImportError as error:
            raise InputError(f"cannot import {module} ({one_line(error)})") from None
        classes.update(inspect.getmembers(loaded, inspect.isclass))
    usable = {key: cls for key, cls in classes.items() if fits(cls)}
    if name in classes and name not in usable:
        raise InputError(f"{name} is not a regression of survival on baseline covariates")
    if name not in usable:
        raise unknown("model", name, usable)
    return usable[name]


def keywords(cls: type, method: str) -> list[str]:
    """The names that a method takes, following `**kwargs` up to the base classes."""
    names = []
    for base in cls.__mro__[:-1]:
        if method in vars(base):
            parameters = list(inspect.signature(vars(base)[method]).parameters.values())[1:]
            names += [p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
            if not any(p.kind is p.VAR_KEYWORD for p in parameters):
                break
    return names


def instantiate(cls: type, parameters: Mapping[str, Any]) -> Any:
    """`cls(**parameters)`, or an InputError."""
    valid = keywords(cls, "__init__")
    for name in parameters:
        if name not in valid:
            raise unknown("parameter", name, valid, cls.__name__)
    try:
        return cls(**parameters)
    except (TypeError, ValueError, AssertionError) as error:
        raise InputError(f"{cls.__name__}: {one_line(error)}") from None


@contextmanager
def failures(
    model: str, unconverged: str = "", category: type[Warning] = Warning
) -> Iterator[None]:
    """Turn a library's errors, and its warnings of no convergence, into a FitError.

    Those are the warnings of `category` whose text matches `unconverged`.
    Its other warnings concern standard errors, which are not used, or only give advice.
    """
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", unconverged, category)
        try:
            yield
        except (FitError, MemoryError):
            raise
        except Exception as error:  # the libraries raise many unrelated kinds
            reason = one_line(str(error).strip().split("\n\n")[0])[:300]
            raise FitError(f"{model} failed ({type(error).__name__}: {reason})") from error


def proper(survival: Floats) -> Floats:
    """Rows of survival probabilities, capped at one and held level where they would rise."""
    if np.isnan(survival).any():
        raise FitError("the model's survival curve is undefined for some subjects")
    return np.minimum.accumulate(np.clip(survival, 0.0, 1.0), axis=1)


def block_for(times: int) -> int:
    """How many subjects' curves on a grid of `times` points take about 32 MB."""
    return max(1, (1 << 22) // times)
