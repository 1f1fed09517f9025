"""The one way in which this package compiles a function."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from filelock import FileLock
from numba.core.compiler_lock import global_compiler_lock

F = TypeVar("F", bound=Callable[..., Any])

#: Seconds to wait for another process's compiler, which may have been suspended.
_PATIENCE = 300


def kernel(**options: Any) -> Callable[[F], F]:
    """`numba.njit`, cached on disk wherever Numba finds a folder that it can write to.

    Numba refreshes its cache only when a kernel's own file changes, so a kernel must call
    only kernels of the same file.
    """
    options = {"nogil": True, "error_model": "numpy", **options}

    def decorate(function: F) -> F:
        try:
            compiled = numba.njit(cache=True, **options)(function)
        except RuntimeError:  # a read-only install, run by a user without a home folder
            return cast(F, numba.njit(**options)(function))
        if compiled is not function:  # it is, under NUMBA_DISABLE_JIT
            compiled.compile = partial(_compile_in_turn, compiled, compiled.compile)
            cache = compiled._cache
            cache.load_overload = partial(_load_unless_damaged, cache, cache.load_overload)
        return cast(F, compiled)

    return decorate


def _load_unless_damaged(cache: Any, load: Callable[..., Any], *arguments: Any) -> Any:
    """Numba would raise for ever on a cache file that a crash or a full disk has cut short."""
    try:
        return load(*arguments)
    except MemoryError:
        raise
    except Exception:  # unpickling damaged bytes can raise anything
        try:
            cache.flush()
        except OSError:
            cache.disable()
        return None


def _compile_in_turn(compiled: Any, compile_: Callable[[Any], Any], signature: Any) -> Any:
    """The first process to need a kernel compiles it; the others wait, and load it from disk."""
    name = f"{compiled.__module__}.{compiled.__name__}.lock"
    with global_compiler_lock:  # so that a fit's clock stands still while it waits
        compiled.targetctx.refresh()  # slow the first time, and no reason to hold others up
        lock = FileLock(Path(compiled.stats.cache_path, name), timeout=_PATIENCE, is_singleton=True)
        try:
            with lock:
                return compile_(signature)
        except OSError:
            # No lock is to be had, or a full disk has refused the cache after Numba kept the code.
            return compile_(signature)


def can_cache() -> bool:
    """Whether Numba has a folder in which it can keep this package's kernels."""
    try:
        numba.njit(cache=True)(can_cache)
    except RuntimeError:
        return False
    return True
