"""The one way in which this package compiles a function."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(**options: Any) -> Callable[[F], F]:
    """`numba.njit`, cached on disk wherever Numba finds a folder that it can write to.

    Numba refreshes its cache only when a kernel's own file changes, so a kernel must call
    only kernels of the same file.
    """
    options = {"nogil": True, "error_model": "numpy", **options}

    def decorate(function: F) -> F:
        try:
            return cast(F, numba.njit(cache=True, **options)(function))
        except RuntimeError:  # a read-only install, run by a user without a home folder
            return cast(F, numba.njit(**options)(function))

    return decorate
